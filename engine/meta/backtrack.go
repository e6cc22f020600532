package meta

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2/syntax"
)

// Every node of a cluster must find that a policy governs the same queues, now and after any
// restart. regexp2 can give up only by the clock, so it only parses, and this walks its tree and counts.
const (
	mostSteps = 4 << 20
	// mostDepth bounds the stack. A repeated group takes a few levels each time.
	mostDepth = 1 << 14
)

// A walk is one match of a pattern's tree against a text.
type walk struct {
	text         []rune
	groups       map[int][]rune
	steps, depth int
}

// A sequel reports whether the rest of the pattern matches from a position.
type sequel func(at int) bool

// backtrack reports whether a tree matches anywhere in a text, or else whether the limits kept it from finding out.
func backtrack(root *syntax.RegexNode, text string) (matched, gaveUp bool) {
	w := walk{text: []rune(text), groups: map[int][]rune{}}
	for at := 0; at <= len(w.text) && w.steps <= mostSteps && !matched; at++ {
		matched = w.match(root, at, func(int) bool { return true })
	}
	gaveUp = w.steps > mostSteps
	return matched && !gaveUp, gaveUp // a negation may have taken giving up for failing
}

// canBacktrack is false for a tree with \X, or one of .NET's balancing groups or subtractions of a class.
func canBacktrack(n *syntax.RegexNode) bool {
	return n.T != syntax.NtGrapheme && (n.T != syntax.NtCapture || n.N == -1) && (n.Set == nil || !n.Set.HasSubtraction()) &&
		!slices.ContainsFunc(n.Children, func(child *syntax.RegexNode) bool { return !canBacktrack(child) })
}

func (w *walk) match(n *syntax.RegexNode, at int, then sequel) bool {
	if w.depth == mostDepth {
		w.steps = mostSteps
	}
	if w.steps++; w.steps > mostSteps {
		return false
	}
	w.depth++
	matched := w.visit(n, at, then)
	w.depth--
	return matched
}

func (w *walk) visit(n *syntax.RegexNode, at int, then sequel) bool {
	switch n.T {
	case syntax.NtOne, syntax.NtNotone, syntax.NtSet:
		return w.takes(n, at) && then(at+direction(n))
	case syntax.NtOneloop, syntax.NtNotoneloop, syntax.NtSetloop, syntax.NtOnelazy, syntax.NtNotonelazy, syntax.NtSetlazy,
		syntax.NtOneloopatomic, syntax.NtNotoneloopatomic, syntax.NtSetloopatomic:
		return w.run(n, at, then)
	case syntax.NtMulti:
		return w.literal(n, n.Str, at, then)
	case syntax.NtRef:
		captured, set := w.groups[n.M]
		return set && w.literal(n, captured, at, then)
	case syntax.NtConcatenate, syntax.NtGroup:
		return w.sequence(n.Children, at, then)
	case syntax.NtAlternate:
		return slices.ContainsFunc(n.Children, func(child *syntax.RegexNode) bool { return w.match(child, at, then) })
	case syntax.NtLoop, syntax.NtLazyloop, syntax.NtNestedloop:
		return w.repeat(n, 0, at, then)
	case syntax.NtCapture:
		return w.match(n.Children[0], at, func(end int) bool { return w.capture(n.M, w.text[min(at, end):max(at, end)], end, then) })
	case syntax.NtPosLook, syntax.NtNegLook, syntax.NtAtomic, syntax.NtExprCond:
		return w.once(n, at, then)
	case syntax.NtBackRefCond:
		_, set := w.groups[n.M]
		return w.either(set, n.Children, at, then)
	default:
		return w.asserts(n.T, at) && then(at)
	}
}

// direction is backwards in a look-behind, where the parser has also put the children in that order.
func direction(n *syntax.RegexNode) int {
	if n.Options&syntax.RightToLeft != 0 {
		return -1
	}
	return 1
}

func (w *walk) takes(n *syntax.RegexNode, at int) bool {
	switch at += min(direction(n), 0); {
	case at < 0 || at == len(w.text):
		return false
	case n.IsSetFamily():
		return n.Set.CharIn(w.text[at])
	default:
		return (w.text[at] == n.Ch) == n.IsOneFamily()
	}
}

func isLazy(n *syntax.RegexNode) bool {
	return n.T == syntax.NtLazyloop || n.T == syntax.NtOnelazy || n.T == syntax.NtNotonelazy || n.T == syntax.NtSetlazy ||
		n.T == syntax.NtNestedloop && isLazy(n.Children[0])
}

// run repeats one character.
func (w *walk) run(n *syntax.RegexNode, at int, then sequel) bool {
	least, most, step := n.M, 0, direction(n)
	for ; most < n.N && w.takes(n, at+most*step); most++ {
		w.steps++
	}
	if n.IsAtomicloopFamily() {
		least = max(least, most)
	}
	for i := 0; i <= most-least && w.steps <= mostSteps; i++ {
		count := most - i
		if isLazy(n) {
			count = least + i
		}
		if w.steps++; then(at + count*step) {
			return true
		}
	}
	return false
}

func (w *walk) literal(n *syntax.RegexNode, wanted []rune, at int, then sequel) bool {
	end := at + direction(n)*len(wanted)
	if w.steps += len(wanted) / 8; end < 0 || end > len(w.text) {
		return false
	}
	found := w.text[min(at, end):max(at, end)]
	return (slices.Equal(found, wanted) || n.Options&syntax.IgnoreCase != 0 && strings.EqualFold(string(found), string(wanted))) && then(end)
}

func (w *walk) sequence(nodes []*syntax.RegexNode, at int, then sequel) bool {
	if len(nodes) == 0 {
		return then(at)
	}
	return w.match(nodes[0], at, func(at int) bool { return w.sequence(nodes[1:], at, then) })
}

func (w *walk) repeat(n *syntax.RegexNode, count, at int, then sequel) bool {
	enough := count >= n.M
	if enough && isLazy(n) && then(at) {
		return true
	}
	return count < n.N && w.match(n.Children[0], at, func(end int) bool {
		if end == at && count+1 >= n.M { // it would take nothing for ever
			return then(end)
		}
		return w.repeat(n, count+1, end, then)
	}) || enough && !isLazy(n) && then(at)
}

func (w *walk) capture(group int, text []rune, at int, then sequel) bool {
	before, set := w.groups[group]
	if w.groups[group] = text; then(at) {
		return true
	}
	if w.groups[group] = before; !set {
		delete(w.groups, group)
	}
	return false
}

// once takes the first way in which a node's first child matches, and never comes back for another.
func (w *walk) once(n *syntax.RegexNode, at int, then sequel) (matched bool) {
	before, end := w.groups, at
	w.groups, w.steps = maps.Clone(before), w.steps+len(before)
	found := w.match(n.Children[0], at, func(at int) bool { end = at; return true })
	switch n.T {
	case syntax.NtAtomic:
		matched = found && then(end)
	case syntax.NtExprCond:
		matched = w.either(found, n.Children[1:], at, then)
	default:
		matched = found == (n.T == syntax.NtPosLook) && then(at)
	}
	if !matched {
		w.groups = before
	}
	return matched
}

func (w *walk) either(first bool, branches []*syntax.RegexNode, at int, then sequel) bool {
	if first {
		return w.match(branches[0], at, then)
	}
	return w.sequence(branches[1:], at, then)
}

func (w *walk) asserts(kind syntax.NodeType, at int) bool {
	isWord := func(at int) bool {
		return at >= 0 && at < len(w.text) && w.text[at] < utf8.RuneSelf && syntax.IsWordChar(w.text[at])
	}
	switch kind {
	case syntax.NtBeginning, syntax.NtStart:
		return at == 0
	case syntax.NtEnd, syntax.NtEndZ:
		return at == len(w.text)
	case syntax.NtBol:
		return at == 0 || w.text[at-1] == '\n'
	case syntax.NtEol:
		return at == len(w.text) || w.text[at] == '\n'
	case syntax.NtASCIIBoundary, syntax.NtNonASCIIBoundary:
		return (isWord(at-1) != isWord(at)) == (kind == syntax.NtASCIIBoundary)
	default:
		return kind != syntax.NtNothing
	}
}
