package awsvpc

import (
	"cmp"

	"github.com/podberth/podberth/internal/cloud/karpenter"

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
	summary := "No AWS subnets were read, so the free IP addresses and /28 blocks are not known."
	if len(s.Cloud.Subnets) > 0 {
		summary = "The AWS data does not include " + text.List(unseen, 2) +
			". It may be out of date, or come from another account, region or VPC."
	}
	add(len(unseen) > 0 || len(s.Nodes) == 0 && len(s.Events)+len(s.Logs) > 0, snapshot.Gap{
		Kind: snapshot.KindSubnet, Summary: summary, Remedy: "Run with the cluster's AWS credentials, or run these " +
			"commands and pass the files with -f:", MayHideCause: true,
		Command: save.SaveSubnets + "; " + save.SaveInterfaces,
	})
	add(len(unlisted) > 0, snapshot.Gap{
		Kind:    snapshot.KindInterface,
		Summary: "The ENIs were not read, so free /28 blocks, warm IP addresses and leaks are not known.",
		Remedy:  "Run this and pass the file with -f:", Command: save.SaveInterfaces, MayHideCause: true,
	})
	add(len(unconfigured) > 0, snapshot.Gap{
		Kind: KindENIConfig, Summary: "Custom networking is on, but no ENIConfig was read.",
		Remedy: "Run this and pass the file with -f:", Command: "kubectl get eniconfigs -o yaml > eniconfigs.yaml",
		MayHideCause: true,
	})
	if agent := a.agents.Component(&snapshot.Node{}); agent != nil {
		add(len(agent.Unread) > 0, snapshot.Gap{
			Kind: "Settings", MayHideCause: true,
			Summary: "aws-node takes settings from a ConfigMap or a Secret (" + text.List(agent.Unread, 3) +
				"), so podberth assumes the defaults for them.",
			Remedy:  "This command shows their values:",
			Command: "kubectl -n kube-system set env daemonset/aws-node -c aws-node --list --resolve",
		})
	}
	add(unreserved != "", snapshot.Gap{
		Kind: snapshot.KindReservation, Summary: "Subnet CIDR reservations were not read, so the counts of free IP " +
			"addresses and /28 blocks may be inexact.",
		Remedy:  "Run this for each pod subnet, and pass the files with -f:",
		Command: aws.Provider.Prefixes.SaveReservations(unreserved),
	})
	return gaps
}
