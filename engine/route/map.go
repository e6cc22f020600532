package route

import (
	"iter"
	"sync/atomic"
)

// A Map is a map from strings for one writer at a time and any number of
// readers, which take no lock. The zero value is empty. It must not be copied.
type Map[V any] struct {
	current atomic.Pointer[mapVersion[V]]
}

type mapVersion[V any] struct {
	root trie[V]
	size int
}

func (m *Map[V]) load() mapVersion[V] { return valueOf(m.current.Load()) }

// Get returns the value of a key, without allocating.
func (m *Map[V]) Get(key []byte) (V, bool) {
	p := find(m.load().root, hashBytes(key), key)
	return valueOf(p), p != nil
}

// GetString is [Map.Get] for a string.
func (m *Map[V]) GetString(key string) (V, bool) {
	p := find(m.load().root, hashString(key), key)
	return valueOf(p), p != nil
}

// Set gives a key a value.
func (m *Map[V]) Set(key string, v V) { m.put(key, &v) }

// Delete removes a key, if it is present.
func (m *Map[V]) Delete(key string) { m.put(key, nil) }

func (m *Map[V]) put(key string, value *V) {
	next, hash := m.load(), hashString(key)
	if find(next.root, hash, key) != nil {
		next.size--
	}
	if value != nil {
		next.size++
	}
	next.root = next.root.put(hash, key, value)
	m.current.Store(&next)
}

// Len returns the number of keys.
func (m *Map[V]) Len() int { return m.load().size }

// All yields the keys and values as they are when the loop starts, in an order
// that differs from process to process. The loop's body may change the map.
func (m *Map[V]) All() iter.Seq2[string, V] {
	return func(yield func(string, V) bool) { m.load().root.each(yield) }
}
