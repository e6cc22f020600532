package ebpf

import (
	"cmp"
	"slices"
)

// slack is how many connections beyond the mean a loop may hold and still get
// more. It lets a client's few connections share a core, and keeps the routes
// still while connections come and go evenly.
const slack = 4

// routes is the steering policy. A loop is open unless it is more than slack
// above the mean, so at least one always is. A connection goes to a random
// open loop of the CPU that received it or, if that CPU has none, to a random
// one of all the open loops.
type routes struct {
	cpus   []int  // the CPU of each loop
	byCPU  []int  // every loop, sorted by CPU
	isOpen []bool // for each loop

	open []int  // the open loops, sorted by CPU
	own  []span // for each CPU up to the last with a loop, its part of open
}

// span is a part of routes.open.
type span struct{ first, count int }

// newRoutes returns routes with every loop open.
func newRoutes(cpus []int) *routes {
	r := &routes{
		cpus:   slices.Clone(cpus),
		byCPU:  make([]int, len(cpus)),
		isOpen: make([]bool, len(cpus)),
		own:    make([]span, slices.Max(cpus)+1),
	}
	for loop := range cpus {
		r.byCPU[loop], r.isOpen[loop] = loop, true
	}
	slices.SortStableFunc(r.byCPU, func(a, b int) int { return cmp.Compare(cpus[a], cpus[b]) })
	r.rebuild()
	return r
}

// balance opens and closes loops, and reports whether it changed anything.
func (r *routes) balance(connections []int) (changed bool) {
	total := 0
	for _, n := range connections {
		total += n
	}
	limit := total/len(connections) + slack
	for loop, n := range connections {
		if open := n <= limit; open != r.isOpen[loop] {
			r.isOpen[loop], changed = open, true
		}
	}
	if changed {
		r.rebuild()
	}
	return changed
}

func (r *routes) rebuild() {
	r.open = r.open[:0]
	clear(r.own)
	for _, loop := range r.byCPU {
		if !r.isOpen[loop] {
			continue
		}
		own := &r.own[r.cpus[loop]]
		if own.count == 0 {
			own.first = len(r.open)
		}
		own.count++
		r.open = append(r.open, loop)
	}
}
