package terway

import (
	"regexp"
	"slices"

	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/text"
)

var vSwitchID = regexp.MustCompile(`vsw-\w+`)

var symptoms = cni.Symptoms{
	PodFailures: []string{"AllocIPFailed"},
	Webhooks:    []cni.Webhook{{Name: "terway"}},
	Rules:       []*cni.Rule{{Name: "SufficientIP", Check: checkSufficientIP}},
	Errors: []cni.KnownError{
		{
			Phrases: phrase.Network("InvalidVSwitchId.IpNotEnough", "no available vSwitch"),
			Topic:   cni.SubnetAddresses,
			Summary: "The cloud says that the node's vSwitch has no free address.",
			Subnet:  vSwitchID,
		},
		{
			Phrases: phrase.Network("EniPerInstanceLimitExceeded"),
			Topic:   cni.NodeLimit,
			Summary: "The cloud says that the node can attach no more interfaces.",
		},
	},
}

// checkSufficientIP reports Terway's own verdict on the node.
func checkSufficientIP(c *cni.Evaluation) {
	condition := c.Node.Conditions.Get("SufficientIP")
	if !condition.IsFalse() {
		return
	}
	named := condition.Message
	if i := slices.IndexFunc(c.Messages, func(m cni.Message) bool { return m.Has("vsw-") }); i >= 0 {
		named = c.Messages[i].Text
	}
	f := c.Suspect(cni.SubnetAddresses, finding.SubnetExhausted, "by-condition",
		c.SubnetSubject(vSwitchID.FindString(named)), "The CNI says that it cannot get enough addresses for the node.")
	f.Add(finding.FromState, `%s has SufficientIP=False: "%s"`,
		c.NodeName(), text.Shorten(condition.Reason+" "+condition.Message, 140))
	f.Advise(finding.Read("See the zone's vSwitches, and add one with room",
		"kubectl -n kube-system get configmap eni-config -o jsonpath='{.data.eni_conf}' | grep -A5 vswitches"))
}
