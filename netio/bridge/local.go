package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/access"
)

// DirectAddress is this broker's address on the connection of a local end.
const DirectAddress = "direct"

// A local is an end in this broker: a session on one of its shards, which the link's goroutines
// reach by posting to that shard. Operators see it as a connection.
type local struct {
	*line
	*Options
	name  string
	vhost *meta.VHost
	// users must all have a permission for the end to have it.
	users []*access.Principal
	shard *shard.Shard
	owner meta.Owner

	// The shard's.
	session  *shard.Session
	openedAt int64
	traffic  shard.Traffic

	intake
	outlet
}

// usersOf returns those whose permissions hold at a local endpoint.
func (o *Options) usersOf(ctx context.Context, at *endpoint, declarers []meta.Declarer) (users []*access.Principal, err error) {
	for _, d := range declarers {
		user, err := o.Access.Recall(d)
		if err != nil {
			return nil, err
		}
		users = append(users, user)
	}
	if at.user == nil {
		return users, nil
	}
	var named *access.Principal
	if password, given := at.user.Password(); given {
		named, err = o.Access.LogIn(ctx, access.Attempt{User: at.user.Username(), Password: []byte(password), Loopback: true})
	} else {
		named, err = o.Access.Find(ctx, at.user.Username())
	}
	return append(users, named), err
}

// openLocal opens a session, beside a queue of that name if there is one.
func (o *Options) openLocal(l *line, name string, declarers []meta.Declarer, near string) (_ end, err error) {
	e := &local{line: l, Options: o, name: name, vhost: o.Engine.State.VHost(l.endpoint.vhost)}
	if e.users, err = o.usersOf(l, l.endpoint, declarers); err != nil {
		return nil, err
	} else if e.vhost == nil {
		return nil, fmt.Errorf("vhost '%s' does not exist", l.endpoint.vhost)
	} else if err := e.permit(access.Enter(e.vhost.Name)); err != nil {
		return nil, err
	}
	e.shard = o.Engine.Shard(int(hashOf(name) % uint64(o.Engine.Shards)))
	if q, exists := e.vhost.FindQueue(near); exists {
		e.shard = o.Engine.Shard(q.Shard)
	}
	return e, e.do(func() {
		e.session, e.openedAt = e.shard.Open(e.vhost, e), e.shard.Now()
		e.session.Family, e.owner = "amqp091", e.session.Owner()
		l.connection = e.peer() + " -> " + DirectAddress
	})
}

func (e *local) peer() string { return fmt.Sprintf("link.%d", e.owner) }

func (e *local) permit(questions ...access.Question) error {
	for _, user := range e.users {
		if err := user.CheckAll(e, questions); err != nil {
			return err
		}
	}
	return nil
}

// do runs a task on the shard, and waits for it.
func (e *local) do(task func()) error { return e.Engine.Do(e.shard.ID(), task) }

// await is do for a task that calls done, then or later.
func (e *local) await(task func(done func(error))) error {
	if err := e.cause(); err != nil {
		return err
	}
	result := make(chan error, 1)
	e.shard.Post(func() {
		if e.session != nil {
			task(func(err error) { result <- err })
		}
	})
	select {
	case err := <-result:
		return err
	case <-e.Done():
		return e.cause()
	}
}

func (e *local) clusterName() string { return e.ownName() }

// askQueue is await for a request whose answer is a queue's size.
func (e *local) askQueue(questions []access.Question, ask func(then func(shard.Status, error))) (shard.Status, error) {
	if err := e.permit(questions...); err != nil {
		return shard.Status{}, err
	}
	answer := new(shard.Status)
	if err := e.await(func(done func(error)) {
		ask(func(status shard.Status, err error) {
			*answer = status
			done(err)
		})
	}); err != nil {
		return shard.Status{}, err
	}
	return *answer, nil
}

func (e *local) declareQueue(spec meta.QueueSpec) (string, error) {
	unnamed := spec.Name == ""
	if unnamed {
		spec.Name = shard.UniqueName("amq.gen-")
	}
	if spec.Owner != 0 {
		spec.Owner = e.owner
	}
	_, err := e.askQueue(access.ToDeclareQueue(meta.DeclareQueue{VHost: e.vhost.Name, QueueSpec: spec}),
		func(then func(shard.Status, error)) { e.session.DeclareQueue(spec, unnamed, then) })
	return spec.Name, err
}

func (e *local) inspectQueue(name string) (shard.Status, error) {
	return e.askQueue(nil, func(then func(shard.Status, error)) { e.session.InspectQueue(name, then) })
}

func (e *local) deleteQueue(name string) error {
	_, err := e.askQueue([]access.Question{access.OnQueue(e.vhost.Name, name, meta.Configure)},
		func(then func(shard.Status, error)) { e.session.DeleteQueue(name, false, false, then) })
	return err
}

func (e *local) findExchange(name string) error { return e.vhost.CheckExchange(name) }

func (e *local) change(commands ...meta.Command) error {
	placed := make([]meta.Command, len(commands))
	for i, c := range commands {
		var questions []access.Question
		switch c := c.(type) {
		case meta.DeclareExchange:
			c.VHost = e.vhost.Name
			placed[i], questions = c, access.ToDeclareExchange(c)
		case meta.DeleteExchange:
			c.VHost = e.vhost.Name
			placed[i], questions = c, []access.Question{access.OnExchange(c.VHost, c.Name, meta.Configure)}
		case meta.Bind:
			c.VHost, c.Asker = e.vhost.Name, e.owner
			placed[i], questions = c, access.ToBind(c.BindingSpec)
		case meta.Unbind:
			c.VHost, c.Asker = e.vhost.Name, e.owner
			placed[i], questions = c, access.ToBind(c.BindingSpec)
		}
		if err := e.permit(questions...); err != nil {
			return err
		}
	}
	return e.Engine.Change(placed...)
}

func (e *local) close() {
	e.fail(errClosed)
	e.passing.Wait()
	closed := make(chan struct{})
	if e.do(func() {
		session := e.session
		e.giveBack()
		e.session, e.unsent = nil, nil
		session.Retire(&e.traffic)
		session.Close(func() { close(closed) })
	}) == nil {
		select {
		case <-closed:
		case <-time.After(farewellTime): // for a queue on a node that is down
		}
	}
}

// UserName implements [shard.Connection].
func (e *local) UserName() string { return e.users[0].Name }

// Dismiss implements [shard.Connection].
func (e *local) Dismiss(reason string) { e.fail(errors.New(reason)) }

// Describe implements [shard.Connection].
func (e *local) Describe() shard.ConnectionInfo {
	ch := shard.ChannelInfo{Traffic: e.traffic, Number: channel, Confirms: e.sending.confirms, Prefetch: e.subscription.prefetch, Unacknowledged: e.receipts.Len()}
	if e.publisher != nil {
		ch.Unconfirmed = e.publisher.Pending()
	}
	if e.consumer != nil {
		ch.Consumers = []shard.ConsumerInfo{{ConsumerSpec: e.subscription.spec(), Tag: cmp.Or(e.subscription.tag, e.name), Handle: e.consumer}}
	}
	return shard.ConnectionInfo{
		Protocol: "Direct 0-9-1", User: e.UserName(), Peer: e.peer(), Local: DirectAddress, OpenedAt: e.openedAt,
		ClientProperties: field.Table{}.With("connection_name", field.String(e.name)), Channels: []shard.ChannelInfo{ch},
	}
}
