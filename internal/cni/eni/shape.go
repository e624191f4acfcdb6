// Package eni is the arithmetic of the AWS VPC CNI: what a node can hold, and what it holds for a number of pods.
package eni

import (
	"cmp"
	_ "embed"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/podberth/podberth/internal/snapshot"
)

//go:generate go run -C ../../../tools/instancetypes . ../../internal/cni/eni/instance-types.txt

//go:embed instance-types.txt
var tableText string

var table = sync.OnceValue(func() map[string]snapshot.InstanceType {
	shapes := map[string]snapshot.InstanceType{}
	for line := range strings.Lines(tableText) {
		if row := strings.Fields(line); len(row) == 4 && row[0] != "#" {
			shapes[row[0]] = snapshot.InstanceType{
				Name: row[0], Interfaces: count(row[1], 0), AddressesPerInterface: count(row[2], 0), SupportsPrefixes: row[3] == "true",
			}
		}
	}
	return shapes
})

// Shape returns an instance type's limits: as the cloud account gave them, or else from the bundled table.
func Shape(s *snapshot.Snapshot, instanceType string) (snapshot.InstanceType, bool) {
	for _, shape := range s.Cloud.InstanceTypes {
		if shape.Name == instanceType && hasLimits(*shape) {
			return *shape, true
		}
	}
	shape := table()[instanceType]
	return shape, hasLimits(shape)
}

func hasLimits(shape snapshot.InstanceType) bool {
	return shape.Interfaces > 0 && shape.AddressesPerInterface > 0
}

// Larger returns the smallest type of the same family that holds more addresses.
func Larger(shape snapshot.InstanceType) (snapshot.InstanceType, bool) {
	family, _, _ := strings.Cut(shape.Name, ".")
	total := func(t snapshot.InstanceType) int { return t.Interfaces * Slots(t) }
	var larger []snapshot.InstanceType
	for name, other := range table() {
		if strings.HasPrefix(name, family+".") && total(other) > total(shape) {
			larger = append(larger, other)
		}
	}
	if len(larger) == 0 {
		return snapshot.InstanceType{}, false
	}
	return slices.MinFunc(larger, func(a, b snapshot.InstanceType) int {
		return cmp.Or(cmp.Compare(sizeRank(a.Name), sizeRank(b.Name)), strings.Compare(a.Name, b.Name))
	}), true
}

// sizeRank orders the sizes of a family, with bare metal last.
func sizeRank(instanceType string) int {
	const metal = 1 << 16
	named := []string{"nano", "micro", "small", "medium", "large"}
	_, size, _ := strings.Cut(instanceType, ".")
	if rank := slices.Index(named, size); rank >= 0 {
		return rank
	}
	if multiple, found := strings.CutSuffix(size, "xlarge"); found {
		return len(named) + count(multiple, 1)
	}
	return metal
}

// Slots returns how many addresses or prefixes one interface offers to pods. Its primary address serves none.
func Slots(shape snapshot.InstanceType) int { return max(0, shape.AddressesPerInterface-1) }

// DefaultMaxPods returns the max-pods that EKS's node images set. It ignores every deduction.
func DefaultMaxPods(shape snapshot.InstanceType) int {
	return shape.Interfaces*Slots(shape) + HostNetworkPods
}

// count reads a number as ipamd does: anything but a whole number from zero up gives the default.
func count(value string, fallback int) int {
	if n, err := strconv.Atoi(value); err == nil && n >= 0 {
		return n
	}
	return fallback
}
