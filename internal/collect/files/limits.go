package files

import (
	"fmt"
	"io"
)

// limits are far above any real cluster. docs/evidence.md states them.
type limits struct {
	// text is all that is read, once unpacked, and value is one object, cloud reply or line.
	text, value int64
	// held is what must wait in memory: a zip file that cannot be read in place, or items whose list names their kind last.
	held int64
	// An input may unpack to expansion times its size, once it is beyond freeExpansion bytes.
	expansion, freeExpansion int64
	// nesting applies to archives within archives, and to lists within lists.
	nesting        int
	files, objects int
}

var defaultLimits = limits{
	text: 32 << 30, value: 256 << 20, held: 1 << 30,
	expansion: 500, freeExpansion: 64 << 20,
	nesting: 4, files: 1_000_000, objects: 10_000_000,
}

// budget is how much has been used.
type budget struct {
	// stored and unpacked are the bytes of the outermost file at hand.
	text, stored, unpacked int64
	files, objects         int
}

func size[N int | int64](bytes N) string {
	if bytes >= 1<<30 {
		return fmt.Sprintf("%d GiB", bytes>>30)
	}
	return fmt.Sprintf("%d MiB", bytes>>20)
}

// meter reports each read to a function that may refuse to go on.
type meter struct {
	io.Reader
	count func(n int64) error
}

func (m meter) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	if refusal := m.count(int64(n)); refusal != nil {
		return 0, refusal
	}
	return n, err
}

func (r *reader) countStored(n int64) error {
	r.budget.stored += n
	return r.ctx.Err()
}

func (r *reader) countUnpacked(n int64) error {
	if r.budget.unpacked += n; r.isBomb() {
		return fmt.Errorf("it unpacks to more than %d times its size, which is the limit; unpack it yourself if you trust it", r.limits.expansion)
	}
	return r.ctx.Err()
}

func (r *reader) isBomb() bool {
	return r.budget.unpacked > max(r.limits.freeExpansion, r.limits.expansion*r.budget.stored)
}

func (r *reader) countText(n int64) error {
	if r.budget.text += n; r.budget.text > r.limits.text {
		return fmt.Errorf("the input is larger than %s, which is the limit; leave out the unrelated files",
			size(r.limits.text))
	}
	return nil
}

func (r *reader) countFile(name string) error {
	if r.budget.files++; r.budget.files > r.limits.files {
		return fmt.Errorf("%s: there are more than %d files, which is the limit; pass only the files about the cluster",
			name, r.limits.files)
	}
	return r.ctx.Err()
}
