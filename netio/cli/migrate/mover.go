package migrate

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lepusmq/lepus/netio/cli"
)

const (
	// moverName is the user who publishes on the target. The control socket has no login that
	// AMQP could use, and an administrator need have neither the rights nor the tag.
	moverName = "lepus-migrate"

	connectionPrefix = "lepus migrate "
	// rivalTime is how long the connections of a run that has just been killed may take to close.
	rivalTime = 10 * time.Second
)

// hireMover makes the user, with a password that only this process knows. One that a crash has left is replaced.
func (m *migration) hireMover(ctx context.Context, vhosts []string) (dismiss func() error, err error) {
	if m.to.amqp.User != nil {
		return func() error { return nil }, nil
	}
	password := rand.Text()
	permissions := []cli.Object{}
	for _, vhost := range vhosts {
		permissions = append(permissions, cli.Object{"user": moverName, "vhost": vhost, "configure": ".*", "write": ".*", "read": ".*"})
	}
	m.to.amqp.User = url.UserPassword(moverName, password)
	dismiss = func() error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), connectTime)
		defer cancel()
		if err := m.to.call(ctx, cli.Request{Route: "DELETE /users/" + moverName}, nil); err != nil {
			return fmt.Errorf("the user %s stays on the target until the next run: %w", moverName, err)
		}
		return nil
	}
	return dismiss, m.to.call(context.WithoutCancel(ctx), cli.Request{Route: "POST /definitions", Body: cli.Object{
		"users": []cli.Object{{"name": moverName, "password": password, "tags": "impersonator"}}, "permissions": permissions,
	}}, nil)
}

// vhostsOf takes queues in the order of a survey.
func vhostsOf(queues []*queue) (names []string) {
	for _, q := range queues {
		names = append(names, q.VHost)
	}
	return slices.Compact(names)
}

// occupyTarget logs in, and keeps a connection by which other runs know of this one. Two would
// mix up the order of a queue, and double a stream. It leaves the target's queues listed.
func (m *migration) occupyTarget(ctx context.Context) (leave func() error, err error) {
	if err := cmp.Or(m.awaitRivals(ctx), m.to.listQueues(ctx)); err != nil {
		return nil, err
	}
	vhosts := slices.DeleteFunc(vhostsOf(m.to.queues), func(name string) bool { return !m.selectsVHost(name) })
	dismiss, err := m.hireMover(ctx, vhosts)
	if err != nil { // the user may have been made all the same
		return nil, errors.Join(err, dismiss())
	} else if len(vhosts) == 0 {
		return dismiss, nil
	}
	presence, err := m.to.connect(ctx, vhosts[0], m.name)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("the target's queues cannot be reached; name its listener or a user with --to-amqp: %w", err), dismiss())
	}
	leave = func() error { presence.Close(); return dismiss() }
	if err := m.awaitRivals(ctx); err != nil { // one may have started at the same moment
		return nil, errors.Join(err, leave())
	}
	return leave, nil
}

func (m *migration) awaitRivals(ctx context.Context) error {
	isRival := func(c client) bool {
		name := c.Properties.text("connection_name")
		return strings.HasPrefix(name, connectionPrefix) && name != m.name
	}
	tell := sync.OnceFunc(func() { m.say("Waiting for another run to end.") })
	for deadline := time.Now().Add(rivalTime); time.Now().Before(deadline); time.Sleep(rivalTime / 200) {
		if err := m.to.listClients(ctx); err != nil || !slices.ContainsFunc(m.to.clients, isRival) {
			return err
		}
		tell()
	}
	return errors.New("another run of lepus migrate is connected to the target")
}
