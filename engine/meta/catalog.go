package meta

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/store"
)

// The catalog has a record for each durable object: the command that made it,
// as a field table, under the object's key. Keys only grow, so in their order
// every object comes after those that it needs. Deletions are not logged as
// commands, because what one cascades to can depend on transient objects.

type durableCommand interface {
	Command
	record() field.Table
}

func (s *State) keep(key uint64, c durableCommand) {
	s.changes, s.effects.Durable = append(s.changes, store.Change{Key: key, Record: c.record()}), true
}

func (s *State) drop(key uint64) {
	s.changes, s.effects.Durable = append(s.changes, store.Change{Key: key}), true
}

func newRecord(kind, vhost string) field.Table {
	return field.Table{}.With("is", field.String(kind)).With("vhost", field.String(vhost))
}

func (c AddVHost) record() field.Table { return newRecord("vhost", c.Name) }

func (c DeclareExchange) record() field.Table {
	return newRecord("exchange", c.VHost).With("name", field.String(c.Name)).With("type", field.String(c.Kind)).
		With("auto_delete", field.Bool(c.AutoDelete)).With("internal", field.Bool(c.Internal)).With("args", opaque(c.Args))
}

func (c DeclareQueue) record() field.Table {
	return newRecord("queue", c.VHost).With("name", field.String(c.Name)).
		With("auto_delete", field.Bool(c.AutoDelete)).With("args", opaque(c.Args))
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
	flag := func(name string) bool { v, _ := record.Get(name); return v.IsTrue() }
	value, _ := record.Get("args")
	args := field.Table(slices.Clone(value.Data))
	switch vhost = text("vhost"); text("is") {
	case "vhost":
		c = AddVHost{vhost}
	case "exchange":
		c = DeclareExchange{vhost, ExchangeSpec{text("name"), text("type"), true, flag("auto_delete"), flag("internal"), args}, near}
	case "queue":
		c = DeclareQueue{vhost, QueueSpec{Name: text("name"), Durable: true, AutoDelete: flag("auto_delete"), Args: args}, strings.HasPrefix(text("name"), reservedPrefix), near}
	case "binding":
		c = Bind{BindingSpec{vhost, text("source"), text("destination"), flag("to_exchange"), text("key"), args, 0}}
	default:
		return nil, "", fmt.Errorf("unknown kind of object %q", text("is"))
	}
	return c, vhost, args.Check()
}

// Restore makes what a catalog holds in a new state, which then keeps it up to date.
//
// A salvage may have lost some records. With dropped set, a record that then
// cannot be restored is reported to it and deleted, instead of being an error.
func (s *State) Restore(catalog *store.Catalog, dropped func(error)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var repairs []store.Change
	for key, record := range catalog.Records() {
		c, vhost, err := readRecord(record, slices.Index(s.queuesOn, slices.Min(s.queuesOn)))
		if err == nil {
			// Every record names its virtual host, so losing that one's own costs nothing.
			err = AddVHost{vhost}.apply(s)
		}
		if s.changes, s.lastKey = nil, key-1; err == nil {
			err = c.apply(s)
		}
		s.lastKey = key
		switch {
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
	_ = AddVHost{"/"}.apply(s) // the queue's record is enough to keep it
	s.changes, s.lastKey = nil, key-1
	err := DeclareQueue{VHost: "/", QueueSpec: spec}.apply(s)
	s.lastKey = max(last, key)
	s.catalog.Write(s.changes)
	return s.durable[key], err
}
