package tuning

import (
	"fmt"
	"slices"
	"strings"
	"sync"
)

// verdict is what becomes of one of RabbitMQ's keys that the table lacks.
type verdict uint8

const (
	irrelevant verdict = iota // it concerns Erlang or RabbitMQ's internals: one line in the log
	lacking                   // it asks for a feature, without which lepus is no less safe: a warning
	insecure                  // passing over it would weaken security: an error
)

// family is keys that share a verdict.
type family struct {
	verdict verdict
	reason  string
	// keys are separated by blanks. {a,b} stands for each of a and b, NAME for
	// any one part, and a last part of * for any parts or none.
	keys string
	// unless lists the values that ask for nothing but what lepus does anyway.
	unless string
}

// foreignKey is one key of a family.
type foreignKey struct {
	*family
	parts []string
}

var foreignKeys = sync.OnceValue(func() (keys []foreignKey) {
	for i := range families {
		for pattern := range strings.FieldsSeq(families[i].keys) {
			for _, key := range expand(pattern) {
				keys = append(keys, foreignKey{&families[i], strings.Split(key, ".")})
			}
		}
	}
	return keys
})

// expand multiplies out braces, which do not nest.
func expand(pattern string) (keys []string) {
	before, rest, found := strings.Cut(pattern, "{")
	if !found {
		return []string{pattern}
	}
	choices, after, _ := strings.Cut(rest, "}")
	for choice := range strings.SplitSeq(choices, ",") {
		keys = append(keys, expand(before+choice+after)...)
	}
	return keys
}

func (k foreignKey) matches(parts []string) bool {
	want := k.parts
	if last := len(want) - 1; want[last] == "*" {
		want, parts = want[:last], parts[:min(last, len(parts))]
	}
	return slices.EqualFunc(want, parts, func(w, part string) bool { return w == "NAME" || strings.EqualFold(w, part) })
}

// foreign deals with a key that the table lacks.
func (d *draft) foreign(rows []setting, a Assignment) error {
	parts := strings.Split(strings.ReplaceAll(a.Key, `\.`, "_"), ".")
	i := slices.IndexFunc(foreignKeys(), func(k foreignKey) bool { return k.matches(parts) })
	if i < 0 || malformed(a.Key) {
		return unknownKey(rows, a)
	}
	switch k := foreignKeys()[i]; {
	case slices.Contains(strings.Fields(k.unless), strings.ToLower(a.Value)):
		d.notice(Notice{Origin: a.Origin, Key: a.Key, Reason: "it asks for what lepus does anyway"})
	case k.verdict == insecure:
		return fmt.Errorf("%s: %q is a security setting that lepus cannot honour: %s", a.Origin, a.Key, k.reason)
	default:
		d.notice(Notice{a.Origin, a.Key, k.reason, k.verdict == lacking})
	}
	return nil
}
