package monitor

import (
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/utils/clock"

	"github.com/podberth/podberth/internal/cni"
)

const (
	maxLabels = 3
	// An analysis is withdrawn once it is this much later than its successor was due.
	overdue = 2 * time.Minute

	fromKubernetes, fromCloud = "kubernetes", "cloud"
)

type series struct {
	*metric
	values [maxLabels]string
}

// samples are the values of some series. Adding to a map means that no series is ever exported twice.
type samples map[series]float64

func seriesOf(m *metric, labels []string) series {
	s := series{metric: m}
	for i, label := range labels {
		s.values[i] = strings.ToValidUTF8(label, "?")
	}
	return s
}

func (s samples) add(m *metric, value int, labels ...string) {
	s[seriesOf(m, labels)] += float64(value)
}

func (s samples) set(m *metric, value float64, labels ...string) { s[seriesOf(m, labels)] = value }

func (s samples) addKnown(m *metric, value cni.Number, labels ...string) {
	if value.Known {
		s.add(m, value.Value, labels...)
	}
}

func (s samples) raise(m *metric, age time.Duration, labels ...string) {
	s.set(m, max(s[seriesOf(m, labels)], age.Seconds()), labels...)
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// exporter serves the latest analysis for as long as it is current.
type exporter struct {
	clock    clock.PassiveClock
	interval time.Duration

	mu      sync.Mutex
	leading bool
	// analysed describes the cluster as it was at publishedAt. lasting describes the monitor, and never expires.
	analysed, lasting samples
	publishedAt       time.Time
	// reviews are counted on every replica.
	reviews samples
}

func newExporter(clock clock.PassiveClock, interval time.Duration) *exporter {
	return &exporter{clock: clock, interval: interval, lasting: samples{}, reviews: samples{}}
}

func (e *exporter) setLeading(leading bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.leading = leading
}

// publish replaces the analysis, with nil for one that failed.
func (e *exporter) publish(analysed samples, cloud cloudState, clusterWhole bool, began time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.publishedAt, e.analysed = e.clock.Now(), samples{}
	maps.Copy(e.analysed, analysed)
	e.analysed.set(analysisDuration, e.publishedAt.Sub(began).Seconds())
	e.analysed.add(evidenceComplete, oneIf(clusterWhole), fromKubernetes)
	if clusterWhole {
		e.lasting.set(evidenceTimestamp, float64(e.publishedAt.Unix()), fromKubernetes)
	}
	if !cloud.polled {
		return
	}
	if analysed != nil { // Without the cluster, the cloud is not being read.
		e.analysed.add(evidenceComplete, oneIf(cloud.whole), fromCloud)
	}
	e.lasting.set(cloudReadings, float64(cloud.readings-cloud.failures), "complete")
	e.lasting.set(cloudReadings, float64(cloud.failures), "failed")
	if !cloud.goodAt.IsZero() {
		e.lasting.set(evidenceTimestamp, float64(cloud.goodAt.Unix()), fromCloud)
	}
}

func (e *exporter) increase(counter *metric, by int, labels ...string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.lasting.add(counter, by, labels...)
}

// CountReview counts one answer of the webhook.
func (e *exporter) CountReview(drainer, result string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.reviews.add(reviews, 1, drainer, result)
}

// Describe implements prometheus.Collector.
func (e *exporter) Describe(descs chan<- *prometheus.Desc) {
	for _, m := range catalog {
		descs <- m.desc
	}
}

// Collect implements prometheus.Collector.
func (e *exporter) Collect(metrics chan<- prometheus.Metric) {
	for s, value := range e.current() {
		metrics <- prometheus.MustNewConstMetric(s.desc, s.valueType(), value, s.values[:len(s.labels)]...)
	}
}

func (e *exporter) current() samples {
	e.mu.Lock()
	defer e.mu.Unlock()
	current := maps.Clone(e.reviews)
	if current.add(leader, oneIf(e.leading)); !e.leading {
		return current
	}
	maps.Copy(current, e.lasting)
	if e.analysed != nil && e.clock.Since(e.publishedAt) <= e.interval+overdue {
		maps.Copy(current, e.analysed)
	} else {
		current.add(evidenceComplete, 0, fromKubernetes)
	}
	return current
}
