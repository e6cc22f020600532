package meta

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/store"
)

// Install takes the state from the catalog that it had to the one that has replaced that: a snapshot
// of a node that is ahead. Objects that both have stay as they are, and queues keep their messages.
//
// It takes the lock for one record at a time, and no entry may be committed meanwhile. The
// effects come together at the end, so that no queue acts on policies that were never in force.
func (s *State) Install(old, fresh *store.View) (all []Effects, err error) {
	unplaced := map[uint64]*Queue{}
	step := func(change func() error) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.restoring, s.coming, s.unplaced, s.changes, s.effects = true, fresh, unplaced, nil, Effects{}
		err := change()
		s.restoring, s.coming, s.unplaced = false, nil, nil
		if e := &s.effects; len(e.Ended)+len(e.Placed)+len(e.Changed) > 0 || e.Members || e.DeletedUser != "" || e.DeletedVHost != nil {
			all = append(all, *e)
		}
		return err
	}
	if err := step(func() error { return s.rewindRoster(fresh) }); err != nil {
		return nil, fmt.Errorf("record %d: %w", countersKey, err)
	}
	// Each object goes before those that it needs, and before a namesake comes.
	for _, key := range slices.Backward(slices.DeleteFunc(slices.Collect(old.Keys(0, ForeignKeys)), fresh.Has)) {
		record, err := old.Record(key)
		if err == nil {
			err = step(func() error { return s.undo(record) })
		}
		if err != nil {
			return nil, fmt.Errorf("record %d: %w", key, err)
		}
	}
	for key := range fresh.Keys(0, ForeignKeys) {
		before, oldErr := old.Record(key)
		record, err := fresh.Record(key)
		if err = errors.Join(err, oldErr); err == nil && (key == countersKey || !bytes.Equal(before, record)) {
			err = step(func() error { return s.restore(key, record) })
		}
		if err != nil {
			return nil, fmt.Errorf("record %d: %w", key, err)
		}
	}
	return all, nil
}

// rewindRoster keeps those who have joined since a snapshot from seeming forgotten while it is installed.
// A new node may know of them by its [State.Roll].
func (s *State) rewindRoster(fresh *store.View) error {
	record, err := fresh.Record(countersKey)
	if err != nil {
		return err
	}
	command, _, err := readRecord(record, 0)
	if c, ok := command.(counters); ok {
		s.roster.Store(&roster{s.Members(), min(s.LastNodeID(), link.NodeID(c.member))})
	}
	return err
}

// Roll returns the records of the members, which are all that a new one needs to find the others.
func (s *State) Roll() map[uint64][]byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	records := map[uint64][]byte{countersKey: s.counters().Record}
	for _, m := range s.Members() {
		d := memberDocument(m.Name)
		records[s.documents[d]] = d.record(*m)
	}
	return records
}

// undo removes what a record made. Nothing follows from that, since it is done while restoring.
func (s *State) undo(record []byte) error {
	c, _, err := readRecord(record, 0)
	if err != nil {
		return err
	}
	switch c := c.(type) {
	case VHostSpec:
		return DeleteVHost{c.Name}.apply(s)
	case PutUser:
		return DeleteUser{c.Name}.apply(s)
	case Permission:
		return ClearPermission{c.VHost, c.User}.apply(s)
	case TopicPermission:
		return ClearTopicPermissions{c.VHost, c.User, c.Exchange}.apply(s)
	case Policy:
		return DeletePolicy{c.VHost, c.Name, c.Operator}.apply(s)
	case Parameter:
		return DeleteParameter{c.VHost, c.Component, c.Name}.apply(s)
	case Client:
		return DeleteClient{c.VHost, c.ID}.apply(s)
	case Linger:
		c.undo(s)
	case Retain:
		return Retain{VHost: c.VHost, Retained: Retained{Topic: c.Topic}}.apply(s)
	case Member:
		return Forget{Node: c.ID}.apply(s)
	case DeclareExchange:
		return DeleteExchange{VHost: c.VHost, Name: c.Name}.apply(s)
	case DeclareQueue:
		return DeleteQueue{VHost: c.VHost, Name: c.Name}.apply(s)
	case Bind:
		return Unbind(c).apply(s)
	}
	return nil // a placement goes with its queue
}

// Foreign returns the first thing that a node would lose if it were emptied, apart from
// users and virtual hosts of those names, the users of its provisions, and their permissions, or nothing.
func (s *State) Foreign(user, vhost string) string {
	for _, u := range s.Users() {
		if u.Name != user && !slices.ContainsFunc(s.Quotas.Provisions, func(p Provision) bool { return p.User != nil && p.User.Name == u.Name }) {
			return fmt.Sprintf("user '%s'", u.Name)
		}
	}
	for _, v := range s.VHosts() {
		if v.Name != vhost {
			return fmt.Sprintf("vhost '%s'", v.Name)
		}
		for _, q := range v.queues.All() {
			return q.String()
		}
		for _, x := range v.exchanges.All() {
			if x.key != 0 || len(s.bindingsOf(x)) > 0 {
				return x.String()
			}
		}
		if len(v.Policies())+v.parameters.Len()+v.topicPermissions.Len()+v.clients.Len() > 0 || v.RetainedSize().Messages > 0 {
			return fmt.Sprintf("policies, parameters, topic permissions or MQTT state in vhost '%s'", v.Name)
		}
	}
	for _, p := range s.GlobalParameters() {
		return fmt.Sprintf("global parameter '%s'", p.Name)
	}
	return ""
}
