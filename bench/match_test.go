package bench

import (
	"testing"

	table "github.com/lepusmq/lepus/engine/route"
)

// BenchmarkMatch times lepus's tables alone, on the bindings and routes of the workloads.
func BenchmarkMatch(b *testing.B) {
	for _, w := range []Workload{{Exchange: "topic", Bindings: 4000, Queues: 16}, {Exchange: "headers", Bindings: 1000, Queues: 16}} {
		b.Run(w.Exchange, func(b *testing.B) {
			r := newRouting(w)
			t, _ := table.New[*int](w.Exchange)
			for i, binding := range r.bindings {
				t.Add(table.Binding[*int]{ID: uint64(i), Key: binding.key, Args: binding.table, Target: &i})
			}
			var keys [][]byte
			for _, route := range r.routes {
				keys = append(keys, []byte(route.key))
			}
			var scratch table.Scratch[*int]
			var found []*int
			for i := 0; b.Loop(); i = (i + 1) & (len(keys) - 1) {
				if found = t.Match(found[:0], keys[i], r.routes[i].table, &scratch); len(found) == 0 {
					b.Fatal("no match")
				}
			}
		})
	}
}
