package meta_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/lepusmq/lepus/engine/meta"
)

func search(v *meta.VHost, filter string, now int64) (topics []string, steps int) {
	for s := (meta.RetainedSearch{Filter: filter}); !s.Done; steps++ {
		for _, r := range s.Step(nil, v, now) {
			topics = append(topics, r.Topic)
		}
	}
	return topics, steps
}

func filterMatches(filter, topic string) bool {
	pattern := strings.NewReplacer(`\+`, `[^/]*`, `/#`, `(/.*)?`, `#`, `.*`).Replace(regexp.QuoteMeta(filter))
	return regexp.MustCompile("^"+pattern+"$").MatchString(topic) && (topic[0] != '$' || filter[0] == '$')
}

func TestRetainedMessagesFollowANaiveModel(t *testing.T) {
	// Some sort before the slash, and some after it.
	levels := []string{"a", "a.", "a0", "b", "", "$", "!"}
	joined := func(from []string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(from), 1, 3), func(l []string) string { return strings.Join(l, "/") }).Filter(func(s string) bool { return s != "" })
	}
	rapid.Check(t, func(t *rapid.T) {
		state, most := meta.New(1), meta.RetainedSize{Messages: rapid.Int64Range(1, 60).Draw(t, "most"), Bytes: 1 << 20}
		_, _ = state.Apply(meta.AddVHost{Name: "/"})
		expiries := map[string]int64{}
		for now := range rapid.Int64Range(1, 80).Draw(t, "steps") {
			c := meta.Retain{VHost: "/", Now: now, Most: most}
			c.Topic, c.Body = joined(levels).Draw(t, "topic"), []byte(rapid.SampledFrom([]string{"", "x", "xx", "xxx"}).Draw(t, "body"))
			c.Expires = rapid.SampledFrom([]int64{0, 0, now + 1, now + 9}).Draw(t, "expiry")
			maps.DeleteFunc(expiries, func(_ string, expires int64) bool { return expires != 0 && expires <= now })
			_, replaces := expiries[c.Topic]
			fits := replaces || len(c.Body) == 0 || int64(len(expiries)) < most.Messages
			if _, err := state.Apply(c); (err == nil) != fits {
				t.Fatalf("with %d of %d: %v", len(expiries), most.Messages, err)
			}
			if delete(expiries, c.Topic); fits && len(c.Body) > 0 {
				expiries[c.Topic] = c.Expires
			}
			filter := joined(append(levels, "+", "+", "+")).Draw(t, "filter") + rapid.SampledFrom([]string{"", "/#"}).Draw(t, "end")
			for _, filter := range []string{filter, "#"} {
				want := slices.DeleteFunc(slices.Sorted(maps.Keys(expiries)), func(topic string) bool { return !filterMatches(filter, topic) })
				if got, _ := search(state.VHost("/"), filter, now); !slices.Equal(got, want) {
					t.Fatalf("%s finds %q, want %q", filter, got, want)
				}
			}
		}
	})
}

func TestSearchPassesOverWhatCannotMatch(t *testing.T) {
	state := meta.New(1)
	_, _ = state.Apply(meta.AddVHost{Name: "/"})
	for n := range 30000 {
		c := meta.Retain{VHost: "/", Most: meta.RetainedSize{Messages: 1 << 20, Bytes: 1 << 30}}
		c.Topic, c.Body = fmt.Sprintf("site%d/device%d/state", n%10, n/10), []byte("x")
		if _, err := state.Apply(c); err != nil {
			t.Fatal(err)
		}
	}
	for filter, want := range map[string][2]int{"+/device1/#": {10, 1}, "site3/device29/state": {1, 1}, "+": {0, 1}, "#": {30000, 30}} {
		if topics, steps := search(state.VHost("/"), filter, 0); [2]int{len(topics), steps} != want {
			t.Errorf("%s finds %d in %d steps, want %v", filter, len(topics), steps, want)
		}
	}
}
