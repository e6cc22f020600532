package conf

import (
	"fmt"
	"strings"
)

// maxDepth bounds a chain of keys that refer to keys, and so ends a cycle.
const maxDepth = 16

// resolver replaces each entry's references in place and only once, so that
// its work is linear in the size of the file and of the result.
type resolver struct {
	entries  []Entry
	lookup   func(string) (string, bool)
	last     map[string]int // key to the index of its last entry
	resolved []bool
	size     int // bytes of values produced so far
}

func replaceReferences(entries []Entry, lookup func(string) (string, bool)) error {
	r := resolver{entries: entries, lookup: lookup, last: map[string]int{}, resolved: make([]bool, len(entries))}
	for i, entry := range entries {
		r.last[entry.Key] = i
	}
	for i := range entries {
		if err := r.resolve(i, 0); err != nil {
			return err
		}
	}
	return nil
}

func (r *resolver) resolve(i, depth int) error {
	if r.resolved[i] {
		return nil
	}
	entry := &r.entries[i]
	fail := func(cause string) error { return &Error{entry.Line, fmt.Errorf("%s: %s", entry.Key, cause)} }
	if depth > maxDepth {
		return fail("$(NAME) references form a cycle or nest too deeply")
	}

	var value strings.Builder
	for rest := entry.Value; rest != ""; {
		literal, opened, _ := strings.Cut(rest, "$(")
		name, after, closed := strings.Cut(opened, ")")
		name = strings.Trim(name, blanks)

		var replacement string
		if !closed {
			literal = rest
		} else if j, ok := r.last[name]; ok {
			if err := r.resolve(j, depth+1); err != nil {
				return err
			}
			replacement = r.entries[j].Value
		} else if replacement, ok = r.lookup(name); !ok {
			return fail("a $(NAME) in the value is neither a key in this file nor an environment variable")
		}

		if r.size += len(literal) + len(replacement); r.size > MaxSize {
			return fail("$(NAME) references make the values larger than 1 MiB")
		}
		value.WriteString(literal)
		value.WriteString(replacement)
		rest = after
	}
	entry.Value, r.resolved[i] = value.String(), true
	return nil
}
