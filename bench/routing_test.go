package bench

import (
	"bytes"
	"slices"
	"strings"
	"testing"
)

func topicMatches(pattern, key []string) bool {
	if len(pattern) == 0 {
		return len(key) == 0
	}
	if pattern[0] == "#" {
		return topicMatches(pattern[1:], key) || len(key) > 0 && topicMatches(pattern, key[1:])
	}
	return len(key) > 0 && (pattern[0] == "*" || pattern[0] == key[0]) && topicMatches(pattern[1:], key[1:])
}

func matches(binding, message route) bool {
	mode, ok := binding.table.Get("x-match")
	if !ok {
		return topicMatches(strings.Split(binding.key, "."), strings.Split(message.key, "."))
	}
	var found []bool
	for name, want := range binding.table.AppendWithout(nil, "x-match").All() {
		got, _ := message.table.Get(string(name))
		found = append(found, bytes.Equal(got.Data, want.Data))
	}
	return slices.Contains(found, true) && (string(mode.Data) == "any" || !slices.Contains(found, false))
}

func TestEachRouteMatchesItsQueueAlone(t *testing.T) {
	for _, name := range []string{"topic", "headers", "headers-any"} {
		for _, size := range [][2]int{{1, 1}, {7, 7}, {7, 300}} {
			queues, bindings := size[0], size[1]
			r := newRouting(selectOne(t, name, Overrides{Queues: &queues, Bindings: &bindings}))
			distinct := map[string]bool{}
			for _, binding := range r.bindings {
				distinct[binding.key+string(binding.table)] = true
			}
			if len(distinct) != bindings || len(r.routes) < bindings-queues {
				t.Errorf("%s %v: %d distinct bindings and %d routes", name, size, len(distinct), len(r.routes))
			}
			for i, message := range r.routes {
				reached := map[int]bool{}
				for j, binding := range r.bindings {
					if matches(binding, message) {
						reached[j%queues] = true
					}
				}
				if len(reached) != 1 || !reached[i%queues] {
					t.Fatalf("%s %v: %q reaches %v, want %d", name, size, message, reached, i%queues)
				}
			}
		}
	}
}

func TestMatchedRoutesHardlyRepeat(t *testing.T) {
	const messages = 50_000
	for _, name := range []string{"topic", "headers"} {
		s, distinct := newRig(t, name, Overrides{}, 0).script, map[string]bool{}
		for n := range uint64(messages) {
			frames, _ := s.batch(newMessageID(0, n), 1, nil)
			distinct[string(frames[:len(frames)-16-1])] = true // without the body
		}
		if len(distinct) < messages-10 {
			t.Errorf("%s: %d routes in %d messages", name, len(distinct), messages)
		}
	}
}
