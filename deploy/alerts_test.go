package deploy

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/monitor"
	"github.com/podberth/podberth/test/lab"
)

const alerts, alertTests = "chart/files/alerts.yaml", "testdata/alerts_test.yaml"

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestAlertsFire(t *testing.T) { lab.Tool(t, "promtool", "test", "rules", alertTests).Expect(t, 0) }

func anchorsOf(page string) (anchors []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(page, -1) {
		anchors = append(anchors, strings.ToLower(strings.NewReplacer(" ", "-", "`", "").Replace(heading[1])))
	}
	return anchors
}

func TestEveryAlertIsTestedAndLinksToItsSection(t *testing.T) {
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert       string
				Annotations map[string]string
			}
		}
	}
	if err := yaml.Unmarshal([]byte(read(t, alerts)), &file); err != nil || len(file.Groups) == 0 {
		t.Fatal("no rules:", err)
	}
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			if rule.Alert == "" {
				continue
			}
			if !strings.Contains(read(t, alertTests), "alertname: "+rule.Alert+"\n        exp_alerts:") {
				t.Errorf("no test makes %s fire", rule.Alert)
			}
			_, link, _ := strings.Cut(rule.Annotations["runbook_url"], "/docs/")
			page, anchor, _ := strings.Cut(link, "#")
			anchors := anchorsOf(read(t, "../docs/"+page))
			for _, code := range finding.FindingCodes() {
				if filled := strings.ReplaceAll(anchor, "{{ $labels.code }}", string(code)); !slices.Contains(anchors, filled) {
					t.Errorf("%s links to %s#%s, which does not exist", rule.Alert, page, filled)
					break
				}
			}
		}
	}
}

func TestAlertsAndDashboardUseOnlyRealMetrics(t *testing.T) {
	for _, path := range []string{alerts, "chart/files/dashboard.json"} {
		for _, name := range regexp.MustCompile(`[^:](podberth_\w+)`).FindAllStringSubmatch(read(t, path), -1) {
			if !strings.Contains(monitor.Reference(), "| `"+name[1]+"` |") {
				t.Errorf("%s uses %s, which is not exported", path, name[1])
			}
		}
	}
}
