package precheck

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
)

const (
	zone = corev1.LabelTopologyZone
	host = corev1.LabelHostname
	hash = "pod-template-hash"
)

func severityOf(problems []Problem) Severity {
	if len(problems) == 0 {
		return ""
	}
	return problems[0].Severity
}

func TestCheckQuota(t *testing.T) {
	amounts := func(name corev1.ResourceName, amount string) corev1.ResourceList {
		return corev1.ResourceList{name: resource.MustParse(amount)}
	}
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{
		Resources: corev1.ResourceRequirements{Requests: amounts("cpu", "500m"), Limits: amounts("memory", "1Gi")},
	}}}}
	for _, c := range []struct {
		name       corev1.ResourceName
		used, hard string
		scopes     []corev1.ResourceQuotaScope
		want       Severity
	}{
		{"pods", "2", "3", nil, ""},
		{"pods", "3", "3", nil, Blocks},
		{"count/pods", "3", "3", nil, Blocks},
		{"pods", "3", "3", []corev1.ResourceQuotaScope{corev1.ResourceQuotaScopeBestEffort}, Warns},
		{"cpu", "1500m", "2", nil, ""},
		{"cpu", "1600m", "2", nil, Blocks},
		{"requests.cpu", "1600m", "2", nil, Blocks},
		{"limits.memory", "3500Mi", "4Gi", nil, Blocks},
		{"services", "5", "2", nil, ""},
	} {
		quota := &corev1.ResourceQuota{
			Spec:   corev1.ResourceQuotaSpec{Scopes: c.scopes},
			Status: corev1.ResourceQuotaStatus{Used: amounts(c.name, c.used), Hard: amounts(c.name, c.hard)},
		}
		if got := checkQuota(pod, quota); severityOf(got) != c.want {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func selecting(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}

func repels(key, app string, namespaces ...string) corev1.PodSpec {
	term := corev1.PodAffinityTerm{TopologyKey: key, LabelSelector: selecting(app), Namespaces: namespaces}
	return corev1.PodSpec{Affinity: &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{term},
	}}}
}

func spreads(key string, changes ...func(*corev1.TopologySpreadConstraint)) corev1.PodSpec {
	constraint := corev1.TopologySpreadConstraint{
		MaxSkew: 1, TopologyKey: key, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: selecting("web"),
	}
	for _, change := range changes {
		change(&constraint)
	}
	return corev1.PodSpec{TopologySpreadConstraints: []corev1.TopologySpreadConstraint{constraint}}
}

func TestCheckPlacement(t *testing.T) {
	type constraint = corev1.TopologySpreadConstraint
	byHash := func(c *constraint) { c.MatchLabelKeys = []string{hash} }
	honoursTaints := func(c *constraint) { c.NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor) }
	soft := func(c *constraint) { c.WhenUnsatisfiable = corev1.ScheduleAnyway }
	threeDomains := func(c *constraint) { c.MinDomains = new(int32(3)) }
	twoRules := repels(host, "web")
	twoRules.TopologySpreadConstraints = spreads(zone).TopologySpreadConstraints
	// A node's zone is its first letter. The nodes a1 and a9 are drained, and their pods of web surge in turn.
	for name, c := range map[string]struct {
		spec        corev1.PodSpec
		nodes, pods string
		mayAddNode  bool
		want        Severity
	}{
		"no constraint":              {corev1.PodSpec{}, "a1 a2", "web@a1", false, ""},
		"no other node":              {repels(zone, "web"), "a1", "web@a1", false, ""},
		"its own zone is taken":      {repels(zone, "web"), "a1 a2 b1", "web@a1 web@b1", false, Blocks},
		"a new node would not help":  {repels(zone, "web"), "a1 a2 b1", "web@a1 web@b1", true, Blocks},
		"a free zone":                {repels(zone, "web"), "a1 b1 c1", "web@a1 web@b1", false, ""},
		"a free node":                {repels(host, "web"), "a1 a2 b1", "web@a1 web@b1", false, ""},
		"no free node":               {repels(host, "web"), "a1 b1", "web@a1 web@b1", false, Blocks},
		"a new node would help":      {repels(host, "web"), "a1 b1", "web@a1 web@b1", true, Warns},
		"another app leaves too":     {repels(zone, "db"), "a1 a2", "web@a1 db@a1", false, ""},
		"another app stays":          {repels(zone, "db"), "a1 a2", "web@a1 db@a2", false, Blocks},
		"about another namespace":    {repels(zone, "web", "other"), "a1 a2", "web@a1", false, ""},
		"about its own by name":      {repels(zone, "web", "shop"), "a1 a2", "web@a1", false, Blocks},
		"an even spread":             {spreads(zone), "a1 b1", "web@a1 web@b1", false, ""},
		"its zone has the fewest":    {spreads(zone), "a1 b1", "web@a1 web@b1 web@b1", false, Blocks},
		"and has another node":       {spreads(zone), "a1 a2 b1", "web@a1 web@b1 web@b1", false, ""},
		"the old pod has no hash":    {spreads(zone, byHash), "a1 b1", "web@a1 web@b1", false, Blocks},
		"a cordoned zone is ignored": {spreads(zone, honoursTaints), "a1 b1", "web@a1 web@b1 web@b1", false, ""},
		"a preference":               {spreads(zone, soft), "a1 b1", "web@a1 web@b1 web@b1", false, ""},
		"too few domains":            {spreads(zone, threeDomains), "a1 a2 b1", "web@a1 web@b1", false, Blocks},
		"two pods, one free node":    {repels(host, "web"), "a1 a9 b1", "web@a1 web@a9", false, Blocks},
		"two pods, two free nodes":   {repels(host, "web"), "a1 a9 b1 b2", "web@a1 web@a9", false, ""},
		"the second pod skews it":    {spreads(zone), "a1 b1", "web@a1 web@a1 web@b1", false, Blocks},
		"its zone takes the second":  {spreads(zone), "a1 a2 b1", "web@a1 web@a1 web@b1", false, ""},
		"the scheduler has a choice": {twoRules, "a1 a9 b1", "web@a1 web@a9", false, Warns},
	} {
		snap := &snapshot.Snapshot{Coverage: snapshot.Coverage{{Kind: snapshot.KindNode}}}
		for node := range strings.FieldsSeq(c.nodes) {
			snap.Add(extract.Node(&corev1.Node{
				ObjectMeta: metav1.ObjectMeta{Name: node, Labels: map[string]string{host: node, zone: node[:1]}},
				Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: "Ready", Status: "True"}}},
			}))
		}
		var pods []*corev1.Pod
		isLeaving := func(node string) bool { return node == "a1" || node == "a9" }
		for entry := range strings.FieldsSeq(c.pods) {
			pod := &corev1.Pod{Spec: c.spec}
			app, node, _ := strings.Cut(entry, "@")
			pod.Namespace, pod.Name, pod.Spec.NodeName = "shop", app+strings.Repeat("x", len(snap.Pods)), node
			pod.UID, pod.Labels = types.UID(pod.Name), map[string]string{"app": app, hash: "1"}
			pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: app + "-1", Controller: new(true)}}
			if snap.Add(extract.Pod(pod)); app == "web" && isLeaving(node) {
				pods = append(pods, pod)
			}
		}
		snap.Seal()
		nodes := slices.Clone(snap.Nodes)
		checker := Checker{Snapshot: snap, MayAddNode: c.mayAddNode, IsLeaving: isLeaving}
		if got := checker.checkPlacements(pods); severityOf(got) != c.want || !slices.Equal(nodes, snap.Nodes) {
			t.Errorf("%s: got %+v, want %q", name, got, c.want)
		}
	}
}
