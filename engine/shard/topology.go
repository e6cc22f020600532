package shard

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"

	"github.com/lepusmq/lepus/engine/meta"
)

// UniqueName returns the prefix followed by 128 random bits, which nobody can guess.
func UniqueName(prefix string) string {
	var random [16]byte
	_, _ = rand.Read(random[:]) // never fails
	return prefix + base64.RawURLEncoding.EncodeToString(random[:])
}

// Change applies a command to the metadata. If it concerns anything durable, the answer waits for the disk.
func (se *Session) Change(c meta.Command, then func(error)) {
	se.Issue(c, func(effects meta.Effects, err error) {
		if !se.closed {
			se.afterCatalog(effects.Durable && err == nil, func(failure error) { then(cmp.Or(err, failure)) })
		}
	})
}

// apply has a command applied, and calls then: at once, unless that would hold up the shard.
func (s *Shard) apply(c meta.Command, then func(meta.Effects, error)) {
	if weight, effects, err := s.tryApply(c); weight > 0 {
		then(effects, err)
	} else {
		s.submit(c, then)
	}
}

func (s *Shard) tryApply(c meta.Command) (weight int, effects meta.Effects, err error) {
	weight, effects, err = s.group.State.TryApply(c)
	s.workLeft -= Work(weight) * weightWork
	s.group.carryOut(effects)
	return weight, effects, err
}

func (s *Shard) submit(c meta.Command, then func(meta.Effects, error)) {
	s.submitted++
	s.group.State.Submit(c, func(effects meta.Effects, err error) {
		s.group.carryOut(effects)
		s.Post(func() {
			s.submitted--
			then(effects, err)
		})
	})
}

// afterCatalog calls then, if need be not before the catalog is synced.
func (se *Session) afterCatalog(needed bool, then func(error)) {
	if !needed || se.shard.group.Store.Catalog.WhenSynced(func(err error) {
		se.shard.Post(func() {
			if !se.closed {
				then(failure(err))
			}
			se.stopWaiting()
		})
	}) {
		then(nil)
		return
	}
	se.waits++
}

// failure turns an error of the store into a refusal.
func failure(err error) error {
	if err == nil {
		return nil
	}
	return meta.Errorf(meta.Failed, "%s", err)
}

// DeclareQueue makes a queue, or checks the one that exists.
func (se *Session) DeclareQueue(spec meta.QueueSpec, serverNamed bool, then func(Status, error)) {
	se.Change(meta.DeclareQueue{VHost: se.vhost.Name, QueueSpec: spec, ServerNamed: serverNamed, Near: se.shard.id}, func(err error) {
		if err != nil {
			then(Status{}, err)
			return
		}
		se.askQueue(opInspect, spec.Name, &request{}, func(status Status, err error) {
			if isGone(err) && se.shard.State().VHost(se.vhost.Name) == se.vhost {
				// Another client deleted it in between.
				se.DeclareQueue(spec, serverNamed, then)
			} else {
				then(status, err)
			}
		})
	})
}

// InspectQueue finds a queue's size.
func (se *Session) InspectQueue(name string, then func(Status, error)) {
	se.askQueue(opInspect, name, &request{}, then)
}

// PurgeQueue drops a queue's waiting messages, and gives its size before that.
func (se *Session) PurgeQueue(name string, then func(Status, error)) {
	se.askQueue(opPurge, name, &request{}, then)
}

// DeleteQueue deletes a queue if it exists, and gives its size before that.
func (se *Session) DeleteQueue(name string, ifUnused, ifEmpty bool, then func(Status, error)) {
	se.askQueue(opDelete, name, &request{ifUnused: ifUnused, ifEmpty: ifEmpty}, func(status Status, err error) {
		if isGone(err) {
			err = nil
		}
		then(status, err)
	})
}

func (se *Session) askQueue(verb op, name string, r *request, then func(Status, error)) {
	q, err := se.vhost.Queue(name, se.owner)
	if err != nil {
		then(Status{}, err)
		return
	}
	r.then = func(r *request) {
		se.afterCatalog(r.durable, func(failure error) { then(r.status, cmp.Or(r.err, failure)) })
	}
	se.ask(verb, q, r)
}
