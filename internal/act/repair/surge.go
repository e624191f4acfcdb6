package repair

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podberth/podberth/internal/act/eviction"
	"github.com/podberth/podberth/internal/act/eviction/store"
	"github.com/podberth/podberth/internal/snapshot/record"
)

func (r *review) vetRollBack(_ context.Context, p proposal) error {
	pod := r.pod(p.target)
	if pod == nil || pod.IsDeleting() {
		return errNotNeeded
	}
	return r.vetAbandoned(pod.UID, pod.Annotations)
}

func (r *review) vetAbandoned(uid string, annotations map[string]string) error {
	switch kept, err := record.Decode(uid, annotations); {
	case err != nil:
		return refuse("%v", err)
	case kept.IsEmpty():
		return errNotNeeded
	case !kept.IsAbandoned(r.ObservedAt):
		return refuse("an eviction is working on this pod again")
	}
	return nil
}

func (*review) describeRollBack(step *plannedStep) {
	step.Text = "Roll back the abandoned surge of " + step.Targets[0].Name()
	step.Disrupts = "the extra replica is removed: that is the replacement, " +
		"or this pod if there was a rollout since the surge"
}

// rollBack may have to wait, and its last act removes a pod, so each attempt checks that no eviction has resumed the surge.
func (a *attempt) rollBack(ctx context.Context) error {
	_, err := a.change(ctx, a.vetted[0], func(ctx context.Context, p proposal) error {
		// ours is the record as the last attempt left it. That may have renewed it, so that it looks attended.
		ours := ""
		return a.await(ctx, a.fixer.Timeout, func(ctx context.Context) (bool, error) {
			waiting := ""
			err := a.onLatestPod(ctx, p.target, func(pod *corev1.Pod) (err error) {
				if ours == "" || pod.Annotations[record.Key] != ours {
					if err := a.vetAbandoned(string(pod.UID), pod.Annotations); err != nil {
						return err
					}
				}
				if waiting, err = eviction.RollBack(ctx, a.kube, store.TargetOf(pod)); err != nil || waiting == "" || ours != "" {
					return err
				}
				if pod, err = a.kube.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{}); err == nil {
					ours = pod.Annotations[record.Key]
				}
				return err
			})
			if err == nil && waiting != "" {
				return false, errors.New(waiting)
			}
			return true, err
		})
	})
	if target := a.vetted[0].target; err != nil {
		eviction.StopRollBack(ctx, a.kube, store.Target{Namespace: target.Namespace, Name: target.Name, UID: types.UID(target.UID)})
	}
	return err
}
