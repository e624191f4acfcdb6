package files

import (
	"bytes"
	"runtime"
	"slices"

	"github.com/podberth/podberth/internal/collect/files/prune"
)

const (
	batchBytes = 256 << 10
	maxBatches = 16
)

// decoder decodes items on all cores, and hands them over in their order on the caller's goroutine.
type decoder struct {
	accept func(*item) error
	// filling takes new items. The running are oldest first, and the spare lend their buffers.
	filling        *batch
	running, spare []*batch
}

type batch struct {
	items []item
	// texts holds the items as they came, and pruned their JSON without the unused fields.
	texts, pruned []byte
	scratch       scratch
	done          chan struct{}
}

func (d *decoder) current() *batch {
	if d.filling == nil {
		if last := len(d.spare) - 1; last >= 0 {
			d.filling, d.spare = d.spare[last], d.spare[:last]
		} else {
			d.filling = &batch{scratch: scratch{options: newQuickOptions()}}
		}
	}
	return d.filling
}

// addJSON takes the first value of a text as an item, and returns its length.
func (d *decoder) addJSON(next item, text []byte) (int, error) {
	b := d.current()
	value, err := prune.Value(b.pruned, text, unusedFields)
	if err != nil {
		return 0, err
	}
	next.setPruned(value, len(b.pruned))
	b.pruned = value.JSON
	return value.Length, d.add(next, text[:value.Length])
}

// addYAML takes one element of a block sequence, dash included, as an item.
func (d *decoder) addYAML(next item, text []byte) error {
	next.isYAML = true
	return d.add(next, text)
}

func (d *decoder) add(next item, text []byte) error {
	b := d.current()
	b.texts = append(b.texts, text...)
	next.text = b.texts[len(b.texts)-len(text):]
	if b.items = append(b.items, next); len(b.texts) < batchBytes && len(b.items) < 1000 {
		return nil
	}
	d.start()
	if len(d.running) > min(maxBatches, 3*runtime.GOMAXPROCS(0)) {
		return d.collect()
	}
	return nil
}

func (d *decoder) start() {
	b := d.filling
	b.done = make(chan struct{})
	d.filling, d.running = nil, append(d.running, b)
	go func() {
		defer close(b.done)
		for i := range b.items {
			b.items[i].decode(&b.scratch)
		}
	}()
}

// collect hands over the oldest batch. After a fault it drops the rest, which could only report a later one.
func (d *decoder) collect() error {
	b := d.running[0]
	d.running = slices.Delete(d.running, 0, 1)
	<-b.done
	for i := range b.items {
		if err := d.accept(&b.items[i]); err != nil {
			for _, later := range d.running {
				<-later.done
			}
			d.filling, d.running = nil, nil
			return err
		}
	}
	clear(b.items)
	b.items, b.texts, b.pruned = b.items[:0], b.texts[:0], b.pruned[:0]
	d.spare = append(d.spare, b)
	return nil
}

// drain hands over every item that has been added.
func (d *decoder) drain() error {
	if d.filling != nil && len(d.filling.items) > 0 {
		d.start()
	}
	for len(d.running) > 0 {
		if err := d.collect(); err != nil {
			return err
		}
	}
	return nil
}

// accept adds a decoded item to the snapshot and to its list's account.
func (r *reader) accept(it *item) error {
	if it.err != nil {
		return it.err
	}
	if it.undecided != nil {
		return it.list.hold(it, r.limits.held)
	}
	if r.budget.objects++; r.budget.objects > r.limits.objects {
		return it.file.fault(it.line, "there are more than %d objects, which is the limit", r.limits.objects)
	}
	if it.list != nil {
		it.list.show(it)
	}
	if it.scope.Kind == "" {
		r.skipKind(it.file, it.kind)
		return nil
	}
	it.file.markUseful()
	r.shared.Share(it.fact)
	r.snap.Add(it.fact)
	return nil
}

func contains(text []byte, part string) bool { return bytes.Contains(text, []byte(part)) }
