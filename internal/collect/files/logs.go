package files

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/podberth/podberth/internal/cni/all"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
)

// logText is lines that may be a log. Whose it is may be known only when everything has been read.
type logText struct {
	file *file
	// pod is what the text itself says, and may lack its namespace.
	pod              snapshot.Key
	lines, firstLine int
	// all is for a component's log, and network for one that is known only by its content.
	all, network snapshot.Log
	// A signature was seen in a line that is shaped like a log's, or in any line.
	isSigned, isMentioned bool
}

var (
	networkWord = regexp.MustCompile(`\b(eni|enis|cni|ipam|ips?|ipv4|ec2|bgp|bird|pool|prefix(es)?|routes?)\b|cidr|subnet|sandbox|network|unauthorizedoperation|limitexceeded`)
	// logShape tells a log from notes that quote one.
	logShape     = regexp.MustCompile(`\d\d:\d\d:\d\d|level[="]|rpc error: code|plugin type=`)
	prefixedLine = regexp.MustCompile(`^\[pod/([^/\]]+)/[^\]]*\] ?`)
)

// signatures are what only a CNI, or Kubernetes speaking of one, writes in a log. They are in lower case.
var signatures = append(all.Symptoms.LogMarks, "network for sandbox", "networkpluginnotready", "plugin type=",
	"cni plugin", "cni config", "route_controller.go", "range_allocator.go", "cidr allocation failed",
	"could not create route")

func podPrefix(line string) []string {
	if !strings.HasPrefix(line, "[pod/") {
		return nil
	}
	return prefixedLine.FindStringSubmatch(line)
}

func (t *logText) add(line string, number int) {
	if t.lines++; t.lines == 1 {
		t.firstLine = number
	}
	var kept snapshot.Log
	if extract.AddLogLine(&kept, line); len(kept.Lines) == 0 && len(t.all.Lines) > 0 {
		extract.DropEndedErrors(&t.all, line)
		extract.DropEndedErrors(&t.network, line)
	}
	// A log that is in order shows whose it is early on.
	const telling = 1000
	if len(kept.Lines) == 0 && (t.isSigned || t.lines > telling) {
		return
	}
	lower := strings.ToLower(line)
	signed := phrase.NetworkIn(lower) ||
		slices.ContainsFunc(signatures, func(signature string) bool { return strings.Contains(lower, signature) })
	t.isSigned, t.isMentioned = t.isSigned || signed && logShape.MatchString(line), t.isMentioned || signed
	if len(kept.Lines) > 0 {
		extract.AddLogLine(&t.all, line)
		if signed || networkWord.MatchString(lower) {
			extract.AddLogLine(&t.network, line)
		}
	}
}

// isNetwork reports a log that is known by its content. Notes in a bundle may quote errors, so a bare message counts
// only in a file that was named itself, or where the evidence has no saved objects.
func (t *logText) isNetwork(hasObjects bool) bool {
	return t.isSigned || t.isMentioned && (!hasObjects || t.file.alone && !t.file.useful)
}

const (
	logStart = "==== START logs for "
	logEnd   = "==== END logs for "
)

var dumpedPod = regexp.MustCompile(`([^\s/]+)/([^\s/]+) ====$`)

// readDumpedLog reads one container's log from a dump. Whatever it printed, objects included, is only its log.
func (s *scanner) readDumpedLog(heading string) error {
	if err := s.decoder.drain(); err != nil {
		return err
	}
	var key snapshot.Key
	if match := dumpedPod.FindStringSubmatch(heading); match != nil {
		key = snapshot.Key{Namespace: match[1], Name: match[2]}
	}
	var log *logText
	if pod := s.logs.find(key); pod == nil || pod.Component != nil {
		log = s.logs.open(s.file, key)
	} else {
		s.workloadLogs++
	}
	s.file.understood = true
	start := s.in.line
	s.in.advance(len(s.in.lineAt(0)))
	for {
		raw := s.in.lineAt(0)
		if len(raw) == 0 {
			s.note("%s: the log that begins on line %d has no END marker, so the file is cut off there", s.file.name,
				start)
			return nil
		}
		// The marker follows on the same line when the log does not end in a line feed.
		line, _, ended := bytes.Cut(raw, []byte(logEnd))
		if log != nil {
			log.add(plainLine(line), s.in.line)
		}
		if s.in.advance(len(raw)); ended {
			return nil
		}
	}
}

// logBook holds the possible logs, and finds their owners.
type logBook struct {
	snap  *snapshot.Snapshot
	texts []*logText
	// pods has the first indexed pods of the snapshot, by name.
	pods    map[string][]*snapshot.Pod
	indexed int
	nodes   map[string]string
}

func (b *logBook) open(f *file, pod snapshot.Key) *logText {
	t := &logText{file: f, pod: pod}
	b.texts = append(b.texts, t)
	return t
}

func (b *logBook) newest(hasObjects bool) (at time.Time) {
	for _, t := range b.texts {
		for _, line := range t.network.Lines {
			if t.isNetwork(hasObjects) {
				at = snapshot.Latest(at, line.At)
			}
		}
	}
	return at
}

func (b *logBook) named(name string) []*snapshot.Pod {
	if b.pods == nil {
		b.pods, b.indexed = map[string][]*snapshot.Pod{}, 0
	}
	for ; b.indexed < len(b.snap.Pods); b.indexed++ {
		pod := b.snap.Pods[b.indexed]
		b.pods[pod.Name] = append(b.pods[pod.Name], pod)
	}
	return b.pods[name]
}

// find returns a pod, in any namespace if the key has none.
func (b *logBook) find(key snapshot.Key) *snapshot.Pod {
	for _, pod := range b.named(key.Name) {
		if key.Namespace == "" || key.Namespace == pod.Namespace {
			return pod
		}
	}
	return nil
}

// podInPath returns the pod that the end of a path names. Names such as "logs" are too common further up.
func (b *logBook) podInPath(name string) *snapshot.Pod {
	for _, candidate := range namesIn(name, 3) {
		if pods := b.named(candidate); len(pods) > 0 {
			return pods[max(0, slices.IndexFunc(pods, func(pod *snapshot.Pod) bool { return strings.Contains(name, pod.Namespace) }))]
		}
	}
	return nil
}

func (b *logBook) nodeInPath(name string) string {
	if b.nodes == nil {
		b.nodes = map[string]string{}
		for _, node := range b.snap.Nodes {
			host, _, _ := strings.Cut(node.Name, ".")
			if strings.Trim(host, "0123456789") != "" {
				b.nodes[host] = node.Name
			}
			b.nodes[node.InstanceID()] = node.Name
		}
		for _, node := range b.snap.Nodes {
			b.nodes[node.Name] = node.Name
		}
	}
	for _, candidate := range namesIn(name, 8) {
		if node := b.nodes[candidate]; node != "" {
			return node
		}
	}
	return ""
}

var pathWord = regexp.MustCompile(`[A-Za-z0-9]+`)

// namesIn returns each run of words in the last parts of a path: the last part's first, and the longest first.
func namesIn(path string, parts int) []string {
	var names []string
	all := strings.Split(path, "/")
	for _, part := range slices.Backward(all[max(0, len(all)-parts):]) {
		words := pathWord.FindAllStringIndex(part, 40)
		for length := len(words); length > 0; length-- {
			for first := 0; first+length <= len(words); first++ {
				names = append(names, part[words[first][0]:words[first+length-1][1]])
			}
		}
	}
	return names
}

// pastedLines is the most lines that are taken as an excerpt which somebody chose.
const pastedLines = 40

func isNetworkError(line snapshot.LogLine) bool { return phrase.NetworkIn(line.Text) }

// fillLogs keeps the logs of networking components, and accounts for the rest.
func (r *reader) fillLogs() {
	r.logs.pods = nil // Sealing may have reordered them.
	for _, t := range r.logs.texts {
		pod := r.logs.find(t.pod)
		if t.pod.Name == "" && (!t.file.useful || t.isNetwork(r.budget.objects > 0)) {
			pod = r.logs.podInPath(t.file.name)
		}
		var log snapshot.Log
		switch owner, _ := extract.ComponentOfPod(t.pod.Name); {
		case pod != nil && pod.Component != nil:
			log = snapshot.Log{Pod: pod.Key, Node: pod.Node, Lines: t.all.Lines}
		case pod == nil && owner != "":
			log = snapshot.Log{Pod: t.pod, Lines: t.all.Lines}
		case pod == nil && t.isNetwork(r.budget.objects > 0):
			log = snapshot.Log{Pod: t.pod, Node: r.logs.nodeInPath(t.file.name), Lines: t.network.Lines}
			log.Pasted = t.pod.Name == "" && t.file.alone && !t.file.useful && t.lines <= pastedLines
		case t.pod.Name != "" || pod != nil && !t.file.useful:
			r.workloadLogs++
			t.file.understood, t.file.problem = true, cmp.Or(t.file.problem, "it is the log of an ordinary workload")
			continue
		case !t.file.useful && t.lines <= pastedLines && slices.ContainsFunc(t.network.Lines, isNetworkError):
			r.lose(t.file, t.file.fault(t.firstLine, "it mentions a network error but does not look like a log; "+
				"to use it as evidence, pass the file with an -f of its own"))
			continue
		default:
			t.file.addStrays(t.firstLine, t.lines)
			continue
		}
		r.snap.Logs = append(r.snap.Logs, &log)
		t.file.markUseful()
	}
}

var (
	errorField = regexp.MustCompile(`(?i)"\w*(?:message|error|code|reason)"\s*:\s*"((?:[^"\\]|\\.)*)"`)
	firstKey   = regexp.MustCompile(`"\w+"`)
)

// readErrorFields reports whether some other tool's reply holds a known error, and takes that as a line of a log.
func (s *scanner) readErrorFields(d *document) (found bool) {
	for _, field := range errorField.FindAllSubmatch(d.head, -1) {
		if phrase.NetworkIn(string(field[1])) {
			// The reply's first key says what the error is about, as "nodegroup" does.
			s.readLoose(string(firstKey.Find(d.head))+": "+string(field[1]), d.line)
			found = true
		}
	}
	return found
}
