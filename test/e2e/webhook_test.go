package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/test/lab"
)

// BenchmarkWebhook evicts pods one after another in namespaces that the API server does and does not send to the
// webhook, in turn, so that both meet the same noise.
func BenchmarkWebhook(b *testing.B) {
	const evictions = 1000
	l := loadCluster(b, 500, 15000)
	l.Podberth("install").Expect(b, 0)
	webhook := l.NewWebhook(b)
	r := startReplica(b, l.Podberth(append([]string{"controller"}, webhook.Flags...)...))
	r.await(b, `podberth_evidence_complete{source="kubernetes"}`, 1)
	namespaces, config := []string{l.Namespace(b), l.Namespace(b)}, webhook.Configuration()
	config.Webhooks[0].NamespaceSelector = &metav1.LabelSelector{
		MatchLabels: map[string]string{corev1.LabelMetadataName: namespaces[1]},
	}
	l.Create(b, config)
	var pods []*corev1.Pod
	for i := range 2 * evictions {
		pods = append(pods, lab.Pod(namespaces[i%2], fmt.Sprint("pod-", i), lab.BoundTo("worker-0100")))
	}
	for _, pod := range pods {
		l.Create(b, pod)
	}
	var took [2][]time.Duration
	for i, pod := range pods {
		began := time.Now()
		if err := l.Evict(b, pod, nil); err != nil {
			b.Fatal(err)
		}
		took[i%2] = append(took[i%2], time.Since(began))
	}
	r.await(b, `podberth_webhook_reviews_total{drainer="",result="passed"}`, evictions)
	percentile := func(times []time.Duration, p int) float64 {
		return slices.Sorted(slices.Values(times))[len(times)*p/100-1].Seconds() * 1000
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(percentile(took[0], 99), "ms-p99-without")
	b.ReportMetric(percentile(took[1], 50)-percentile(took[0], 50), "ms-added-median")
	b.ReportMetric(percentile(took[1], 99)-percentile(took[0], 99), "ms-added-p99(max=10)")
}
