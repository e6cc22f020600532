package test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"testing"

	amqp10 "github.com/Azure/go-amqp"
)

// A client10 is one session of go-amqp, which speaks AMQP 1.0. Its lower-case methods fail the test on any error.
type client10 struct {
	*amqp10.Session
	t    *testing.T
	ctx  context.Context
	conn *amqp10.Conn
}

func connect10(t *testing.T) *client10 {
	t.Helper()
	return connect10Over(t, dial(t), amqp10.ConnOptions{})
}

// open10 logs in as the broker's URL says, unless the options have a mechanism.
func open10(t *testing.T, socket net.Conn, options amqp10.ConnOptions) (*client10, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	t.Cleanup(cancel)
	if uri := brokerURI(t); options.SASLType == nil {
		options.SASLType = amqp10.SASLTypePlain(uri.Username, uri.Password)
	}
	conn, err := amqp10.NewConn(ctx, socket, &options)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { _ = conn.Close() })
	session, err := conn.NewSession(ctx, nil)
	return &client10{session, t, ctx, conn}, err
}

func connect10Over(t *testing.T, socket net.Conn, options amqp10.ConnOptions) *client10 {
	t.Helper()
	c, err := open10(t, socket, options)
	check(t, err)
	return c
}

func (o *operator) as10(user, password string) *client10 {
	o.t.Helper()
	return connect10Over(o.t, o.dial(), amqp10.ConnOptions{HostName: "vhost:" + o.vhost, SASLType: amqp10.SASLTypePlain(user, password)})
}

func addressOf(queue string) string { return "/queues/" + queue }

type sender10 struct {
	*amqp10.Sender
	*client10
}

func (c *client10) sender(address string) sender10 {
	c.t.Helper()
	s, err := c.NewSender(c.ctx, address, nil)
	check(c.t, err)
	return sender10{s, c}
}

// outcome sends a message, and returns what became of it.
func (s sender10) outcome(m *amqp10.Message) amqp10.DeliveryState {
	s.t.Helper()
	receipt, err := s.SendWithReceipt(s.ctx, m, nil)
	check(s.t, err)
	state, err := receipt.Wait(s.ctx)
	check(s.t, err)
	return state
}

func (s sender10) sendMessage(m *amqp10.Message) {
	s.t.Helper()
	equal[amqp10.DeliveryState](s.t, "outcome", s.outcome(m), &amqp10.StateAccepted{})
}

func (s sender10) send(bodies ...string) {
	s.t.Helper()
	for _, body := range bodies {
		s.sendMessage(text10(body))
	}
}

func text10(body string) *amqp10.Message { return amqp10.NewMessage([]byte(body)) }

type receiver10 struct {
	*amqp10.Receiver
	*client10
}

func (c *client10) receiver(address string) receiver10 {
	c.t.Helper()
	return c.receiverWith(address, amqp10.ReceiverOptions{Credit: 100})
}

func (c *client10) receiverWith(address string, options amqp10.ReceiverOptions) receiver10 {
	c.t.Helper()
	r, err := c.NewReceiver(c.ctx, address, &options)
	check(c.t, err)
	return receiver10{r, c}
}

func (r receiver10) next() *amqp10.Message {
	r.t.Helper()
	m, err := r.Receive(r.ctx, nil)
	check(r.t, err)
	return m
}

// expect checks the labels of the next messages, and returns the last. A star marks one that was acquired before.
func (r receiver10) expect(labels ...string) (last *amqp10.Message) {
	r.t.Helper()
	for _, want := range labels {
		last = r.next()
		got := string(last.GetData())
		if !last.Header.FirstAcquirer {
			got += "*"
		}
		equal(r.t, "message", got, want)
	}
	return last
}

func (r receiver10) detach() {
	r.t.Helper()
	check(r.t, r.Close(r.ctx))
}

// conditionOf returns the condition of the broker's error.
func conditionOf(err error) string {
	remote, _ := errors.AsType[*amqp10.Error](err)
	if e, ok := errors.AsType[*amqp10.LinkError](err); ok {
		remote = e.RemoteErr
	} else if e, ok := errors.AsType[*amqp10.SessionError](err); ok {
		remote = e.RemoteErr
	} else if e, ok := errors.AsType[*amqp10.ConnError](err); ok {
		remote = e.RemoteErr
	}
	if remote == nil {
		return fmt.Sprint("no condition, but: ", err)
	}
	return string(remote.Condition)
}
