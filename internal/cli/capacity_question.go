package cli

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// completeQuestion checks --upgrade, --scale and --emit.
func (o *capacityOptions) completeQuestion(given func(flag string) bool) error {
	for flag, value := range map[string]string{"upgrade": o.upgrade, "node-pool": o.nodePool,
		"add-subnet": o.addSubnet} {
		if given(flag) && value == "" {
			return fmt.Errorf("--%s is empty: give it a value", flag)
		}
	}
	others := []string{"add-pods", "add-nodes", "set", "add-subnet", "propose-subnet", "zone", "upgrade", "scale"}
	for _, alone := range []string{"upgrade", "scale"} {
		if i := slices.IndexFunc(others,
			func(flag string) bool { return flag != alone && given(flag) }); given(alone) && i >= 0 {
			return fmt.Errorf("--%s covers all zones and cannot be combined with another question: leave out --%s",
				alone, others[i])
		}
	}
	for _, scale := range o.scale {
		if _, _, err := parseScale(scale); err != nil {
			return err
		}
	}
	o.evidence.cloud.NodePools = given("upgrade") || given("scale") || given("node-pool")
	if given("upgrade") && given("node-pool") && o.upgrade != o.nodePool {
		return errors.New("--upgrade already names the node pool: leave out --node-pool")
	}
	return o.checkEmit(given)
}

func (o *capacityOptions) checkEmit(given func(flag string) bool) error {
	switch {
	case !given("emit"):
	case o.emit != "terraform":
		return fmt.Errorf("--emit %q is not supported: use terraform", o.emit)
	case given("output"):
		return errors.New("--emit prints only code: leave out -o")
	case !o.propose && !given("add-subnet") && !given("set"):
		return errors.New("--emit needs a change to print: add --propose-subnet, --add-subnet or --set")
	}
	return nil
}

var scalePattern = regexp.MustCompile(`^(\w+)(?:\.apps)?/((?:[^/=]+/)?[^/=]+)=(?:(\d{1,6})|(\d{1,6}(?:\.\d+)?)x)$`)

// parseScale returns a scaling without its workload's name and namespace, and those as they were typed.
func parseScale(value string) (scaling capacity.Scaling, name string, _ error) {
	match := scalePattern.FindStringSubmatch(strings.ToLower(value))
	if match != nil {
		scaling.Workload.Kind = targetKinds[match[1]]
	}
	if kind := scaling.Workload.Kind; kind != snapshot.KindDeployment && kind != snapshot.KindStatefulSet {
		return scaling, "",
			fmt.Errorf("--scale %q is not valid: use deploy/NAME=N, deploy/NAME=3x, sts/NAME=N or sts/NAME=3x", value)
	}
	// The pattern lets through only numbers, of which one is empty.
	scaling.Replicas, _ = strconv.Atoi(match[3])
	scaling.Times, _ = strconv.ParseFloat(match[4], 64)
	return scaling, match[2], nil
}

// scalings reads the values of --scale. A namespace is found as it is for diagnose deploy/NAME.
func (e *evidenceFlags) scalings(values []string) (scalings []capacity.Scaling, _ error) {
	for _, value := range values {
		scaling, name, err := parseScale(value)
		if err != nil {
			return nil, err
		}
		target, err := e.target("deploy/" + name)
		if err != nil {
			return nil, err
		}
		scaling.Workload.Key = target.Key
		scalings = append(scalings, scaling)
	}
	return scalings, nil
}

func (o *capacityOptions) addsOrSets() bool {
	return o.change.Pods+o.change.Nodes+len(o.change.Settings) > 0
}

// ask returns nil if there is no question.
func (o *capacityOptions) ask(model *capacity.Model, scalings []capacity.Scaling) (*capacity.Verdict, error) {
	switch {
	case o.upgrade != "":
		return model.Upgrade(), nil
	case len(scalings) > 0:
		return model.Scale(scalings)
	case o.propose:
		return model.ProposeSubnet(o.change.Zone, o.change.Pods)
	case o.addSubnet != "":
		return model.CheckSubnet(o.addSubnet, o.change.Zone, o.change.Pods)
	case o.addsOrSets():
		return model.WhatIf(o.change)
	}
	return nil, nil
}

// writeTerraform prints no code for a change that does not fit. The answer goes to stderr, so that stdout is a file.
func (o *capacityOptions) writeTerraform(v *capacity.Verdict) error {
	for _, line := range append([]string{string(v.Answer) + ": " + v.Question + ". " + v.Reason}, v.Notes...) {
		fmt.Fprintln(o.ErrOut, "podberth:", text.Clean(line))
	}
	switch {
	// For a subnet, the code is what turns a no into a yes.
	case v.Answer == capacity.No && (v.Subnet == "" || v.Terraform == ""):
		return nil
	case v.Terraform == "" && len(v.Steps) > 0:
		return errors.New("podberth has no Terraform for this change: leave out --emit to see its commands")
	}
	_, err := io.WriteString(o.Out, v.Terraform)
	return err
}
