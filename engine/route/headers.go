package route

import "github.com/lepusmq/lepus/codec/field"

// headers matches a message's headers against the conditions in bindings' arguments.
//
// A binding that needs all its conditions has one rule, and one that needs any has a rule
// for each. A match reads the headers into a row, and holds a few rules against that.
type headers[T any] struct {
	columns columns
	rules   index[T]
}

func (h *headers[T]) Add(b Binding[T])    { h.put(b, &b.Target, 1) }
func (h *headers[T]) Remove(b Binding[T]) { h.put(b, nil, -1) }

func (h *headers[T]) put(b Binding[T], target *T, by int) {
	conditions, needsAny := parseConditions(b.Args)
	h.rules.begin()
	defer h.rules.end()
	put := func(conditions []condition) {
		terms, long := make([]term, len(conditions)), field.Table(nil)
		for i, c := range conditions {
			if terms[i] = h.columns.use(c, by); terms[i].shape.isLong() {
				_, data := splitCanonical(c.value)
				long = long.With("", field.String(data))
			}
		}
		h.rules.put(&entry[rule[T]]{text: string(long), value: rule[T]{terms: terms, isOneOfAny: needsAny}}, b.ID, target)
	}
	if !needsAny {
		put(conditions)
		return
	}
	for i := range conditions {
		put(conditions[i : i+1])
	}
}

func (h *headers[T]) Match(dst []T, _ []byte, table field.Table, s *Scratch[T]) []T {
	dst = h.rules.whole(dst, s, func() {
		s.seen.Reset()
		h.columns.read(&s.row, table)
		h.search(&h.rules.top, s)
	})
	s.row.headers = nil
	return dst
}

// search finds the targets of the rules in and below a branch that the row meets.
func (h *headers[T]) search(b *branch, s *Scratch[T]) {
	used, columns := b.columns.Load(), s.row.filled
	// Trying every header at each step would make a long path quadratic.
	if only := b.only.Load(); only != several {
		if columns = []uint32{only}; s.row.cell(only) == nil {
			return
		}
	}
	rules := make([]*entry[rule[T]], 0, fileRoom+1)
	for _, column := range columns {
		if used&(1<<(column%64)) == 0 {
			continue
		}
		for _, r := range h.rules.files.appendWithHash(rules, b.keyOf(s.row.cells[column].hash)) {
			switch {
			case r.value.sieve&^s.row.sieve != 0:
			case r.value.branch != nil:
				h.search(r.value.branch, s)
			case !s.row.has(r.value.terms, bytesOf(r.text)):
			case r.value.isOneOfAny:
				s.found = r.value.targets.appendUnseen(s.found, &s.seen)
			default:
				s.found = r.value.targets.appendTo(s.found)
			}
		}
	}
}
