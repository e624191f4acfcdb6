package cni

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

var insufficient = regexp.MustCompile(`Insufficient ([\w./-]*\w)`)

// Refusal is the scheduler's message on why no node takes a pod.
type Refusal struct {
	// Message leaves out what the scheduler says of preemption.
	Message string
	// Addresses are the address resources that it finds insufficient, and Others the remaining ones.
	Addresses []corev1.ResourceName
	Others    []string
	// ExtenderSays is the words of an extender that refuses for lack of ExtenderResource, or "".
	ExtenderSays     string
	ExtenderResource corev1.ResourceName
	TooManyPods      bool
	Tainted          bool
}

// ParseRefusal reads the message of a PodScheduled condition or a FailedScheduling Event.
func (s *Symptoms) ParseRefusal(message string) Refusal {
	message, _, _ = strings.Cut(message, " preemption:")
	r := Refusal{
		Message:     message,
		TooManyPods: strings.Contains(message, "Too many pods"),
		Tainted:     strings.Contains(message, "taint"),
	}
	for _, match := range insufficient.FindAllStringSubmatch(message, -1) {
		if name := corev1.ResourceName(match[1]); IsAddressResource(name) {
			r.Addresses = append(r.Addresses, name)
		} else {
			r.Others = append(r.Others, match[1])
		}
	}
	for _, extender := range s.Extenders {
		if words := extender.Refusal.FindString(message); words != "" {
			r.ExtenderSays, r.ExtenderResource = words, extender.Resource
		}
	}
	return r
}

// LacksAddresses reports that some node was refused for an address resource.
func (r Refusal) LacksAddresses() bool { return len(r.Addresses) > 0 || r.ExtenderSays != "" }

// Blaming returns the words that blame an address resource, or "".
func (r Refusal) Blaming(name corev1.ResourceName) string {
	if slices.Contains(r.Addresses, name) {
		return "Insufficient " + string(name)
	}
	return r.ExtenderSays
}

// Brief says in a few words why a pod waits whose wait no node's network explains.
func (r Refusal) Brief() string {
	switch {
	case len(r.Others) > 0:
		return "insufficient " + strings.Join(r.Others, " or ")
	case r.Message == "":
		return "not scheduled yet"
	case r.TooManyPods:
		return "nodes at max-pods"
	case strings.Contains(strings.ToLower(r.Message), "volume"):
		return "volumes"
	}
	return cmp.Or(insufficient.FindString(r.Message), "taints, affinity or spread")
}

// IsNetworkTaint reports a taint that stands for a node's health or network.
func (s *Symptoms) IsNetworkTaint(key string) bool { return slices.Contains(s.Taints, key) }
