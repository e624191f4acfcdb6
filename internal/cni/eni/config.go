package eni

import "github.com/podberth/podberth/internal/snapshot"

const (
	// PrefixSize is the number of addresses in a delegated /28. All of them serve pods.
	PrefixSize = 16
	// HostNetworkPods is what max-pods allows for aws-node and kube-proxy, which need no address.
	HostNetworkPods = 2

	// maxTarget is more than any node holds. Capping targets keeps the arithmetic from overflowing.
	maxTarget = 1 << 16
)

// Config is the settings of aws-node that decide what a node holds.
type Config struct {
	Prefixes, CustomNetworking, PodENI bool
	// MaxENI, WarmIP and MinimumIP are zero when not set.
	MaxENI, WarmENI, WarmPrefix, WarmIP, MinimumIP int
}

// ParseConfig reads aws-node's environment, with ipamd's defaults.
func ParseConfig(settings snapshot.Settings) Config {
	target := func(name string, fallback int) int { return min(count(settings[name], fallback), maxTarget) }
	return Config{
		Prefixes:         settings.IsOn("ENABLE_PREFIX_DELEGATION"),
		CustomNetworking: settings.IsOn("AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG"),
		PodENI:           settings.IsOn("ENABLE_POD_ENI"),
		MaxENI:           target("MAX_ENI", 0),
		WarmENI:          target("WARM_ENI_TARGET", 1),
		WarmPrefix:       target("WARM_PREFIX_TARGET", 0),
		WarmIP:           target("WARM_IP_TARGET", 0),
		MinimumIP:        target("MINIMUM_IP_TARGET", 0),
	}
}

// UsesPrefixes reports prefix mode. A type that cannot have prefixes uses single addresses despite the setting.
func (c Config) UsesPrefixes(shape snapshot.InstanceType) bool {
	return c.Prefixes && shape.SupportsPrefixes
}

// HasIPTargets reports that the address targets override the interface and prefix targets.
func (c Config) HasIPTargets() bool { return c.WarmIP > 0 || c.MinimumIP > 0 }

// CapsPool reports MINIMUM_IP_TARGET without WARM_IP_TARGET, under which the pool never grows past the minimum.
func (c Config) CapsPool() bool { return c.MinimumIP > 0 && c.WarmIP == 0 }

// LacksPrefixTarget reports prefix delegation with no warm target, under which aws-node refuses to start.
func (c Config) LacksPrefixTarget() bool { return c.Prefixes && c.WarmPrefix == 0 && !c.HasIPTargets() }

// PodInterfaces returns how many of a node's interfaces can carry pod addresses.
func (c Config) PodInterfaces(shape snapshot.InstanceType) int {
	interfaces := shape.Interfaces
	if c.MaxENI > 0 {
		interfaces = min(interfaces, c.MaxENI)
	}
	if c.CustomNetworking {
		interfaces--
	}
	if c.PodENI {
		interfaces--
	}
	return max(0, interfaces)
}

// AddressLimit returns how many pod addresses a node's slots can hold.
func (c Config) AddressLimit(shape snapshot.InstanceType) int {
	slots := c.PodInterfaces(shape) * Slots(shape)
	if c.UsesPrefixes(shape) {
		return slots * PrefixSize
	}
	return slots
}

// Holding is what a node has taken for its pods.
type Holding struct {
	// Interfaces are those that carry pod addresses. Each costs its subnet one more address, its primary.
	Interfaces int
	// Addresses are the pod addresses, used and warm, those in prefixes included.
	Addresses int
	Prefixes  int
}

// Holding returns what a growing node holds for a number of pods that need an address. Churn can leave more.
func (c Config) Holding(shape snapshot.InstanceType, pods int) Holding {
	perInterface, interfaces := Slots(shape), c.PodInterfaces(shape)
	if perInterface == 0 || interfaces == 0 {
		return Holding{}
	}
	perSlot := 1
	if c.UsesPrefixes(shape) {
		perSlot = PrefixSize
	}
	var slots int
	switch {
	case c.CapsPool():
		slots = ceilDiv(c.MinimumIP, perSlot)
	case c.HasIPTargets():
		slots = ceilDiv(max(pods+c.WarmIP, c.MinimumIP), perSlot)
	case c.UsesPrefixes(shape):
		slots = chunks(pods, PrefixSize, c.WarmPrefix)
	default:
		slots = chunks(pods, perInterface, c.WarmENI) * perInterface
	}
	slots = min(slots, interfaces*perInterface)
	holding := Holding{Interfaces: ceilDiv(slots, perInterface), Addresses: slots * perSlot}
	if c.UsesPrefixes(shape) {
		holding.Prefixes = slots
	}
	return holding
}

// chunks returns the interfaces or prefixes held with some kept warm. With none warm, one is added when nothing is free.
func chunks(pods, size, warm int) int {
	if warm == 0 {
		return pods/size + 1
	}
	return ceilDiv(pods, size) + warm
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
