package cli

import (
	"cmp"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/act/repair/fixresult"
	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/analysis/defrag"
	"github.com/podberth/podberth/internal/analysis/diagnose"
	clouds "github.com/podberth/podberth/internal/cloud/all"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

// aim points the commands in a result at the cluster and the cloud account that were read.
type aim struct{ finding.Aim }

// aim takes the region from a snapshot, which may be empty.
func (e *evidenceFlags) aim(s *snapshot.Snapshot) aim {
	// An archive records the context from which it was saved.
	connection := flagWords("context", cmp.Or(*e.app.kubeFlags.Context, s.Source.Context))
	if e.readsCluster() {
		connection = e.app.connectionWords()
	}
	a := finding.Aim{"kubectl": connection, "podberth": connection}
	a["calicoctl"] = slices.DeleteFunc(slices.Clone(connection), func(flag string) bool {
		return !strings.HasPrefix(flag, "--context=")
	})
	for _, command := range []string{"diagnose", "capacity", "map", "defrag", "fix", "verify"} {
		a["podberth "+command] = flagWords("profile", e.cloud.Profile, "region", e.cloud.Region, "vpc", e.cloud.VPC)
	}
	source := e.sourceWords(s)
	for _, command := range []string{"podberth capacity", "podberth map", "podberth defrag"} {
		a[command] = append(a[command], source...)
	}
	own := clouds.Providers.Of(s)
	for _, provider := range clouds.Providers {
		// An error may be all that shows the cloud, and then the user's flags are for that one.
		if provider.Commands.Program == "" || own.Name != "" && own != provider {
			continue
		}
		region := cmp.Or(e.cloud.Region, s.Cloud.Region)
		if region == "" && len(s.Nodes) > 0 {
			region = provider.RegionOf(s.Nodes[0])
		}
		a[provider.Commands.Program] = flagWords("region", region, "profile", e.cloud.Profile)
	}
	return aim{a}
}

// sourceWords returns the flags that make a planning command read the same files. Files that lack the nodes or the
// cloud's subnets cannot answer such a command, so it is left to read the live cluster.
func (e *evidenceFlags) sourceWords(s *snapshot.Snapshot) (words []string) {
	if e.demo {
		return []string{"--demo"}
	}
	lacksSubnets := clouds.Providers.Of(s).Name != "" && len(s.Cloud.Subnets) == 0
	if len(s.Nodes) == 0 || lacksSubnets || slices.Contains(e.files, "-") {
		return nil
	}
	for _, path := range e.files {
		words = append(words, "-f "+text.Quote(path))
	}
	if e.live && len(words) > 0 {
		words = append(words, "--live")
	}
	return words
}

func (a aim) gaps(gaps []snapshot.Gap) []snapshot.Gap {
	gaps = slices.Clone(gaps)
	for i := range gaps {
		gaps[i].Command = a.Command(gaps[i].Command)
	}
	return gaps
}

func (a aim) diagnosis(d *diagnose.Diagnosis) {
	if d == nil {
		return
	}
	for _, findings := range [][]finding.Finding{d.Findings, d.Risks} {
		for i := range findings {
			findings[i].Steps = a.Steps(findings[i].Steps)
		}
	}
	for i := range d.Undecided {
		d.Undecided[i].Steps = a.Steps(d.Undecided[i].Steps)
	}
	d.Next, d.Gaps = a.Steps(d.Next), a.gaps(d.Gaps)
}

func (a aim) capacity(r *capacity.Report) {
	if r == nil {
		return
	}
	if r.Gaps, r.Steps = a.gaps(r.Gaps), a.Steps(r.Steps); r.WhatIf != nil {
		r.WhatIf.Steps = a.Steps(r.WhatIf.Steps)
		for i, check := range r.WhatIf.Checks {
			r.WhatIf.Checks[i].Command = a.Command(check.Command)
		}
	}
}

func (a aim) plan(plan *defrag.Plan) {
	if plan != nil {
		plan.Steps, plan.Gaps = a.Steps(plan.Steps), a.gaps(plan.Gaps)
	}
}

func (a aim) fix(r *fixresult.Report) {
	for i := range r.Findings {
		r.Findings[i].Next = a.Steps(r.Findings[i].Next)
	}
	for i := range r.Undecided {
		r.Undecided[i].Steps = a.Steps(r.Undecided[i].Steps)
	}
	for i := range r.Refused {
		r.Refused[i].Command = a.Command(r.Refused[i].Command)
	}
	r.Gaps = a.gaps(r.Gaps)
}
