package route

import (
	"strings"
	"sync/atomic"

	"github.com/lepusmq/lepus/codec/field"
)

// topic matches the routing key's words against patterns, in which "*" stands
// for one word and "#" for any number. The patterns form a trie of words.
//
// A state of a match is a node and the number of words consumed. A match visits
// each live state once, so no pattern costs more than its words times the key's.
type topic[T any] struct {
	current atomic.Pointer[topicVersion[T]]
	slots   slotPool
}

type topicVersion[T any] struct {
	root    *topicNode[T]
	highest slot
}

type topicNode[T any] struct {
	literals trie[topicNode[T]]
	one      *topicNode[T] // after "*"
	many     *topicNode[T] // after "#"
	// Only a "#" below another "#" can be reached in two ways. It has a slot,
	// where a match notes that it has entered.
	slot    slot
	targets set[T]
}

func (n *topicNode[T]) childless() bool { return n.literals.empty() && n.one == nil && n.many == nil }

func (t *topic[T]) Add(b Binding[T])    { t.put(b, &b.Target) }
func (t *topic[T]) Remove(b Binding[T]) { t.put(b, nil) }

func (t *topic[T]) put(b Binding[T], target *T) {
	var pattern []string
	if b.Key != "" {
		pattern = strings.Split(b.Key, ".")
	}
	root := t.change(valueOf(t.current.Load()).root, pattern, false, b.ID, target)
	t.current.Store(&topicVersion[T]{root, t.slots.highest()})
}

// change returns the node that takes the place of old, or nil if no pattern needs one.
func (t *topic[T]) change(old *topicNode[T], pattern []string, belowMany bool, id uint64, target *T) *topicNode[T] {
	n := valueOf(old)
	switch {
	case len(pattern) == 0:
		n.targets = n.targets.put(id, target)
	case pattern[0] == "*":
		n.one = t.change(n.one, pattern[1:], belowMany, id, target)
	case pattern[0] == "#":
		at := valueOf(n.many).slot
		if belowMany {
			at = t.slots.count(at, target != nil)
		}
		if n.many = t.change(n.many, pattern[1:], true, id, target); n.many != nil {
			n.many.slot = at
		}
	default:
		text, hash := pattern[0], hashString(pattern[0])
		child := t.change(find(n.literals, hash, text), pattern[1:], belowMany, id, target)
		n.literals = n.literals.put(hash, text, child)
	}
	if n.childless() && n.targets.empty() {
		return nil
	}
	return &n
}

// A word is a part of the routing key.
type word struct {
	start, end int
	hash       uint64 // zero until a node needs it
}

// appendWords splits a key at its dots. The empty key has no words.
func appendWords(words []word, key []byte) []word {
	if len(key) == 0 {
		return words
	}
	start := 0
	for i, c := range key {
		if c == '.' {
			words, start = append(words, word{start: start, end: i}), i+1
		}
	}
	return append(words, word{start: start, end: len(key)})
}

func (t *topic[T]) Match(dst []T, key []byte, _ field.Table, s *Scratch) []T {
	version := valueOf(t.current.Load())
	if version.root == nil {
		return dst
	}
	s.clearMarks(version.highest)
	s.words = appendWords(s.words[:0], key)
	walk := topicWalk[T]{dst, key, s}
	walk.visit(version.root, 0)
	return walk.found
}

type topicWalk[T any] struct {
	found []T
	key   []byte
	*Scratch
}

// visit matches the words from the i-th on against the patterns below n.
func (w *topicWalk[T]) visit(n *topicNode[T], i int) {
	for ; n != nil; i++ {
		if n.many != nil {
			w.visitMany(n.many, i)
		}
		if i == len(w.words) {
			w.found = n.targets.appendTo(w.found)
			return
		}
		if n.literals.empty() {
			n = n.one
			continue
		}
		if n.one != nil {
			w.visit(n.one, i+1)
		}
		word := &w.words[i]
		text := w.key[word.start:word.end]
		if word.hash == 0 {
			word.hash = hashBytes(text)
		}
		n = find(n.literals, word.hash, text)
	}
}

// visitMany lets the "#" that leads to n take each run of words that starts at the first-th.
func (w *topicWalk[T]) visitMany(n *topicNode[T], first int) {
	if n.slot != 0 {
		// A node's states are visited in the order of their words, so the first
		// entry covers every later one.
		if _, entered := w.marked(n.slot); entered {
			return
		}
		w.mark(n.slot, 0)
	}
	if n.childless() {
		first = len(w.words)
	}
	for i := first; i <= len(w.words); i++ {
		w.visit(n, i)
	}
}
