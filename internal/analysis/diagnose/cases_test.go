package diagnose_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/podberth/podberth/internal/finding"
)

func TestEachIncidentGetsItsCausesAndNoOthers(t *testing.T) {
	answers, err := filepath.Glob("../../../test/cases/*/expected.json")
	if err != nil || len(answers) == 0 {
		t.Fatalf("found no cases: %v", err)
	}
	for _, answer := range answers {
		name := filepath.Base(filepath.Dir(answer))
		t.Run(name, func(t *testing.T) {
			var expected struct {
				Causes []struct{ Code, Subject string }
			}
			content, err := os.ReadFile(answer)
			if err != nil {
				t.Fatal(err)
			}
			if err := json.Unmarshal(content, &expected); err != nil {
				t.Fatal(err)
			}
			var want []string
			for _, cause := range expected.Causes {
				want = append(want, cause.Code+" "+cause.Subject)
			}
			d := load(t, name).diagnose()
			var got []string
			for _, f := range d.Findings {
				got = append(got, string(f.Code)+" "+string(f.Subject))
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("findings (-want +got):\n%s", diff)
			}
			if len(d.Undecided) > 0 {
				t.Errorf("left undecided: %+v", d.Undecided)
			}
		})
	}
}

func TestFindingsComeInClearingOrder(t *testing.T) {
	var codes []finding.Code
	for _, f := range load(t, "tke-three-zones").diagnose().Findings {
		codes = append(codes, f.Code)
	}
	if want := []finding.Code{finding.PodSubnetMissing, finding.SubnetExhausted, finding.NodeIPLimit}; !slices.Equal(codes, want) {
		t.Errorf("got %v, want %v", codes, want)
	}
}
