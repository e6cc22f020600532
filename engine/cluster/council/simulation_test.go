package council

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anishathalye/porcupine"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/lepusmq/lepus/engine/cluster/ballot"
	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
)

var (
	seeds     = flag.Uint64("sim.seeds", 10, "how many histories to check")
	firstSeed = flag.Uint64("sim.first", 0, "the seed of the first")
)

// An operation declares an exchange of a kind or, with none, deletes it. A declaration
// fails if the exchange has another kind, and says which, so it also reads.
type operation struct{ name, kind string }

const unknown = "?"

var exchanges = porcupine.Model{
	Partition: func(history []porcupine.Operation) (parts [][]porcupine.Operation) {
		byName := map[string][]porcupine.Operation{}
		for _, o := range history {
			byName[o.Input.(operation).name] = append(byName[o.Input.(operation).name], o)
		}
		for _, part := range byName {
			parts = append(parts, part)
		}
		return parts
	},
	Init: func() any { return "" },
	Step: func(state, input, output any) (bool, any) {
		if kind := input.(operation).kind; kind == "" || state == "" {
			state = kind
		}
		return output == unknown || output == state, state
	},
}

// perform returns the kind that the exchange then has, and false if the operation has surely had no effect.
func (o operation) perform(s *meta.State) (kind string, counts bool) {
	var c meta.Command = meta.DeleteExchange{VHost: "/", Name: o.name}
	if o.kind != "" {
		c = meta.DeclareExchange{VHost: "/", ExchangeSpec: meta.ExchangeSpec{Name: o.name, Kind: o.kind}}
	}
	switch effects, err := s.Apply(c); {
	case effects.Unconfirmed:
		return unknown, true
	case err == nil:
		return o.kind, true
	case meta.Refused(err, meta.PreconditionFailed):
		_, current, _ := strings.Cut(err.Error(), "current is ")
		return strings.Trim(current, "'"), true
	default:
		return unknown, !errors.Is(err, errMinority)
	}
}

// A seed fixes the draws of the faults and of the operators. Raft's timeouts and the order of goroutines differ from run to run.
func TestHistoriesAreLinearizableThroughFaultsAndChangesOfMembers(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			var history []porcupine.Operation
			synctest.Test(t, func(t *testing.T) { history = simulate(t, seed) })
			answered := 0
			for _, o := range history {
				if o.Output != unknown {
					answered++
				}
			}
			if !porcupine.CheckOperations(exchanges, history) || answered < 50 {
				t.Errorf("a history of %d operations, with %d answers, is too short or not linearizable", len(history), answered)
			}
		})
	}
}

// simulate has rounds of faults, after each of which the cluster must work again. In three seeds of four, the members change too.
func simulate(t *testing.T, seed uint64) (history []porcupine.Operation) {
	w := newWorld(t, seed, link.NodeID(1+seed%5))
	stopClients := w.startClients(seed, &history)
	defer stopClients()
	o := newOperators(w, seed)
	defer o.calls.Wait()
	for range 8 {
		changes := seed%4 != 0
		if changes && o.IntN(4) == 0 {
			o.forceReset()
		}
		for range 1 + o.IntN(16) {
			switch kind := o.IntN(4); {
			case kind == 0 || !changes:
				o.fault()
			case kind == 1:
				o.ambush()
				fallthrough
			default:
				o.change()
			}
			// From within one sync to beyond an election.
			o.pass(time.Duration(o.IntN(2<<o.IntN(11))) * time.Millisecond)
		}
		o.heal()
	}
	stopClients()
	t.Logf("%d nodes have been admitted, and %d are left", len(o.admitted), len(o.disks))
	w.expectConvergence()
	return history
}

func (o *operators) fault() {
	switch a, b := o.pick(), o.pick(); o.IntN(10) {
	case 0, 1:
		o.crash(a)
	case 2:
		o.restart(a)
	case 3:
		o.lose(func(m *raftpb.Message) bool { return m.GetFrom() == uint64(a) })
	case 4:
		o.rewire(func() { clear(o.cuts); o.tap = nil })
	case 5:
		kind := []raftpb.MessageType{raftpb.MsgApp, raftpb.MsgAppResp, raftpb.MsgHeartbeat, raftpb.MsgProp, raftpb.MsgVoteResp}[o.IntN(5)]
		o.lose(func(m *raftpb.Message) bool { return m.GetType() == kind && o.random.IntN(4) > 0 })
	case 6:
		if n := o.node(a); n != nil && o.IntN(8) == 0 { // so that whoever is away needs a snapshot
			for range 2 * tailEntries {
				n.state.Submit(meta.AddVHost{Name: "/"}, func(meta.Effects, error) {})
			}
		}
	default:
		o.rewire(func() { o.cuts[[2]link.NodeID{a, b}], o.rough = true, a < b })
	}
}

// ambush strikes as the next change of members, or the one after, is committed, which a fault at a random time would seldom do.
// Some nodes are not told of the commit, and the leader may lose its power in the middle of telling.
func (o *operators) ambush() {
	deaf, fatal, spared := o.Uint64(), o.IntN(2) == 0, o.IntN(2)
	var change uint64
	o.lose(func(m *raftpb.Message) bool {
		if i := slices.IndexFunc(m.GetEntries(), ballot.IsChange); i >= 0 && spared >= 0 && m.GetEntries()[i].GetIndex() > change {
			change, spared = m.GetEntries()[i].GetIndex(), spared-1
		}
		if spared >= 0 || m.GetCommit() < change {
			return false
		}
		if fatal {
			o.nodes[link.NodeID(m.GetFrom())].dark.Store(true)
			fatal = false
		}
		return deaf>>(m.GetTo()%64)&1 == 1
	})
}

// startClients has clients use whichever nodes run, forgotten ones too.
func (w *world) startClients(seed uint64, history *[]porcupine.Operation) (stop func()) {
	var clients sync.WaitGroup
	var recording sync.Mutex
	var clock atomic.Int64
	var over atomic.Bool
	for client := range uint64(5) {
		r := rand.New(rand.NewPCG(seed, 1+client))
		clients.Go(func() {
			for ; !over.Load(); time.Sleep(time.Duration(r.IntN(600)) * time.Millisecond) {
				n := w.anyNode(r)
				if n == nil {
					continue
				}
				o := operation{fmt.Sprint(r.IntN(6)), []string{"", "direct", "topic", "fanout"}[r.IntN(4)]}
				call := clock.Add(1)
				kind, counts := o.perform(n.state)
				done := porcupine.Operation{Input: o, Call: call, Output: kind, Return: clock.Add(1)}
				if kind == unknown {
					done.Return = math.MaxInt64
				}
				if recording.Lock(); counts {
					*history = append(*history, done)
				}
				recording.Unlock()
			}
		})
	}
	return func() { over.Store(true); clients.Wait() }
}

// anyNode returns one that runs, or nil.
func (w *world) anyNode(r *rand.Rand) *node {
	w.mu.Lock()
	defer w.mu.Unlock()
	if ids := slices.Sorted(maps.Keys(w.nodes)); len(ids) > 0 {
		return w.nodes[ids[r.IntN(len(ids))]]
	}
	return nil
}
