//go:build unix

package bigcluster_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/collect"
	"github.com/podberth/podberth/internal/report"
	"github.com/podberth/podberth/test/bigcluster"
	"github.com/podberth/podberth/test/lab"
)

var (
	large   = bigcluster.Cluster{Nodes: 500, Pods: 15_000}
	largest = bigcluster.Cluster{Nodes: 5_000, Pods: 150_000}

	asJSON = bigcluster.Form{ManagedFields: true}
	asYAML = bigcluster.Form{ManagedFields: true, YAML: true}
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func save(t testing.TB, cluster bigcluster.Cluster, form bigcluster.Form) string {
	file, err := os.Create(filepath.Join(t.TempDir(), "cluster"))
	check(t, err)
	check(t, cluster.Write(file, form))
	check(t, file.Sync())
	check(t, file.Close())
	return file.Name()
}

// cost is the median time and the highest peak of three runs.
type cost struct{ seconds, megabytes float64 }

func measure(b *testing.B, exitCode int, program string, args ...string) (cost, []byte) {
	var c cost
	var seconds []float64
	var output []byte
	for range 3 {
		cmd := exec.CommandContext(b.Context(), program, args...)
		cmd.Env = lab.Environment(b)
		start := time.Now()
		var err error
		if output, err = cmd.Output(); cmd.ProcessState.ExitCode() != exitCode {
			b.Fatalf("%s: %v", cmd, err)
		}
		seconds = append(seconds, time.Since(start).Seconds())
		peak := float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
		if runtime.GOOS != "darwin" {
			peak *= 1024
		}
		c.megabytes = max(c.megabytes, peak/1e6)
	}
	slices.Sort(seconds)
	c.seconds = seconds[1]
	return c, output
}

func measureDiagnosis(b *testing.B, cluster bigcluster.Cluster, path string) cost {
	c, output := measure(b, 1, lab.Binary(b), "diagnose", "-f", path, "-o", "json")
	var diagnosis diagnose.Diagnosis
	check(b, json.Unmarshal(output, &diagnosis))
	expectPlanted(b, cluster, &diagnosis)
	return c
}

func expectPlanted(t testing.TB, cluster bigcluster.Cluster, diagnosis *diagnose.Diagnosis) {
	t.Helper()
	var found []bigcluster.Fault
	for _, f := range diagnosis.Findings {
		found = append(found, bigcluster.Fault{Code: string(f.Code), Subject: string(f.Subject)})
	}
	planted := cluster.Planted()
	missed := func(fault bigcluster.Fault) bool { return !slices.Contains(found, fault) }
	if len(found) != len(planted) || slices.ContainsFunc(planted, missed) {
		t.Fatalf("found %v, but planted %v", found, planted)
	}
}

func (c cost) report(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(c.seconds, "s")
	b.ReportMetric(c.megabytes, "MB")
}

func TestThePlantedFaultsAreFound(t *testing.T) {
	cluster := bigcluster.Cluster{Nodes: 12, Pods: 120, Stuck: 20}
	evidence, err := collect.Load(t.Context(), collect.Request{Files: []string{save(t, cluster, asYAML)}})
	check(t, err)
	diagnosis, err := diagnose.Run(evidence.Snapshot, diagnose.Options{})
	check(t, err)
	expectPlanted(t, cluster, diagnosis)
}

// BenchmarkFilesAgainstJQ wants 4 times jq's speed within 150 MB. kubectl hides managed fields unless asked.
//
// The benchmarks that measure a child come first, since Linux counts a parent's peak memory as the child's.
func BenchmarkFilesAgainstJQ(b *testing.B) {
	for _, managedFields := range []bool{true, false} {
		b.Run(fmt.Sprint("managedFields=", managedFields), func(b *testing.B) {
			path := save(b, large, bigcluster.Form{ManagedFields: managedFields})
			ours := measureDiagnosis(b, large, path)
			baseline, _ := measure(b, 0, "jq", ".items|length", path)
			ours.report(b)
			b.ReportMetric(baseline.seconds, "jq-s")
			b.ReportMetric(baseline.megabytes, "jq-MB")
			b.ReportMetric(baseline.seconds/ours.seconds, "times-faster")
		})
	}
}

// BenchmarkFilesAtTenTimesTheSize wants at most 12 times the time within 700 MB, and YAML within 1.5 times JSON's memory.
func BenchmarkFilesAtTenTimesTheSize(b *testing.B) {
	var first, inJSON cost
	for _, cluster := range []bigcluster.Cluster{large, largest} {
		b.Run(fmt.Sprint("json/pods=", cluster.Pods), func(b *testing.B) {
			inJSON = measureDiagnosis(b, cluster, save(b, cluster, asJSON))
			if inJSON.report(b); cluster == large {
				first = inJSON
			} else {
				b.ReportMetric(inJSON.seconds/first.seconds, "times-the-time")
			}
		})
		b.Run(fmt.Sprint("yaml/pods=", cluster.Pods), func(b *testing.B) {
			inYAML := measureDiagnosis(b, cluster, save(b, cluster, asYAML))
			inYAML.report(b)
			b.ReportMetric(inYAML.megabytes/inJSON.megabytes, "times-json-memory")
		})
	}
}

// BenchmarkAnalysisAlone wants a tenth of the time of reading at most, and a report of two screens.
// Sealing counts as reading, and rendering as analysis.
func BenchmarkAnalysisAlone(b *testing.B) {
	cluster := largest
	cluster.Stuck = 20_000
	path := save(b, cluster, asJSON)
	start := time.Now()
	evidence, err := collect.Load(b.Context(), collect.Request{Files: []string{path}})
	check(b, err)
	reading := time.Since(start)

	var diagnosis *diagnose.Diagnosis
	var screen bytes.Buffer
	for b.Loop() {
		screen.Reset()
		diagnosis, err = diagnose.Run(evidence.Snapshot, diagnose.Options{})
		check(b, err)
		check(b, report.Diagnosis(&screen, report.Terminal{Width: report.DefaultWidth}, diagnosis, false))
	}
	analysis := b.Elapsed() / time.Duration(b.N)
	expectPlanted(b, cluster, diagnosis)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(analysis.Seconds(), "s")
	b.ReportMetric(reading.Seconds(), "reading-s")
	b.ReportMetric(analysis.Seconds()/reading.Seconds(), "of-reading")
	b.ReportMetric(float64(bytes.Count(screen.Bytes(), []byte("\n"))), "report-lines")
}
