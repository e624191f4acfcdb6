package monitor

import (
	"fmt"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

//go:generate go run ../gen/metricsdoc ../../docs/metrics.md

// metric is one family. Its name and labels are part of the public contract.
type metric struct {
	name, help string
	labels     []string
	desc       *prometheus.Desc
}

func (m *metric) valueType() prometheus.ValueType {
	if strings.HasSuffix(m.name, "_total") {
		return prometheus.CounterValue
	}
	return prometheus.GaugeValue
}

// catalog is every metric, in the order of the reference.
var catalog []*metric

func define(name, labels, help string) *metric {
	m := &metric{name: "podberth_" + name, help: help, labels: strings.Fields(labels)}
	m.desc = prometheus.NewDesc(m.name, strings.ReplaceAll(help, "`", ""), m.labels, nil)
	catalog = append(catalog, m)
	return m
}

var (
	findings    = define("findings", "code zone", "Causes of harm now. It is 0 only where the evidence rules the code out.")
	risks       = define("risks", "code zone", "Risks that have harmed nothing yet. It is 0 only where the evidence rules the code out.")
	undecided   = define("undecided", "zone", "Nodes or pods with a network fault whose cause the evidence does not settle.")
	pendingPods = define("pending_pods", "cause zone",
		"Pending pods, each counted once. The cause is the first finding that holds the pod up, `undecided`, or `other` for CPU, images, volumes and start-up.")

	subnetAddresses     = define("subnet_addresses", "subnet zone role", "Size of a subnet that the cluster uses. The role is `pods`, or `nodes` if it holds only nodes.")
	subnetFreeAddresses = define("subnet_free_addresses", "subnet zone role", "Free addresses in a subnet.")
	subnetFreeBlocks    = define("subnet_free_blocks", "subnet zone role", "Free /28 blocks that EC2 could delegate in a subnet.")
	zoneFreeAddresses   = define("zone_free_addresses", "zone", "Free addresses in a zone's pod subnets.")
	zoneFreeBlocks      = define("zone_free_blocks", "zone", "Free /28 blocks in a zone's pod subnets.")
	zonePrefixNodes     = define("zone_prefix_nodes", "zone", "Nodes that use prefix delegation, and so need free /28 blocks.")
	zonePodsThatFit     = define("zone_pods_that_fit", "zone", "Further pods that would get an address on a zone's present nodes.")
	zoneNodesThatFit    = define("zone_nodes_that_fit", "zone", "Further nodes, like a zone's present ones, that would get addresses.")
	poolAllocatable     = define("node_pool_allocatable_addresses", "node_pool", "Pod addresses that a node pool's nodes can hold.")
	poolRequested       = define("node_pool_requested_addresses", "node_pool", "Pod addresses that a node pool's pods have or wait for.")
	rangeAddresses      = define("range_addresses", "range kind", "Size of a pod range. The kind is `ip-pool`, or `cluster-range` for one that is split among nodes.")
	rangeFreeAddresses  = define("range_free_addresses", "range kind", "Addresses of a pod range that no node holds.")
	rangeBlocks         = define("range_blocks", "range kind", "Blocks, or node ranges, in a pod range.")
	rangeFreeBlocks     = define("range_free_blocks", "range kind", "Blocks, or node ranges, of a pod range that no node holds.")

	agentsNotReady     = define("cni_agents_not_ready", "zone", "Pods of CNI agents that are not Ready.")
	agentsCrashLooping = define("cni_agents_crash_looping", "zone", "Pods of CNI agents that are crash-looping.")
	ipamErrors         = define("ipam_errors_total", "zone", "Failures to give a pod an address or a network, as Events report them.")
	cloudErrors        = define("cloud_errors_total", "reason", "Failed cloud calls of the CNI and the route controller, as Events report them: `denied`, `quota` or `throttled`.")

	drains = define("drains", "state",
		"Nodes that are out of ordinary service, by the state that `podberth status` shows, whichever tool acts.")
	drainAge    = define("drain_oldest_age_seconds", "state", "Age of the oldest drain, cordon or shutdown in a state.")
	evictions   = define("evictions", "state", "Pods whose eviction is requested. Absent under `--monitor-only`.")
	evictionAge = define("eviction_oldest_age_seconds", "state", "Age of the oldest eviction in a state.")
	postponed   = define("postponed_evictions", "drainer responder",
		"Evictions that the webhook is putting off, by the tool that drains and the responder at work.")
	reviews = define("webhook_reviews_total", "drainer result",
		"Reviews that this replica answered: `passed`, `postponed`, `refused`, `replaced`, `timed-out` or `failed`.")
	repairsMade     = define("repairs_total", "result", "Under `--repair`, writes made (`acted`), faults that then ended (`repaired`), and attempts that `failed`.")
	repairsWithheld = define("repairs_withheld", "reason",
		"Services and nodes that `--repair` leaves alone: `waiting`, `rate-limited`, `stood-down` or `needs-person`.")

	leader = define("leader", "",
		"1 on the replica that analyses. The others export no other `podberth_` metric but the webhook's reviews.")
	evidenceComplete  = define("evidence_complete", "source", "1 if the latest reading of `kubernetes` or the `cloud` left no gap that could hide a cause.")
	evidenceTimestamp = define("evidence_last_complete_timestamp_seconds", "source", "When this replica last read a source completely.")
	gaps              = define("gaps", "kind", "Gaps in the evidence that could hide a cause. The log has each one's remedy.")
	cloudReadings     = define("cloud_readings_total", "result", "podberth's own readings of the cloud: `complete` or `failed`.")
	analysisDuration  = define("analysis_duration_seconds", "", "How long the latest analysis took, with its reads.")
)

// Reference returns the Markdown page that lists every metric.
func Reference() string {
	var page strings.Builder
	page.WriteString(`<!-- Generated by go generate ./internal/monitor. Do not edit. -->

# Metrics

` + "`podberth controller --metrics-bind-address=:8080` serves these at `/metrics`" + `, beside those of the process, Go and the Kubernetes client.
A figure that is not known is absent, never 0. An empty ` + "`zone` or `node_pool`" + ` means none, or several.
[Monitoring](monitoring.md) has the alerts and the dashboard.

| Metric | Type | Labels | Meaning |
|---|---|---|---|
`)
	for _, m := range catalog {
		kind := "gauge"
		if m.valueType() == prometheus.CounterValue {
			kind = "counter"
		}
		fmt.Fprintf(&page, "| `%s` | %s | %s | %s |\n", m.name, kind, strings.Join(m.labels, ", "), m.help)
	}
	return page.String()
}
