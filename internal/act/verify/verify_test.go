package verify

import (
	"net/netip"
	"strings"
	"testing"

	_ "github.com/podberth/podberth/test/nocloud"

	corev1 "k8s.io/api/core/v1"

	"github.com/podberth/podberth/internal/act/verify/verifyresult"
	"github.com/podberth/podberth/internal/analysis/diagnose"
	"github.com/podberth/podberth/internal/cni/all"
	"github.com/podberth/podberth/internal/cni/calico"
	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

func meta(kind snapshot.Kind, name string) snapshot.Meta {
	return snapshot.Meta{Ref: snapshot.Ref{Kind: kind, Key: snapshot.Key{Name: name}}}
}

func node(name string, ready corev1.ConditionStatus) *snapshot.Node {
	n := &snapshot.Node{Meta: meta(snapshot.KindNode, name), Conditions: snapshot.Conditions{{Type: string(corev1.NodeReady), Status: ready}}}
	n.Labels = snapshot.Labels{corev1.LabelTopologyZone: "a"}
	return n
}

func surveyOf(findings []finding.Finding, facts ...snapshot.Fact) *survey {
	snap := &snapshot.Snapshot{}
	for _, kind := range []snapshot.Kind{snapshot.KindNode, snapshot.KindPod, calico.KindIPPool, calico.KindIPAMBlock} {
		snap.Coverage = append(snap.Coverage, snapshot.Listing{Kind: kind})
	}
	for _, fact := range facts {
		snap.Add(fact)
	}
	snap.Seal()
	return newSurvey(all.Detect(snap), &diagnose.Diagnosis{Findings: findings}, nil)
}

func TestZoneChoice(t *testing.T) {
	failing := func(nodes ...string) []finding.Finding {
		return []finding.Finding{{Code: finding.NodeIPLimit, Nodes: nodes}}
	}
	for name, test := range map[string]struct {
		findings []finding.Finding
		want     string
	}{
		"a finding comes before an old event": {failing("3"), "3"},
		"an old event comes before nothing":   {nil, "2"},
		"a silent node can take no pod":       {failing("0"), "2"},
	} {
		s := surveyOf(test.findings, node("0", corev1.ConditionUnknown), node("1", corev1.ConditionTrue), node("2", corev1.ConditionTrue), node("3", corev1.ConditionTrue),
			&snapshot.Event{Meta: meta(snapshot.KindEvent, "e"), Reason: "FailedCreatePodSandBox", Host: "2"})
		result := &recorder{}
		if chosen, err := s.choose(Options{Zone: "a"}, result); err != nil || chosen.Name != test.want || len(result.AlsoFailing) != len(test.findings) {
			t.Errorf("%s: chose %+v, %v, with %+v", name, chosen, err, result)
		}
		if peer := s.choosePeers(s.Node(test.want))[0]; peer.Name != "1" {
			t.Errorf("%s: the peer is %s, not the node above suspicion", name, peer.Name)
		}
	}
}

func TestPeersSpreadOverZonesAndAvoidFailingNodes(t *testing.T) {
	var facts []snapshot.Fact
	for _, name := range []string{"a1", "a2", "b1", "b2", "c1", "d1"} {
		n := node(name, corev1.ConditionTrue)
		n.Labels[corev1.LabelTopologyZone] = name[:1]
		facts = append(facts, n)
	}
	for want, failing := range map[string][]string{"b1 c1 d1": nil, "b1 a2 b2": {"c1", "d1"}, "b1": {"a2", "b1", "b2", "c1", "d1"}} {
		s := surveyOf([]finding.Finding{{Code: finding.NodeIPLimit, Nodes: failing}}, facts...)
		var got []string
		for _, peer := range s.choosePeers(s.Node("a1")) {
			got = append(got, peer.Name)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("with %v failing, got %v, want %s", failing, got, want)
		}
	}
}

func TestCalicoAllocation(t *testing.T) {
	n := node("n", corev1.ConditionTrue)
	s := surveyOf(nil, n,
		&snapshot.Pod{
			Meta: meta(snapshot.KindPod, "agent"), Node: "n", HostNetwork: true,
			Component: &snapshot.Component{Role: calico.Agent},
		},
		&snapshot.IPPool{
			Meta: meta(calico.KindIPPool, "pool"), CIDRs: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/16")},
			BlockBits: 26,
		},
		&snapshot.IPAMBlock{
			Meta: meta(calico.KindIPAMBlock, "block"), CIDR: netip.MustParsePrefix("10.0.0.0/26"), Node: "n",
		})
	for address, want := range map[string]verifyresult.Allocation{"10.0.0.9": verifyresult.WarmAddress,
		"10.0.0.64": verifyresult.NewAllocation} {
		if got, why := s.allocation(n, netip.MustParseAddr(address)); got != want {
			t.Errorf("%s is %s (%s), want %s", address, got, why, want)
		}
	}
}

func TestUnknownCNIProvesNoAllocation(t *testing.T) {
	n := node("n", corev1.ConditionTrue)
	if got, why := surveyOf(nil, n).allocation(n,
		netip.MustParseAddr("10.0.0.9")); got != verifyresult.UnknownAllocation {
		t.Errorf("got %s (%s)", got, why)
	}
}

func TestOneAddressDoesNotOutweighAFinding(t *testing.T) {
	starved, sound := node("starved", corev1.ConditionTrue), node("sound", corev1.ConditionTrue)
	s := surveyOf([]finding.Finding{{Code: finding.SubnetExhausted, Nodes: []string{starved.Name}}}, starved, sound)
	steps := s.stepsAfterPass(starved, verifyresult.NewAllocation)
	if len(steps) != 1 || !strings.Contains(steps[0].Text, "subnet-exhausted") || steps[0].Command != "podberth diagnose node/starved" {
		t.Errorf("want the finding named, got %+v", steps)
	}
	if steps := s.stepsAfterPass(sound, verifyresult.NewAllocation); len(steps) > 0 {
		t.Errorf("want no step for a sound node, got %+v", steps)
	}
}
