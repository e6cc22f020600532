package meta

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"github.com/lepusmq/lepus/engine/store"
)

// Install takes the state from one set of records, which are its own, to another:
// a snapshot of a node that is ahead. Objects that both have stay as they are, and
// queues keep their messages. All reaches the catalog in one step with the other changes.
func (s *State) Install(old, fresh map[uint64][]byte, others []store.Change) (all []Effects, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.restoring, s.coming, s.unplaced = true, fresh, map[uint64]*Queue{}
	defer func() { s.restoring, s.coming, s.unplaced = false, nil, nil }()
	// Each object goes before those that it needs, and before a namesake comes.
	var changes []store.Change
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(old))) {
		if key < ForeignKeys && fresh[key] == nil {
			changes = append(changes, store.Change{Key: key})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(fresh)) {
		if key < ForeignKeys && (key == countersKey || !bytes.Equal(old[key], fresh[key])) {
			changes = append(changes, store.Change{Key: key, Record: fresh[key]})
		}
	}
	// The catalog has a queue before a log can have its messages.
	s.catalog.Write(slices.Concat(changes, others))
	for _, change := range changes {
		if s.changes, s.effects = nil, (Effects{}); change.Record == nil {
			err = s.undo(old[change.Key])
		} else {
			err = s.restore(change.Key, change.Record)
		}
		if err != nil {
			return nil, fmt.Errorf("record %d: %w", change.Key, err)
		}
		all = append(all, s.effects)
	}
	return all, nil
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
		return Forget{c.ID}.apply(s)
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
// users and virtual hosts of those names and their permissions, or nothing.
func (s *State) Foreign(user, vhost string) string {
	for _, u := range s.Users() {
		if u.Name != user {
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
