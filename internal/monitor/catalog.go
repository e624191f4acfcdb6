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
	findings = define("findings", "code zone",
		"Problems that cause harm now, by finding code. It is 0 only if the evidence rules that code out.")
	risks = define("risks", "code zone",
		"Risks that have caused no harm yet, by code. It is 0 only if the evidence rules that code out.")
	undecided = define("undecided", "zone",
		"Nodes or pods with a network fault whose cause could not be determined.")
	pendingPods = define("pending_pods", "cause zone",
		"Pending pods, each counted once. The cause is the first finding that blocks the pod, "+
			"`undecided`, or `other` for CPU, images, volumes and start-up.")

	subnetAddresses = define("subnet_addresses", "subnet zone role",
		"IP addresses in a subnet that the cluster uses. The role is `pods`, or `nodes` if it holds only nodes.")
	subnetFreeAddresses = define("subnet_free_addresses", "subnet zone role",
		"Free IP addresses in a subnet.")
	subnetFreeBlocks = define("subnet_free_blocks", "subnet zone role",
		"Free /28 blocks that EC2 could delegate in a subnet.")
	zoneFreeAddresses = define("zone_free_addresses", "zone",
		"Free IP addresses in a zone's pod subnets.")
	zoneFreeBlocks  = define("zone_free_blocks", "zone", "Free /28 blocks in a zone's pod subnets.")
	zonePrefixNodes = define("zone_prefix_nodes", "zone",
		"Nodes that use prefix delegation, and so need free /28 blocks.")
	zonePodsThatFit = define("zone_pods_that_fit", "zone",
		"How many more pods would get an IP address on a zone's current nodes.")
	zoneNodesThatFit = define("zone_nodes_that_fit", "zone",
		"How many more nodes, of the kind that a zone has now, would get IP addresses.")
	poolAllocatable = define("node_pool_allocatable_addresses", "node_pool",
		"Pod IP addresses that a node pool's nodes can hold.")
	poolRequested = define("node_pool_requested_addresses", "node_pool",
		"IP addresses that a node pool's pods have or are waiting for.")
	rangeAddresses = define("range_addresses", "range kind",
		"IP addresses in a pod CIDR. The kind is `ip-pool`, or `cluster-range` if it is split among nodes.")
	rangeFreeAddresses = define("range_free_addresses", "range kind",
		"IP addresses in a pod CIDR that are not assigned to any node.")
	rangeBlocks = define("range_blocks", "range kind",
		"Blocks, or per-node CIDRs, in a pod CIDR.")
	rangeFreeBlocks = define("range_free_blocks", "range kind",
		"Blocks, or per-node CIDRs, in a pod CIDR that are not assigned to any node.")

	agentsNotReady = define("cni_agents_not_ready", "zone",
		"CNI agent pods that are not Ready.")
	agentsCrashLooping = define("cni_agents_crash_looping", "zone",
		"CNI agent pods that are crash-looping.")
	ipamErrors = define("ipam_errors_total", "zone",
		"Failures to give a pod an IP address or a network, counted from Events.")
	cloudErrors = define("cloud_errors_total", "reason",
		"Failed cloud API calls by the CNI and the route controller, counted from Events. "+
			"The reason is `denied`, `quota` or `throttled`.")

	drains = define("drains", "state",
		"Nodes that any tool has cordoned, is draining or is shutting down, "+
			"by the state that `podberth status` shows.")
	drainAge    = define("drain_oldest_age_seconds", "state", "Age of the oldest drain, cordon or shutdown in a state.")
	evictions   = define("evictions", "state", "Pods whose eviction is requested. Absent under `--monitor-only`.")
	evictionAge = define("eviction_oldest_age_seconds", "state", "Age of the oldest eviction in a state.")
	postponed   = define("postponed_evictions", "drainer responder",
		"Evictions that the webhook is delaying, by the tool that drains and the active responder.")
	reviews = define("webhook_reviews_total", "drainer result",
		"Evictions that this replica's webhook answered. "+
			"The result is `passed`, `postponed`, `refused`, `replaced`, `timed-out` or `failed`.")
	repairsMade = define("repairs_total", "result",
		"Repairs under `--repair`. The result is `acted` for a change that was made, "+
			"`repaired` for a fault that then ended, or `failed`.")
	repairsWithheld = define("repairs_withheld", "reason",
		"Services and nodes that `--repair` leaves alone: `waiting`, `rate-limited`, `stood-down` or `needs-person`.")

	leader = define("leader", "",
		"1 on the leader, which runs the analyses. "+
			"Other replicas export only this and `podberth_webhook_reviews_total`.")
	evidenceComplete = define("evidence_complete", "source",
		"1 if the latest read of the source (`kubernetes` or `cloud`) missed nothing that could hide a cause.")
	evidenceTimestamp = define("evidence_last_complete_timestamp_seconds", "source", "When this replica last read a source completely.")
	gaps              = define("gaps", "kind",
		"Missing evidence that could hide a cause, by kind. The log says how to get it.")
	cloudReadings = define("cloud_readings_total", "result",
		"How often podberth read the cloud API. The result is `complete` or `failed`.")
	analysisDuration = define("analysis_duration_seconds", "",
		"How long the latest analysis took, including the time to read the evidence.")
)

// Reference returns the Markdown page that lists every metric.
func Reference() string {
	var page strings.Builder
	page.WriteString(`<!-- Generated by go generate ./internal/monitor. Do not edit. -->

# Metrics

` + "`podberth controller --metrics-bind-address=:8080` serves these at `/metrics`" + `, beside those of the process, Go and the Kubernetes client.
An unknown value is left out, never reported as 0. An empty ` + "`zone` or `node_pool`" + ` means none, or several.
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
