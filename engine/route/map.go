package route

import (
	"iter"
	"math"
	"slices"
	"strings"
	"sync/atomic"
)

// A Map is a map from strings for one writer at a time and any number of
// readers, which take no lock. The zero value is empty. It must not be copied.
type Map[V any] struct {
	entries   dictionary[V]
	size      atomic.Int64
	deletions atomic.Uint64
}

func (m *Map[V]) find(key []byte) *entry[V] {
	l := labelOfBytes(key)
	return m.entries.find(&l)
}

func (m *Map[V]) findString(key string) *entry[V] {
	l := labelOfString(key)
	return m.entries.find(&l)
}

func (e *entry[V]) get() (v V, ok bool) {
	if e == nil {
		return v, false
	}
	return e.value, true
}

// Get returns the value of a key, without allocating.
func (m *Map[V]) Get(key []byte) (V, bool) { return m.find(key).get() }

// GetString is [Map.Get] for a string.
func (m *Map[V]) GetString(key string) (V, bool) { return m.findString(key).get() }

// Set gives a key a value.
func (m *Map[V]) Set(key string, v V) {
	l := labelOfString(key)
	e := &entry[V]{hash: l.hash, text: key, value: v}
	if old := m.entries.find(&l); old != nil {
		m.entries.replace(old, e)
	} else {
		m.entries.add(e)
		m.size.Add(1)
	}
}

// Delete removes a key, if it is present.
func (m *Map[V]) Delete(key string) {
	if old := m.findString(key); old != nil {
		m.entries.replace(old, nil)
		m.size.Add(-1)
		m.deletions.Add(1)
	}
}

// Len returns the number of keys.
func (m *Map[V]) Len() int { return int(m.size.Load()) }

// All yields the keys and values, in an order that differs from process to
// process. The map may change meanwhile, in the loop's body too: a key that is
// there throughout is yielded once, and any other at most once.
func (m *Map[V]) All() iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		if sole := m.entries.sole.Load(); sole != nil {
			yield(sole.text, sole.value)
			return
		}
		var entries []*entry[V]
		for from, more := uint64(0), true; more; {
			root, deletions := m.entries.root.Load(), m.deletions.Load()
			if root == nil {
				return
			}
			s := root.partFor(from)
			if entries = s.appendEntries(entries[:0]); m.deletions.Load() != deletions {
				// A key may have left one slot and come back in a later one.
				slices.SortFunc(entries, func(a, b *entry[V]) int { return strings.Compare(a.text, b.text) })
				entries = slices.CompactFunc(entries, func(a, b *entry[V]) bool { return a.text == b.text })
			}
			for _, e := range entries {
				if e.hash >= from && !yield(e.text, e.value) {
					return
				}
			}
			from = (from | math.MaxUint64>>s.depth) + 1
			more = from != 0
		}
	}
}
