package verify

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/podberth/podberth/internal/finding"
	"github.com/podberth/podberth/internal/snapshot"
)

// cleanUpLimit is how long the test pods get to go.
const cleanUpLimit = 20 * time.Second

// cleanUp removes the Service and the Jobs, and waits for their pods to go, after Ctrl-C too. It returns what is left.
func (r *run) cleanUp(ctx context.Context) (leftovers []finding.Subject) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpLimit)
	defer cancel()
	left := slices.Clone(r.probes)
	deleted := map[*probe]bool{}
	isServiceLeft, isServiceDenied := r.service != nil, false
	// What is left when time runs out is reported below.
	_ = wait.PollUntilContextCancel(ctx, pollEvery, true, func(ctx context.Context) (bool, error) {
		if isServiceLeft && !isServiceDenied {
			err := r.kube.CoreV1().Services(r.Namespace).Delete(ctx, r.service.name, pinnedTo(r.service.uid))
			isServiceLeft, isServiceDenied = err != nil && !apierrors.IsNotFound(err), apierrors.IsForbidden(err)
		}
		left = slices.DeleteFunc(left, func(p *probe) bool {
			if !deleted[p] {
				err := r.kube.BatchV1().Jobs(r.Namespace).Delete(ctx, p.name, pinnedTo(p.uid))
				if deleted[p] = err == nil || apierrors.IsNotFound(err); apierrors.IsForbidden(err) {
					leftovers = append(leftovers, finding.About(string(snapshot.KindJob), r.Namespace, p.name))
					return true
				}
			}
			pods, err := r.podsOf(ctx, p)
			return deleted[p] && (err == nil && len(pods) == 0 || apierrors.IsForbidden(err))
		})
		return len(left) == 0 && (!isServiceLeft || isServiceDenied), nil
	})
	for _, p := range left {
		leftovers = append(leftovers, finding.About(string(snapshot.KindJob), r.Namespace, p.name))
	}
	if isServiceLeft {
		leftovers = append(leftovers, finding.About(string(snapshot.KindService), r.Namespace, r.service.name))
	}
	return leftovers
}

// pinnedTo returns the options that delete an object with its dependents. The UID is "" if the reply to its creation was lost.
func pinnedTo(uid types.UID) metav1.DeleteOptions {
	options := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	if uid != "" {
		options.Preconditions = &metav1.Preconditions{UID: &uid}
	}
	return options
}
