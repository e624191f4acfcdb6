package calico

import (
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/cni/hostlocal"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
)

var (
	poolsFull = phrase.Network("no IPs available in pools")
	noAddress = phrase.Join(phrase.Network("IPAM allocated only 0"), phrase.Common("assigned 0 out of"), poolsFull,
		phrase.Network("no more free affine blocks"), phrase.Common("no free blocks"))
	strictOnly = phrase.Common("strict affinity")
	blockLimit = phrase.Network("per host block limit")
	noPool     = phrase.Network("no configured Calico pools", "no pools match the required",
		"cannot find a qualified ippool")
	staleToken = phrase.Common("connection is unauthorized")
)

var symptoms = cni.Symptoms{
	LogMarks: []string{"felix/", "startup/startup.go", "ipam/ipam.go", "ipam_plugin.go", "calico/node"},
	Agents: []cni.AgentErrors{{
		Name:   "Calico",
		Roles:  []snapshot.Role{Agent, hostlocal.Canal},
		Local:  phrase.Common("/var/lib/calico/nodename"),
		Remote: phrase.Network("error getting ClusterInformation"),
	}},
	LeavesRouting: func(agent *snapshot.Component) bool {
		return agent.Settings["CALICO_NETWORKING_BACKEND"] == "none"
	},
}
