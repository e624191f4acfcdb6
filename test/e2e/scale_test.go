package e2e

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/podberth/podberth/test/bigcluster"
	"github.com/podberth/podberth/test/lab"
)

// loadCluster returns a lab that holds a generated cluster, having checked that diagnose finds its faults.
func loadCluster(t testing.TB, nodes, pods int) *lab.Lab {
	t.Helper()
	l := lab.Start(t, lab.Options{APIOnly: true})
	cluster := bigcluster.Cluster{Nodes: nodes, Pods: pods, Now: time.Now()}
	l.Restore(t, cluster.Objects())
	// This list waits for the API server's cache to catch up with etcd.
	lab.Eventually(t, "the pods", func() error {
		return l.Client.CoreV1().RESTClient().Get().Resource("pods").Param("limit", "1").Do(t.Context()).Error()
	})
	v := verdictOf(t, l.Podberth("diagnose"))
	for _, fault := range cluster.Planted() {
		if !slices.Contains(v.causes(), fault.Code+" "+fault.Subject) || len(v.Gaps) > 1 || v.Scope.PodsRead != pods {
			t.Fatalf("want %v among %d pods, got %q among %d, and gaps %v", fault, pods, v.causes(), v.Scope.PodsRead, v.Gaps)
		}
	}
	return l
}

func TestDiagnoseFindsThePlantedFaultsAcrossPages(t *testing.T) {
	t.Parallel()
	loadCluster(t, 60, 2600)
}

func BenchmarkLiveDiagnose(b *testing.B) {
	l := loadCluster(b, 500, 15000)
	lists := listsRead(b, l, "diagnose")
	b.Run("cluster", func(b *testing.B) {
		var size int64
		diagnose := l.Podberth("diagnose")
		times := medians(
			func() { diagnose.Expect(b, 1) },
			func() { size = download(b, l, lists, false) },
			func() { download(b, l, lists, true) },
		)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(times[0], "s-diagnose")
		b.ReportMetric(times[1], "s-download")
		b.ReportMetric(times[2], "s-download-gzip")
		b.ReportMetric(times[0]/min(times[1], times[2]), "x-download(max=2)")
		b.ReportMetric(float64(size)/1e6, "MB-lists")
		b.ReportMetric(float64(diagnose.Start(b).PeakMemory())/1e6, "MB-peak(max=150)")
	})
	b.Run("pod", func(b *testing.B) {
		pod := l.Kubectl("get", "pods", "-A", "--field-selector=spec.nodeName=worker-0100", "-o", "jsonpath={.items[-1].metadata.namespace}/{.items[-1].metadata.name}").Expect(b, 0)
		diagnose := l.Podberth("diagnose", "pod/"+pod.Stdout)
		v := verdictOf(b, diagnose)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(medians(func() { diagnose.Expect(b, v.ExitCode) })[0], "s-diagnose")
		b.ReportMetric(float64(v.Scope.PodsRead), "pods-read(of=15000)")
		b.ReportMetric(float64(diagnose.Start(b).PeakMemory())/1e6, "MB-peak")
	})
}

// medians runs the jobs in turn five times, and returns each one's median in seconds.
func medians(jobs ...func()) []float64 {
	const runs = 5
	samples := make([][]float64, len(jobs))
	for range runs {
		for i, job := range jobs {
			began := time.Now()
			job()
			samples[i] = append(samples[i], time.Since(began).Seconds())
		}
	}
	var middle []float64
	for _, seconds := range samples {
		middle = append(middle, slices.Sorted(slices.Values(seconds))[runs/2])
	}
	return middle
}

// listsRead returns the paths of the whole lists that a command reads.
func listsRead(t testing.TB, l *lab.Lab, args ...string) []string {
	t.Helper()
	proxy := l.Proxy(t, l.Identity)
	proxy.Podberth(args...).Run(t)
	var paths []string
	for _, request := range proxy.Requests(func(r lab.Request) bool { return len(r.Query) == 1 && r.Query.Has("limit") }) {
		paths = append(paths, request.Path)
	}
	if !slices.Contains(paths, "/api/v1/pods") {
		t.Fatalf("the pods are not among %s", strings.Join(paths, " "))
	}
	return paths
}

// download is the least that any reader must do: it fetches the lists side by
// side as protobuf, each in one piece, and throws them away.
func download(t testing.TB, l *lab.Lab, paths []string, compressed bool) int64 {
	t.Helper()
	config := rest.CopyConfig(l.Config)
	config.DisableCompression = !compressed
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		t.Fatal(err)
	}
	var size atomic.Int64
	var group errgroup.Group
	for _, path := range paths {
		group.Go(func() error {
			request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, config.Host+path, http.NoBody)
			if err != nil {
				return err
			}
			request.Header.Set("Accept", runtime.ContentTypeProtobuf)
			response, err := client.Do(request)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			n, err := io.Copy(io.Discard, response.Body)
			if size.Add(n); response.StatusCode != http.StatusOK {
				t.Errorf("%s: %s", path, response.Status)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
	return size.Load()
}
