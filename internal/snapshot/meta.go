package snapshot

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/finding"
)

// Kind names a kind of evidence: a Kubernetes kind, or a cloud listing.
type Kind string

// Kubernetes kinds.
const (
	KindNode              Kind = "Node"
	KindPod               Kind = "Pod"
	KindEvent             Kind = "Event"
	KindLease             Kind = "Lease"
	KindDaemonSet         Kind = "DaemonSet"
	KindDeployment        Kind = "Deployment"
	KindReplicaSet        Kind = "ReplicaSet"
	KindStatefulSet       Kind = "StatefulSet"
	KindJob               Kind = "Job"
	KindService           Kind = "Service"
	KindEndpoints         Kind = "Endpoints"
	KindEndpointSlice     Kind = "EndpointSlice"
	KindBudget            Kind = "PodDisruptionBudget"
	KindMutatingWebhook   Kind = "MutatingWebhookConfiguration"
	KindValidatingWebhook Kind = "ValidatingWebhookConfiguration"
	KindConfigMap         Kind = "ConfigMap"
	KindServiceCIDR       Kind = "ServiceCIDR"
)

// Other evidence.
const (
	KindLog          Kind = "Log"
	KindCloud        Kind = "Cloud" // the whole account, in a gap
	KindSubnet       Kind = "Subnet"
	KindInterface    Kind = "NetworkInterface"
	KindReservation  Kind = "SubnetCidrReservation"
	KindInstanceType Kind = "InstanceType"
	KindRouteTable   Kind = "RouteTable"
	KindPodSubnets   Kind = "PodSubnets" // TKE's list of the cluster's pod subnets
	KindVPC          Kind = "VPC"
	KindNodePools    Kind = "NodePools" // a managed cluster and its node pools
)

// IsOfCloud reports evidence that comes from the cloud account.
func (k Kind) IsOfCloud() bool {
	return slices.Contains([]Kind{
		KindCloud, KindSubnet, KindInterface, KindReservation, KindInstanceType, KindRouteTable, KindPodSubnets,
		KindVPC,
		KindNodePools,
	}, k)
}

// Key names an object within its kind.
type Key struct{ Namespace, Name string }

func (k Key) String() string {
	if k.Namespace == "" {
		return k.Name
	}
	return k.Namespace + "/" + k.Name
}

// Ref points at an object.
type Ref struct {
	Kind Kind
	Key
	UID string
}

// Subject returns the reference as reports write it.
func (r Ref) Subject() finding.Subject { return finding.About(string(r.Kind), r.Namespace, r.Name) }

// Labels are labels, annotations or an equality selector.
type Labels map[string]string

// First returns the value of the first key that has one.
func (l Labels) First(keys ...string) string {
	for _, key := range keys {
		if value := l[key]; value != "" {
			return value
		}
	}
	return ""
}

// Selects reports whether a non-empty equality selector matches the labels.
func (l Labels) Selects(labels Labels) bool {
	for key, want := range l {
		if got, found := labels[key]; !found || got != want {
			return false
		}
	}
	return len(l) > 0
}

// Meta is what every object has.
type Meta struct {
	Ref
	ResourceVersion string
	Created         time.Time
	// Deleted is the deletionTimestamp: for a pod, the end of its grace period.
	Deleted time.Time
	Labels  Labels
	// Annotations are only those that an analysis reads.
	Annotations Labels
	// Controller is zero for an object that has none.
	Controller Ref
}

// Metadata makes each type that embeds Meta a Fact.
func (m *Meta) Metadata() *Meta { return m }

// IsDeleting reports whether deletion has begun.
func (m *Meta) IsDeleting() bool { return !m.Deleted.IsZero() }

// Condition is a status condition. The zero value stands for an absent one.
type Condition struct {
	Type      string
	Status    corev1.ConditionStatus
	Reason    string
	Message   string
	Since     time.Time
	Heartbeat time.Time
}

// IsTrue reports a status of True.
func (c Condition) IsTrue() bool { return c.Status == corev1.ConditionTrue }

// IsFalse reports a status of False.
func (c Condition) IsFalse() bool { return c.Status == corev1.ConditionFalse }

// Conditions are the conditions of one object.
type Conditions []Condition

// Get returns the condition of a type, or the zero value.
func (cs Conditions) Get(conditionType string) Condition {
	for _, c := range cs {
		if c.Type == conditionType {
			return c
		}
	}
	return Condition{}
}

// Resources are amounts by resource name: CPU in thousandths, all else in units.
type Resources map[corev1.ResourceName]int64
