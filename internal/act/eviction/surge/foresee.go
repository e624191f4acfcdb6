package surge

import (
	"context"
	"fmt"

	"github.com/podberth/podberth/internal/act/eviction/podstate"
	"github.com/podberth/podberth/internal/snapshot/record"
)

// This file answers a dry run. It only reads.

// Competitor returns the pod whose surge this one would wait for, or nil. The facts must have passed Check.
func (s Surger) Competitor(ctx context.Context, facts Facts) (*podstate.Pod, error) {
	f := workload{deployment: facts.Deployment, set: facts.ReplicaSet}
	err := s.readPods(ctx, facts.Pod, &f)
	return f.competitor(), err
}

// ForeseeRollBack says what RollBack would do. obstacle is why the pod would not be as it was before, or "".
func (s Surger) ForeseeRollBack(ctx context.Context, pod *podstate.Pod) (step, obstacle string, err error) {
	way, f, err := s.chooseWayBack(ctx, pod)
	if err != nil || way == byForgetting {
		return "Would remove the record of the surge from the pod.", "", err
	}
	step = fmt.Sprintf("Would give the pod back to ReplicaSet %s.", f.surge.ReplicaSet.Name)
	switch {
	case way == byRetiring:
		return "Would evict the pod, once its Deployment is available.",
			"the pod cannot stay, because its ReplicaSet has been replaced by a rollout or deleted", nil
	case f.isScaledToZero():
		return step, "the pod cannot stay, because its Deployment has been scaled to zero", nil
	case way == byRestoring || !f.isFull():
		return step, "", nil
	}
	extra := f.extraPod(pod.Pod)
	if extra == nil {
		return step + " The ReplicaSet would then delete its least healthy pod, which may be this one.", "", nil
	}
	if isDown, err := s.IsNodeDown(ctx, pod.Pod); err != nil || isDown && record.IsReady(extra) {
		return step, "the pod cannot stay, because its node is down and its replacement is Ready", err
	}
	replacement, err := podstate.Decode(extra)
	if err != nil {
		return "", "", err
	}
	if obstacle, err = s.WouldWait(ctx, replacement, handoverOptions(pod, replacement, false)); obstacle != "" {
		obstacle = fmt.Sprintf("the replacement %s cannot be removed yet. %s", extra.Name, obstacle)
	}
	return fmt.Sprintf("%s The ReplicaSet would then delete the replacement %s.", step, extra.Name), obstacle, err
}
