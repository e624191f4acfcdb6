package pasted

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
)

const (
	// rowName is a name with the namespace of -A before it, or the kind that `kubectl get a,b` adds.
	rowName   = `^\s*(?:([a-z0-9][a-z0-9-]*)\s+)?(?:[a-z.]+/)?([a-z0-9][a-z0-9.-]*)\s+`
	rowAge    = `\s+(` + agePattern + `)`
	rowAmount = `(?:N/A|\d+%?)\s+`
)

// Rows are told by their shape, since pasting often loses the heading.
var (
	podRow = regexp.MustCompile(rowName + `(\d+)/(\d+)\s+([A-Z][\w:/]*)\s+(\d+)(?: \(\S+ ago\))?` + rowAge +
		`(?:\s+(\S+)\s+(\S+).*)?$`)
	nodeRow = regexp.MustCompile(rowName + `(Ready|NotReady|Unknown)(,SchedulingDisabled)?\s+\S+` + rowAge +
		`\s+(v\d\S*)(?:\s+(\S+).*)?$`)
	budgetRow    = regexp.MustCompile(rowName + rowAmount + rowAmount + `(\d+)` + rowAge + `$`)
	endpointsRow = regexp.MustCompile(rowName + `(<none>|[\d.]+:\d+(?:,[\d.]+:\d+)*)(?: \+ \d+ more\.\.\.)?` + rowAge +
		`$`)
	rowHeading = regexp.MustCompile(
		`^\s*(NAMESPACE\s+)?NAME\s+(READY\s+STATUS|STATUS\s+ROLES|MIN AVAILABLE|ENDPOINTS)\s`)
	// rowEnd spares each line of a log the patterns above.
	rowEnd = regexp.MustCompile(`^[^"={]*\s\d+[smhdy]`)
)

// rows are those of `kubectl get pods`, `nodes`, `pdb` and `endpoints`, each as the groups of its pattern.
type rows struct{ pods, nodes, budgets, endpoints [][]string }

func (r *rows) count() int { return len(r.pods) + len(r.nodes) + len(r.budgets) + len(r.endpoints) }

// TakeRow reports whether a line is a heading or a row of those tables. The namespace is that of the command above.
func (t *Text) TakeRow(line, namespace string) bool {
	if strings.Contains(line, "NAME") && rowHeading.MatchString(line) {
		return true
	}
	if len(line) > 400 || !rowEnd.MatchString(line) {
		return false
	}
	for pattern, into := range map[*regexp.Regexp]*[][]string{
		podRow: &t.rows.pods, nodeRow: &t.rows.nodes, budgetRow: &t.rows.budgets, endpointsRow: &t.rows.endpoints,
	} {
		if row := pattern.FindStringSubmatch(line); row != nil {
			row[1] = cmp.Or(row[1], namespace)
			*into = append(*into, row)
			return true
		}
	}
	return false
}

// fill adds what the snapshot lacks. Of two rows for one object, as under --watch, the later is the newer.
func (r *rows) fill(snap *snapshot.Snapshot, isNew func(*snapshot.Meta) bool) {
	add := func(rows [][]string, fact func([]string) snapshot.Fact) {
		for _, row := range slices.Backward(rows) {
			if f := fact(row); isNew(f.Metadata()) {
				snap.Add(f)
			}
		}
	}
	for _, budget := range snap.Budgets {
		isNew(&budget.Meta)
	}
	for _, set := range snap.EndpointSets {
		isNew(&set.Meta)
	}
	add(r.pods, func(row []string) snapshot.Fact { return podOf(row, snap) })
	add(r.nodes, func(row []string) snapshot.Fact { return nodeOf(row, snap.ObservedAt) })
	add(r.budgets, func(row []string) snapshot.Fact {
		allowed, _ := strconv.Atoi(row[3]) // The pattern has checked it.
		return &snapshot.Budget{Meta: metaOf(snapshot.KindBudget, row), Synced: true, DisruptionsAllowed: allowed}
	})
	add(r.endpoints, func(row []string) snapshot.Fact { return endpointsOf(row, snap.Pods) })
}

func metaOf(kind snapshot.Kind, row []string) snapshot.Meta {
	return snapshot.Meta{Ref: snapshot.Ref{Kind: kind, Key: snapshot.Key{Namespace: row[1], Name: row[2]}}}
}

func podOf(row []string, snap *snapshot.Snapshot) *snapshot.Pod {
	isReady, status := row[3] == row[4], strings.TrimPrefix(row[5], "Init:")
	restarts, _ := strconv.ParseInt(row[6], 10, 32) // The pattern has checked it.
	created := metav1.NewTime(snap.ObservedAt.Add(-parseAge(row[7])))
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: row[1], Name: row[2], CreationTimestamp: created}}
	// A table with no namespaces is about the same pods as the rest of the paste.
	if i := slices.IndexFunc(snap.Pods, func(p *snapshot.Pod) bool {
		return p.Name == pod.Name
	}); i >= 0 && pod.Namespace == "" {
		pod.Namespace = snap.Pods[i].Namespace
	}
	pod.Status.PodIP, pod.Spec.NodeName = row[8], strings.TrimPrefix(row[9], "<none>")
	if owner, isAgent := extract.ComponentOfPod(pod.Name); isAgent {
		pod.OwnerReferences = []metav1.OwnerReference{{
			Kind: string(snapshot.KindDaemonSet), Name: owner, Controller: new(true),
		}}
		pod.Spec.HostNetwork = true
	} else if owner != "" {
		pod.Labels = map[string]string{"app": owner}
	}
	container := corev1.ContainerStatus{Ready: isReady, RestartCount: int32(restarts)}
	switch pod.Status.Phase = corev1.PodRunning; {
	case status == "Completed":
		pod.Status.Phase = corev1.PodSucceeded
	case slices.Contains([]string{"Evicted", "NodeShutdown", "Terminated", "Shutdown", "ContainerStatusUnknown"},
		status):
		pod.Status.Phase, pod.Status.Reason = corev1.PodFailed, status
	case status == "Terminating":
		pod.DeletionTimestamp, pod.Status.Reason = new(metav1.NewTime(snap.ObservedAt)), snapshot.ListedAsTerminating
	case status == "Error", status == "OOMKilled", status == "CrashLoopBackOff":
		container.State.Waiting = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}
	case status == "Running", status == "Unknown":
	case status[0] <= '9': // An init container runs, as in Init:0/2, or waits for the sandbox.
		pod.Status.Phase = corev1.PodPending
	default:
		pod.Status.Phase = corev1.PodPending
		container.State.Waiting = &corev1.ContainerStateWaiting{Reason: strings.TrimPrefix(status, "Pending")}
	}
	condition := func(kind corev1.PodConditionType, holds bool) corev1.PodCondition {
		states := map[bool]corev1.ConditionStatus{true: corev1.ConditionTrue, false: corev1.ConditionFalse}
		return corev1.PodCondition{Type: kind, Status: states[holds], LastTransitionTime: created}
	}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{container}
	pod.Status.Conditions = []corev1.PodCondition{
		condition(corev1.PodScheduled, status != "Pending" || pod.Spec.NodeName != ""),
		condition(corev1.PodReady, isReady),
	}
	return extract.Pod(pod)
}

func nodeOf(row []string, now time.Time) *snapshot.Node {
	node := &snapshot.Node{
		Meta: metaOf(snapshot.KindNode, row), Unschedulable: row[4] != "", KubeletVersion: row[6],
		InternalIPs: snapshot.ParseAddrs(row[7]), PodCIDRUnknown: true,
	}
	node.Namespace, node.Created = "", now.Add(-parseAge(row[5]))
	status := map[string]corev1.ConditionStatus{"Ready": corev1.ConditionTrue, "NotReady": corev1.ConditionFalse,
		"Unknown": corev1.ConditionUnknown}
	node.Conditions = snapshot.Conditions{{Type: string(corev1.NodeReady), Status: status[row[3]]}}
	return node
}

// endpointsOf ties each address to the pod that a wide table shows with it, preferring one that is ready.
func endpointsOf(row []string, pods []*snapshot.Pod) *snapshot.EndpointSet {
	set := &snapshot.EndpointSet{
		Meta: metaOf(snapshot.KindEndpoints, row), Service: row[2], ManagedBy: "endpoint-controller",
	}
	for entry := range strings.SplitSeq(row[3], ",") {
		host, _, _ := strings.Cut(entry, ":")
		endpoint := snapshot.Endpoint{Address: snapshot.ParseAddr(host), Ready: true, Serving: true}
		for _, pod := range pods {
			if !pod.HostNetwork && slices.Contains(pod.IPs, endpoint.Address) &&
				(endpoint.Pod.Name == "" || pod.IsReady()) {
				endpoint.Pod, endpoint.Node = pod.Ref, pod.Node
			}
		}
		if endpoint.Address.IsValid() {
			set.Endpoints = append(set.Endpoints, endpoint)
		}
	}
	return set
}
