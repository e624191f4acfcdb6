package tke

import (
	"regexp"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
)

var symptoms = cni.Symptoms{
	Taints: []string{
		keyPrefix + "eni-ip-unavailable", keyPrefix + "direct-eni-ip-unavailable",
		keyPrefix + "direct-eni-unavailable", keyPrefix + "uninitialized",
	},
	NodeRecords: []snapshot.Kind{snapshot.KindNodeENIConfig},
	// The extender's spelling varies between versions.
	Extenders: []cni.Extender{{
		Refusal: regexp.MustCompile(`(?i)InsufficientIPOrENI|ENILimit\w*`), Resource: keyPrefix + "eni-ip",
	}},
	Webhooks: []cni.Webhook{{Name: "eni-ip-limit", Roles: []snapshot.Role{Webhook, IPAMD}}},
}
