package shard

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/store"
)

// The methods of a Group in this file, census.go and operate.go are for
// goroutines that drive no shard. They wait for the shards that they ask, and ask
// for little at a time, so that the messages there do not wait for them.

const (
	// askedAtOnce is how many queues or connections one task looks at.
	askedAtOnce = 128
	// dismissedAtOnce is fewer, since each is then written to.
	dismissedAtOnce = 16
)

// errStopped is the answer of a broker that is stopping.
var errStopped = meta.Errorf(meta.Failed, "the broker is stopping")

// await runs a task on a shard, and waits until it calls done, then or later.
func (g *Group) await(id int, task func(done func(error))) error {
	result := make(chan error, 1)
	g.shards[id].Post(func() { task(func(err error) { result <- err }) })
	select {
	case err := <-result:
		return err
	case <-g.stopped:
		return errStopped
	}
}

// Do runs a task on a shard's thread, and waits for it.
func (g *Group) Do(id int, task func()) error {
	return g.await(id, func(done func(error)) {
		task()
		done(nil)
	})
}

// Change applies commands in order, up to the first that fails, and returns when
// they are durable. [meta.State.Rehearsal] can tell beforehand whether one would fail.
// In a cluster, some that follow it and are of its type may be applied too.
func (g *Group) Change(commands ...meta.Command) (err error) {
	durable := false
	commands = g.State.Provide(commands)
	var changed []*meta.Queue
	var applied []meta.Effects
	for i := 0; i < len(commands) && (err == nil || len(applied) > 0); i++ {
		if len(applied) == 0 {
			applied, err = g.State.ApplySome(commands[i:])
		}
		effects := applied[0]
		applied = applied[1:]
		durable = durable || effects.Durable
		changed = append(changed, effects.Changed...)
		g.carryOut(effects)
		if c, ok := commands[i].(meta.Policy); ok && err == nil {
			c.EachIdleKey(func(key, reason string) {
				g.Log.Warn("a policy's key has no effect", "vhost", c.VHost, "policy", c.Name, "key", key, "reason", reason)
			})
		}
		// A queue's lease starts when its shard first hears of it, and again at each declaration.
		if c, ok := commands[i].(meta.DeclareQueue); ok && err == nil {
			if v := g.State.VHost(c.VHost); v != nil {
				if q, exists := v.FindQueue(c.Name); exists {
					g.onTheirShards([]*meta.Queue{q}, func(s *Shard, q *meta.Queue) {
						if q.Contents.Open(s.queues); !c.IfAbsent {
							q.Contents.Renew()
						}
					})
				}
			}
		}
	}
	for id, positions := range byShard(changed) {
		err = cmp.Or(err, inChunks(g, id, positions, askedAtOnce, func(i int) { g.shards[id].configure(changed[i]) }))
	}
	synced := make(chan error, 1)
	if !durable || g.Store.Catalog.WhenSynced(func(err error) { synced <- failure(err) }) || err != nil {
		return err
	}
	for {
		select {
		case err = <-synced:
			return err
		case <-g.stopped:
			return errStopped
		case <-time.After(time.Second):
			// Or one change would hold up the next, which may be the one that makes room.
			if errors.Is(g.Store.Trouble(), store.ErrFull) {
				return errUnsaved
			}
		}
	}
}

// carryOut tells the shards of what a command has ended. Any goroutine may call it.
func (g *Group) carryOut(effects meta.Effects) {
	g.onTheirShards(effects.Ended, (*Shard).closeQueue)
	if effects.DeletedUser != "" || effects.DeletedVHost != nil {
		g.dismissAll(effects.DeletedUser, effects.DeletedVHost)
	}
}

// dismissAll ends the connections of a user, and those to a virtual host. Either may be absent.
func (g *Group) dismissAll(user string, vhost *meta.VHost) {
	defer g.KeepSessions()()
	for _, s := range g.shards {
		release := g.KeepSessions()
		s.Post(func() {
			inTurns(s, slices.Clone(s.connections), dismissedAtOnce, func(se *Session) {
				switch c := se.client.(Connection); {
				case se.closed:
				case se.vhost == vhost:
					c.Dismiss(fmt.Sprintf("vhost '%s' is deleted", se.vhost.Name))
				case c.UserName() == user:
					c.Dismiss(fmt.Sprintf("user '%s' is deleted", user))
				}
			}, func() {
				delete(s.retired, vhost)
				release()
			})
		})
	}
}

func (g *Group) onTheirShards(queues []*meta.Queue, task func(*Shard, *meta.Queue)) {
	for id, indexes := range byShard(queues) {
		s := g.shards[id]
		s.Post(func() { inTurns(s, indexes, askedAtOnce, func(i int) { task(s, queues[i]) }, func() {}) })
	}
}

// inTurns visits some items now and the rest in later turns of the shard, which is the caller's.
func inTurns[T any](s *Shard, items []T, atOnce int, visit func(T), then func()) {
	n := min(len(items), atOnce)
	for _, item := range items[:n] {
		visit(item)
	}
	if n == len(items) {
		then()
	} else {
		s.Post(func() { inTurns(s, items[n:], atOnce, visit, then) })
	}
}

// byShard returns the positions of each shard's queues.
func byShard(queues []*meta.Queue) (positions map[int][]int) {
	for i, q := range queues {
		if positions == nil {
			positions = map[int][]int{}
		}
		positions[q.Shard] = append(positions[q.Shard], i)
	}
	return positions
}

// inChunks has a shard visit items a few in each turn, and waits for it.
func inChunks[T any](g *Group, id int, items []T, atOnce int, visit func(T)) error {
	return g.await(id, func(done func(error)) { inTurns(g.shards[id], items, atOnce, visit, func() { done(nil) }) })
}
