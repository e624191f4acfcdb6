package snapshot

import (
	"net/netip"
	"time"
)

// Service is a Kubernetes Service.
type Service struct {
	Meta
	ExternalName    bool
	Selector        Labels
	PublishNotReady bool
	// HasNamedPort means that some target port is a name, which a selected pod may lack.
	HasNamedPort bool
	ClusterIPs   []netip.Addr
}

// ServiceRange is a ServiceCIDR.
type ServiceRange struct {
	Meta
	CIDRs []netip.Prefix
}

// EndpointSet is an EndpointSlice or an Endpoints object.
type EndpointSet struct {
	Meta
	// Service is the name of the Service whose traffic it routes.
	Service   string
	ManagedBy string
	// Truncated marks an Endpoints object that is over capacity.
	Truncated bool
	// LastChange is the time of the change that its controller last acted on.
	LastChange time.Time
	Endpoints  []Endpoint
}

// Endpoint is one address of an EndpointSet.
type Endpoint struct {
	Address     netip.Addr
	Ready       bool
	Serving     bool
	Terminating bool
	Node        string
	// Pod is zero when the target is not a pod.
	Pod Ref
}
