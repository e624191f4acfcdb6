package maintenance

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	api "github.com/podberth/podberth/api/maintenance/v1alpha1"
	"github.com/podberth/podberth/internal/analysis/disruption"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/snapshot/record"
)

// refusal is a reason for which kubectl drain gives up on a node before it evicts anything.
type refusal struct {
	code Code
	why  string
	// flag overrides it.
	flag string
}

func (r *refusal) String() string { return r.why + " (use " + r.flag + " to override)" }

// The refusals.
var (
	ofDaemon    = &refusal{DaemonSetPods, "cannot delete DaemonSet-managed Pods", "--ignore-daemonsets"}
	ofOrphan    = &refusal{UnmanagedPods, "cannot delete Pods whose DaemonSet is gone", "--force"}
	ofEmptyDir  = &refusal{LocalData, "cannot delete Pods with local storage", "--delete-emptydir-data"}
	ofUnmanaged = &refusal{UnmanagedPods, "cannot delete Pods that declare no controller", "--force"}
)

// sorting is a node's pods by what a drain does with them.
type sorting struct {
	leaving, ignored []*pod
	// refused are among leaving.
	refused map[*pod]*refusal
}

// daemonSetCheck reports whether a pod's DaemonSet exists.
type daemonSetCheck func(context.Context, snapshot.Key) (bool, error)

func (c *Cluster) daemonSetExists(ctx context.Context, key snapshot.Key) (bool, error) {
	_, err := c.kube.AppsV1().DaemonSets(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return false, fmt.Errorf("read DaemonSet %s: %w", key, err)
	}
	return err == nil, nil
}

// sortPods applies kubectl drain's filters in its order. Unlike kubectl's, they know that a pod
// which a surge has released from its ReplicaSet is still its Deployment's.
func sortPods(ctx context.Context, pods []*pod, options api.DrainOptions, exists daemonSetCheck, now time.Time) (sorting, error) {
	sorted := sorting{refused: map[*pod]*refusal{}}
	selector, err := labels.Parse(options.PodSelector)
	if err != nil {
		return sorted, fmt.Errorf("the pod selector is invalid: %w", err)
	}
	slices.SortFunc(pods, func(a, b *pod) int { return a.Compare(b.Key) })
	for _, p := range pods {
		skipAfter := options.SkipWaitForDeleteTimeoutSeconds
		isAbandoned := skipAfter > 0 && p.IsDeleting() && int64(now.Sub(p.Deleted).Seconds()) > skipAfter
		isSelected := selector.Matches(labels.Set(p.Labels)) || disruption.SurgedFrom(p.Pod) != "" && selector.Matches(labelsBeforeSurge(p))
		leaves, refused := isSelected && !isAbandoned, (*refusal)(nil)
		if leaves {
			if leaves, refused, err = filter(ctx, p, options, exists); err != nil {
				return sorted, err
			}
		}
		if !leaves {
			sorted.ignored = append(sorted.ignored, p)
			continue
		}
		sorted.leaving = append(sorted.leaving, p)
		if refused != nil {
			sorted.refused[p] = refused
		}
	}
	return sorted, nil
}

func filter(ctx context.Context, p *pod, options api.DrainOptions, exists daemonSetCheck) (leaves bool, refused *refusal, err error) {
	if isDaemonSets(p) && !p.IsTerminal() {
		found, err := exists(ctx, p.Controller.Key)
		switch {
		case err != nil:
			return false, nil, err
		case found && options.IgnoreDaemonSets:
			return false, nil, nil
		case found:
			return true, ofDaemon, nil
		case !options.Force:
			return true, ofOrphan, nil
		}
	}
	_, isMirror := p.Annotations[corev1.MirrorPodAnnotationKey]
	switch {
	case isMirror:
		return false, nil, nil
	case p.IsTerminal():
	case p.HasEmptyDir && !options.DeleteEmptyDirData:
		return true, ofEmptyDir, nil
	case isUnmanaged(p) && !options.Force:
		return true, ofUnmanaged, nil
	}
	return true, nil, nil
}

// isDaemonSets tells Kubernetes' own DaemonSet from another API's kind of that name.
func isDaemonSets(p *pod) bool {
	return p.IsDaemon() && metav1.GetControllerOfNoCopy(p.object).APIVersion == "apps/v1"
}

func isUnmanaged(p *pod) bool { return p.Controller.Kind == "" && disruption.SurgedFrom(p.Pod) == "" }

func labelsBeforeSurge(p *pod) labels.Set {
	kept, _ := record.Decode(p.UID, p.Annotations) // SurgedFrom has read it.
	return labels.Merge(labels.Set(p.Labels), labels.Set{appsv1.DefaultDeploymentUniqueLabelKey: kept.Surge.Hash})
}

// shortUID keeps a node's record small. Eight hex digits tell apart the hundred pods of one node.
func shortUID(uid string) string { return uid[:min(len(uid), 8)] }
