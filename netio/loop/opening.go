package loop

import (
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/lepusmq/lepus/codec/proxy"
)

// An opening is the handler of a connection until its protocol may start: it
// takes the PROXY header, and then the TLS handshake, where the listener has them.
type opening struct {
	conn       *Conn
	wantsProxy bool
	handshake  *handshake // nil until the client has begun one
}

// proxied is what a PROXY header said. The addresses are nil if it had none.
type proxied struct{ peer, local *net.TCPAddr }

func newOpening(c *Conn) *opening {
	settings := &c.loop.group.settings
	if c.listener.tls != nil {
		c.CloseAfter(settings.TLSHandshakeTimeout)
	} else {
		c.CloseAfter(settings.HandshakeTimeout)
	}
	return &opening{conn: c, wantsProxy: c.listener.service.ProxyProtocol}
}

func (o *opening) Input(b []byte) (used int, pause bool) {
	c := o.conn
	if o.wantsProxy {
		header, size, err := proxy.Parse(b)
		if err != nil {
			o.refuse(err)
		}
		if size == 0 {
			return 0, false
		}
		o.wantsProxy, c.proxied, c.readBytes = false, new(proxied), c.readBytes-size
		if header.Source.IsValid() {
			*c.proxied = proxied{net.TCPAddrFromAddrPort(header.Source), net.TCPAddrFromAddrPort(header.Destination)}
		}
		if c.listener.tls == nil {
			o.end()
		}
		used, pause = c.handler.Input(b[size:])
		return size + used, pause
	}
	if o.handshake == nil {
		if len(b) == 0 {
			return 0, false
		}
		o.handshake = newHandshake(o)
	}
	return o.handshake.offer(b)
}

// end hands the connection to its protocol.
func (o *opening) end() {
	c := o.conn
	c.loop.shard.Stop(&c.deadline)
	c.startProtocol()
}

func (o *opening) refuse(cause error) {
	o.warn(cause)
	o.conn.Close()
}

func (o *opening) warn(cause error) {
	const what = "a connection failed to open"
	if c := o.conn; c.MayWarn(what) {
		// The cause may quote a certificate.
		c.loop.group.log.Warn(what, "listener", c.listener.Addr.String(), "peer", c.Peer().String(), "error", fmt.Sprintf("%.1000s", cause))
	}
}

func (*opening) Flushing() {}
func (*opening) Drained()  {}

func (o *opening) Stopping() {
	o.conn.Close()
	o.conn.CloseAfter(0)
}

func (o *opening) Closed(cause error) {
	if o.handshake != nil {
		o.handshake.abandon()
	}
	switch timedOut := errors.Is(cause, os.ErrDeadlineExceeded); {
	case timedOut && o.wantsProxy:
		o.warn(errors.New("the PROXY protocol header did not come in time"))
	case timedOut:
		o.warn(errors.New("the TLS handshake timed out"))
	case cause != nil && o.handshake != nil: // a health check hangs up before it has begun
		o.warn(fmt.Errorf("the client left during the TLS handshake: %w", cause))
	}
}
