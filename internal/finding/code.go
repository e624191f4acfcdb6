package finding

import "slices"

// Code names a kind of finding or risk. Codes are part of the public contract.
type Code string

// Findings: causes of harm now.
const (
	NodeNotReady          Code = "node-not-ready"
	ShutdownInterrupted   Code = "shutdown-interrupted"
	PodSubnetMissing      Code = "pod-subnet-missing"
	SubnetExhausted       Code = "subnet-exhausted"
	SubnetFragmented      Code = "subnet-fragmented"
	ClusterCIDRExhausted  Code = "cluster-cidr-exhausted"
	PodCIDRMissing        Code = "pod-cidr-missing"
	PoolExhausted         Code = "pool-exhausted"
	IPLeak                Code = "ip-leak"
	NodeIPLimit           Code = "node-ip-limit"
	CNIAgentDown          Code = "cni-agent-down"
	CNIConfigInvalid      Code = "cni-config-invalid"
	IPAMUnhealthy         Code = "ipam-unhealthy"
	CloudAPIError         Code = "cloud-api-error"
	RouteMissing          Code = "route-missing"
	NetworkConditionStale Code = "network-condition-stale"
	ProxyDown             Code = "proxy-down"
	StaleEndpoint         Code = "stale-endpoint"
	DrainBlocked          Code = "drain-blocked"
)

// Risks: nothing is harmed yet.
const (
	HeadroomLow       Code = "headroom-low"
	SubnetTooSmall    Code = "subnet-too-small"
	MaxPodsAboveLimit Code = "max-pods-above-limit"
	WarmPoolUnwise    Code = "warm-pool-unwise"
	CNIDrift          Code = "cni-drift"
	BudgetUndrainable Code = "budget-undrainable"
	CordonForgotten   Code = "cordon-forgotten"
	SurgeAbandoned    Code = "surge-abandoned"
	KnownBug          Code = "known-bug"
)

// FindingCodes returns the codes of findings in the order in which they must be cleared.
func FindingCodes() []Code {
	return []Code{
		NodeNotReady, ShutdownInterrupted, PodSubnetMissing, SubnetExhausted, SubnetFragmented,
		ClusterCIDRExhausted, PodCIDRMissing, PoolExhausted, IPLeak, NodeIPLimit, CNIAgentDown,
		CNIConfigInvalid, IPAMUnhealthy, CloudAPIError, RouteMissing, NetworkConditionStale,
		ProxyDown, StaleEndpoint, DrainBlocked,
	}
}

// RiskCodes returns the codes of risks in the order in which they are reported.
func RiskCodes() []Code {
	return []Code{
		HeadroomLow, SubnetTooSmall, MaxPodsAboveLimit, WarmPoolUnwise, CNIDrift,
		BudgetUndrainable, CordonForgotten, SurgeAbandoned, KnownBug,
	}
}

var order = append(FindingCodes(), RiskCodes()...)

// Rank is the code's place in the clearing order.
func (c Code) Rank() int { return slices.Index(order, c) }
