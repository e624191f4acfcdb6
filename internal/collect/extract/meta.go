package extract

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/snapshot"
)

// keptAnnotations are the prefixes of the annotations that some analysis reads.
var keptAnnotations = []string{
	"podberth.dev/",
	corev1.MirrorPodAnnotationKey,
	"k8s.amazonaws.com/",
	"cni.projectcalico.org/ipv4pools",
	"projectcalico.org/IPv4",
	"flannel.alpha.coreos.com/backend-type",
	"flannel.alpha.coreos.com/kube-subnet-manager",
	"ipam.cilium.io/ip-pool",
	"tke.cloud.tencent.com/networks",
	"tke.cloud.tencent.com/vpc-ip-claim-delete-policy",
	"karpenter.sh/do-not-",
	"cluster-autoscaler.kubernetes.io/safe-to-evict",
	"cluster-autoscaler.kubernetes.io/scale-down-disabled",
	"descheduler.alpha.kubernetes.io/prefer-no-eviction",
	"weave.works/kured-",
	"machineconfiguration.openshift.io/desiredDrain",
	"machineconfiguration.openshift.io/lastAppliedDrain",
	"cluster.x-k8s.io/machine",
}

// KeepsAnnotation reports whether some analysis reads an annotation.
// A custom ENI_CONFIG_ANNOTATION_DEF can have any name, but in practice it says what it is.
func KeepsAnnotation(key string) bool {
	return slices.ContainsFunc(keptAnnotations, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) ||
		strings.HasSuffix(key, "onfig") && strings.Contains(strings.ToLower(key), "eni")
}

func meta(kind snapshot.Kind, object *metav1.ObjectMeta) snapshot.Meta {
	m := snapshot.Meta{
		Ref:             snapshot.Ref{Kind: kind, Key: snapshot.Key{Namespace: object.Namespace, Name: object.Name}, UID: string(object.UID)},
		ResourceVersion: object.ResourceVersion,
		Created:         object.CreationTimestamp.UTC(),
	}
	if object.DeletionTimestamp != nil {
		m.Deleted = object.DeletionTimestamp.UTC()
	}
	for key, value := range object.Annotations {
		if KeepsAnnotation(key) {
			if m.Annotations == nil {
				m.Annotations = snapshot.Labels{}
			}
			m.Annotations[key] = value
		}
	}
	if owner := metav1.GetControllerOfNoCopy(object); owner != nil {
		m.Controller = snapshot.Ref{Kind: snapshot.Kind(owner.Kind), Key: snapshot.Key{Namespace: object.Namespace, Name: owner.Name}, UID: string(owner.UID)}
	}
	return m
}

// labelled is meta for the kinds that selectors are matched against.
func labelled(kind snapshot.Kind, object *metav1.ObjectMeta) snapshot.Meta {
	m := meta(kind, object)
	m.Labels = object.Labels
	return m
}

func resourceAmounts(list corev1.ResourceList) snapshot.Resources {
	if len(list) == 0 {
		return nil
	}
	amounts := make(snapshot.Resources, len(list))
	for name, quantity := range list {
		if name == corev1.ResourceCPU {
			amounts[name] = quantity.MilliValue()
		} else {
			amounts[name] = quantity.Value()
		}
	}
	return amounts
}

// addresses parses without repeats, and leaves out what is no address, such as a headless Service's "None".
func addresses(values ...string) []netip.Addr {
	var parsed []netip.Addr
	for _, value := range values {
		if address, err := netip.ParseAddr(value); err == nil && !slices.Contains(parsed, address) {
			parsed = append(parsed, address)
		}
	}
	return parsed
}

func address(value string) netip.Addr {
	parsed, _ := netip.ParseAddr(value) // The zero Addr stands for none.
	return parsed
}

// prefixes parses CIDRs and single addresses, without repeats.
func prefixes(values ...string) []netip.Prefix {
	var parsed []netip.Prefix
	for _, value := range values {
		if cidr := prefix(value); cidr.IsValid() && !slices.Contains(parsed, cidr) {
			parsed = append(parsed, cidr)
		}
	}
	return parsed
}

func prefix(value string) netip.Prefix {
	if cidr, err := netip.ParsePrefix(value); err == nil {
		return cidr.Masked()
	}
	if single := address(value); single.IsValid() {
		return netip.PrefixFrom(single, single.BitLen())
	}
	return netip.Prefix{}
}
