package incidents_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// input is a text, and what a command must make of it.
type input struct {
	// base is a folder of test/cases to which the text is added, and edit replaces one text with another in its files.
	base, text string
	edit       [2]string
	command    string
	exit       int
	// says and neverSays are patterns for the JSON.
	says, neverSays string
}

func checkInputs(t *testing.T, inputs map[string]input) {
	t.Helper()
	t.Setenv("KUBECONFIG", os.DevNull)
	for name, in := range inputs {
		t.Run(name, func(t *testing.T) {
			folder := t.TempDir()
			if in.base != "" {
				copyCase(t, folder, in.base, in.edit)
			}
			if in.text != "" {
				must(t, os.WriteFile(filepath.Join(folder, "added.txt"), []byte(in.text), 0o600))
			}
			answer, code := podberth(t, folder, strings.Fields(in.command)...)
			if code != in.exit || !regexp.MustCompile(in.says).MatchString(answer) ||
				in.neverSays != "" && regexp.MustCompile(in.neverSays).MatchString(answer) {
				t.Errorf("want exit %d with /%s/ and without /%s/, got exit %d with\n%s",
					in.exit, in.says, in.neverSays, code, answer)
			}
		})
	}
}

func copyCase(t *testing.T, folder, name string, edit [2]string) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join("../cases", name, "*.*"))
	must(t, err)
	isEdited := edit[0] == ""
	for _, path := range paths {
		content, err := os.ReadFile(path)
		must(t, err)
		if edit[0] != "" {
			isEdited = isEdited || regexp.MustCompile(edit[0]).Match(content)
			content = regexp.MustCompile(edit[0]).ReplaceAll(content, []byte(edit[1]))
		}
		if filepath.Base(path) != "expected.json" {
			must(t, os.WriteFile(filepath.Join(folder, filepath.Base(path)), content, 0o600))
		}
	}
	if !isEdited {
		t.Fatalf("nothing in %s matches %s", name, edit[0])
	}
}

func TestTablesAreRead(t *testing.T) {
	const wide = "web-7d9f8-aaaaa   0/1   ContainerCreating   0   12m   <none>      elm   <none>   <none>\n" +
		"web-7d9f8-bbbbb   0/1   ContainerCreating   0   12m   <none>      elm   <none>   <none>\n" +
		"web-7d9f8-ccccc   1/1   Running             0   12m   10.0.1.4    oak   <none>   <none>\n"
	checkInputs(t, map[string]input{
		"stuck pods on one node": {command: "diagnose", text: wide, exit: 3, says: `"subject": "Node/elm"`},
		"with a heading and namespaces": {
			command: "diagnose", exit: 1, says: `cni-agent-down.*kubectl -n kube-system logs aws-node-x7k2p`,
			text: "NAMESPACE     NAME             READY   STATUS             RESTARTS      AGE\n" +
				"kube-system   aws-node-x7k2p   1/2     CrashLoopBackOff   9 (2m ago)    31m\n",
		},
		"a node that is NotReady": {
			command: "diagnose", exit: 3, says: `"undecided": \[\{"subject": "Node/elm"`, neverSays: `Node/oak`,
			text: "elm   NotReady   <none>   40d   v1.34.1\noak   Ready   <none>   40d   v1.34.1\n",
		},
		"a closed budget": {
			command: "diagnose", exit: 3, says: `"possible": \["drain-blocked"\]`,
			text: "NAME   MIN AVAILABLE   MAX UNAVAILABLE   ALLOWED DISRUPTIONS   AGE\nweb    2   N/A   0   40d\n",
		},
		"a pod that has just begun": {
			command: "diagnose", exit: 3, says: `"undecided": \[\]`, text: "web-0   0/1   ContainerCreating   0   3s\n",
		},
		"healthy rows prove no health": {
			command: "diagnose", exit: 3, says: `"findings": \[\].*"undecided": \[\]`,
			text: "web-7d9f8-ccccc   1/1   Running   0   12m\n",
		},
	})
}

func TestErrorsAreRecognisedOnTheirOwn(t *testing.T) {
	checkInputs(t, map[string]input{
		"kubectl drain": {
			command: "diagnose", exit: 1, says: `"drain-blocked".*Pod/shop/web-0`,
			text: `error when evicting pods/"web-0" -n "shop" (will retry after 5s): Cannot evict pod as it would ` +
				"violate the pod's disruption budget.",
		},
		"an EKS upgrade": {
			command: "diagnose", exit: 1, says: `"drain-blocked"`,
			text: "Error: waiting for EKS Node Group version update: ip-10-0-1-4: PodEvictionFailure: gave up",
		},
		"a CLI's refusal": {
			command: "diagnose --region r-west-1", exit: 1, says: `"subject": "Subnet/subnet-0a1b2c3d"`,
			text: "An error occurred (InsufficientFreeAddressesInSubnet) when calling the RunInstances operation: " +
				"subnet-0a1b2c3d is full",
		},
		"the region of a bare error": {
			command: "diagnose --region r-west-1", exit: 3, says: "describe-subnets --region=r-west-1",
			text: "add cmd: failed to assign an IP address to container",
		},
		"a CLI's JSON": {
			command: "diagnose", exit: 1, says: `"drain-blocked"`,
			text: "{\n \"update\": {\"errors\": [{\"errorCode\": \"PodEvictionFailure\"}]}\n}\n",
		},
		"a description of an autoscaler's status": {
			command: "diagnose", exit: 1, says: `"subnet-exhausted", "subject": "Subnet/nodes"`,
			text: "Name: cluster-autoscaler-status\nNamespace: kube-system\nEvents:\n" +
				"  Warning  ScaleUpFailed  4m  cluster-autoscaler  SubnetIsFull: Subnet nodes with no room\n",
		},
		"the controller manager's log": {
			command: "diagnose", exit: 1, says: `"cluster-cidr-exhausted", "subject": "Node/elm"`,
			text: `E0302 10:00:00.1 1 range_allocator.go:3] "Failed" err="no remaining CIDRs left" node="elm"`,
		},
		"an eviction that then worked": {
			command: "diagnose", exit: 3, says: `"findings": \[\], "undecided": \[\]`,
			text: `error when evicting pods/"web-0" -n "shop": it would violate the pod's disruption budget.` +
				"\npod/web-0 evicted\n",
		},
		"another pod's eviction": {
			command: "diagnose", exit: 1, says: `"drain-blocked"`,
			text: `error when evicting pods/"web-10" -n "shop": it would violate the pod's disruption budget.` +
				"\npod/web-1 evicted\n",
		},
		"another kind of drain": {command: "diagnose", exit: 2, text: "10:00:00 WARN Failed to drain connection pool"},
		"a question is no error": {command: "diagnose", text: "Could ipamd have failed?", exit: 3,
			says: `"findings": \[\], "undecided": \[\]`},
		"an unrelated log": {
			command: "diagnose", exit: 2, says: "added.txt|holds nothing|no evidence",
			text: `level=error msg="could not reach the database" error="connection refused"`,
		},
	})
}

func TestFaultsOfFilesCostOnlyThemselves(t *testing.T) {
	const (
		healthy = "lookalike-publish-not-ready"
		service = "{apiVersion: v1, kind: Service, metadata: {namespace: default, name: kubernetes, uid: %}}\n"
	)
	checkInputs(t, map[string]input{
		"a healthy capture says what it proves": {
			base: healthy, command: "diagnose", says: `"nodesRead": [1-9]`, neverSays: `"mayHideCause": true`,
		},
		"a broken file is a gap": {
			base: healthy, text: "apiVersion: v1\nkind: Pod\nmetadata: {name: [\n", command: "diagnose", exit: 3,
			says: `Not read: .*added.txt`,
		},
		"and hides no finding": {
			base: "aws-subnet-full", text: "apiVersion: v1\nkind: Pod\nmetadata: {name: [\n", command: "diagnose",
			exit: 1, says: `subnet-exhausted.*Not read: `,
		},
		"a broken manifest fails a check for risks": {
			text: "apiVersion: apps/v1\nkind: DaemonSet\nmetadata: {name: aws-node}\n---\n" +
				"apiVersion: v1\nkind: Pod\nmetadata: {name: [\n",
			command: "diagnose --fail-on=risk", exit: 3, says: "Not read: ",
		},
		"so does a mistyped one": {
			text: "apiVersion: apps/v1\nkind: DaemonSet\nmetadata: {name: aws-node}\n---\n" +
				"apiVersion: crd.k8s.amazonaws.com/v1alpha1\nkind: ENIConfig\n" +
				"metadata: {name: a}\nspec: {subnet: [a]}\n",
			command: "diagnose --fail-on=risk", exit: 3, says: "Not read: ",
		},
		"D5, a mistyped field of a CNI's resource": {
			base: "cilium-cluster-pool-full", command: "diagnose", exit: 1,
			says: `cluster-cidr-exhausted.*Not read: [^{]*"mayHideCause": false`,
			text: "apiVersion: cilium.io/v2alpha1\nkind: CiliumPodIPPool\nmetadata: {name: spare}\n" +
				"spec: {ipv4: {cidrs: [10.8.0.0/16], maskSize: wide}}\n",
		},
		"D11, files of two clusters": {
			base: healthy, command: "diagnose", exit: 3, says: "more than one cluster",
			text: strings.Replace(service, "%", "one", 1) + "---\n" + strings.Replace(service, "%", "two", 1),
		},
	})
}

func TestCountsAreHonest(t *testing.T) {
	checkInputs(t, map[string]input{
		"D9, a setting from a ConfigMap": {
			base: "lookalike-insufficient-cpu", command: "capacity",
			says: `settings from a ConfigMap.*WARM_ENI_TARGET`,
			edit: [2]string{`(?m)^( *- name: WARM_ENI_TARGET\n *)value: .*`,
				"${1}valueFrom: {configMapKeyRef: {name: cni, key: warm}}"},
		},
		"D11, no free count below zero": {
			base: "aws-subnet-full", command: "map", says: `"freeAddresses": 0`, neverSays: `: -\d`,
			edit: [2]string{`"AvailableIpAddressCount": 0`, `"AvailableIpAddressCount": -7`},
		},
		"D11, host-local has no warm pool": {
			base: "k3s-host-local-leak", command: "capacity --nodes", exit: 3, says: `"addressesWarm": 0`,
			neverSays: `"addressesWarm": [1-9]`,
		},
		"D11, a refusal for a branch ENI is not about a node's health": {
			text:    "0/3 nodes are available: 3 Insufficient vpc.amazonaws.com/pod-eni.",
			command: "diagnose", exit: 3, says: "node-ip-limit", neverSays: "node-not-ready",
		},
	})
}

func TestAPastedErrorBesideHealthyObjectsIsNoAllClear(t *testing.T) {
	t.Setenv("KUBECONFIG", os.DevNull)
	pasted := filepath.Join(t.TempDir(), "error.txt")
	must(t, os.WriteFile(pasted, []byte("2020-01-01T10:00:00Z no IP addresses available in range set"), 0o600))
	answer, code := podberth(t, "../cases/lookalike-publish-not-ready", "diagnose", "-f", pasted)
	if code != 3 || !strings.Contains(answer, "available in range set") {
		t.Errorf("exit %d with %s", code, answer)
	}
}
