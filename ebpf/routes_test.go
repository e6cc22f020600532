package ebpf

import (
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// candidates is the policy, stated naively: the loops that may get a
// connection which arrives on cpu.
func candidates(cpus, connections []int, cpu int) []int {
	total := 0
	for _, n := range connections {
		total += n
	}
	var own, open []int
	for loop, n := range connections {
		if float64(n) <= float64(total)/float64(len(cpus))+slack {
			open = append(open, loop)
			if cpus[loop] == cpu {
				own = append(own, loop)
			}
		}
	}
	if own != nil {
		return own
	}
	return open
}

func TestRoutesAgreeWithTheNaivePolicy(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cpus := rapid.SliceOfN(rapid.IntRange(0, 5), 1, 12).Draw(t, "cpus")
		r := newRoutes(cpus)
		for range 10 {
			connections := rapid.SliceOfN(rapid.IntRange(0, 20), len(cpus), len(cpus)).Draw(t, "connections")
			before := slices.Clone(r.open)
			if changed := r.balance(connections); changed == slices.Equal(before, r.open) {
				t.Fatalf("changed is %v, but the open loops went from %v to %v", changed, before, r.open)
			}
			for cpu, own := range r.own {
				got := r.open[own.first:][:own.count]
				if own.count == 0 {
					got = r.open
				}
				if want := candidates(cpus, connections, cpu); !slices.Equal(slices.Sorted(slices.Values(got)), want) {
					t.Fatalf("CPU %d routes to %v, want %v", cpu, got, want)
				}
			}
		}
	})
}

// recorder counts the updates, each of which would be a system call.
type recorder struct {
	updates int
	err     error
}

func (r *recorder) update(*routes) error { r.updates++; return r.err }
func (r *recorder) close() error         { return nil }

func TestBalanceReachesTheKernelOnlyWhenRoutesChange(t *testing.T) {
	kernel := &recorder{}
	s := &Steering{routes: newRoutes([]int{0, 1}), program: kernel}
	refused := errors.New("refused")
	for _, step := range []struct {
		connections []int
		err         error
		updates     int
	}{
		{[]int{1, 0}, nil, 0},
		{[]int{2 * slack, 0}, nil, 0},
		{[]int{2*slack + 1, 0}, nil, 1},
		{[]int{500, 3}, nil, 1},
		{[]int{500, 500}, refused, 2},
		{[]int{500, 500}, nil, 3}, // the retry
		{[]int{501, 499}, nil, 3},
	} {
		kernel.err = step.err
		if err := s.Balance(step.connections); !errors.Is(err, step.err) || kernel.updates != step.updates {
			t.Fatalf("%+v: got %v after %d updates", step, err, kernel.updates)
		}
	}
	even := []int{7, 7}
	if allocations := testing.AllocsPerRun(100, func() { _ = s.Balance(even) }); allocations != 0 {
		t.Errorf("Balance allocates %v times", allocations)
	}
}

func BenchmarkBalanceUnchanged(b *testing.B) {
	cpus := make([]int, 64)
	s := &Steering{routes: newRoutes(cpus), program: &recorder{}}
	connections := make([]int, len(cpus))
	for b.Loop() {
		if err := s.Balance(connections); err != nil {
			b.Fatal(err)
		}
	}
}
