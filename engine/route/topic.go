package route

import (
	"bytes"
	"math/bits"
	"strings"

	"github.com/lepusmq/lepus/codec/field"
)

// topic matches the routing key's words against patterns, in which "*" stands
// for one word and "#" for any number.
//
// Each other word of a pattern is a node, whose variant is the gap that follows:
// the run of wildcards, as the least number of words that it takes and whether it
// takes more. The gap that a pattern starts with follows the empty label.
//
// A state of a match is a node and the number of words consumed. A match visits
// each live state once, so no pattern costs more than its words times the key's.
type topic[T any] struct{ tree[T] }

const (
	gapIsOpen variant = 1
	gapWord   variant = 2
)

func (t *topic[T]) Add(b Binding[T])    { t.put(b, &b.Target) }
func (t *topic[T]) Remove(b Binding[T]) { t.put(b, nil) }

func (t *topic[T]) put(b Binding[T], target *T) {
	e := t.begin(b.ID, target)
	defer e.end()
	n, label, gap := &t.top, "", variant(0)
	for word := range strings.SplitSeq(b.Key, ".") {
		switch {
		case b.Key == "":
		case word == "*":
			gap += gapWord
		case word == "#":
			gap |= gapIsOpen
		default:
			n, label, gap = e.stepTo(n, label, gap), word, 0
		}
	}
	e.arrive(e.stepTo(n, label, gap))
}

// A word is a part of the routing key.
type word struct {
	hash, sieveBit uint64
	start, end     int
}

// appendWords splits a key at its dots. The empty key has no words.
func appendWords(words []word, key []byte) []word {
	for start := 0; start <= len(key) && len(key) > 0; {
		eight := eightAt(key, start)
		size := min(bits.TrailingZeros64(findByte(eight, '.'))/8, len(key)-start)
		hash := hashShort(eight, size)
		if size == shortText && start+size < len(key) {
			if size = bytes.IndexByte(key[start:], '.'); size < 0 {
				size = len(key) - start
			}
			hash = hashIn(key, start, start+size)
		}
		words = append(words, word{})
		w := &words[len(words)-1]
		w.hash, w.sieveBit, w.start, w.end = hash, sieveBit(hash), start, start+size
		start += size + 1
	}
	return words
}

func (t *topic[T]) Match(dst []T, key []byte, _ field.Table, s *Scratch[T]) []T {
	s.words = appendWords(s.words[:0], key)
	return t.whole(dst, func(dst []T) []T {
		s.seen.Reset()
		var walk topicWalk[T]
		walk.scratch, walk.key, walk.found = s, key, dst
		walk.visit(t.top.value.sole.Load(), 0, false)
		return walk.found
	})
}

type topicWalk[T any] struct {
	scratch *Scratch[T]
	key     []byte
	found   []T
}

// visit matches the words from the i-th on against the gaps of a family, and all below them.
func (w *topicWalk[T]) visit(n *entry[place[T]], i int, belowOpen bool) {
	words := w.scratch.words
	for ; n != nil; n = n.value.next.Load() {
		gap := n.value.variant
		first, open := i+int(gap/gapWord), gap&gapIsOpen != 0
		// Only an open gap leads to a node twice. It does so in the order of the
		// words, so the first entry to another open gap covers every later one.
		if first > len(words) || open && belowOpen && !w.scratch.seen.Add(n.value.id) {
			continue
		}
		end := first + 1
		if open || first == len(words) {
			end = len(words)
			if targets := n.value.targets.Load(); targets != nil {
				w.found = targets.appendTo(w.found)
			}
		}
		for at, sieve := first, n.value.sieve.Load(); at < end && sieve != 0; at++ {
			if word := &words[at]; sieve&word.sieveBit != 0 {
				if child := n.value.siftedChild(word.hash, w.key[word.start:word.end]); child != nil {
					w.visit(child, at+1, belowOpen || open)
				}
			}
		}
	}
}
