package other

import (
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
)

var symptoms = cni.Symptoms{
	Agents: []cni.AgentErrors{
		{Name: "Weave", Roles: []snapshot.Role{snapshot.OtherAgent}, Local: phrase.Common("127.0.0.1:6784")},
	},
	LeavesRouting: func(agent *snapshot.Component) bool { return agent.Role == Multus },
}
