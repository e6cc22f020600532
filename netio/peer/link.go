package peer

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lepusmq/lepus/engine/link"
)

const (
	redialPause = 200 * time.Millisecond
	// knockPause is longer, since a knock only says where this node is.
	knockPause = time.Second
)

// A peer is the link to one node, up or down.
//
// Of each pair, the node that joined later dials, since it is sure to know of the
// other. That one only knocks: it says hello, which tells its address, and hangs up.
type peer struct {
	*Network
	id      link.NodeID
	out     outbox
	address atomic.Pointer[string]
	listed  string // the address in the metadata; the network's lock guards it

	knocked  chan struct{}
	accepted chan *connection
	current  atomic.Pointer[connection]
	trouble  string // that was last logged

	ctx    context.Context
	cancel context.CancelFunc
}

func (n *Network) newPeer(id link.NodeID) *peer {
	p := &peer{Network: n, id: id, knocked: make(chan struct{}, 1), accepted: make(chan *connection)}
	p.out.filled, p.out.open = make(chan struct{}, 1), id == n.self.ID
	p.ctx, p.cancel = context.WithCancel(n.ctx)
	return p
}

func (p *peer) dials() bool { return p.self.ID > p.id }

// take puts a new connection in the place of one that the other end has given up.
func (p *peer) take(c *connection) {
	if old := p.current.Load(); old != nil {
		old.abort()
	}
	select {
	case p.accepted <- c:
	case <-p.ctx.Done():
		c.abort()
	case <-time.After(handshakeTime):
		c.abort()
	}
}

func (p *peer) run() {
	if p.id == p.self.ID {
		p.loopBack()
		return
	}
	for p.ctx.Err() == nil {
		if !p.dials() {
			p.awaitCall()
			continue
		}
		if c, err := p.dial(); err == nil {
			p.serve(c)
		} else {
			p.complain(err)
		}
		pause(p.ctx, redialPause, p.knocked)
	}
}

func (p *peer) awaitCall() {
	ctx, cancel := context.WithCancel(p.ctx)
	var knocking sync.WaitGroup
	knocking.Go(func() {
		for ; ctx.Err() == nil; pause(ctx, knockPause, p.knocked) {
			if address := p.address.Load(); address == nil {
				continue
			} else if c, err := p.options.Key.dial(ctx, *address, p.hello()); err == nil {
				c.abort()
			} else if ctx.Err() == nil {
				p.complain(err)
			}
		}
	})
	var c *connection
	select {
	case c = <-p.accepted:
	case <-p.ctx.Done():
	}
	cancel()
	if knocking.Wait(); c != nil {
		p.serve(c)
	}
}

func (p *peer) dial() (*connection, error) {
	address := p.address.Load()
	if address == nil {
		return nil, errors.New("its address is not known")
	}
	c, err := p.options.Key.dial(p.ctx, *address, p.hello())
	if err == nil && c.other.ID != p.id {
		c.abort()
		return nil, errors.New("another member has its address")
	}
	return c, err
}

func (p *peer) complain(err error) {
	for inner := err; inner != nil; inner = errors.Unwrap(err) {
		err = inner // without the ports, which change with each try
	}
	if err.Error() != p.trouble && p.ctx.Err() == nil {
		p.trouble = err.Error()
		p.options.Log.Info("cannot reach a node", "node", p.id, "cause", err)
	}
}

func (p *peer) serve(c *connection) {
	p.current.Store(c)
	defer context.AfterFunc(p.ctx, c.abort)()
	c.socket.patience, p.trouble = p.options.Timeout, ""
	c.socket.buffer()
	p.out.reset(true)
	p.options.Log.Info("linked with a node", "node", p.id, "address", c.other.Address)
	p.announce(true)

	var writing sync.WaitGroup
	var writeErr error
	ended := make(chan struct{})
	writing.Go(func() {
		writeErr = p.out.writeTo(c, p.options.Compress, p.options.Timeout/heartbeatsInTimeout, ended)
		c.abort()
	})
	err := readFrom(c, c.other.Compress, p.deliver)
	c.abort()
	close(ended)
	if writing.Wait(); errors.Is(err, net.ErrClosed) && writeErr != nil {
		err = writeErr
	}

	p.out.reset(false)
	p.current.Store(nil)
	if p.announce(false); p.ctx.Err() == nil {
		p.options.Log.Warn("lost the link with a node", "node", p.id, "address", c.other.Address, "cause", err)
	}
}

func (p *peer) announce(up bool) {
	for _, r := range p.receivers {
		if r != nil {
			r.Linked(p.id, up)
		}
	}
}

func (p *peer) deliver(topic link.Topic, payload []byte) {
	if r := p.receivers[topic]; r != nil {
		r.Receive(p.id, payload)
	}
}

// loopBack is the link of a node with itself.
func (p *peer) loopBack() {
	p.announce(true)
	var taken [link.Topics]run
	for {
		select {
		case <-p.ctx.Done():
			return
		case <-p.out.filled:
		}
		_ = p.out.take(&taken) // it cannot fall behind for long, and is never cut
		for topic := range taken {
			for !taken[topic].isDone() {
				payload := taken[topic].pop()
				p.out.backlog[topic].Add(-int64(len(payload)))
				p.deliver(link.Topic(topic), payload)
			}
		}
	}
}
