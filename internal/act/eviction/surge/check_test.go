package surge

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

var (
	byApp  = map[string]string{"app": "web"}
	byHash = map[string]string{"app": "web", hashLabel: "1"}
)

func ownedBy(name, kind, owner string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, UID: types.UID(name), Labels: byHash, OwnerReferences: []metav1.OwnerReference{
		{APIVersion: "apps/v1", Kind: kind, Name: owner, UID: types.UID(owner), Controller: new(true)},
	}}
}

func eligible() Facts {
	set := appsv1.ReplicaSet{ObjectMeta: ownedBy("web-1", "Deployment", "web"), Spec: appsv1.ReplicaSetSpec{Selector: &metav1.LabelSelector{MatchLabels: byHash}}}
	return Facts{
		Pod:        &corev1.Pod{ObjectMeta: ownedBy("web-1-a", "ReplicaSet", "web-1")},
		Deployment: &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "web", UID: "web"}},
		ReplicaSet: &set, ReplicaSets: []appsv1.ReplicaSet{set},
		Services: []corev1.Service{{Spec: corev1.ServiceSpec{Selector: byApp}}, {}},
	}
}

func maxSurge(value intstr.IntOrString) func(*Facts) {
	return func(f *Facts) {
		f.Deployment.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: &value}
	}
}

func volume(source corev1.VolumeSource, mounts ...corev1.VolumeMount) func(*Facts) {
	return func(f *Facts) {
		f.Pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}}
		f.Pod.Spec.Containers = []corev1.Container{{VolumeMounts: mounts}}
	}
}

func claim(mode corev1.PersistentVolumeAccessMode, source corev1.PersistentVolumeSource) func(*Facts) {
	return func(f *Facts) {
		volume(corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}})(f)
		f.Claims = []corev1.PersistentVolumeClaim{{
			ObjectMeta: metav1.ObjectMeta{Name: "data"},
			Spec:       corev1.PersistentVolumeClaimSpec{AccessModes: []corev1.PersistentVolumeAccessMode{mode}, VolumeName: "pv"},
		}}
		f.Volumes = []corev1.PersistentVolume{{ObjectMeta: metav1.ObjectMeta{Name: "pv"}, Spec: corev1.PersistentVolumeSpec{PersistentVolumeSource: source}}}
	}
}

func budget(spec policyv1.PodDisruptionBudgetSpec, selector map[string]string, neighbourSet string) func(*Facts) {
	return func(f *Facts) {
		spec.Selector = &metav1.LabelSelector{MatchLabels: selector}
		f.Budgets = []policyv1.PodDisruptionBudget{{ObjectMeta: metav1.ObjectMeta{Name: "guard"}, Spec: spec}}
		f.Neighbours = []corev1.Pod{*f.Pod, {ObjectMeta: ownedBy("neighbour", "ReplicaSet", neighbourSet)}}
	}
}

func otherSet(replicas int32) func(*Facts) {
	return func(f *Facts) {
		f.ReplicaSets = append(f.ReplicaSets, appsv1.ReplicaSet{ObjectMeta: ownedBy("web-2", "Deployment", "web"), Spec: appsv1.ReplicaSetSpec{Replicas: &replicas}})
	}
}

func TestCheck(t *testing.T) {
	none, one, all := new(intstr.FromInt32(0)), new(intstr.FromInt32(1)), new(intstr.FromString("100%"))
	hostPath := corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{}}
	for name, c := range map[string]struct {
		change func(*Facts)
		want   string
	}{
		"an ordinary pod": {func(*Facts) {}, ""},
		"a bare pod":      {func(f *Facts) { *f = Facts{Pod: &corev1.Pod{}} }, "no controller"},
		"a bare set":      {func(f *Facts) { f.Deployment = nil }, "belongs to ReplicaSet web-1"},
		"Recreate":        {func(f *Facts) { f.Deployment.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType }, "Recreate"},
		"maxSurge 0":      {maxSurge(*none), "maxSurge: 0"},
		"maxSurge 0%":     {maxSurge(intstr.FromString("0%")), "maxSurge: 0"},
		"maxSurge 1%":     {maxSurge(intstr.FromString("1%")), ""},
		"paused":          {func(f *Facts) { f.Deployment.Spec.Paused = true }, "paused"},
		"a rollout":       {otherSet(1), "rollout"},
		"an old revision": {otherSet(0), ""},
		"nodeName":        {func(f *Facts) { f.ReplicaSet.Spec.Template.Spec.NodeName = "a" }, "pins"},
		"tolerates all":   {func(f *Facts) { f.Pod.Spec.Tolerations = []corev1.Toleration{{Operator: "Exists"}} }, "tolerates a cordon"},
		"tolerates other": {func(f *Facts) { f.Pod.Spec.Tolerations = []corev1.Toleration{{Key: "gpu", Operator: "Exists"}} }, ""},

		"emptyDir":           {volume(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}), ""},
		"hostPath":           {volume(hostPath, corev1.VolumeMount{Name: "data"}), "hostPath"},
		"read-only hostPath": {volume(hostPath, corev1.VolumeMount{Name: "data", ReadOnly: true}), ""},
		"an inline disk":     {volume(corev1.VolumeSource{ISCSI: &corev1.ISCSIVolumeSource{}}), "one node at a time"},
		"ReadWriteOnce":      {claim(corev1.ReadWriteOnce, corev1.PersistentVolumeSource{}), "ReadWriteOnce"},
		"ReadWriteOncePod":   {claim(corev1.ReadWriteOncePod, corev1.PersistentVolumeSource{}), "ReadWriteOncePod"},
		"ReadWriteMany":      {claim(corev1.ReadWriteMany, corev1.PersistentVolumeSource{}), ""},
		"a local volume":     {claim(corev1.ReadWriteMany, corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{}}), "stays on the node"},

		"a Service by hash": {func(f *Facts) { f.Services[0].Spec.Selector = byHash }, "Service"},
		"a Service of another": {func(f *Facts) {
			f.Services[0].Spec.Selector = map[string]string{hashLabel: "2"}
		}, ""},
		"a set without a hash": {func(f *Facts) {
			f.ReplicaSet.Spec.Selector = &metav1.LabelSelector{MatchLabels: byApp}
		}, "would adopt it"},
		"a budget by hash":      {budget(policyv1.PodDisruptionBudgetSpec{MinAvailable: one}, byHash, "web-1"), "guard selects it by the label"},
		"its own budget":        {budget(policyv1.PodDisruptionBudgetSpec{MaxUnavailable: none}, byApp, "web-1"), ""},
		"shared maxUnavailable": {budget(policyv1.PodDisruptionBudgetSpec{MaxUnavailable: none}, byApp, "cart-1"), "shared"},
		"shared percentage":     {budget(policyv1.PodDisruptionBudgetSpec{MinAvailable: all}, nil, "cart-1"), "shared"},
		"a shared fixed floor":  {budget(policyv1.PodDisruptionBudgetSpec{MinAvailable: one}, byApp, "cart-1"), ""},
		"a policy's peer by hash": {func(f *Facts) {
			peers := []networkingv1.NetworkPolicyPeer{{}, {PodSelector: &metav1.LabelSelector{MatchLabels: byHash}}}
			f.Policies = []networkingv1.NetworkPolicy{{Spec: networkingv1.NetworkPolicySpec{Ingress: []networkingv1.NetworkPolicyIngressRule{{From: peers}}}}}
		}, "NetworkPolicy"},
	} {
		facts := eligible()
		c.change(&facts)
		got := Check(facts)
		if (got == nil) != (c.want == "") || got != nil && (!strings.Contains(got.Reason, c.want) || got.Temporary != (c.want == "rollout")) {
			t.Errorf("%s: got %+v, want %q", name, got, c.want)
		}
	}
}
