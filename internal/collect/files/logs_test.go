package files

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

const ipamdLog = `{"level":"info","ts":"2026-03-01T04:10:00.000Z","caller":"ipamd/ipamd.go:700","msg":"Starting"}
{"level":"error","ts":"2026-03-01T04:11:00.000Z","caller":"awsutils/awsutils.go:1524","msg":"Failed to allocate: InsufficientCidrBlocks"}
{"level":"error","ts":"2026-03-01T04:12:00.000Z","caller":"ipamd/ipamd.go:900","msg":"Unable to att`

func TestWhoseALogIs(t *testing.T) {
	cluster := readText(t, sampleJSON)
	agent, workload := cluster.PodsOfRole("flannel")[0], cluster.PodsIn("team-000")[0]
	const trouble = "E0301 04:00:00.000000 1 main.go:1] it failed\n"
	const journal = "Mar 01 04:00:00 host app[7]: error: bad password hunter2\nMar 01 04:00:01 host kubelet[9]: failed to setup network for sandbox\n"
	ofAgent := fmt.Sprint(agent.Key, " on ", agent.Node, ": 1")
	for name, test := range map[string]struct{ path, content, want string }{
		"pod in the name":     {agent.Name + ".log", trouble, ofAgent},
		"pod in the folder":   {"kube-system_" + agent.Name + "_0a1b/kube-flannel/0.log", trouble, ofAgent},
		"prefix":              {"x", "[pod/" + agent.Name + "/kube-flannel] " + trouble + "[pod/" + workload.Name + "/app] " + trouble, ofAgent},
		"command":             {"x", "$ kubectl -n kube-system logs -c kube-flannel " + agent.Name + " --previous\n" + trouble, ofAgent},
		"absent agent":        {"x", "$ kubectl logs -n kube-system aws-node-x7k2p\n" + trouble, "kube-system/aws-node-x7k2p on : 1"},
		"node in the path":    {"logs_worker-0002/var/log/ipamd.log", ipamdLog, " on worker-0002: 2"},
		"zeros from a crash":  {"x", strings.Replace(ipamdLog, "\n", "\n\x00\x00\x00\n", 1), " on : 2"},
		"objects in a log":    {"x", "$ kubectl logs " + agent.Name + "\n" + trouble + "apiVersion: v1\nkind: Pod\n", ofAgent},
		"content alone":       {"x", ipamdLog, " on : 2"},
		"only network lines":  {"worker-0001.journal", journal, " on worker-0001: 1"},
		"workload":            {workload.Name + ".log", trouble, ""},
		"workload like a CNI": {workload.Name + ".log", ipamdLog, ""},
		"a node's other log":  {"worker-0001.log", trouble, ""},
	} {
		t.Run(name, func(t *testing.T) {
			var logs []string
			for _, log := range readPaths(t, folder{"z/cluster": sampleJSON, test.path: test.content}.save(t)).Logs {
				logs = append(logs, fmt.Sprint(log.Pod, " on ", log.Node, ": ", len(log.Lines)))
			}
			expectSame(t, test.want, strings.Join(logs, "; "))
		})
	}
}

func TestALogAloneSetsTheClock(t *testing.T) {
	got := readText(t, ipamdLog)
	if want := time.Date(2026, time.March, 1, 4, 12, 0, 0, time.UTC); !got.ObservedAt.Equal(want) || !got.ClockGuessed {
		t.Errorf("got %v, guessed %v", got.ObservedAt, got.ClockGuessed)
	}
}

func TestABareErrorMessageIsALog(t *testing.T) {
	const message = "add cmd: failed to assign an IP address to container"
	expectSame(t, message, readText(t, message).Logs[0].Lines[0].Text)
}
