package awsvpc

import (
	"cmp"

	"github.com/podberth/podberth/internal/karpenter"

	"github.com/podberth/podberth/internal/cloud/aws"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

type allocator struct {
	snapshot  *snapshot.Snapshot
	agents    *cni.Agents
	subnets   *cni.Subnets
	served    []*snapshot.Node
	nodes     map[*snapshot.Node]*nodeState
	warm      map[string]int
	nodePools map[string]*karpenter.Pool
	// shrunk stands in for the ENIs that give addresses back in a what-if.
	shrunk map[*snapshot.Interface]*snapshot.Interface
}

func (a *allocator) Count(node *snapshot.Node) cni.Count { return a.state(node).count() }

func (a *allocator) Pools() []*cni.Pool {
	var ids []string
	for _, node := range a.served {
		ids = append(ids, a.state(node).podSubnets()...)
	}
	return a.subnets.Pools(ids)
}

func (a *allocator) Gaps() []snapshot.Gap {
	s, save := a.snapshot, aws.Provider.Commands
	var unseen, unlisted, unconfigured []string
	var unreserved string
	for _, node := range a.served {
		n := a.state(node)
		switch {
		case n.config.CustomNetworking && n.eniConfig == nil && !s.Coverage.Touches(KindENIConfig):
			unconfigured = append(unconfigured, node.Name)
		case n.home == nil:
			unseen = append(unseen, node.Name)
		case !n.interfacesKnown:
			unlisted = append(unlisted, node.Name)
		case n.config.Prefixes && !s.Coverage.CoversSubnet(snapshot.KindReservation, n.home.ID):
			unreserved = cmp.Or(unreserved, n.home.ID)
		}
	}
	var gaps []snapshot.Gap
	add := func(applies bool, gap snapshot.Gap) {
		if applies {
			gaps = append(gaps, gap)
		}
	}
	summary := "No AWS subnets were read, so free addresses and /28 blocks are not known."
	if len(s.Cloud.Subnets) > 0 {
		summary = "The AWS evidence does not show " + text.List(unseen, 2) + ": it may be older, or of another account, region or VPC."
	}
	add(len(unseen) > 0 || len(s.Nodes) == 0 && len(s.Events)+len(s.Logs) > 0, snapshot.Gap{
		Kind: snapshot.KindSubnet, Summary: summary, Remedy: "Run with the cluster's AWS credentials, or add these files with -f.", MayHideCause: true,
		Command: save.SaveSubnets + "; " + save.SaveInterfaces,
	})
	add(len(unlisted) > 0, snapshot.Gap{
		Kind: snapshot.KindInterface, Summary: "Network interfaces were not read, so /28 blocks, warm addresses and leaks are not known.",
		Remedy: "Add this file with -f.", Command: save.SaveInterfaces, MayHideCause: true,
	})
	add(len(unconfigured) > 0, snapshot.Gap{
		Kind: KindENIConfig, Summary: "Custom networking is on, but no ENIConfig was read.",
		Remedy: "Add this file with -f.", Command: "kubectl get eniconfigs -o yaml > eniconfigs.yaml", MayHideCause: true,
	})
	if agent := a.agents.Component(&snapshot.Node{}); agent != nil {
		add(len(agent.Unread) > 0, snapshot.Gap{
			Kind: "Settings", MayHideCause: true,
			Summary: "aws-node takes settings from a ConfigMap or a Secret (" + text.List(agent.Unread, 3) +
				"), so the counts use its defaults for them.",
			Remedy:  "This shows their values.",
			Command: "kubectl -n kube-system set env daemonset/aws-node -c aws-node --list --resolve",
		})
	}
	add(unreserved != "", snapshot.Gap{
		Kind: snapshot.KindReservation, Summary: "CIDR reservations were not read.", Remedy: "Add this file with -f, for each pod subnet.",
		Command: aws.Provider.Prefixes.SaveReservations(unreserved),
	})
	return gaps
}
