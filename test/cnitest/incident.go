package cnitest

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/podberth/podberth/internal/analysis/diagnose"
)

const anHourAgo = `"2026-03-01T11:00:00Z"`

// ReadyNode returns a node that has been Ready for an hour. The arguments are the insides of YAML flow mappings.
func ReadyNode(name, annotations string, conditions ...string) string {
	return fmt.Sprintf(`{kind: Node, metadata: {name: %s, creationTimestamp: %s, annotations: {%s},
  labels: {topology.kubernetes.io/zone: zone-a}}, status: {allocatable: {pods: 110},
  conditions: [{type: Ready, status: "True", lastTransitionTime: %[2]s}, %[4]s]}}`,
		name, anHourAgo, annotations, strings.Join(conditions, ", "))
}

// Stuck returns a pod that has waited an hour for its network, and a Warning Event about it.
func Stuck(node, reason, message string) []string {
	return []string{
		fmt.Sprintf(`{kind: Pod, metadata: {namespace: shop, name: stuck, creationTimestamp: %s}, spec: {nodeName: %s},
  status: {phase: Pending, conditions: [{type: PodReadyToStartContainers, status: "False"}],
  containerStatuses: [{name: main, state: {waiting: {reason: ContainerCreating}}}]}}`, anHourAgo, node),
		fmt.Sprintf(`{kind: Event, metadata: {namespace: shop, name: stuck.1}, type: Warning, reason: %s, message: %q,
  count: 9, firstTimestamp: %s, lastTimestamp: "2026-03-01T11:59:30Z",
  involvedObject: {kind: Pod, namespace: shop, name: stuck}}`, reason, message, anHourAgo),
	}
}

// Pods returns running pods whose addresses count up from a first one, in which %d stands for the last byte.
func Pods(node, address string, first, count int) (pods []string) {
	for i := range count {
		pods = append(pods, Pod(node, fmt.Sprintf(address, first+i)))
	}
	return pods
}

// Incident is a case of diagnosis.
type Incident struct {
	Objects []string
	// Want is the code and subject of each finding, and Command a part of a command that they must print.
	Want    []string
	Command string
}

// Diagnoses checks the findings of each incident.
func Diagnoses(t *testing.T, incidents map[string]Incident) {
	t.Helper()
	for name, incident := range incidents {
		t.Run(name, func(t *testing.T) {
			s := Snapshot(t, incident.Objects...)
			s.ObservedAt = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
			diagnosis, err := diagnose.Run(s, diagnose.Options{})
			if err != nil {
				t.Fatal(err)
			}
			var got, commands []string
			for _, f := range diagnosis.Findings {
				got = append(got, fmt.Sprint(f.Code, " ", f.Subject))
				for _, step := range f.Steps {
					commands = append(commands, step.Command)
				}
			}
			if !slices.Equal(got, incident.Want) {
				t.Errorf("found %q, want %q", got, incident.Want)
			}
			if !strings.Contains(strings.Join(commands, "\n"), incident.Command) {
				t.Errorf("no command holds %q: %q", incident.Command, commands)
			}
		})
	}
}
