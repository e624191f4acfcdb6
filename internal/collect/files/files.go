// Package files fills a snapshot from saved evidence, which it recognises by content and never by name.
//
// A path is unpacked (source.go) into texts, which are split into JSON and YAML documents, pasted
// output and log lines (scan.go). The items of a list are decoded side by side as they stream past (decode.go).
// What a list proves (coverage.go) and whose a log is (logs.go) are settled when everything has been read.
package files

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/podberth/podberth/internal/cloud"
	clouds "github.com/podberth/podberth/internal/cloud/all"
	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/collect/files/pasted"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/snapshot/archive"
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

// Read adds the evidence in files, folders and standard input to a snapshot, which the caller then seals.
// An ObservedAt that is already set is kept. The notes say what was skipped.
func Read(ctx context.Context, snap *snapshot.Snapshot, paths []string, stdin io.Reader) (notes []string, err error) {
	r := newReader(ctx, snap)
	seen := map[string]bool{}
	for _, path := range paths {
		if seen[path] {
			continue
		}
		seen[path] = true
		if err := r.readPath(path, stdin); err != nil {
			return nil, err
		}
	}
	return r.finish()
}

// ReadFS is Read for every file of a file system.
func ReadFS(ctx context.Context, snap *snapshot.Snapshot, fsys fs.FS) (notes []string, err error) {
	r := newReader(ctx, snap)
	if err := r.readFolder(r.newInput("."), fsys, "."); err != nil {
		return nil, err
	}
	return r.finish()
}

// reader is the state of one Read.
type reader struct {
	ctx    context.Context
	snap   *snapshot.Snapshot
	limits limits
	budget budget
	inputLog

	decoder  decoder
	shared   extract.Sharer
	lists    []*list
	logs     logBook
	pasted   pasted.Text
	replies  cloud.Saved
	archives []*snapshot.Snapshot
	// namespaces are those of a saved list of them.
	namespaces sets.Set[string]
}

func newReader(ctx context.Context, snap *snapshot.Snapshot) *reader {
	r := &reader{ctx: ctx, snap: snap, limits: defaultLimits, shared: extract.NewSharer()}
	r.namespaces = sets.New[string]()
	r.replies.Clouds = clouds.Providers
	r.decoder.accept = r.accept
	r.logs.snap = snap
	return r
}

func (r *reader) finish() ([]string, error) {
	if twice := recreatedObject(r.snap); twice != "" {
		r.snap.Gaps = append(r.snap.Gaps, snapshot.Gap{
			Kind: snapshot.KindFile, MayHideCause: true, Remedy: "Pass the files of one cluster at a time.",
			Summary: "The files seem to come from more than one cluster: they contain " + twice +
				" with two different UIDs.",
		})
	}
	r.coverLists()
	for _, saved := range r.archives {
		archive.Merge(r.snap, saved)
	}
	r.setClock()
	r.pasted.Fill(r.snap)
	r.fillLogs()
	r.replies.Fill(r.snap)
	notes, err := r.report()
	r.snap.Gaps = append(r.snap.Gaps, r.gaps()...)
	return notes, err
}

// recreatedObject returns an object that usually lasts as long as its cluster, and of which there are two, or "".
func recreatedObject(snap *snapshot.Snapshot) string {
	var lasting []*snapshot.Meta
	for _, service := range snap.Services {
		if service.Name == "kubernetes" || service.Namespace == "kube-system" {
			lasting = append(lasting, &service.Meta)
		}
	}
	for _, workload := range snap.Workloads {
		if workload.Namespace == "kube-system" && workload.Kind != snapshot.KindReplicaSet {
			lasting = append(lasting, &workload.Meta)
		}
	}
	uids := map[string]string{}
	for _, meta := range lasting {
		name := string(meta.Subject())
		if uids[name] = cmp.Or(uids[name], meta.UID); meta.UID != "" && uids[name] != meta.UID {
			return name
		}
	}
	return ""
}

// standInClock dates pasted ages when nothing in the evidence has a date.
var standInClock = time.Date(2000, time.January, 1, 12, 0, 0, 0, time.UTC)

// setClock sets "now" where sealing could not work it out: from archives, pasted text and logs.
func (r *reader) setClock() {
	snap := r.snap
	hasObjects := r.budget.objects > 0
	if !snap.ObservedAt.IsZero() || hasObjects && len(r.archives) == 0 && r.pasted.Found() == 0 {
		return
	}
	var now time.Time
	guessed := true
	consider := func(at time.Time, isGuess bool) {
		now, guessed = snapshot.Latest(now, at), guessed && isGuess
	}
	if hasObjects {
		snap.Seal()
		consider(snap.ObservedAt, snap.ClockGuessed)
	}
	for _, saved := range r.archives {
		consider(saved.ObservedAt, saved.ClockGuessed)
	}
	consider(r.pasted.Clock())
	if guessed {
		consider(r.logs.newest(hasObjects), true)
	}
	if now.IsZero() && r.pasted.Found() > 0 {
		now = standInClock
	}
	snap.ObservedAt, snap.ClockGuessed = now, guessed
}

// faultError is something wrong at a place in a file.
type faultError struct {
	file         string
	line, column int
	reason       string
	// isHarmless means that what is lost could hide no cause.
	isHarmless bool
}

func (e *faultError) Error() string { return e.file + ": " + e.where() }

func (e *faultError) where() string {
	if e.column > 0 {
		return fmt.Sprintf("line %d, column %d: %s", e.line, e.column, e.reason)
	}
	return fmt.Sprintf("line %d: %s", e.line, e.reason)
}

// cloudOutput is how the saved replies of the clouds are known.
var cloudOutput = clouds.Providers.Output()

// objectKind returns "" for a kind that a cloud gives its replies, which are no Kubernetes objects.
func objectKind(kind string) string {
	if slices.Contains(cloudOutput.Kinds, kind) {
		return ""
	}
	return kind
}
