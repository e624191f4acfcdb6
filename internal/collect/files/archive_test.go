package files

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/snapshot/archive"
)

func archived(snap *snapshot.Snapshot) string {
	var out bytes.Buffer
	check(archive.Encode(&out, snap))
	return out.String()
}

func TestAnArchiveReadsBackAsItWas(t *testing.T) {
	want := readPaths(t, folder{"a": sampleJSON, "b": "NextToken: abc\n" + subnetsYAML(), "worker-0002.log": ipamdLog}.save(t)).Snapshot
	want.Source = snapshot.Source{Context: "production", ServerVersion: "v1.37.2"}
	want.ObservedAt = want.ObservedAt.Add(time.Hour)
	want.Rechecked = []snapshot.Key{{Namespace: "a", Name: "web"}}
	want.PodRanges = []netip.Prefix{netip.MustParsePrefix("10.0.0.0/9")}
	want.Events[0].Message = "no\u00a0break\u200b and \x1b[1m bold\r\n"
	expectSame(t, want, readText(t, archived(want)).Snapshot)

	var unpacked object
	check(json.NewDecoder(must(gzip.NewReader(strings.NewReader(archived(want))))).Decode(&unpacked))
	for _, habit := range []string{"PowerShell", "fence"} {
		expectSame(t, want, readText(t, habits[habit](toJSON(unpacked))).Snapshot)
	}
}

func TestFilesAddToAnArchive(t *testing.T) {
	saved := archived(readText(t, sampleJSON).Snapshot)
	want := readPaths(t, folder{"a": sampleJSON, "b": subnetsJSON, "worker-0002.log": ipamdLog}.save(t))
	expectSame(t, want.Snapshot, readPaths(t, folder{"a": saved, "b": subnetsJSON, "worker-0002.log": ipamdLog}.save(t)).Snapshot)

	later := readPaths(t, folder{"a": saved, "b": testdata("describe-node.txt")}.save(t))
	expectSame(t, "2026-12-25T07:17:33Z", later.ObservedAt.Format(time.RFC3339))
}

func TestAnArchiveHoldsNothingOfAWorkloadsOwn(t *testing.T) {
	const secret = "hunter2"
	container := object{
		"name": "app", "image": "registry.example/" + secret, "command": []string{"run", secret}, "args": []string{"--cluster-cidr=" + secret},
		"env": []object{{"name": "CLUSTER_NAME", "value": secret}}, "livenessProbe": object{"exec": object{"command": []string{secret}}},
	}
	metadata := func(name string) object {
		return object{"namespace": "a", "name": name, "annotations": object{"example.com/token": secret, "kubectl.kubernetes.io/last-applied-configuration": secret}}
	}
	spec := object{"containers": []object{container}, "initContainers": []object{container}}
	ended := object{"terminated": object{"exitCode": 1, "message": secret}}
	items := []object{
		{"kind": "Pod", "metadata": metadata("web"), "spec": spec, "status": object{
			"message": secret, "containerStatuses": []object{{"name": "app", "state": object{"waiting": object{"message": secret}}, "lastState": ended}},
		}},
		{"kind": "DaemonSet", "metadata": metadata("aws-node"), "spec": object{"template": object{"spec": object{"containers": []object{
			{"name": "aws-node", "args": []string{"--token=" + secret}, "env": []object{{"name": "AWS_SECRET_ACCESS_KEY", "value": secret}}},
		}}}}},
		{"kind": "Node", "metadata": metadata("n1")},
		{"kind": "Service", "metadata": metadata("web")},
		{"kind": "Secret", "metadata": metadata("web"), "stringData": object{"password": secret}},
		{"kind": "ConfigMap", "metadata": metadata("web"), "data": object{"password": secret}},
		{"kind": "ConfigMap", "metadata": metadata("cilium-config"), "data": object{"ipam": "eni", "etcd-config": secret}},
		{"kind": "Event", "metadata": metadata("e"), "type": "Warning", "reason": "Unhealthy", "message": secret, "involvedObject": object{"kind": "Pod", "name": "web"}},
	}
	for _, kind := range []string{"Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"} {
		items = append(items, object{"kind": kind, "metadata": metadata("web"), "spec": object{"template": object{"metadata": metadata(""), "spec": spec}}})
	}
	got := readPaths(t, folder{
		"objects": toYAML(listOf("List", items...)), "web.log": "04:00:00 ipamd failed: " + secret,
		"described": strings.NewReplacer("internal.example", secret, "/etc/app", secret, "394754b9", secret).Replace(testdata("describe-pod.txt")),
	}.save(t))
	stored := string(must(io.ReadAll(must(gzip.NewReader(strings.NewReader(archived(got.Snapshot)))))))
	if len(got.Pods) != 2 || len(got.Workloads) != 5 || !strings.Contains(stored, "cilium-config") || strings.Contains(stored+got.notes, secret) {
		t.Errorf("got notes %q and the archive %s", got.notes, stored)
	}
}
