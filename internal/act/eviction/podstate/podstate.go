// Package podstate reads and writes the state that an eviction keeps on its pod.
// Each write is pinned to the pod as it was read.
package podstate

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"

	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/snapshot/record"
)

// FieldManager signs the writes to pods.
const FieldManager = "podberth-eviction"

// Client reads and writes pods on behalf of one engine.
type Client struct {
	Kube  kubernetes.Interface
	Clock clock.PassiveClock
	API   store.API
}

// Pod is a pod with its record decoded. Save keeps it current.
type Pod struct {
	*corev1.Pod
	Record record.Record
}

// Decode pairs a pod with its record.
func Decode(pod *corev1.Pod) (*Pod, error) {
	decoded, err := record.Decode(string(pod.UID), pod.Annotations)
	if err != nil {
		return nil, fmt.Errorf("pod %s: %w", pod.Name, err)
	}
	return &Pod{pod, decoded}, nil
}

// Get reads a target from the API server, and reports false when it is gone.
func (c Client) Get(ctx context.Context, target store.Target) (*corev1.Pod, bool, error) {
	pod, err := c.Kube.CoreV1().Pods(target.Namespace).Get(ctx, target.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err), err == nil && pod.UID != target.UID:
		return nil, false, nil
	case err != nil:
		return nil, false, fmt.Errorf("read pod %s: %w", target.Name, err)
	}
	return pod, true, nil
}

// Read is Get with the record decoded.
func (c Client) Read(ctx context.Context, target store.Target) (*Pod, bool, error) {
	pod, found, err := c.Get(ctx, target)
	if !found {
		return nil, false, err
	}
	decoded, err := Decode(pod)
	return decoded, err == nil, err
}

// Reread brings a pod up to date after a request that a webhook may have held for long. One that is gone gives a NotFound.
func (c Client) Reread(ctx context.Context, pod *Pod) error {
	latest, found, err := c.Read(ctx, store.TargetOf(pod.Pod))
	if found {
		*pod = *latest
	} else if err == nil {
		err = apierrors.NewNotFound(corev1.Resource("pods"), pod.Name)
	}
	return err
}

// lifetime is how long a record counts as attended after a write. A controller sweeps its own
// records when it returns, but a command that died never does.
func (c Client) lifetime() time.Duration {
	if c.API == store.InProcess {
		return record.CommandLifetime
	}
	return 10 * time.Minute
}

// RenewAt returns when a record must be saved again so that it does not look abandoned.
func (c Client) RenewAt(r record.Record) time.Time { return r.ExpiresAt.Add(-c.lifetime() * 2 / 3) }

// Change is a merge patch of a pod's metadata. A nil value removes its key.
type Change struct {
	Labels          map[string]*string       `json:"labels,omitempty"`
	Annotations     map[string]*string       `json:"annotations,omitempty"`
	OwnerReferences *[]metav1.OwnerReference `json:"ownerReferences,omitempty"`
}

// Save writes the pod's record, or removes an empty one, in one patch with a further change.
func (c Client) Save(ctx context.Context, pod *Pod, change Change) error {
	change.Annotations = map[string]*string{record.Key: nil}
	if change.Labels == nil {
		change.Labels = map[string]*string{}
	}
	change.Labels[record.Key] = nil
	if r := &pod.Record; !r.IsEmpty() {
		r.Version, r.PodUID, r.Backend = record.Version, string(pod.UID), string(c.API)
		r.ExpiresAt = c.Clock.Now().Add(c.lifetime()).UTC().Truncate(time.Second)
		encoded, err := json.Marshal(r)
		if err != nil {
			return fmt.Errorf("encode the record of pod %s: %w", pod.Name, err)
		}
		change.Labels[record.Key], change.Annotations[record.Key] = new("true"), new(string(encoded))
	}
	patched, err := c.Patch(ctx, pod.Pod, change)
	if err == nil {
		pod.Pod = patched
	}
	return err
}

// Patch changes a pod unless it has changed since it was read.
func (c Client) Patch(ctx context.Context, pod *corev1.Pod, change Change) (*corev1.Pod, error) {
	type metadata struct {
		Change
		ResourceVersion string `json:"resourceVersion"`
	}
	patch, err := json.Marshal(map[string]metadata{"metadata": {change, pod.ResourceVersion}})
	if err != nil {
		return nil, fmt.Errorf("encode a patch of pod %s: %w", pod.Name, err)
	}
	options := metav1.PatchOptions{FieldManager: FieldManager}
	patched, err := c.Kube.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, options)
	if err != nil {
		return nil, fmt.Errorf("patch pod %s: %w", pod.Name, err)
	}
	return patched, nil
}
