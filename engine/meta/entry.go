package meta

import (
	"bytes"
	"fmt"
	"math"
	"reflect"
	"sync"

	"github.com/fxamacker/cbor/v2"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/store"
)

// A Proposer has a cluster agree on the order of commands. Any goroutine may call it, and no call waits.
type Proposer interface {
	// Propose has every node give an entry to [State.Commit], after those proposed
	// before it, and then calls then. It also calls then in their order, within a bounded time.
	Propose(e *Entry, then func(Effects, error))
	// Reaches reports whether a node is up, as far as this one can tell.
	Reaches(node link.NodeID) bool
}

// An Entry is a command with all that its origin has decided for it, so that
// applying it depends on no clock and on no setting.
type Entry struct {
	Command Command `cbor:"-"`
	Origin  link.NodeID
	// Members and Mirrored place the queue that the command may make.
	Members  []link.NodeID `cbor:",omitempty"`
	Mirrored bool          `cbor:",omitempty"`
	// Only is the key of the one queue that a deletion is for.
	Only uint64 `cbor:",omitempty"`

	insists, redeclares bool
}

// The names are part of the log's format, as are those of the commands' fields.
var commandNames = map[string]Command{
	"vhost": VHostSpec{}, "add vhost": AddVHost{}, "delete vhost": DeleteVHost{},
	"user": PutUser{}, "delete user": DeleteUser{}, "seeded": Seeded{},
	"permission": Permission{}, "clear permission": ClearPermission{},
	"topic permission": TopicPermission{}, "clear topic permissions": ClearTopicPermissions{},
	"policy": Policy{}, "delete policy": DeletePolicy{}, "parameter": Parameter{}, "delete parameter": DeleteParameter{},
	"exchange": DeclareExchange{}, "delete exchange": DeleteExchange{}, "queue": DeclareQueue{}, "delete queue": DeleteQueue{},
	"bind": Bind{}, "unbind": Unbind{}, "retain": Retain{}, "client": Client{}, "linger": Linger{}, "delete client": DeleteClient{},
	"member": Member{}, "forget": Forget{}, "sweep": Sweep{}, "place": Place{},
}

// These have no names, since they are never logged.
var _, _ Command = ListOwned{}, ListBindings{}

// An entryCodec makes an entry's stored form, which is three items of CBOR: the command's name, the command, and the rest.
type entryCodec struct {
	names map[reflect.Type]string
	cbor.UserBufferEncMode
	cbor.DecMode
}

var entries = sync.OnceValue(func() (codec entryCodec) {
	codec.names = map[reflect.Type]string{}
	for name, c := range commandNames {
		codec.names[reflect.TypeOf(c)] = name
	}
	// Names and keys are any bytes. The options are valid.
	codec.UserBufferEncMode, _ = cbor.EncOptions{}.UserBufferEncMode()
	codec.DecMode, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid, MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32}.DecMode()
	return codec
})

// IsLocal reports whether the entry only reads, and so is for [State.Read] and not for the log.
func (e *Entry) IsLocal() bool {
	switch e.Command.(type) {
	case ListOwned, ListBindings:
		return true
	}
	return false
}

// Insists reports whether the entry must be applied in the end, even once its issuer
// has been refused, since it deletes an exclusive queue, which nobody else will.
func (e *Entry) Insists() bool { return e.insists }

// Append appends the entry's stored form.
func (e *Entry) Append(b []byte) ([]byte, error) {
	codec, buffer := entries(), bytes.NewBuffer(b)
	name, logged := codec.names[reflect.TypeOf(e.Command)]
	if !logged {
		return nil, Errorf(Failed, "a %T cannot be logged", e.Command)
	}
	for _, item := range []any{name, e.Command, e} {
		if err := codec.MarshalToBuffer(item, buffer); err != nil {
			return nil, err
		}
	}
	return buffer.Bytes(), nil
}

// ReadEntry decodes what [Entry.Append] made.
func ReadEntry(b []byte) (*Entry, error) {
	codec, e, name := entries(), new(Entry), ""
	b, err := codec.UnmarshalFirst(b, &name)
	if err != nil || commandNames[name] == nil {
		return nil, fmt.Errorf("an entry of the metadata has the unknown command %q, perhaps because a newer lepus made it", name)
	}
	c := reflect.New(reflect.TypeOf(commandNames[name]))
	if b, err = codec.UnmarshalFirst(b, c.Interface()); err == nil {
		err = codec.Unmarshal(b, e)
	}
	if err != nil {
		return nil, fmt.Errorf("an entry of the metadata cannot be read: %w", err)
	}
	e.Command = c.Elem().Interface().(Command)
	return e, nil
}

// propose runs on the clerk's goroutine.
func (s *State) propose(c Command, then func(Effects, error)) {
	e := &Entry{Command: c, Origin: s.Self}
	s.mu.Lock()
	err := s.prepare(e)
	e.redeclares = s.isRedeclared(c)
	s.promise(e, 1)
	if s.mu.Unlock(); err != nil {
		then(Effects{}, err)
		return
	}
	s.Proposer.Propose(e, func(effects Effects, err error) {
		s.mu.Lock()
		s.promise(e, -1)
		s.mu.Unlock()
		then(effects, err)
	})
}

// promise keeps queues that are declared together from all going to the node that has fewest.
func (s *State) promise(e *Entry, n int) {
	if len(e.Members) > 0 && !e.redeclares {
		s.promised[e.Members[0]] += n
	}
}

func (s *State) prepare(e *Entry) (err error) {
	if err = s.admit(e.Command); err != nil {
		return err
	}
	switch c := e.Command.(type) {
	case DeclareQueue:
		v := s.VHost(c.VHost)
		if v == nil { // yet
			v = blankVHost(c.VHost)
		}
		c.Durable = c.Durable && c.Owner == 0
		c.Args = withQueueType(c.Args, s.defaultType(v, &c))
		e.Members, e.Mirrored = s.locate(v, &c)
		e.Command = c
	case DeclareExchange:
		if c.Kind == delayedKind {
			e.Members = s.fill([]link.NodeID{s.Self}, mirroring{size: usualGroupSize})
		}
	case DeleteQueue:
		q := s.QueueByKey(c.only)
		e.Only, e.insists = c.only, q != nil && q.Owner != 0
	case Policy:
		if _, err = mirroringOf(c.Definition); err != nil {
			return err
		}
		// Only here may a pattern be refused for the time that it takes.
		if v := s.VHost(c.VHost); v != nil {
			if c.pattern, err = compile(c.Pattern); err == nil {
				_, err = c.namesIn(v, true)
			}
		}
	}
	return err
}

// Read runs an entry that [Entry.IsLocal].
func (s *State) Read(e *Entry) (Effects, error) { return s.lockAndApply(e.Command) }

// Commit applies the next entry of the cluster's log. What it changes reaches
// the catalog in one step with progress, which is to say that it has been applied. That is
// worth no sync of its own, since the log has the entry until then.
func (s *State) Commit(e *Entry, progress ...store.Change) (Effects, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changes, s.effects, s.entry = nil, Effects{}, e
	err := Errorf(Failed, "the node is no longer a member of the cluster")
	if s.Member(e.Origin) != nil {
		err = s.localise(e).apply(s)
	}
	s.catalog.Note(append(append(s.changes, s.counters()), progress...))
	s.entry, s.effects.Durable = nil, false // the log has it
	return s.effects, err
}

// localise fits an entry's command to this node's shards.
func (s *State) localise(e *Entry) Command {
	near := func(shard int) int {
		if e.Origin != s.Self || shard >= len(s.queuesOn) {
			return Anywhere
		}
		return shard
	}
	switch c := e.Command.(type) {
	case DeclareQueue:
		c.Near = near(c.Near)
		return c
	case DeclareExchange:
		c.Near = near(c.Near)
		return c
	case DeleteQueue:
		c.only = e.Only
		return c
	}
	return e.Command
}

// counters is the record of the numbers that must not be used again.
func (s *State) counters() store.Change {
	return store.Change{Key: countersKey, Record: newRecord("counters", "").
		With("key", field.Int(int64(s.lastKey))).With("member", field.Int(int64(s.LastNodeID())))}
}

// Found makes the node, whose ID is 1, the first member of a cluster, with all that
// it has. That reaches the catalog in one step with the other changes.
func (s *State) Found(self Member, others ...store.Change) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changes, s.effects = nil, Effects{}
	if err := self.apply(s); err != nil {
		return err
	}
	home := []link.NodeID{self.ID}
	for _, q := range s.durable {
		s.setPlacement(q, &Placement{home, q.alwaysReplicated(), home, 1})
	}
	s.catalog.Write(append(append(s.changes, s.counters()), others...))
	return nil
}
