package maintenance

import (
	"context"
	"maps"
	"sync"
	"time"

	"k8s.io/utils/clock"
)

// memo spares the API server a read that every pass would repeat.
type memo[K comparable, V any] struct {
	clock    clock.PassiveClock
	lifetime time.Duration
	read     func(context.Context, K) (V, error)

	mutex sync.Mutex
	known map[K]memoEntry[V]
}

type memoEntry[V any] struct {
	value V
	at    time.Time
}

func newMemo[K comparable, V any](clock clock.PassiveClock, lifetime time.Duration, read func(context.Context, K) (V, error)) *memo[K, V] {
	return &memo[K, V]{clock: clock, lifetime: lifetime, read: read, known: map[K]memoEntry[V]{}}
}

// get holds no lock while it reads, so that different keys are read side by side.
func (m *memo[K, V]) get(ctx context.Context, key K) (V, error) {
	isOld := func(_ K, entry memoEntry[V]) bool { return m.clock.Since(entry.at) >= m.lifetime }
	m.mutex.Lock()
	entry, found := m.known[key]
	m.mutex.Unlock()
	if found && !isOld(key, entry) {
		return entry.value, nil
	}
	value, err := m.read(ctx, key)
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if maps.DeleteFunc(m.known, isOld); err == nil {
		m.known[key] = memoEntry[V]{value, m.clock.Now()}
	}
	return value, err
}
