package tencent

import (
	"testing"

	"github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/snapshot"
)

func TestUseSubnetPassesItsIDAsJSON(t *testing.T) {
	s := &snapshot.Snapshot{Cloud: snapshot.Cloud{Region: "ap-guangzhou"}}
	const start = "tccli tke AddVpcCniSubnets --ClusterId CLUSTER_ID --VpcId vpc-1 --SubnetIds "
	for id, word := range map[string]string{"subnet-a": `'["subnet-a"]'`, "": `"[\"$SUBNET\"]"`} {
		got := Provider.Commands.UseSubnet(s, nil, cloud.NewSubnet{ID: id, VPC: "vpc-1"}).Command
		if want := start + word + " --region ap-guangzhou"; got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
