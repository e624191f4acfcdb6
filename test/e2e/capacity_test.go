package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/podberth/podberth/internal/analysis/capacity"
	"github.com/podberth/podberth/internal/cni"
	"github.com/podberth/podberth/test/lab"
)

func TestCapacityOfALiveIncident(t *testing.T) {
	t.Parallel()
	in := startIncident(t)
	proxy := in.Proxy(t, in.Identity)
	run := func(exitCode int, line string) string {
		return in.podberth(proxy.Identity, strings.Fields(line)...).Expect(t, exitCode).Stdout
	}
	var report capacity.Report
	if err := json.Unmarshal([]byte(run(0, "capacity --zone eu-west-1a -o json")), &report); err != nil {
		t.Fatal(err)
	}
	zone, subnet := report.Zones[0], report.Subnets[0]
	if zone.PodsThatFit != cni.Known(0) || zone.LimitedBy != cni.LimitSubnetBlocks || subnet.FreeAddresses != cni.Known(117) || subnet.Unattributed != cni.Known(0) {
		t.Errorf("want no pod to fit beside 117 free addresses, got %+v and %+v", zone, subnet)
	}
	for _, test := range []struct {
		line     string
		exitCode int
		says     string
	}{
		{"capacity --add-nodes 2 --zone eu-west-1a", 1, "AWS account 111122223333"},
		{"capacity --add-nodes 2 --zone eu-west-1b", 0, "Yes"},
		{"capacity --propose-subnet --zone eu-west-1a", 0, "10.0.1.0/24"},
		{"map " + fragmentedSubnet, 0, "Lambda"},
		{"defrag", 1, "pod shop/checkout has no controller"},
		{"defrag --subnet " + roomySubnet + " --blocks 252", 0, "from 251 to 252, and moves 0 pods"},
	} {
		if printed := run(test.exitCode, test.line); !strings.Contains(printed, test.says) {
			t.Errorf("%s does not say %q:\n%s", test.line, test.says, printed)
		}
	}
	if writes := proxy.Requests(lab.Writes); len(writes) > 0 {
		t.Errorf("wrote %+v", writes)
	}
}
