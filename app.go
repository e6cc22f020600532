package lepus

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/lepusmq/lepus/engine/cluster/council"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/store"
	"github.com/lepusmq/lepus/netio/peer"
	"github.com/lepusmq/lepus/tuning"
)

var (
	errStopped    = errors.New("the broker has stopped")
	errAppStopped = errors.New("the node has been stopped with stop_app; start it with start_app")
	errSingleNode = errors.New("the node has no cluster.listen, so it is in no cluster and is stopped only as a whole")
)

// An app is what RabbitMQ calls its application: all of a broker but its data directory and
// the socket there. A member of a cluster can stop and start it. It changes its cluster
// only between two runs, so no part of the engine ever sees its node's ID or its keys change.
type app struct {
	key    *peer.Key // nil on a single node
	adjust func(*store.Options)
	node   atomic.Pointer[string]
	ctx    context.Context
	cancel context.CancelFunc

	mu      sync.Mutex // is held for each operation; guards what follows, and the broker's undo
	base    int        // how much of that outlasts the app
	running bool       // with its listeners
}

func (a *app) operate(operation func() error) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.key == nil:
		return errSingleNode
	case a.ctx.Err() != nil:
		return errStopped
	}
	return operation()
}

func (b *Broker) startApp() error {
	err := b.startEngine(formation{})
	if err == nil {
		err = b.startServing()
	}
	if err != nil {
		return errors.Join(err, b.stopApp())
	}
	return nil
}

func (b *Broker) stopApp() error {
	b.app.running = false
	return b.unwind(b.app.base)
}

// offline runs the engine of a node that is stopped, with no listener for clients, for the time of a task.
func (b *Broker) offline(how formation, task func() error) error {
	err := b.startEngine(how)
	if err == nil {
		b.engine.KeepQueues() // which no client could use
		err = task()
	}
	return errors.Join(err, b.stopApp())
}

// StopApp stops a member of a cluster, which keeps its data directory and goes on answering the command line.
func (b *Broker) StopApp() error { return b.app.operate(b.stopApp) }

// StartApp starts it again. A listener on port 0 gets a new port.
func (b *Broker) StartApp() error {
	return b.app.operate(func() error {
		if b.app.running {
			return nil
		}
		return b.startApp()
	})
}

// Reset deletes all the data of a node that has been stopped with [Broker.StopApp].
// It first leaves its cluster, once no replicated queue depends on it. If it is forced it does not, and the others must forget it.
func (b *Broker) Reset(force bool) error {
	return b.app.operate(func() error {
		if b.app.running {
			return errors.New("the node is running; stop it with stop_app first")
		}
		if !force {
			if err := b.offline(formation{alone: true}, b.leave); err != nil {
				return fmt.Errorf("the node has not been reset, since it could not leave its cluster; force_reset does not try to: %w", err)
			}
		}
		return store.Erase(b.dir)
	})
}

// JoinCluster makes the node a member of the cluster of another, which is named as
// name@host or name@host:port. It refuses if the node has more than its default user and
// virtual host, which make way for the cluster's. A node that is running starts afresh.
func (b *Broker) JoinCluster(node string) error {
	address, err := tuning.NodeAddress(node)
	if err != nil {
		return err
	}
	return b.app.operate(func() error {
		call := council.Caller(b.app.key.Call)
		cluster, err := call.Check(b.app.ctx, address, b.settings.NodeName)
		if err != nil {
			return err
		}
		wasRunning, joined := b.app.running, false
		mayJoin := func() error {
			if joined = b.cluster.seat.Cluster == cluster; joined {
				return nil
			}
			if len(b.engine.State.Members()) > 1 {
				return errors.New("the node is a member of another cluster; stop_app and reset have it leave")
			}
			if held := b.engine.State.Foreign(b.settings.DefaultUser, b.settings.DefaultVHost); held != "" {
				return fmt.Errorf("joining would discard the node's data, such as %s; have the other nodes join this one, or empty it with stop_app and reset", held)
			}
			return nil
		}
		if wasRunning {
			if err := mayJoin(); err != nil || joined {
				return err
			}
		}
		// What counts is the look that is taken when no client can add anything. Nothing is erased until the node is admitted.
		var joining formation
		if err = b.stopApp(); err == nil {
			err = b.offline(formation{alone: true}, func() (err error) {
				if err = mayJoin(); err == nil && !joined {
					joining.admission, err = call.Join(b.app.ctx, address, meta.Member{Name: b.settings.NodeName, Address: b.cluster.address})
				}
				return err
			})
		}
		if err == nil && !joined {
			if err = store.Erase(b.dir); err == nil {
				err = b.offline(joining, func() error { return nil })
			}
		}
		if wasRunning {
			return errors.Join(err, b.startApp())
		}
		return err
	})
}

// ForgetNode removes a member that is down for good, and with it the queues that no other has.
func (b *Broker) ForgetNode(name string) error {
	return b.app.operate(func() error {
		if !b.app.running {
			return errAppStopped
		}
		state := b.engine.State
		other := state.MemberNamed(name)
		if address, err := tuning.NodeAddress(name); other == nil && err == nil {
			for _, m := range state.Members() {
				if m.Address == address && strings.HasPrefix(m.Name, name[:strings.Index(name, "@")+1]) {
					other = m
				}
			}
		}
		switch {
		case other == nil:
			return fmt.Errorf("%s is not a member of the cluster", name)
		case state.Proposer.Reaches(other.ID):
			return errors.New(name + " is running; stop it first, or have it leave with stop_app and reset")
		}
		return b.engine.Change(meta.Forget{Node: other.ID})
	})
}
