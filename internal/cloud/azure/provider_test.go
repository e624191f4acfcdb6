package azure

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/podberth/podberth/internal/snapshot"

	"github.com/podberth/podberth/internal/cloud"
)

func TestTheNodePoolUsesTheSubnetThatWasCreated(t *testing.T) {
	subnet := cloud.NewSubnet{Name: "pods; id", CIDR: netip.MustParsePrefix("10.1.0.0/22")}
	create := Provider.Commands.CreateSubnet(&snapshot.Snapshot{}, subnet)[0].Command
	if !strings.HasPrefix(create, "SUBNET=$(az ") ||
		!strings.Contains(create, " --name 'pods; id' --address-prefixes 10.1.0.0/22 ") {
		t.Errorf("the subnet is created with %s", create)
	}
	use := Provider.Commands.UseSubnet(&snapshot.Snapshot{}, &snapshot.Node{}, subnet).Command
	if !strings.HasSuffix(use, ` "$SUBNET"`) {
		t.Errorf("the subnet is used with %s", use)
	}
}
