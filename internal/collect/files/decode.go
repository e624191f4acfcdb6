package files

import (
	"bytes"
	"runtime"
	"slices"
)

const (
	batchBytes, batchItems = 256 << 10, 1000
	maxBatches             = 16
)

// decoder decodes items on all cores, and hands them over in their order on the caller's goroutine.
type decoder struct {
	accept func(*item) error
	// filling takes new items, and the running are oldest first.
	filling batch
	running []batch
}

type batch struct {
	items []item
	texts []byte
	done  chan struct{}
}

// add copies the text of an item, and decodes it later.
func (d *decoder) add(next item, text []byte) error {
	b := &d.filling
	b.texts = append(b.texts, text...)
	next.text = b.texts[len(b.texts)-len(text):]
	if b.items = append(b.items, next); len(b.texts) < batchBytes && len(b.items) < batchItems {
		return nil
	}
	return d.flush(min(maxBatches, 3*runtime.GOMAXPROCS(0)))
}

// drain hands over every item that has been added.
func (d *decoder) drain() error { return d.flush(0) }

// flush starts the batch that is filling, and hands over the oldest until no more than limit are running.
func (d *decoder) flush(limit int) error {
	if b := d.filling; len(b.items) > 0 {
		b.done = make(chan struct{})
		d.filling, d.running = batch{}, append(d.running, b)
		go func() {
			defer close(b.done)
			for i := range b.items {
				b.items[i].decode()
			}
		}()
	}
	for len(d.running) > limit {
		b := d.running[0]
		d.running = slices.Delete(d.running, 0, 1)
		<-b.done
		for i := range b.items {
			if err := d.accept(&b.items[i]); err != nil {
				d.running = nil // They could only report a later fault.
				return err
			}
		}
		clear(b.items)
		d.filling = batch{items: b.items[:0], texts: b.texts[:0]}
	}
	return nil
}

// accept adds a decoded item to the snapshot and to its list's account.
func (r *reader) accept(it *item) error {
	if it.err != nil {
		r.lose(it.file, it.err)
		if it.fact == nil {
			it.list.spoil(it.err)
			return nil
		}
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
	if it.kind == "Namespace" && it.list != nil {
		r.namespaces.Insert(nameOf(it.text))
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
