package diagnose_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/analysis/diagnose"
	cnis "github.com/podberth/podberth/internal/cni/all"
	"github.com/podberth/podberth/internal/cni/awsvpc"
	"github.com/podberth/podberth/internal/collect/files"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

// incident is a saved case that a test changes in one respect. Objects are named by a prefix.
type incident struct {
	*snapshot.Snapshot
	t *testing.T
}

// variation is a change to a case, and what it should lead to.
type variation struct {
	name, base string
	change     func(incident)
	// want are the findings, as "code/variant subject-prefix". A "?" stands for an open question.
	want []string
}

func runVariations(t *testing.T, variations []variation) {
	t.Helper()
	for _, v := range variations {
		t.Run(v.name, func(t *testing.T) {
			i := load(t, v.base)
			v.change(i)
			d := i.diagnose()
			got := brief(d.Findings, v.want)
			for range d.Undecided {
				got = append(got, "?")
			}
			if diff := cmp.Diff(v.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s\n%+v", diff, d.Undecided)
			}
		})
	}
}

// brief writes findings as want does, cutting each to the length of its counterpart.
func brief(findings []finding.Finding, want []string) []string {
	var got []string
	for n, f := range findings {
		line := string(f.Code) + "/" + f.Variant + " " + string(f.Subject)
		if n < len(want) && strings.HasPrefix(line, want[n]) {
			line = want[n]
		}
		got = append(got, line)
	}
	return got
}

func load(t *testing.T, name string) incident {
	t.Helper()
	i := incident{&snapshot.Snapshot{}, t}
	if _, err := files.ReadFS(t.Context(), i.Snapshot, os.DirFS(filepath.Join("../../../test/cases", name))); err != nil {
		t.Fatal(err)
	}
	i.Seal()
	return i
}

// diagnose also holds every result to what the design promises of a finding.
func (i incident) diagnose() *diagnose.Diagnosis {
	i.t.Helper()
	d := i.run(diagnose.Options{})
	for _, f := range slices.Concat(d.Findings, d.Risks) {
		if f.Summary == "" || len(f.Evidence) == 0 || len(f.Steps) == 0 {
			i.t.Errorf("%s on %s lacks a summary, evidence or steps", f.Code, f.Subject)
		}
		for n, step := range f.Steps {
			if step.Command == "" || step.Disrupts == "" || strings.Contains(step.Command+step.Text+f.Summary, "%!") {
				i.t.Errorf("%s has an incomplete step: %+v", f.Code, step)
			}
			if strings.Contains(step.Command, "reboot") && n < len(f.Steps)-1 {
				i.t.Errorf("%s reboots before its last step", f.Code)
			}
			// Of the risks, fix shows only those that it can repair.
			if !slices.Contains(finding.RiskCodes(), f.Code) || len(f.Repairs) > 0 {
				i.checkMarks(step)
			}
		}
	}
	return d
}

// checkMarks holds a step to the fields by which fix sorts it.
func (i incident) checkMarks(step finding.Step) {
	i.t.Helper()
	words := append(strings.Fields(step.Command), "", "")
	purposes := map[string]finding.Purpose{
		"podberth capacity": finding.Plans, "podberth defrag": finding.Plans,
		"podberth fix": finding.Fixes, "podberth release": finding.Releases,
	}
	if step.Purpose != purposes[words[0]+" "+words[1]] {
		i.t.Errorf("the step has the wrong purpose: %+v", step)
	}
	for _, pod := range i.Pods {
		if pod.Component != nil && pod.Name != "" && slices.Contains(words, pod.Name) && step.Pod != pod.Subject() {
			i.t.Errorf("the step is not marked with its pod: %+v", step)
		}
	}
}

func (i incident) run(options diagnose.Options) *diagnose.Diagnosis {
	i.t.Helper()
	i.Seal()
	d, err := diagnose.Run(i.Snapshot, options)
	if err != nil {
		i.t.Fatal(err)
	}
	return d
}

func all[F snapshot.Fact](i incident, facts []F, prefix string) []F {
	i.t.Helper()
	found := slices.DeleteFunc(slices.Clone(facts), func(fact F) bool { return !strings.HasPrefix(fact.Metadata().Name, prefix) })
	if len(found) == 0 {
		i.t.Fatalf("the case has nothing named %s*", prefix)
	}
	return found
}

func without[F snapshot.Fact](facts []F, prefix string) []F {
	return slices.DeleteFunc(facts, func(fact F) bool { return strings.HasPrefix(fact.Metadata().Name, prefix) })
}

func (i incident) node(prefix string) *snapshot.Node { return all(i, i.Nodes, prefix)[0] }
func (i incident) pod(prefix string) *snapshot.Pod   { return all(i, i.Pods, prefix)[0] }

func (i incident) ago(d time.Duration) time.Time { return i.ObservedAt.Add(-d) }

func (i incident) agentOn(node string) *snapshot.Pod {
	i.t.Helper()
	for _, pod := range i.PodsOn(i.node(node).Name) {
		if cnis.Plugins.IsAgent(pod.Component) {
			return pod
		}
	}
	i.t.Fatalf("%s has no agent", node)
	return nil
}

// set changes an agent's setting everywhere.
func (i incident) set(name, value string) {
	for _, pod := range i.PodsOfRole(awsvpc.Agent) {
		pod.Component.Settings[name] = value
	}
	for _, workload := range i.WorkloadsOfRole(awsvpc.Agent) {
		workload.Component.Settings[name] = value
	}
}

// sandboxSays replaces the plugin's error in every sandbox event.
func (i incident) sandboxSays(message string) {
	for _, event := range i.Events {
		if event.Reason == "FailedCreatePodSandBox" {
			event.Message = `Failed to create pod sandbox: failed to setup network for sandbox "ab12": plugin type="x" failed (add): ` + message
		}
	}
}

func (i incident) logs(pod *snapshot.Pod, line string) {
	i.Logs = append(i.Logs, &snapshot.Log{Pod: pod.Key, Lines: []snapshot.LogLine{{At: i.ago(time.Minute), Text: line}}})
}

func (i incident) event(about snapshot.Ref, reason, message string) {
	i.Add(&snapshot.Event{
		Meta:  snapshot.Meta{Ref: snapshot.Ref{Kind: snapshot.KindEvent, Key: snapshot.Key{Name: about.Name + reason}}},
		About: about, Warning: true, Reason: reason, Message: message, Count: 9, First: i.ago(9 * time.Minute), Last: i.ago(0),
	})
}

func setCondition(conditions *snapshot.Conditions, condition snapshot.Condition) {
	*conditions = append(slices.DeleteFunc(*conditions, func(c snapshot.Condition) bool { return c.Type == condition.Type }), condition)
}

func (i incident) setReady(pod *snapshot.Pod, status corev1.ConditionStatus, since time.Duration) {
	setCondition(&pod.Conditions, snapshot.Condition{Type: "Ready", Status: status, Since: i.ago(since)})
}

func (i incident) crash(pod *snapshot.Pod) {
	i.setReady(pod, corev1.ConditionFalse, 10*time.Minute)
	pod.Containers = []snapshot.Container{{Name: "main", Waiting: "CrashLoopBackOff", Restarts: 7, LastExit: &snapshot.Exit{Code: 1, At: i.ago(time.Minute)}}}
}

func (i incident) heal(pod *snapshot.Pod) {
	i.setReady(pod, corev1.ConditionTrue, 10*time.Minute)
	pod.Phase, pod.Containers = corev1.PodRunning, []snapshot.Container{{Name: "main", Ready: true, Started: i.ago(10 * time.Minute)}}
}

// forget removes a kind from the coverage, as if it had been saved as single objects.
func (i incident) forget(kinds ...snapshot.Kind) {
	i.Coverage = slices.DeleteFunc(i.Coverage, func(l snapshot.Listing) bool { return slices.Contains(kinds, l.Kind) })
}

func (i incident) dropCloud() {
	i.Cloud = snapshot.Cloud{}
	i.Coverage = slices.DeleteFunc(i.Coverage, func(l snapshot.Listing) bool { return l.Kind.IsOfCloud() })
}

// dropRunning removes some running pods from a node.
func (i incident) dropRunning(node string, count int) {
	name := i.node(node).Name
	i.Pods = slices.DeleteFunc(i.Pods, func(pod *snapshot.Pod) bool {
		if count == 0 || pod.Node != name || !pod.HoldsAddress() {
			return false
		}
		count--
		return true
	})
}

func (i incident) dropPending() {
	i.Pods = slices.DeleteFunc(i.Pods, func(pod *snapshot.Pod) bool { return pod.Phase == corev1.PodPending })
}

func meta(kind snapshot.Kind, namespace, name string) snapshot.Meta {
	return snapshot.Meta{Ref: snapshot.Ref{Kind: kind, Key: snapshot.Key{Namespace: namespace, Name: name}}}
}
