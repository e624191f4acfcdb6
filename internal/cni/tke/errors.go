package tke

import (
	"regexp"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

var symptoms = cni.Symptoms{
	LogMarks: []string{"tke-eni", "tke-route-eni", "eni-ip"},
	Taints: []string{
		keyPrefix + "eni-ip-unavailable", keyPrefix + "direct-eni-ip-unavailable",
		keyPrefix + "direct-eni-unavailable", keyPrefix + "uninitialized",
	},
	NodeRecords: []snapshot.Kind{KindNodeENIConfig},
	// The extender's spelling varies between versions.
	Extenders: []cni.Extender{{
		Refusal: regexp.MustCompile(`(?i)InsufficientIPOrENI|ENILimit\w*`), Resource: keyPrefix + "eni-ip",
	}},
	Webhooks: []cni.Webhook{{Name: "eni-ip-limit", Roles: []snapshot.Role{Webhook, IPAMD}}},
}
