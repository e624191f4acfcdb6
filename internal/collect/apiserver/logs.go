package apiserver

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

const (
	logCountLimit = 16
	logTailLines  = 1000
	// logByteLimit cuts from the end, so it is far above what the tail needs.
	logByteLimit = 8 << 20
)

// Fetch fetches what an analysis of a sealed snapshot wished for, and seals it
// again. What cannot be fetched becomes a gap.
func (r *Reader) Fetch(ctx context.Context, snap *snapshot.Snapshot, followUp snapshot.FollowUp) {
	if followUp.IsEmpty() {
		return
	}
	logFollowUp := followUp.Logs[:min(len(followUp.Logs), logCountLimit)]
	logs, errs := make([]*snapshot.Log, len(logFollowUp)), make([]error, len(logFollowUp))
	var group sync.WaitGroup
	for i, wanted := range logFollowUp {
		logs[i] = &snapshot.Log{Pod: wanted.Pod}
		if pod := snap.Pod(wanted.Pod); pod != nil {
			logs[i].Node = pod.Node
		}
		group.Go(func() { errs[i] = r.readLog(ctx, wanted, logs[i]) })
	}
	r.latest.Load().recheck(ctx, snap, followUp.Services)
	group.Wait()

	for i, log := range logs {
		if errs[i] == nil {
			snap.Logs = append(snap.Logs, log)
		}
	}
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil }); i >= 0 {
		snap.Gaps = append(snap.Gaps, logGap(logFollowUp[i], errs[i]))
	}
	snap.Seal()
}

// readLog tries once and briefly: the kubelet that serves it is a suspect.
func (r *Reader) readLog(ctx context.Context, wanted snapshot.LogRequest, log *snapshot.Log) error {
	options := &corev1.PodLogOptions{
		Container: wanted.Container, Previous: wanted.Previous, Timestamps: true,
		TailLines: new(int64(logTailLines)), LimitBytes: new(int64(logByteLimit)),
	}
	err := call{
		request: func(client *rest.RESTClient) *rest.Request {
			return one(snapshot.KindPod, wanted.Pod).request(client).SubResource("log").SetHeader("Accept", "*/*").
				SpecificallyVersionedParams(options, scheme.ParameterCodec, corev1.SchemeGroupVersion)
		},
		read: func(body io.Reader) error {
			lines := bufio.NewScanner(io.LimitReader(body, logByteLimit))
			lines.Buffer(nil, logByteLimit+1)
			for lines.Scan() {
				extract.AddLogLine(log, lines.Text())
			}
			return lines.Err()
		},
	}.stream(ctx, r.shortClient)
	if statusOf(err) == http.StatusBadRequest {
		return nil // the container has never run, so there is no log to miss
	}
	return err
}

func logGap(wanted snapshot.LogRequest, err error) snapshot.Gap {
	gap := snapshot.Gap{
		Kind:    snapshot.KindLog,
		Summary: fmt.Sprintf("Could not read the log of %s: %v", wanted.Pod, err),
		Remedy:  "Get the log from the node, and pass it with --live -f FILE.",
		Command: text.Command("kubectl logs -n %s %s", wanted.Pod.Namespace, wanted.Pod.Name),
	}
	if wanted.Container != "" {
		gap.Command += text.Command(" -c %s", wanted.Container)
	}
	if wanted.Previous {
		gap.Command += " --previous"
	}
	if statusOf(err) == http.StatusForbidden {
		denied := GapFor(err, "get", "pods/log", wanted.Pod.Namespace)
		gap.Summary, gap.Remedy = denied.Summary, denied.Remedy
	}
	return gap
}
