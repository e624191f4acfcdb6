// Package collect gathers evidence from a cluster, its cloud and saved files into one snapshot.
package collect

import (
	"context"
	"io"
	"io/fs"
	"net/netip"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	clouds "github.com/podberth/podberth/internal/cloud"
	"github.com/podberth/podberth/internal/collect/apiserver"
	"github.com/podberth/podberth/internal/collect/cloud"
	"github.com/podberth/podberth/internal/collect/files"
	"github.com/podberth/podberth/internal/snapshot"
)

// Request says where to find the evidence.
type Request struct {
	// Cluster is nil when only files are read. Context is its name in the kubeconfig.
	Cluster *rest.Config
	Context string
	Scope   apiserver.Scope
	Cloud   cloud.Options

	// Files are paths, where "-" is Stdin. With Cluster, they add to it.
	Files []string
	Stdin io.Reader
	// Demo, if set, is read instead of everything else.
	Demo fs.FS

	// Now, if set, replaces the time that the evidence gives.
	Now       time.Time
	PodRanges []netip.Prefix
}

// Evidence is a sealed snapshot, and the means to add to it.
type Evidence struct {
	Snapshot *snapshot.Snapshot
	// Notes say which files were skipped.
	Notes []string

	cluster *apiserver.Reader
}

// Load reads the evidence. What a cluster or cloud withholds is a gap, not an error.
func Load(ctx context.Context, request Request) (*Evidence, error) {
	evidence := &Evidence{Snapshot: &snapshot.Snapshot{ObservedAt: request.Now}}
	var err error
	switch {
	case request.Demo != nil:
		evidence.Notes, err = files.ReadFS(ctx, evidence.Snapshot, request.Demo)
		evidence.Snapshot.Source.Demo = true
	case request.Cluster != nil:
		err = evidence.loadLive(ctx, request)
	default:
		evidence.Notes, err = files.Read(ctx, evidence.Snapshot, request.Files, request.Stdin)
	}
	if err != nil {
		return nil, err
	}
	if len(request.PodRanges) > 0 {
		evidence.Snapshot.PodRanges = request.PodRanges
	}
	evidence.Snapshot.Seal()
	return evidence, nil
}

// Fetch fetches what an analysis asked for into the snapshot. Saved files have no more to give.
func (e *Evidence) Fetch(ctx context.Context, followUp snapshot.FollowUp) {
	if e.cluster != nil {
		e.cluster.Fetch(ctx, e.Snapshot, followUp)
	}
}

func (e *Evidence) loadLive(ctx context.Context, request Request) (err error) {
	if e.cluster, err = apiserver.NewReader(request.Cluster); err != nil {
		return err
	}
	var cloudReading sync.WaitGroup
	defer cloudReading.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	var addCloud func(*snapshot.Snapshot)
	startCloud := func(nodes []*snapshot.Node) {
		located := &snapshot.Snapshot{Source: snapshot.Source{Context: request.Context}, Nodes: slices.Clone(nodes)}
		cloudReading.Go(func() { addCloud = cloud.Read(ctx, request.Cloud, located).AddTo })
	}
	// The cloud is read beside the pods, unless files may add nodes.
	onNodes := startCloud
	if len(request.Files) > 0 {
		onNodes = nil
	}
	if e.Snapshot, err = e.cluster.Read(ctx, request.Scope, onNodes); err != nil {
		return err
	}
	e.Snapshot.Source.Context = request.Context
	if !request.Now.IsZero() {
		e.Snapshot.ObservedAt = request.Now
	}
	if len(request.Files) > 0 {
		if err := e.addFiles(ctx, request); err != nil {
			return err
		}
		startCloud(e.Snapshot.Nodes)
	}
	cloudReading.Wait()
	// What files gave comes last, so that it replaces the cloud's copy of an object and closes the cloud's gaps.
	fromFiles, covered, ofFiles := e.Snapshot.Cloud, slices.Clone(e.Snapshot.Coverage), slices.Clone(e.Snapshot.Gaps)
	e.Snapshot.Cloud = snapshot.Cloud{}
	addCloud(e.Snapshot)
	if fromFiles.Provider != "" {
		(&clouds.Reply{Cloud: fromFiles}).AddTo(&e.Snapshot.Cloud)
		e.Snapshot.Gaps = slices.DeleteFunc(e.Snapshot.Gaps, func(gap snapshot.Gap) bool {
			return gap.Kind == snapshot.KindCloud ||
				gap.Kind.IsOfCloud() && covered.Touches(gap.Kind) && !slices.Contains(ofFiles, gap)
		})
	}
	return ctx.Err()
}

func (e *Evidence) addFiles(ctx context.Context, request Request) (err error) {
	snap := e.Snapshot
	source, liveGaps := snap.Source, snap.Gaps
	snap.Gaps = nil
	if e.Notes, err = files.Read(ctx, snap, request.Files, request.Stdin); err != nil {
		return err
	}
	snap.Source = source
	for _, gap := range liveGaps {
		if !snap.Coverage.Spans(gap.Kind) {
			snap.Gaps = append(snap.Gaps, gap)
		}
	}
	return nil
}
