package cli_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	_ "github.com/podberth/podberth/test/nocloud"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/podberth/podberth/internal/cli"
)

// runOnIncident runs a command line in which @ stands for the folder of saved incidents.
func runOnIncident(t *testing.T, line string) (code int, stdout, stderr string) {
	t.Helper()
	t.Setenv("KUBECONFIG", os.DevNull)
	t.Setenv("COLUMNS", "140")
	streams, _, out, errOut := genericiooptions.NewTestIOStreams()
	code = cli.Run(t.Context(), strings.Fields("podberth "+strings.ReplaceAll(line, "@", incidents)), streams)
	return code, out.String(), errOut.String()
}

func TestCapacityMapAndDefrag(t *testing.T) {
	for _, test := range []struct {
		line string
		code int
		says string
	}{
		{"capacity --demo", 0, "not CPU or memory"},
		{"capacity --demo --add-pods 9999", 0, "✗ No"},
		{"capacity -f @aws-prefix-fragmented --zone eu-west-1a", 0,
			"0 more pods in eu-west-1a can get an IP address, limited by free /28 blocks"},
		{"capacity -f @tke-three-zones", 0,
			"No more pods fit in ap-guangzhou-4 (missing pod subnet), ap-guangzhou-6 (subnet IP addresses)"},
		{"capacity -f @aws-subnet-full --add-pods 23 --zone eu-west-1a", 0, "✓ Yes"},
		{"capacity -f @aws-subnet-full --add-pods 24 --zone eu-west-1a", 1, "Only 23 of the 24 pods"},
		{"capacity -f @aws-subnet-full --set ENABLE_PREFIX_DELEGATION=true", 1, "/28 blocks"},
		{"capacity -f @aws-subnet-full --add-nodes 1 --instance-type z99.vast", 3, "z99.vast are not known"},
		{"capacity -f @aws-subnet-full/cluster.yaml", 3, "aws ec2 describe-subnets"},
		{"capacity -f @aws-subnet-full/subnets.json -f @aws-subnet-full/network-interfaces.json", 0, "Free /28 blocks: 5 of 14"},
		{"capacity -f @tke-three-zones --set ip-min-warm-target=10 --zone ap-guangzhou-3", 0, "5 more IP addresses"},
		{"capacity -f @tke-three-zones --propose-subnet --zone ap-guangzhou-4", 0, "AddVpcCniSubnets"},
		{"capacity -f @calico-pool-leaked --propose-subnet", 0, "calicoctl create"},
		{"capacity -f @calico-pool-leaked --add-subnet 10.233.65.0/24", 1, "overlaps"},
		{"capacity -f @calico-pool-leaked --add-subnet 127.0.0.0/16", 1, "special-purpose range"},
		{"capacity -f @calico-pool-leaked --add-subnet 198.51.100.0/24", 0, "not a private CIDR"},
		{"capacity -f @calico-pool-leaked --add-nodes 1 --instance-type big", 0, "instance type does not affect"},
		{"capacity -f @cilium-cluster-pool-full --propose-subnet", 0, "10.38.0.0/23 100.64.0.0/21"},
		{"capacity -f @cilium-cluster-pool-full --add-nodes 1", 1, "cluster pod CIDR"},
		{"capacity -f @azure-cni-leak", 3, "Between 27 and 48"},
		{"capacity -f @azure-cni-leak --propose-subnet", 3, "az network vnet subnet create"},
		{"capacity -f @gke-failed-pod-ip-reused --add-nodes 1", 3, "--pod-range"},
		{"capacity -f @gke-failed-pod-ip-reused --add-nodes 1 --pod-range 10.0.0.0/8", 0, "✓ Yes"},
		{"capacity -f @gke-failed-pod-ip-reused --add-nodes 1 --pod-range 10.99.0.0/22", 2,
			"no node's podCIDR lies inside 10.99.0.0/22"},
		{"capacity -f @calico-pool-leaked --propose-subnet --zone dc1-b", 0, "calicoctl get ippool dc1-b"},
		{"capacity -f @aws-subnet-full --add-nodes 3 --instance-type m5.24xlarge --zone eu-west-1b", 0, "the warm pool of 1 new node could not be filled"},
		{"capacity -f @gke-failed-pod-ip-reused --propose-subnet", 0, "--create-pod-ipv4-range"},
		{"capacity --demo --zone nowhere", 2, "pass --zone with one of"},
		{"capacity --demo --add-subnet 10.0.0.0/33", 2, "not an IPv4 CIDR"},
		{"capacity --demo --add-pods 0", 2, "from 1"},
		{"capacity --demo --instance-type m5.large", 2, "--add-nodes"},
		{"capacity --demo --set X=1", 2, "WARM_IP_TARGET"},

		{"map --demo", 0, "BLOCKS IT IS IN"},
		{"map -f @aws-slash25-scattered --block 10.143.0.40", 0, "load balancer"},
		{"map -f @aws-slash25-scattered --block 10.9.0.0/28", 2,
			"pass --block with a CIDR inside subnet-0436f2e3b0244756e"},
		{"map -f @aws-slash25-scattered subnet-9", 2, "pass one of subnet-0436f2e3b0244756e"},
		{"map -f @aws-slash25-scattered/subnets.json", 2, "describe-network-interfaces"},
		{"map -f @calico-pool-leaked", 2, "run podberth capacity to count its IP addresses"},
		{"map -f @tke-three-zones", 2, "only AWS"},

		{"defrag --demo", 0, "No plan moves fewer pods"},
		{"defrag -f @aws-leaked-enis", 0, "moves no pod"},
		{"defrag -f @aws-slash25-scattered --blocks 6", 1, "load balancer, in 1 block"},
		{"defrag -f @aws-slash25-scattered --keep eks.amazonaws.com/nodegroup=legacy", 1,
			"by replacing the kept nodes too, which moves 1 pod"},
		{"defrag -f @aws-slash25-scattered/cluster.yaml", 2, "aws ec2 describe-subnets"},
		{"defrag --demo --blocks 0", 2, "1 or more"},
		{"defrag --demo --keep a=(", 2, "label selector"},

		{"diagnose --demo -o html", 0, "The plan frees it"},
		{"capacity -f @tke-three-zones -o html", 0, "pod-subnet-missing"},
		{"capacity --demo --add-subnet 10.143.8.0/22 --zone eu-west-1a -o html", 0, "create-subnet"},
		{"map --demo -o html", 0, "data-cidr"},
		{"defrag --demo --blocks 2 -o html", 0, "in-plan"},
	} {
		code, stdout, stderr := runOnIncident(t, test.line)
		unwrapped := strings.Join(strings.Fields(stdout+stderr), " ")
		if code != test.code || !strings.Contains(unwrapped, test.says) {
			t.Errorf("%s: exit %d, want %d and %q in:\n%s%s", test.line, code, test.code, test.says, stdout, stderr)
		}
	}
}

func TestUnknownNumbersAreNull(t *testing.T) {
	_, stdout, _ := runOnIncident(t, "capacity -f @aws-subnet-full/cluster.yaml -o json")
	var got struct {
		Kind    string
		Zones   []map[string]any
		Subnets []any
	}
	if err := json.Unmarshal([]byte(stdout), &got); err != nil {
		t.Fatal(err)
	}
	if fit, present := got.Zones[0]["podsThatFit"]; got.Kind != "Capacity" || fit != nil || !present || got.Subnets == nil {
		t.Errorf("want null for the pods, and an empty list of subnets:\n%s", stdout)
	}
}

func TestEveryIncidentHasACapacityReport(t *testing.T) {
	folders, err := os.ReadDir(incidents)
	if err != nil || len(folders) == 0 {
		t.Fatalf("no incidents: %v", err)
	}
	for _, folder := range folders {
		if !folder.IsDir() {
			continue
		}
		for _, flags := range []string{"", "-o html", "--add-pods 5 --add-nodes 2"} {
			if code, stdout, stderr := runOnIncident(t, "capacity -f @"+folder.Name()+" "+flags); code == 2 || stdout == "" {
				t.Errorf("%s %s: exit %d: %s", folder.Name(), flags, code, stderr)
			}
		}
	}
}
