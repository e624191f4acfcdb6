package e2e

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/podberth/podberth/test/bigcluster"
	"github.com/podberth/podberth/test/lab"
)

// dashboardQueries returns every panel's and variable's query, with "All" chosen.
func dashboardQueries(t *testing.T) (queries []string) {
	t.Helper()
	content, err := os.ReadFile(deployFile(t, "chart/files/dashboard.json"))
	if err != nil {
		t.Fatal(err)
	}
	var dashboard struct {
		Panels     []struct{ Targets []struct{ Expr string } }
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	all := strings.NewReplacer("$cluster", ".*", "$zone", ".*").Replace(string(content))
	if err := json.Unmarshal([]byte(all), &dashboard); err != nil {
		t.Fatal(err)
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			queries = append(queries, regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).ReplaceAllString(variable.Query, `$1 unless on ($2) vector(0)`))
		}
	}
	return queries
}

// checkDashboard has a real Prometheus scrape a controller on AWS, and another on a cluster with a pod range.
func checkDashboard(t *testing.T, onAWS replica) {
	t.Helper()
	prometheus := lab.Tool(t, "prometheus")
	l := lab.Start(t, lab.Options{APIOnly: true})
	l.Restore(t, bigcluster.Cluster{Nodes: 4, Pods: 40, Now: time.Now()}.Objects())
	onFlannel := startReplica(t, l.Podberth("controller", "--monitor-only", "--pod-range=10.0.0.0/8"))

	dir, address := t.TempDir(), lab.FreeAddress(t)
	config := fmt.Sprintf(`{global: {scrape_interval: 1s, evaluation_interval: 1s}, rule_files: [%q], scrape_configs: [{job_name: podberth,
static_configs: [{targets: [%q], labels: {cluster: aws}}, {targets: [%q], labels: {cluster: flannel}}]}]}`,
		deployFile(t, "chart/files/alerts.yaml"), onAWS.metrics, onFlannel.metrics)
	if err := os.WriteFile(filepath.Join(dir, "config.yaml"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	prometheus.Args = []string{"--config.file=" + filepath.Join(dir, "config.yaml"), "--storage.tsdb.path=" + dir, "--web.listen-address=" + address}
	prometheus.Start(t)

	queries := dashboardQueries(t)
	if len(queries) < 20 {
		t.Fatalf("only %d queries were found", len(queries))
	}
	// The rules must match the controller's real labels too.
	for _, alert := range []string{"PodberthFindingPersists", "PodberthFewFreeBlocks", "PodberthCNIAgentCrashLooping"} {
		queries = append(queries, fmt.Sprintf(`ALERTS{alertname=%q, cluster="aws"}`, alert))
	}
	for _, query := range queries {
		lab.Eventually(t, query, func() error {
			body, err := fetch(t, "http://"+address+"/api/v1/query?query="+url.QueryEscape(query))
			if err == nil && !strings.Contains(body, `"value":`) {
				err = fmt.Errorf("no data: %s", body)
			}
			return err
		})
	}
}
