package loop

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"time"
	"unicode/utf8"

	"github.com/gobwas/ws"

	"github.com/lepusmq/lepus/codec/websocket"
)

// An upgrade is the handler of a connection until its request for a WebSocket has come.
type upgrade struct{ opening }

func newUpgrade(c *Conn) *upgrade {
	c.CloseAfter(cmp.Or(c.listener.service.WebSocket.RequestTimeout, c.loop.group.settings.HandshakeTimeout))
	return &upgrade{opening{conn: c}}
}

func (u *upgrade) Input(b []byte) (used int, pause bool) {
	c, s := u.conn, u.conn.listener.service.WebSocket
	terms := websocket.Terms{
		Path: s.Path, Subprotocols: s.Subprotocols, NeedsSubprotocol: s.NeedsSubprotocol, Origins: s.Origins,
		MostHeaders: s.MostHeaders, MostNameBytes: s.MostNameBytes, MostValueBytes: s.MostValueBytes, MostLineBytes: s.MostLineBytes,
	}
	request, size, response, err := terms.Upgrade(b)
	if err != nil {
		c.Commit(append(c.Buffer(len(response)), response...))
		u.refuse(err)
	}
	if err != nil || size == 0 {
		return 0, false
	}
	c.loop.shard.Stop(&c.deadline)
	w := &webSocket{conn: c, request: request, status: ws.StatusNormalClosure}
	w.decoder = websocket.Decoder{TakesText: s.TakesText, MaxMessageBytes: int64(s.MaxFrameBytes), Ping: w.pong}
	w.write(response)
	c.WantFlush()
	c.web, c.handler = w, w
	w.Handler = c.listener.protocol(c)
	used, pause = w.Input(b[size:])
	return size + used, pause
}

func (u *upgrade) Closed(cause error) {
	if errors.Is(cause, os.ErrDeadlineExceeded) {
		u.warn(errors.New("the request for a WebSocket did not come in time"))
	}
}

// A webSocket stands between a connection and its protocol's handler, which reads and
// writes a stream as on any other. What the handler writes is wrapped from the connection's
// output into framed, and goes on from there to TLS or the kernel.
type webSocket struct {
	Handler
	conn    *Conn
	request websocket.Request

	decoder   websocket.Decoder
	unwrapped int            // at the start of the input that the connection keeps
	over      *websocket.End // takes effect when the handler has had all that came before

	framed    output
	delimited bool // the handler says where its messages end
	status    ws.StatusCode
	saidClose bool
	left      bool // the handler has had its last call
}

// IsWebSocket reports whether the connection is one.
func (c *Conn) IsWebSocket() bool { return c.web != nil }

// IdleTimeout returns how long the listener lets a client be silent, or zero if it leaves that to the protocol.
func (c *Conn) IdleTimeout() time.Duration {
	if c.web == nil {
		return 0
	}
	return c.listener.service.WebSocket.IdleTimeout
}

// HTTPLogin returns the credentials in the request for a WebSocket, and whether the listener wants them used.
func (c *Conn) HTTPLogin() (user, password string, wanted bool) {
	if c.web == nil || !c.listener.service.WebSocket.HTTPAuth {
		return "", "", false
	}
	return c.web.request.User, c.web.request.Password, true
}

// EndMessage says that the output ends with a whole frame of the protocol. A WebSocket ends
// a message there. For a protocol that never says so, it ends one wherever it writes.
func (c *Conn) EndMessage() {
	if c.web != nil {
		c.web.endMessage()
	}
}

func (w *webSocket) Input(b []byte) (used int, pause bool) {
	end, rest := w.unwrapped, len(b)
	if w.over == nil {
		if end, rest, w.over = w.decoder.Decode(b, end); w.over != nil {
			rest = len(b)
		}
	}
	used, pause = w.Handler.Input(b[:end])
	if w.unwrapped = end - used; rest != end {
		copy(b[rest-w.unwrapped:], b[used:end])
	}
	if w.over != nil && !pause && !w.conn.closing {
		w.Flushing()
		w.status = w.over.Status
		w.Closed(cmp.Or(w.over.Fault, io.EOF))
		w.conn.Close()
	}
	return rest - w.unwrapped, pause
}

func (w *webSocket) Flushing() {
	if !w.left {
		w.Handler.Flushing()
	}
}

func (w *webSocket) Drained() {
	if !w.left {
		w.Handler.Drained()
	}
}

func (w *webSocket) Stopping() {
	if !w.left {
		w.status = ws.StatusGoingAway
		w.Handler.Stopping()
	}
}

func (w *webSocket) Closed(cause error) {
	if !w.left {
		w.left = true
		w.Handler.Closed(cause)
	}
}

// pong leaves a client that does not read without an answer, which bounds what pings can pile up.
func (w *webSocket) pong(payload []byte) {
	if !w.conn.Congested() {
		w.control(ws.OpPong, payload)
		w.conn.WantFlush()
	}
}

func (w *webSocket) control(op ws.OpCode, payload []byte) {
	w.writeHeader(op, len(payload))
	w.write(payload)
}

func (w *webSocket) writeHeader(op ws.OpCode, size int) {
	var header [websocket.MaxHeaderBytes]byte
	w.write(websocket.AppendHeader(header[:0], op, size))
}

func (w *webSocket) write(b []byte) {
	o := &w.framed
	if cap(o.own)-len(o.own) < len(b) {
		o.grow(w.conn.loop, len(b), w.conn.lastFlushBytes)
	}
	o.own = append(o.own, b...)
}

func (w *webSocket) endMessage() {
	w.delimited = true
	w.conn.output.redeem(w.conn.loop)
	if w.wrap(); w.framed.size() >= earlyBytes {
		w.conn.flushEarly()
	}
}

// wrap makes a message of the connection's output. Shared bodies stay shared.
func (w *webSocket) wrap() {
	l, o, op := w.conn.loop, &w.conn.output, ws.OpBinary
	if o.size() == 0 || w.saidClose {
		return
	}
	if w.conn.listener.service.WebSocket.SendsText && o.isText() {
		op = ws.OpText
	}
	for w.writeHeader(op, o.size()); o.size() > 0; {
		b := o.first()
		if o.parts.Len() > 0 && o.parts.At(0).ownBefore == 0 {
			w.framed.share(b, o.parts.At(0).owner)
		} else {
			w.write(b)
		}
		o.advance(l, len(b))
	}
	o.own, o.written, o.placed = o.own[:0], 0, 0
}

// isText reports whether each stretch of an output is UTF-8.
func (o *output) isText() bool {
	own := o.own[o.written:]
	for i := range o.parts.Len() {
		p := o.parts.At(i)
		if !utf8.Valid(own[:p.ownBefore]) || !utf8.Valid(p.data) {
			return false
		}
		own = own[p.ownBefore:]
	}
	return utf8.Valid(own)
}

// outgoing returns all that there is to send, with a Close frame after it if it is the last.
func (w *webSocket) outgoing(last bool) *output {
	w.wrap()
	if w.conn.output.discard(w.conn.loop); last && !w.saidClose {
		w.saidClose = true
		w.control(ws.OpClose, binary.BigEndian.AppendUint16(nil, uint16(w.status)))
	}
	return &w.framed
}
