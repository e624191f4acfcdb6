package cluster

import "golang.org/x/sync/errgroup"

// requestsAtOnce is how many pods or nodes are asked about in parallel. From a laptop each round trip counts.
const requestsAtOnce = 16

// Each works on the items in parallel, and returns the first error. An error stops no other item's work.
func Each[T any](items []T, work func(i int, item T) error) error {
	var group errgroup.Group
	group.SetLimit(requestsAtOnce)
	for i, item := range items {
		group.Go(func() error { return work(i, item) })
	}
	return group.Wait()
}

// Map is Each for work whose result holds its own failure.
func Map[T, R any](items []T, work func(T) R) []R {
	results := make([]R, len(items))
	_ = Each(items, func(i int, item T) error { results[i] = work(item); return nil })
	return results
}
