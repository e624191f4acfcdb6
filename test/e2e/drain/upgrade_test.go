package drain_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/podberth/podberth/test/lab"
)

// leftBehind is what a released podberth had stored when it was killed. Each file under testdata/released
// holds one namespace with one replica of web, and its nodes. The files are never regenerated.
type leftBehind struct {
	*site
	// pod is the replica that ran on the node.
	pod corev1.Pod
}

var timestamp = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d`)

// restoreReleased starts a cluster in which everything was left a minute ago, and returns it by file name.
func restoreReleased(t *testing.T) (*lab.Lab, map[string]leftBehind) {
	l := lab.Start(t, lab.Options{})
	l.Podberth("install").Expect(t, 0)
	paths, err := filepath.Glob("testdata/released/1237df9/*.yaml")
	must(t, err)
	left := map[string]leftBehind{}
	for _, path := range paths {
		var file struct {
			CapturedAt time.Time                    `json:"capturedAt"`
			Objects    []*unstructured.Unstructured `json:"objects"`
		}
		content, err := os.ReadFile(path)
		must(t, err)
		must(t, yaml.Unmarshal(content, &file))
		shift := time.Since(file.CapturedAt) - time.Minute
		must(t, yaml.Unmarshal(timestamp.ReplaceAllFunc(content, func(stamp []byte) []byte {
			const layout = "2006-01-02T15:04:05"
			at, err := time.Parse(layout, string(stamp))
			must(t, err)
			return at.Add(shift).AppendFormat(nil, layout)
		}), &file))
		var objects []runtime.Object
		for _, stored := range file.Objects {
			var object runtime.Object = stored
			if typed, err := scheme.Scheme.New(stored.GroupVersionKind()); err == nil {
				must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, typed))
				object = typed
			}
			objects = append(objects, object)
		}
		l.Restore(t, slices.Values(objects))
		name := strings.TrimSuffix(filepath.Base(path), ".yaml")
		s := &site{Lab: l, t: t, ns: name, node: name + "-a"}
		lab.Until(t, "the pod of "+name, func() bool { return len(s.podsOn(s.node)) > 0 })
		left[name] = leftBehind{s, s.podsOn(s.node)[0]}
	}
	return l, left
}

// finish makes room for the pod, and runs the command that status prints.
func (left leftBehind) finish() {
	left.t.Helper()
	left.makeRoom()
	left.paste(left.status(left.node).Nodes[0].Activities[0].Resume).Expect(left.t, 0)
	left.wantFinished()
}

func (left leftBehind) makeRoom() {
	left.addNode("spare")
	left.Kubectl("delete", "pdb", "-n", left.ns, "--all").Expect(left.t, 0)
}

func (left leftBehind) wantFinished() {
	left.t.Helper()
	left.awaitCondition(left.node, "Drained")
	left.wantDrained(left.node)
	left.ReadyPods(left.t, left.ns, "web", 1)
	left.Podberth("release", "-l", "pool="+left.ns).Expect(left.t, 0)
	left.awaitRestored(left.node)
}

func TestReleaseEndsWhatTheFirstReleaseLeft(t *testing.T) {
	t.Parallel()
	l, all := restoreReleased(t)
	all["shutdown-announced"].kubeletSays("shutdown-announced-a", "boot-1", true)
	for name, left := range all {
		wantText(t, l.Podberth("release", "-l", "pool="+name).Expect(t, 0).Stdout, "node/"+left.node+" released from")
		left.wantOneReplicaAndNothingLeft()
		if !left.lives(&left.pod) {
			t.Errorf("%s: the release lost the pod", name)
		}
	}
}

func TestCommandsFinishWhatTheFirstReleaseLeft(t *testing.T) {
	t.Parallel()
	_, all := restoreReleased(t)
	wantText(t, all["command-drain"].status("command-drain-b").Nodes[0].Activities[0].Resume, "command-drain-a command-drain-b", "--reason='new kernel'")
	all["command-drain"].finish()
	for _, name := range []string{"command-surge", "resource-surge", "handed-over-surge"} {
		stopServing := all[name].serve("web")
		all[name].finish()
		stopServing()
	}
}

func TestTheControllerFinishesWhatTheFirstReleaseLeft(t *testing.T) {
	t.Parallel()
	l, all := restoreReleased(t)
	all["shutdown-announced"].kubeletSays("shutdown-announced-a", "boot-1", true)
	stopServing := all["resource-surge"].serve("web")
	startController(t, l, l.Identity, "--shutdown-guard=resume")
	for _, name := range []string{"resource-surge", "shutdown-announced", "shutdown-resumed"} {
		all[name].makeRoom()
		all[name].wantFinished()
	}
	stopServing()

	// The first release's controller also drove these, which are only annotations. This one leaves them to a command.
	for _, name := range []string{"command-drain", "command-surge", "handed-over-surge"} {
		left := all[name]
		if !left.lives(&left.pod) || !left.status(left.node).Nodes[0].Activities[0].Interrupted {
			t.Errorf("%s: the controller carried on, or status does not say that nothing does", name)
		}
		left.finish()
	}
}
