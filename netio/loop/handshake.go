package loop

import (
	"bytes"
	"container/list"
	"crypto/tls"
	"io"
	"net"

	"github.com/lepusmq/lepus/codec/tlspipe"
)

// handshakesOnLoop may be under way at once, if there is the memory. More wait their turn, without a goroutine.
const handshakesOnLoop = 1024

// handshakes are those of one loop.
type handshakes struct {
	underWay int
	waiting  list.List
}

// A handshake is the TLS handshake of one connection. It runs on a goroutine, since
// it takes up to milliseconds and crypto/tls cannot suspend it. The loop still
// does the I/O, and the two take turns: the loop hands over input and pauses, and the
// goroutine posts its output back when it needs more.
type handshake struct {
	*opening
	input chan []byte   // holds what the goroutine has asked for
	ended chan struct{} // closed with the connection

	// The loop's.
	place  *list.Element // among those that wait
	hungry bool          // the goroutine needs input

	// The goroutine's.
	output    []byte
	computing bool // it has a place in Group.computing
}

func newHandshake(o *opening) *handshake {
	h := &handshake{opening: o, input: make(chan []byte, 1), ended: make(chan struct{})}
	l := o.conn.loop
	h.place = l.handshakes.waiting.PushBack(h)
	l.admitHandshake()
	return h
}

func (l *loop) admitHandshake() {
	all := &l.handshakes
	if all.underWay < min(handshakesOnLoop, l.mostHeldBytes/handshakeBytes) && all.waiting.Len() > 0 {
		h := all.waiting.Remove(all.waiting.Front()).(*handshake)
		all.underWay, h.place = all.underWay+1, nil
		l.group.connections.Go(h.run) // so the loops outlive it
	}
}

func (h *handshake) offer(b []byte) (used int, pause bool) {
	if !h.hungry || len(b) == 0 {
		return 0, !h.hungry
	}
	h.hungry = false
	h.input <- bytes.Clone(b)
	return len(b), true
}

func (h *handshake) abandon() {
	if close(h.ended); h.place != nil {
		h.conn.loop.handshakes.waiting.Remove(h.place)
	}
}

func (h *handshake) run() {
	c := h.conn
	r := &records{pipe: tlspipe.Pipe{Await: h.await, Output: func(b []byte) error {
		h.output = append(h.output, b...)
		return nil
	}}}
	r.tls = tls.Server(&r.pipe, c.listener.tls)
	err := r.tls.Handshake()
	var early []byte // came together with the end of the handshake
	var earlyErr error
	if err == nil {
		r.state, r.pipe.Await = r.tls.ConnectionState(), nil
		if early, earlyErr = io.ReadAll(r.tls); earlyErr == nil {
			earlyErr = io.EOF
		}
	}
	h.yield(func() {
		if err != nil {
			h.refuse(err)
			return
		}
		c.secure(r, early, earlyErr)
		h.end()
	})
	c.loop.shard.Post(func() {
		c.loop.handshakes.underWay--
		c.loop.admitHandshake()
	})
}

// await returns more input. A slow client holds no place among those that compute.
func (h *handshake) await() ([]byte, error) {
	h.yield(func() { h.hungry = true })
	select {
	case b := <-h.input:
		select {
		case h.conn.loop.group.computing <- struct{}{}:
			h.computing = true
			return b, nil
		case <-h.ended:
		}
	case <-h.ended:
	}
	return nil, net.ErrClosed
}

// yield has the loop send the output, call then and resume, unless the connection is over.
func (h *handshake) yield(then func()) {
	c, output := h.conn, h.output
	if h.output = nil; h.computing {
		h.computing = false
		<-c.loop.group.computing
	}
	c.loop.shard.Post(func() {
		if !c.closed && !c.closing {
			c.Commit(append(c.Buffer(len(output)), output...))
			then()
			c.Resume()
		}
	})
}
