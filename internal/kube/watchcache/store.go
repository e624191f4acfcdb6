package watchcache

import (
	"k8s.io/client-go/tools/cache"
)

// store files what a reflector reads, and then says what changed. Only the reflector's goroutine writes to it.
type store[T any] struct {
	indexer cache.Indexer
	convert cache.TransformFunc
	changed func(T)
	// filled is closed by the first complete list.
	filled chan struct{}
}

func (s *store[T]) Add(object any) error    { return s.write(object, s.indexer.Update) }
func (s *store[T]) Update(object any) error { return s.write(object, s.indexer.Update) }
func (s *store[T]) Delete(object any) error { return s.write(object, s.indexer.Delete) }
func (s *store[T]) Resync() error           { return nil }

func (s *store[T]) write(object any, apply func(any) error) error {
	object, err := s.converted(object)
	if err != nil {
		return err
	}
	old, _, err := s.indexer.Get(object)
	if err == nil {
		err = apply(object)
	}
	s.tell(old, object)
	return err
}

// Replace tells of the old objects too: after a broken watch some are gone, or have a namesake in their place.
func (s *store[T]) Replace(objects []any, version string) error {
	for i, object := range objects {
		var err error
		if objects[i], err = s.converted(object); err != nil {
			return err
		}
	}
	old := s.indexer.List()
	if err := s.indexer.Replace(objects, version); err != nil {
		return err
	}
	// Before anyone is told, since a listener may wait for a lock that the caller of Start holds.
	if !s.isFilled() {
		close(s.filled)
	}
	s.tell(old...)
	s.tell(objects...)
	return nil
}

func (s *store[T]) converted(object any) (any, error) {
	if s.convert == nil {
		return object, nil
	}
	return s.convert(object)
}

func (s *store[T]) tell(objects ...any) {
	for _, object := range typed[T](objects) {
		s.changed(object)
	}
}

func (s *store[T]) isFilled() bool {
	select {
	case <-s.filled:
		return true
	default:
		return false
	}
}
