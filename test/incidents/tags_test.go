package incidents_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/podberth/podberth/internal/finding"
)

var stepObject = regexp.MustCompile(`\{"text": "(?:[^"\\]|\\.)*", "command": "(?:[^"\\]|\\.)*", ` +
	`"effect": "[a-z-]*", "disrupts": "(?:[^"\\]|\\.)*"\}`)

// writes recognise the commands that change something. Of several in one line, the first entry decides the tag.
var writes = []struct {
	effect  finding.Effect
	command *regexp.Regexp
}{
	{finding.WritesCloud, regexp.MustCompile(`\b(aws|az|gcloud|tccli|aliyun) [^|;&]*` +
		`\b((?i:create|delete|update|add|attach|associate|terminate|put|expand)\b|Create|Add)`)},
	{finding.WritesHost, regexp.MustCompile(`\bsudoedit |\bssh .*` +
		`(systemctl (restart|reboot)|Restart-|modprobe|sudo (mv|sed|sh) |ip link delete)`)},
	{finding.WritesCluster, regexp.MustCompile(`\bpodberth (fix|verify|evict|drain|release|install)\b|` +
		`\bkubectl (-n \S+ )?(create|delete|patch|edit|set|label|annotate|scale|rollout|cordon|uncordon) |` +
		`\bcalicoctl (create|ipam (release|configure))`)},
}

func effectOf(command string) finding.Effect {
	if strings.Contains(command, " --dry-run") || strings.Contains(command, " --list") {
		return finding.Reads
	}
	for _, write := range writes {
		if write.command.MatchString(command) {
			return write.effect
		}
	}
	return finding.Reads
}

func TestEachStepsTagDescribesItsOwnCommand(t *testing.T) {
	t.Setenv("KUBECONFIG", os.DevNull)
	seen, effects := map[string]bool{}, map[finding.Effect]bool{}
	for _, in := range incidents(t) {
		for _, question := range [][]string{
			in.Run, {"diagnose"}, {"capacity"}, {"capacity", "--propose-subnet"}, {"capacity", "--add-pods", "5000"},
			{"capacity", "--add-nodes", "500"}, {"defrag"}, {"defrag", "--blocks", "6"},
		} {
			answer, _ := podberth(t, in.folder, question...)
			objects := stepObject.FindAllString(answer, -1)
			if want := strings.Count(answer, `"disrupts": `); len(objects) != want {
				t.Fatalf("%s: found %d of the %d steps in %s", in.name, len(objects), want, answer)
			}
			for _, object := range objects {
				if seen[object] {
					continue
				}
				var step finding.Step
				must(t, json.Unmarshal([]byte(object), &step))
				seen[object], effects[step.Effect] = true, true
				want := effectOf(step.Command)
				if step.Effect != want || want == finding.Reads && step.Disrupts != finding.Nothing {
					t.Errorf("%s: the command's effect is %s in %s", in.name, want, object)
				}
			}
		}
	}
	if len(effects) != len(writes)+1 {
		t.Errorf("the incidents show only the effects %v", effects)
	}
}
