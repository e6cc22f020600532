package peer

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/time/rate"
)

// After the handshake of TLS, each end sends a hello, the caller first. A call then
// has a request and a reply. Each of these is 4 bytes of size, big-endian, and the bytes.
const (
	protocolVersion = 1
	mostHelloBytes  = 4 << 10

	handshakeTime = 5 * time.Second
	// callTime is how long a call may be silent.
	callTime = time.Minute
	// mostStrangers bounds the connections that have yet to show the key.
	mostStrangers = 256
	acceptPause   = 100 * time.Millisecond
)

var errStarting = errors.New("the node that was called is starting, or is in no cluster")

type hello struct {
	Version int `json:"version"`
	// Identity is empty for a call.
	Identity
	Compress bool   `json:"compress,omitempty"`
	Refusal  string `json:"refusal,omitempty"`
}

// A connection has been through both handshakes.
type connection struct {
	*tls.Conn
	socket *socket
	other  hello
}

// abort waits for nothing, and the reset reaches a node whose own packets are being lost.
func (c *connection) abort() {
	_ = c.socket.SetLinger(0)
	_ = c.socket.Close()
}

// Flush hands the kernel what has been written to a link.
func (c *connection) Flush() error { return c.socket.flush() }

func (c *connection) put(b []byte) error {
	_, err := c.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(b))), b...))
	return err
}

func (c *connection) take(most uint32) ([]byte, error) {
	var size uint32
	if err := binary.Read(c, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size > most {
		return nil, fmt.Errorf("%d bytes are more than the %d that may come at once", size, most)
	}
	b := make([]byte, size)
	_, err := io.ReadFull(c, b)
	return b, err
}

func (c *connection) putHello(h hello) error {
	h.Version = protocolVersion
	text, _ := json.Marshal(h) // strings and numbers
	return c.put(text)
}

func (c *connection) takeHello() error {
	text, err := c.take(mostHelloBytes)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, &c.other)
}

func (k *Key) dial(ctx context.Context, address string, own hello) (*connection, error) {
	raw, err := connect(ctx, address)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTime)
	defer cancel()
	c := &connection{socket: newSocket(raw)}
	c.Conn = tls.Client(c.socket, k.config)
	defer context.AfterFunc(ctx, c.abort)()
	if err = c.putHello(own); err == nil {
		err = c.takeHello()
	}
	if err == nil && c.other.Refusal != "" {
		err = errors.New(c.other.Refusal)
	}
	if err != nil {
		c.abort()
		return nil, err
	}
	return c, nil
}

// Call asks one thing of the node at an address, which need not be of the same cluster.
func (k *Key) Call(ctx context.Context, address string, request []byte) ([]byte, error) {
	c, err := k.dial(ctx, address, hello{})
	if err != nil {
		return nil, err
	}
	defer c.abort()
	defer context.AfterFunc(ctx, c.abort)()
	c.socket.patience = callTime
	if err := c.put(request); err != nil {
		return nil, err
	}
	return c.take(mostPayloadBytes)
}

func (n *Network) accept() {
	strangers, warnings := make(chan struct{}, mostStrangers), rate.Sometimes{Interval: 10 * time.Second}
	for n.ctx.Err() == nil {
		raw, err := n.listener.Accept()
		if err != nil {
			pause(n.ctx, acceptPause, nil) // closed, or out of descriptors
			continue
		}
		c := &connection{socket: newSocket(raw)}
		c.Conn = tls.Server(c.socket, n.options.Key.config)
		select {
		case strangers <- struct{}{}:
		default:
			c.abort()
			continue
		}
		n.running.Go(func() {
			defer context.AfterFunc(n.ctx, c.abort)()
			timer := time.AfterFunc(handshakeTime, c.abort)
			err := c.takeHello()
			timer.Stop()
			if <-strangers; err == nil {
				err = n.greet(c)
			}
			if err != nil {
				_ = c.socket.Close()
			}
			// What hangs up between two messages, as a probe of the port does, has not been refused.
			if err != nil && !errors.Is(err, errStarting) && !errors.Is(err, io.EOF) && n.ctx.Err() == nil {
				warnings.Do(func() { n.options.Log.Warn("refused a node", "address", raw.RemoteAddr().String(), "cause", err) })
			}
		})
	}
}

func (n *Network) greet(c *connection) error {
	if c.other.Version == protocolVersion && c.other.ID == 0 {
		return n.answer(c)
	}
	p, refusal := n.admit(c.other)
	if refusal != nil {
		_ = c.putHello(hello{Refusal: refusal.Error()})
		return refusal
	}
	if err := c.putHello(n.hello()); err != nil {
		return err
	}
	if p.address.Store(&c.other.Address); p.dials() {
		signal(p.knocked)
		return c.socket.Close()
	}
	p.take(c)
	return nil
}

func (n *Network) hello() hello { return hello{Identity: n.self, Compress: n.options.Compress} }

func (n *Network) admit(h hello) (*peer, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case h.Version != protocolVersion:
		return nil, fmt.Errorf("the nodes speak versions %d and %d of the links' protocol", h.Version, protocolVersion)
	case n.lastID == 0:
		return nil, errStarting
	case h.Cluster != n.self.Cluster:
		return nil, errors.New("the nodes are of different clusters")
	case h.ID == n.self.ID:
		return nil, errors.New("two nodes have copies of one data directory, or one has the address of another")
	case h.ID <= n.lastID && (*n.peers.Load())[h.ID] == nil:
		return nil, errors.New("the cluster has forgotten the calling node, which must be reset before it joins again")
	}
	return n.peerLocked(h.ID), nil
}

func (n *Network) answer(c *connection) error {
	if err := c.putHello(hello{}); err != nil {
		return err
	}
	request, err := c.take(mostHelloBytes)
	if err != nil {
		return err
	}
	reply := n.options.Answer(request)
	_ = c.SetWriteDeadline(time.Now().Add(10 * callTime))
	if err := c.put(reply); err != nil {
		return err
	}
	return c.socket.Close()
}

func pause(ctx context.Context, d time.Duration, cutShort <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-cutShort:
	case <-time.After(d):
	}
}
