package route

import (
	"bytes"
	"math/bits"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/codec/field"
)

// topic matches the routing key's words against patterns, in which "*" stands
// for one word and "#" for any number.
//
// Each other word of a pattern is a node. A gap is a run of wildcards, and a node's variant
// has the gap before its word and, if it is the pattern's last word, the one after it. So one
// lookup of a word serves all gaps. Every pattern starts with a node that has the empty label.
//
// A state of a match is a node and the number of words consumed. A match visits
// each live state once, so no pattern costs more than its words times the key's.
type topic[T any] struct {
	versions[T]
	top place[T]
}

func (t *topic[T]) Add(b Binding[T])    { t.put(b, &b.Target) }
func (t *topic[T]) Remove(b Binding[T]) { t.put(b, nil) }

func (t *topic[T]) put(b Binding[T], target *T) {
	path := appendPath(make([]step, 0, 12), b.Key)
	t.begin()
	defer t.end()
	t.top.put(path, b.ID, target)
}

// appendPath appends the steps that lead to a pattern's bindings.
func appendPath(path []step, pattern string) []step {
	last, after := step{}, gap(0)
	for word := range strings.SplitSeq(pattern, ".") {
		switch {
		case pattern == "":
		case word == "#":
			after |= gapIsOpen
		case word != "*":
			path, last, after = append(path, last), step{word, between(after, 0), after.reach()}, 0
		case after.least()+1 < leapWords:
			after += gapWord
		default:
			path, last, after = append(path, last), step{word: leapText, reach: reachesLeap}, after&gapIsOpen
		}
	}
	last.variant |= between(0, after)
	return append(path, last)
}

// usualWords is the most that a routing key has. Only one from a CC header can have more.
const usualWords = 256

// splitWords splits a key at its dots. The empty key has no words.
//
// This and [Scratch.visit] are not inlined, for the reason that [columns.read] gives.
//
//go:noinline
func splitWords(words []label, key []byte) []label {
	if len(key) == 0 {
		return words[:0]
	}
	most := len(key) + 1
	if most > usualWords {
		most = bytes.Count(key, []byte(".")) + 1
	}
	words = slices.Grow(words[:0], most)[:most]
	for i, start := 0, 0; ; i++ {
		eight := eightFrom(key, start)
		end := min(start+int(uint(bits.TrailingZeros64(findByte(eight, '.')))/8), len(key))
		if word := &words[i]; end == len(key) || key[end] == '.' {
			word.hash, word.size = hashShort(eight, end-start), end-start
		} else {
			long, _, _ := bytes.Cut(key[start:], []byte("."))
			*word, end = labelOfBytes(long), start+len(long)
		}
		if start = end + 1; start > len(key) {
			return words[:i+1]
		}
	}
}

func (t *topic[T]) Match(dst []T, key []byte, _ field.Table, s *Scratch[T]) []T {
	s.words = splitWords(s.words, key)
	dst = t.whole(dst, s, func() {
		s.seen.Reset()
		s.visit(t.top.children.sole.Load(), 0, 0, 0)
	})
	if clear(s.words); len(s.words) > usualWords {
		s.words = nil
	}
	return dst
}

// A way is how a match has come to a family.
type way uint8

const (
	// closedOnly is from a node whose open gaps do not count this time.
	closedOnly = way(gapIsOpen)
	// belowOpen is through an open gap, which alone can lead to a node twice.
	belowOpen way = 2
)

func (w way) admits(g gap, words int) bool { return g.takes(words) && way(g)&w&closedOnly == 0 }

// visit matches a family, whose word came after skipped others and is the last of those consumed.
//
//go:noinline
func (s *Scratch[T]) visit(n *entry[place[T]], skipped, consumed int, came way) {
	for ; n != nil; n = n.value.next.Load() {
		v := n.value.load()
		s.Steps++
		if !came.admits(v.before(), skipped) {
			continue
		}
		goes := came&belowOpen | way(v.before()&gapIsOpen)*belowOpen
		offsets := v.closed()
		// A node is visited in the order of the words, so its open gaps cover every later visit at the first.
		if (v.open() != 0 || v.after().isOpen()) && (goes != belowOpen || s.seen.Add(n.value.id())) {
			offsets, s.Steps = offsets|v.open(), s.Steps+len(s.words)-consumed
		} else {
			goes |= closedOnly
		}
		if targets := n.value.targets.Load(); targets != nil && goes.admits(v.after(), len(s.words)-consumed) {
			s.found = targets.appendTo(s.found)
		}
		for at := uint(consumed); offsets != 0 && at < uint(len(s.words)); at, offsets = at+1, offsets>>1 {
			if word := &s.words[at]; offsets&1 != 0 && v&wordBit(word.hash) != 0 {
				if child := n.value.children.find(word); child != nil {
					s.visit(child, int(at)-consumed, int(at)+1, goes)
				}
			}
		}
		if v&reachesLeap != 0 && consumed+leapWords <= len(s.words) {
			s.visit(n.value.children.find(&leapLabel), 0, consumed+leapWords, goes)
		}
	}
}
