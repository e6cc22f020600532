package bridge

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	nodes "github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/shard"
)

// In a cluster, a node runs a link only under a lease from the node that leads the metadata. Leases are
// kept in memory alone: a new leader renews those of links that run, and gives no others until any
// that it has not heard of must have ended. The times are in halves of cluster.link_timeout.
const (
	// A node asks once in each.
	heldFor = 5
	// leasedFor leaves a link that has lost its lease the time to stop.
	leasedFor = 8
	// reservedFor is how long a free link waits for the node that spreads the links evenly.
	reservedFor = 1
)

type petition struct {
	Node            nodes.NodeID
	Wanted, Running []string
}

const askLeases shard.Procedure[petition, []string] = "leases"

func (o *Options) beat() time.Duration { return o.Settings.Cluster.LinkTimeout / 2 }

// An arbiter is the leader's side.
type arbiter struct {
	mu     sync.Mutex
	since  time.Time // when it came to lead
	leases map[string]*lease
}

type lease struct {
	holder nodes.NodeID // zero while it is free
	// freeFrom is when the holder's time is up, or when it was first asked for.
	freeFrom time.Time
}

func (m *Manager) arbitrate(p petition) ([]string, error) {
	leader, since := m.Cluster.Leader()
	if leader != m.Engine.State.Self {
		return nil, errors.New("the node does not lead")
	}
	candidates := slices.DeleteFunc(append(slices.Collect(maps.Keys(m.Engine.Neighbours())), leader), m.Cluster.IsDraining)
	if len(m.Engine.State.Members()) == 1 {
		since = time.Time{} // no other can have a lease
	}
	return m.arbiter.grant(p, candidates, since, time.Now(), m.beat()), nil
}

func (a *arbiter) grant(p petition, candidates []nodes.NodeID, since, now time.Time, beat time.Duration) (granted []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.leases == nil || !a.since.Equal(since) {
		a.since, a.leases = since, map[string]*lease{}
	}
	running := map[string]bool{}
	for _, id := range p.Wanted {
		running[id] = false
	}
	for _, id := range p.Running {
		running[id] = true
	}
	maps.DeleteFunc(a.leases, func(id string, l *lease) bool {
		_, named := running[id]
		return l.holder == p.Node && !named || now.Sub(l.freeFrom) > leasedFor*beat
	})
	for id, runs := range running {
		l := a.leases[id]
		if l == nil {
			l = &lease{freeFrom: now}
			a.leases[id] = l
		}
		free := !now.Before(l.freeFrom)
		mayStart := now.Sub(since) >= leasedFor*beat && (now.Sub(l.freeFrom) >= reservedFor*beat || favourite(id, candidates) == p.Node)
		if l.holder == p.Node || free && (runs || mayStart) {
			l.holder, l.freeFrom, granted = p.Node, now.Add(leasedFor*beat), append(granted, id)
		}
	}
	return granted
}

func favourite(id string, candidates []nodes.NodeID) (best nodes.NodeID) {
	var highest uint64
	for _, node := range candidates {
		if score := hashOf(id, strconv.FormatUint(uint64(node), 10)); score >= highest {
			best, highest = node, score
		}
	}
	return best
}

// A tenant is a node's side. It belongs to the manager's goroutine, and is nil on a single node.
type tenant struct {
	*Manager
	bell     chan struct{}
	timer    *time.Timer
	askedAt  time.Time
	isAsking bool
	isListed bool // the leader may have leases of its

	answers chan grants
	held    grants
}

type grants struct {
	ids   map[string]bool
	until time.Time
}

func (m *Manager) newTenant() *tenant {
	if m.Cluster == nil {
		return nil
	}
	t := &tenant{Manager: m, bell: make(chan struct{}, 1), answers: make(chan grants, 1)}
	t.timer = time.AfterFunc(m.beat(), func() { ring(t.bell) })
	return t
}

// news says when to update.
func (t *tenant) news() <-chan struct{} {
	if t == nil {
		return nil
	}
	return t.bell
}

// hurry has the next update ask at once.
func (t *tenant) hurry() {
	if t != nil {
		t.askedAt = time.Time{}
	}
}

// update asks for leases if that is due, and returns which links the node may run.
func (t *tenant) update(defined map[string]*definition, workers map[string]*worker) (held func(id string) bool) {
	if t == nil {
		return func(string) bool { return true }
	}
	select {
	case answer := <-t.answers:
		if t.isAsking = false; answer.ids != nil {
			t.held = answer
		}
	default:
	}
	wants := func(id string) bool {
		d := defined[id]
		return d != nil && (d.beside == nil && !t.Cluster.IsDraining(t.Engine.State.Self) || d.beside != nil && t.Engine.Serves(d.beside))
	}
	if len(defined)+len(workers) > 0 || t.isListed {
		if t.timer.Reset(t.beat()); !t.isAsking && time.Since(t.askedAt) >= t.beat() {
			p := petition{Wanted: slices.DeleteFunc(slices.Collect(maps.Keys(defined)), func(id string) bool { return !wants(id) })}
			p.Running = slices.Collect(maps.Keys(workers))
			t.askedAt, t.isAsking, t.isListed = time.Now(), true, len(p.Wanted)+len(p.Running) > 0
			until := t.askedAt.Add(heldFor * t.beat())
			go func() {
				t.answers <- grants{t.ask(p), until}
				ring(t.bell)
			}()
		}
	}
	isValid := time.Now().Before(t.held.until)
	return func(id string) bool { return isValid && t.held.ids[id] && wants(id) }
}

// ask returns nil if there is no answer. It ends at the latest when the engine does.
func (t *tenant) ask(p petition) map[string]bool {
	var granted []string
	var err error
	p.Node = t.Engine.State.Self
	if leader, _ := t.Cluster.Leader(); leader == p.Node {
		granted, err = t.arbitrate(p)
	} else {
		granted, err = askLeases.Call(t.Engine, leader, p)
	}
	if err != nil {
		return nil
	}
	ids := map[string]bool{}
	for _, id := range granted {
		ids[id] = true
	}
	return ids
}

// leave gives the leases back, once the links have stopped, so that others need not wait for them to end.
func (t *tenant) leave() {
	if t == nil {
		return
	}
	t.timer.Stop()
	for t.isListed && t.hasWorkers() {
		<-t.Manager.bell
	}
	if t.isListed {
		done := make(chan struct{})
		go func() {
			t.ask(petition{})
			close(done)
		}()
		select {
		case <-done:
		case <-time.After(t.beat()):
		}
	}
}

func (m *Manager) hasWorkers() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.workers) > 0
}
