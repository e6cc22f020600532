package meta

import (
	"cmp"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/queue"
)

// An Owner identifies a connection, for its exclusive queues. Zero is none.
type Owner uint64

// Operator may use any queue, as the management of a broker must.
const Operator Owner = 1

// A QueueSpec is a queue as it was declared.
type QueueSpec struct {
	Name                string
	Durable, AutoDelete bool
	Owner               Owner
	Args                field.Table
	// Reply marks the queue behind a direct reply-to consumer. Others can
	// publish to it and ask whether it exists, and nothing else.
	Reply bool
}

// A Queue is a queue's definition, which never changes, and its contents.
type Queue struct {
	node
	// Shard is the core that the queue lives on.
	Shard int
	QueueSpec
	Kind      queue.Kind
	behaviour atomic.Pointer[Behaviour]
	// Feeds is the exchange that a delay belongs to.
	Feeds   *Exchange
	key     uint64
	deleted atomic.Bool
	vhost   *VHost

	placement atomic.Pointer[Placement]
	leader    atomic.Uint64

	// Contents belongs to the queue's shard. This package never touches it.
	// It starts with its configuration, which keeps what that shard writes off
	// the cache lines above, which every publisher's core reads.
	Contents queue.Queue
	// Sealed belongs to that shard too. While it is above zero, the queue refuses
	// messages: it was found empty, and a cluster has yet to agree on its deletion.
	Sealed int32
}

// A DeadLetter says where a queue's dead messages go.
type DeadLetter struct {
	Exchange string
	// Key replaces their routing keys, if HasKey.
	Key    string
	HasKey bool
	// Retry keeps a message for which there is no queue, or no room, until there is.
	Retry bool
}

// Behaviour returns what the queue's arguments and policies now come to.
func (q *Queue) Behaviour() *Behaviour { return q.behaviour.Load() }

// Config returns the configuration that the queue's contents should now have.
func (q *Queue) Config() queue.Config {
	config := q.Behaviour().Config
	config.ID, config.Durable = q.key, q.Durable
	config.Replicated = q.Placement().Replicated
	return config
}

// Type returns the name of the queue's type.
func (q *Queue) Type() string { return kindNames[q.Kind] }

// VHost returns the queue's virtual host.
func (q *Queue) VHost() *VHost { return q.vhost }

func (q *Queue) String() string { return q.vhost.describe("queue", q.Name) }

// Deleted reports whether the queue has been deleted since it was looked up.
func (q *Queue) Deleted() bool { return q.deleted.Load() }

// Gone returns the error for a queue that was deleted after it was looked up.
func (q *Queue) Gone() error { return q.vhost.notFound("queue", q.Name) }

// Queue returns the queue of that name, unless it is exclusive to another than the asker.
func (v *VHost) Queue(name string, asker Owner) (*Queue, error) {
	q, ok := v.queues.GetString(name)
	switch {
	case !ok || q.Reply && q.Owner != asker:
		return nil, v.notFound("queue", name)
	case q.Owner != 0 && q.Owner != asker && asker != Operator:
		return nil, q.locked()
	}
	return q, nil
}

// CheckReplyQueue reports whether a reply published to that name would find its consumer.
func (v *VHost) CheckReplyQueue(name string) error {
	if q, ok := v.queues.GetString(name); !ok || !q.Reply {
		return v.notFound("queue", name)
	}
	return nil
}

func (q *Queue) locked() error {
	return Errorf(Locked, "cannot obtain exclusive access to locked %s. It could be originally declared on another "+
		"connection or the exclusive property value does not match that of the original declaration.", q)
}

// DeclareQueue makes a queue, or checks that the one of that name is equivalent.
type DeclareQueue struct {
	VHost string
	QueueSpec
	// ServerNamed says that the broker chose the name, which may then be a reserved one.
	ServerNamed bool
	// Near is the shard that the queue is best placed on, or [Anywhere].
	Near int
	// IfAbsent leaves a queue that exists as it is, equivalent or not.
	IfAbsent bool
	// Home, in a cluster, takes the place of the locator.
	Home link.NodeID
}

func (c DeclareQueue) apply(s *State) error {
	v, err := s.existingVHost(c.VHost)
	if err != nil {
		return err
	}
	if err := checkUnreserved("queue", c.Name); err != nil && !c.ServerNamed {
		return err
	}
	// An exclusive queue ends with its connection, so it cannot outlive a restart.
	c.Durable = c.Durable && c.Owner == 0
	counted := !c.Reply && !s.restoring
	if counted {
		s.Churn.Declared.Add(1)
	}
	q, exists := v.queues.GetString(c.Name)
	if exists && c.IfAbsent {
		return nil
	}
	if c.Args = withQueueType(c.Args, s.defaultType(v, &c)); exists {
		s.effects.Durable = q.Durable
		return q.checkEquivalent(c.QueueSpec)
	}
	kind, err := checkQueue(&c, v.describe("queue", c.Name))
	if err != nil {
		return err
	}
	if limit, reached := v.Spec().Limits.Reached(MaxQueues, int64(v.queues.Len()-s.replies[v])); reached && !s.restoring && !c.Reply {
		return Errorf(PreconditionFailed, "cannot declare queue '%s': queue limit in vhost '%s' (%d) is reached", c.Name, v.Name, limit)
	}
	shard, governance := c.Near, Governance{}
	if c.Owner == 0 && !c.AutoDelete || shard < 0 {
		shard = s.place(c.Near)
	}
	if !c.Reply {
		governance = v.govern(c.Name, 1<<kind)
	}
	key := s.newKey()
	if s.keeps(c.Durable) {
		s.keep(key, c)
	}
	q = s.newQueue(v, key, c.QueueSpec, behaviourOf(kind, c.Args, governance), shard)
	if s.settle(q); q.Owner != 0 {
		if s.owned[q.Owner] == nil {
			s.owned[q.Owner] = map[*Queue]struct{}{}
		}
		s.owned[q.Owner][q] = struct{}{}
	}
	if q.Reply {
		s.replies[v]++
	}
	if v.queues.Set(q.Name, q); counted {
		s.Churn.Created.Add(1)
	}
	s.relinkIf(governance)
	return nil
}

// defaultType returns the type of a queue that names none: classic, if it could be no other.
func (s *State) defaultType(v *VHost, c *DeclareQueue) string {
	if !c.Durable || c.AutoDelete || c.ServerNamed || s.restoring {
		return "classic"
	}
	return cmp.Or(v.Spec().DefaultQueueType, s.DefaultQueueType, "classic")
}

func (s *State) newQueue(v *VHost, key uint64, spec QueueSpec, b *Behaviour, shard int) *Queue {
	q := &Queue{Shard: shard, QueueSpec: spec, Kind: b.Kind, vhost: v, key: key}
	s.initNode(&q.node, q, nil)
	q.behaviour.Store(b)
	q.placement.Store(&alone)
	q.Contents.Config, q.Contents.Owner = q.Config(), q
	if s.queuesOn[shard]++; q.Durable {
		s.durable[q.key] = q
	}
	return q
}

func (s *State) forgetQueue(q *Queue) {
	s.queuesOn[q.Shard]--
	delete(s.durable, q.key)
	s.unplace(q)
}

// DurableQueues returns the queues that outlive a restart, delays included, by their numbers in the store.
func (s *State) DurableQueues() map[uint64]*Queue {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.durable)
}

// Anywhere places a queue on the shard that has fewest.
const Anywhere = -1

// placementSlack is how many more queues than the emptiest shard a shard takes.
const placementSlack = 16

// place keeps a queue with the connection that declared it, which is likely to
// use it, unless one connection is declaring the queues of many.
func (s *State) place(near int) int {
	fewest := slices.Min(s.queuesOn)
	if near >= 0 && near < len(s.queuesOn) && s.queuesOn[near] < fewest+placementSlack {
		return near
	}
	return slices.Index(s.queuesOn, fewest)
}

func (q *Queue) checkEquivalent(spec QueueSpec) error {
	if q.Owner != spec.Owner {
		return q.locked()
	}
	c := comparison{of: q}
	c.field("durable", spec.Durable, q.Durable)
	c.field("auto_delete", spec.AutoDelete, q.AutoDelete)
	for _, argument := range queueArguments {
		if argument.kinds.has(q.Kind) && argument.name != ackTimeoutArgument {
			c.argument(argument.name, spec.Args, q.Args)
		}
	}
	return c.err
}

// DeleteQueue removes a queue and the bindings to it. Only the queue's shard
// issues it, since only that shard knows whether the queue is empty or in use.
type DeleteQueue struct {
	VHost, Name string
	only        uint64 // if set, the key of the queue: not another of the same name
}

func (c DeleteQueue) apply(s *State) error {
	v, err := s.existingVHost(c.VHost)
	if err != nil {
		return err
	}
	if q, exists := v.queues.GetString(c.Name); exists && cmp.Or(c.only, q.key) == q.key {
		s.removeQueue(q)
	}
	return nil
}

func (s *State) removeQueue(q *Queue) {
	q.deleted.Store(true)
	if q.vhost.queues.Delete(q.Name); !q.Reply {
		s.Churn.Deleted.Add(1)
	} else if s.replies[q.vhost]--; s.replies[q.vhost] == 0 {
		delete(s.replies, q.vhost)
	}
	s.forgetQueue(q)
	s.relinkIf(q.Behaviour().Governance)
	if s.unbindAll(&q.node); s.keeps(q.Durable) {
		s.drop(q.key)
	}
	if s.Clustered() {
		s.effects.Ended = append(s.effects.Ended, q)
	}
	if delete(s.owned[q.Owner], q); len(s.owned[q.Owner]) == 0 {
		delete(s.owned, q.Owner)
	}
}

// Deletion returns the command that deletes q.
func (q *Queue) Deletion() DeleteQueue { return DeleteQueue{q.vhost.Name, q.Name, q.key} }

// ListOwned finds the exclusive queues of an owner. It is a command so that it
// comes after any declaration that has been submitted.
type ListOwned struct{ Owner Owner }

func (c ListOwned) apply(s *State) error { //nolint:unparam // It is a Command.
	s.effects.Listed = slices.Collect(maps.Keys(s.owned[c.Owner]))
	return nil
}
