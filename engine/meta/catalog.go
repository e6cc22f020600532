package meta

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/store"
)

// The catalog has a record for each durable object: the command that made it,
// as a field table, under the object's key. Keys only grow, so in their order
// every object comes after those that it needs. Deletions are not logged as
// commands, because what one cascades to can depend on transient objects.
//
// In a cluster, transient objects have records too, since they outlive any one
// node. The counters and the queues' placements come after all objects.
const (
	countersKey   = 1 << 62
	placementKeys = countersKey // plus a queue's key
	// ForeignKeys is the first of the keys whose records are not this package's.
	ForeignKeys = 1 << 63
)

func (s *State) keeps(durable bool) bool { return durable || s.Clustered() }

type durableCommand interface {
	Command
	record() field.Table
}

func (s *State) keep(key uint64, c durableCommand) {
	if s.coming != nil {
		return // the catalog has it
	}
	s.changes, s.effects.Durable = append(s.changes, store.Change{Key: key, Record: c.record()}), true
}

func (s *State) drop(key uint64) {
	s.changes, s.effects.Durable = append(s.changes, store.Change{Key: key}), true
}

func newRecord(kind, vhost string) field.Table {
	return field.Table{}.With("is", field.String(kind)).With("vhost", field.String(vhost))
}

// A document names an object whose command can be given again to change it: a
// virtual host, user, permission, policy, parameter or client. It keeps its key when
// it changes, and its record has the command as JSON.
type document struct{ kind, vhost, name, part string }

var documentKinds = map[string]func([]byte) (Command, error){
	"vhost": decode[VHostSpec], "user": decode[PutUser], "permission": decode[Permission],
	"topic permission": decode[TopicPermission], "policy": decode[Policy], "parameter": decode[Parameter], "seeded": decode[Seeded],
	"client": decode[Client], "linger": decode[Linger], "member": decode[Member], "placement": decode[placed],
}

func decode[C Command](text []byte) (Command, error) {
	var c C
	err := json.Unmarshal(text, &c)
	return c, err
}

func (s *State) put(d document, c Command) {
	if s.documents[d] == 0 || s.restoring {
		s.documents[d] = s.newKey()
	}
	s.changes, s.effects.Durable = append(s.changes, store.Change{Key: s.documents[d], Record: d.record(c)}), true
}

func (d document) record(c Command) field.Table {
	text, _ := json.Marshal(c) // its raw parts have been checked
	return newRecord(d.kind, d.vhost).With("json", opaque(text))
}

func (s *State) remove(d document) {
	if key := s.documents[d]; key != 0 {
		delete(s.documents, d)
		s.drop(key)
	}
}

// Seeded notes that the first start has made its default user, or been told not to.
type Seeded struct{}

func (c Seeded) apply(s *State) error {
	s.put(document{kind: "seeded"}, c)
	return nil
}

// IsSeeded reports whether [Seeded] has ever been applied.
func (s *State) IsSeeded() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.documents[document{kind: "seeded"}] != 0
}

func (c DeclareExchange) record() field.Table {
	return transient(newRecord("exchange", c.VHost), !c.Durable).With("name", field.String(c.Name)).With("type", field.String(c.Kind)).
		With("auto_delete", field.Bool(c.AutoDelete)).With("internal", field.Bool(c.Internal)).With("args", opaque(c.Args))
}

func (c DeclareQueue) record() field.Table {
	record := transient(newRecord("queue", c.VHost), !c.Durable).With("name", field.String(c.Name)).
		With("auto_delete", field.Bool(c.AutoDelete)).With("args", opaque(c.Args))
	if c.Owner != 0 {
		record = record.With("owner", field.Int(int64(c.Owner))).With("reply", field.Bool(c.Reply))
	}
	return record
}

func transient(record field.Table, is bool) field.Table {
	if is {
		return record.With("transient", field.Bool(true))
	}
	return record
}

func (c Bind) record() field.Table {
	return newRecord("binding", c.VHost).With("source", field.String(c.Source)).With("destination", field.String(c.Destination)).
		With("to_exchange", field.Bool(c.ToExchange)).With("key", field.String(c.Key)).With("args", opaque(c.Args))
}

// opaque keeps arguments from counting one level deeper than they were accepted at.
func opaque(t field.Table) field.Value { return field.Value{Kind: field.KindBytes, Data: t} }

// readRecord returns the command in a record, and its virtual host.
func readRecord(record field.Table, near int) (c Command, vhost string, err error) {
	if err := record.Check(); err != nil {
		return nil, "", err
	}
	text := func(name string) string { return stringArgument(record, name) }
	count := func(name string) uint64 { v, _ := record.Get(name); return uint64(number(v)) }
	flag := func(name string) bool { v, _ := record.Get(name); return v.IsTrue() }
	if document, ok := record.Get("json"); ok && documentKinds[text("is")] != nil {
		c, err = documentKinds[text("is")](document.Data)
		return c, text("vhost"), err
	}
	value, _ := record.Get("args")
	args := field.Table(slices.Clone(value.Data))
	switch vhost = text("vhost"); text("is") {
	case "vhost":
		c = VHostSpec{Name: vhost}
	case "exchange":
		c = DeclareExchange{vhost, ExchangeSpec{text("name"), text("type"), !flag("transient"), flag("auto_delete"), flag("internal"), args}, near, false}
	case "queue":
		spec := QueueSpec{text("name"), !flag("transient"), flag("auto_delete"), Owner(count("owner")), args, flag("reply")}
		c = DeclareQueue{vhost, spec, strings.HasPrefix(text("name"), reservedPrefix), near, false, 0}
	case "binding":
		c = Bind{BindingSpec{vhost, text("source"), text("destination"), flag("to_exchange"), text("key"), args, 0}}
	case "counters":
		c = counters{count("key"), count("member")}
	case "retained":
		c = readRetained(vhost, record)
	default:
		return nil, "", fmt.Errorf("unknown kind of object %q", text("is"))
	}
	return c, vhost, args.Check()
}

type counters struct{ key, member uint64 }

func (c counters) apply(s *State) error {
	s.lastKey = c.key
	s.roster.Store(&roster{s.Members(), link.NodeID(c.member)})
	return nil
}

// restore makes or changes the object that has a record.
func (s *State) restore(key uint64, record []byte) error {
	c, vhost, err := readRecord(record, slices.Index(s.queuesOn, slices.Min(s.queuesOn)))
	if err == nil && vhost != "" && s.VHost(vhost) == nil {
		// Every record names its virtual host, so losing that one's own costs little.
		s.vhosts.Set(vhost, s.newVHost(vhost))
	}
	if s.changes = nil; key < countersKey {
		s.lastKey = key - 1
		defer func() { s.lastKey = key }()
	}
	if err != nil {
		return err
	}
	return c.apply(s)
}

// Restore makes what a catalog holds in a new state, which then keeps it up to date.
//
// A salvage may have lost some records. With dropped set, a record that then
// cannot be restored is reported to it and deleted, instead of being an error.
func (s *State) Restore(catalog *store.Catalog, dropped func(error)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.restoring, s.unplaced = true, map[uint64]*Queue{}
	defer func() { s.restoring, s.unplaced, s.effects = false, nil, Effects{} }()
	var repairs []store.Change
	for key, record := range catalog.Records() {
		if key >= ForeignKeys {
			break
		}
		switch err := s.restore(key, record); {
		case err == nil:
		case dropped == nil:
			return fmt.Errorf("record %d of the catalog: %w", key, err)
		default:
			dropped(err)
			repairs = append(repairs, store.Change{Key: key})
		}
	}
	if s.catalog = catalog; len(repairs) > 0 {
		catalog.Write(repairs)
	}
	return nil
}

// Adopt declares a durable queue for the messages that the store has under a
// key whose record was lost. It has every priority, and so a lane for each.
func (s *State) Adopt(key uint64, name string) (*Queue, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.lastKey
	spec := QueueSpec{Name: name, Durable: true, Args: field.Table{}.With("x-max-priority", field.Int(255))}
	if s.VHost("/") == nil {
		s.vhosts.Set("/", s.newVHost("/")) // the queue's record is enough to keep it
	}
	s.restoring = true
	defer func() { s.restoring = false }()
	s.changes, s.lastKey = nil, key-1
	err := DeclareQueue{VHost: "/", QueueSpec: spec}.apply(s)
	s.lastKey = max(last, key)
	s.catalog.Write(s.changes)
	return s.durable[key], err
}
