package test

import (
	"bufio"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/gobwas/ws"

	"github.com/lepusmq/lepus/netio/certs/certstest"
)

// A webSocket is a client's end of one, as a stream: each write is a binary message.
type webSocket struct {
	net.Conn
	t           *testing.T
	frames      io.Reader
	subprotocol string
	unread      []byte
}

// upgrade asks for a WebSocket, and returns the status of the answer.
func upgrade(t *testing.T, socket net.Conn, path string, header http.Header, subprotocols ...string) (*webSocket, int) {
	t.Helper()
	dialer := ws.Dialer{Protocols: subprotocols, Header: ws.HandshakeHeaderHTTP(header)}
	early, agreed, err := dialer.Upgrade(socket, &url.URL{Host: "localhost", Path: path})
	if status, ok := errors.AsType[ws.StatusError](err); ok {
		return nil, int(status)
	}
	check(t, err)
	if early == nil {
		early = bufio.NewReader(socket)
	}
	return &webSocket{Conn: socket, t: t, frames: early, subprotocol: agreed.Protocol}, http.StatusSwitchingProtocols
}

func webSocketOver(t *testing.T, socket net.Conn, header http.Header, subprotocols ...string) *webSocket {
	t.Helper()
	w, status := upgrade(t, socket, "/ws", header, subprotocols...)
	equal(t, "status", status, http.StatusSwitchingProtocols)
	return w
}

func dialWebSTOMP(t *testing.T) (*webSocket, *stompClient) {
	t.Helper()
	w := webSocketOver(t, dialAddress(t, "tcp", addresses["http/web-stomp"]), nil, "v12.stomp")
	return w, stompOver(t, w)
}

func masked(op ws.OpCode, fin bool, payload string) []byte {
	return ws.MustCompileFrame(ws.MaskFrame(ws.NewFrame(op, fin, []byte(payload))))
}

func (w *webSocket) Write(b []byte) (int, error) {
	return len(b), errorOf(w.Conn.Write(masked(ws.OpBinary, true, string(b))))
}

func (w *webSocket) readFrame() (f ws.Frame, err error) {
	if f.Header, err = ws.ReadHeader(w.frames); err == nil {
		f.Payload = make([]byte, f.Header.Length)
		_, err = io.ReadFull(w.frames, f.Payload)
	}
	return f, err
}

func (w *webSocket) Read(b []byte) (int, error) {
	for len(w.unread) == 0 {
		f, err := w.readFrame()
		if err != nil {
			return 0, err
		} else if f.Header.OpCode == ws.OpClose {
			return 0, io.EOF
		}
		w.unread = f.Payload
	}
	n := copy(b, w.unread)
	w.unread = w.unread[n:]
	return n, nil
}

func (w *webSocket) writeFrames(frames ...[]byte) {
	w.t.Helper()
	for _, frame := range frames {
		check(w.t, errorOf(w.Conn.Write(frame)))
	}
}

func (w *webSocket) next(op ws.OpCode) string {
	w.t.Helper()
	f, err := w.readFrame()
	check(w.t, err)
	equal(w.t, fmt.Sprintf("the type and the end of %.40q", f.Payload), []any{f.Header.OpCode, f.Header.Fin}, []any{op, true})
	return string(f.Payload)
}

func (w *webSocket) closedWith(want ws.StatusCode) {
	w.t.Helper()
	status, _ := ws.ParseCloseFrameData([]byte(w.next(ws.OpClose)))
	equal(w.t, "status", status, want)
}

func TestWebSocketsNegotiateASubprotocol(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ listener, path, offer, want string }{
		{"http/web-stomp", "/ws", "v10.stomp v12.stomp v11.stomp", "101 v12.stomp"},
		{"http/web-stomp", "/ws", "", "101 "},
		{"http/web-stomp", "/ws", "chat", "101 "},
		{"http/web-stomp", "/stomp", "v12.stomp", "404"},
		{"http/web-mqtt", "/ws", "chat mqtt", "101 mqtt"},
		{"http/web-mqtt", "/ws", "mqttv3.1", "101 mqttv3.1"},
		{"http/web-mqtt", "/ws", "chat", "400"},
		{"http/web-mqtt", "/ws", "", "400"},
	} {
		w, status := upgrade(t, dialAddress(t, "tcp", addresses[test.listener]), test.path, nil, strings.Fields(test.offer)...)
		got := fmt.Sprint(status)
		if w != nil {
			got += " " + w.subprotocol
		}
		equal(t, fmt.Sprint(test), got, test.want)
	}
}

func TestEachSTOMPFrameIsOneWebSocketMessage(t *testing.T) {
	t.Parallel()
	bodies := []string{"", "é", strings.Repeat("m", 1000), strings.Repeat("é", 100_000), "last"}
	w, c := dialWebSTOMP(t)
	c.logIn().write("SUBSCRIBE", "", "id:s", "destination:/amq/queue/"+newQueue(t, bodies...))
	for _, body := range bodies {
		text := w.next(ws.OpText)
		equal(t, "a whole frame", strings.HasPrefix(text, "MESSAGE\n") && strings.HasSuffix(text, "\n\n"+body+"\x00\n") && strings.Count(text, "\x00") == 1, true)
	}
	for _, body := range []string{"\xff", strings.Repeat("\xff", 20_000)} {
		c.write("SUBSCRIBE", "", fmt.Sprint("id:", len(body)), "destination:/amq/queue/"+newQueue(t, body))
		w.next(departure[ws.OpCode]{ws.OpBinary, ws.OpText}.want())
	}
}

func TestWebSocketMessagesMayBeFragmentedAroundPings(t *testing.T) {
	t.Parallel()
	w, c := dialWebSTOMP(t)
	queue := newQueue(t)
	send := func(body string) string { return stompText("SEND", body, "destination:/amq/queue/"+queue) }
	c.logIn()
	text := send("é") + send("2")
	cut := strings.Index(text, "é") + 1
	w.writeFrames(masked(ws.OpText, false, text[:cut]), masked(ws.OpPing, true, "there?"))
	equal(t, "pong", w.next(ws.OpPong), "there?")
	w.writeFrames(masked(ws.OpContinuation, false, ""), masked(ws.OpPong, true, ""), masked(ws.OpContinuation, true, text[cut:len(text)-1]))
	for _, b := range masked(ws.OpBinary, true, "\x00") {
		w.writeFrames([]byte{b})
	}
	large := strings.Repeat("x", 1<<20)
	c.writeText(send(large))
	connect(t).consume(queue, noAck).expect("é", "2", large)
}

func TestAWebSocketsCloseFollowsWhatCameBeforeIt(t *testing.T) {
	t.Parallel()
	w, c := dialWebSTOMP(t)
	held, sent, other := newQueue(t, "held"), newName(t), connect(t)
	c.logIn().subscribe("s", "/amq/queue/"+held, "ack:client")
	c.expect("held")
	// Declaring a durable queue pauses the input, with the rest of this in it.
	send := masked(ws.OpText, true, stompText("SEND", "last words", "destination:/queue/"+sent))
	w.writeFrames(append(send, masked(ws.OpClose, true, "\x03\xe8")...))
	w.closedWith(ws.StatusNormalClosure)
	other.consume(held, noAck).expect("held*")
	eventually(t, "the queue exists", func() bool { return other.hasQueue(sent) }, true)
	other.consume(sent, noAck).expect("last words")
}

func TestBadWebSocketFramesEndTheConnection(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		frame []byte
		want  ws.StatusCode
	}{
		"not masked":        {ws.MustCompileFrame(ws.NewTextFrame([]byte("\n"))), ws.StatusProtocolError},
		"a reserved type":   {masked(3, true, ""), ws.StatusProtocolError},
		"a stray fragment":  {masked(ws.OpContinuation, true, "\n"), ws.StatusProtocolError},
		"a fragmented ping": {masked(ws.OpPing, false, ""), ws.StatusProtocolError},
		"a long ping":       {masked(ws.OpPing, true, strings.Repeat("x", 126)), ws.StatusProtocolError},
		"not UTF-8":         {masked(ws.OpText, true, "\xff"), ws.StatusInvalidFramePayloadData},
	} {
		run(t, name, func(t *testing.T) {
			w, _ := dialWebSTOMP(t)
			w.writeFrames(test.frame)
			w.closedWith(test.want)
		})
	}
}

func TestAPageFromElsewhereCannotLogInAsALoopbackUser(t *testing.T) {
	t.Parallel()
	o := operateEveryProtocol(t)
	user := o.addUser(everything)
	from := func(origin string) *stompClient {
		return stompOver(t, webSocketOver(t, dialAddress(t, "tcp", o.addressOf("http/web-stomp")), http.Header{"Origin": {origin}}))
	}
	for _, origin := range []string{"http://localhost:8000", "https://app.localhost", "http://127.0.0.1", "http://[::1]:3000"} {
		from(origin).logIn("login:guest", "passcode:guest")
	}
	for _, origin := range []string{"https://example.com", "null", "http://localhost.example.com", "http://127.0.0.1.example.com:15674"} {
		from(origin).logIn("login:"+user, "passcode:"+password, "host:"+o.vhost)
		c := from(origin)
		c.write("CONNECT", "")
		c.await(departure[string]{"ERROR", "CONNECTED"}.want())
	}
}

func TestWebSocketSettings(t *testing.T) {
	t.Parallel()
	o := operateOwn(t, "", everyProtocol(settings{
		"web_stomp.ws_path": "/a/b", "web_stomp.ws_frame": "binary", "web_stomp.use_http_auth": "true",
		"web_stomp.ws_opts.max_frame_size": "200", "web_stomp.allow_origins.1": "https://App.example.com",
	}))
	user := o.addUser(everything)
	header := http.Header{"Authorization": {"Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))}}
	from := func(origin string) (*webSocket, int) {
		header.Set("Origin", origin)
		return upgrade(t, dialAddress(t, "tcp", o.addressOf("http/web-stomp")), "/a/b", header)
	}
	_, status := from("https://example.com")
	equal(t, "another origin", status, http.StatusForbidden)
	w, _ := from("https://app.example.com")
	c := stompOver(t, w).logIn("login:guest", "passcode:wrong", "host:"+o.vhost)
	c.write("SEND", "", "destination:/topic/a", "user-id:"+user, "receipt:r")
	equal(t, "answer", w.next(ws.OpBinary), "RECEIPT\nreceipt-id:r\n\n\x00\n")
	eventually(t, "connections", func() int { return len(o.list("connections")) }, 1)
	equal(t, "protocol", o.list("connections")[0]["protocol"], "Web STOMP 1.2")
	w.writeFrames(masked(ws.OpBinary, false, strings.Repeat("\n", 200)), masked(ws.OpContinuation, true, "\n"))
	w.closedWith(ws.StatusMessageTooBig)
}

func TestAWebSocketRunsUnderTLSBehindAProxyUntilTheBrokerStops(t *testing.T) {
	t.Parallel()
	root := certstest.Root(t)
	server := root.Issue("server")
	broker := startOwnBroker(t, settings{
		"web_stomp.ssl.ip": "127.0.0.1", "web_stomp.ssl.port": "0", "web_stomp.proxy_protocol": "true",
		"web_stomp.ssl.certfile": server.CertFile(), "web_stomp.ssl.keyfile": server.KeyFile(),
	})
	from := func(peer string) *webSocket {
		socket := dialAddress(t, "tcp", broker.AddrsOf("https/web-stomp")[0].String())
		check(t, errorOf(fmt.Fprintf(socket, "PROXY TCP4 %s 127.0.0.1 1000 443\r\n", peer)))
		return webSocketOver(t, tls.Client(socket, root.Client(nil)), nil)
	}
	far := stompOver(t, from("192.0.2.1"))
	far.write("CONNECT", "")
	far.ended("Bad CONNECT", "Access refused for user 'guest'")

	w := from("127.0.0.1")
	c, bodies := stompOver(t, w).logIn(), append(numbers(1, 50), strings.Repeat("x", 2<<20), "last")
	c.send("/queue/q", bodies...)
	c.subscribe("s", "/queue/q")
	c.expect(bodies...)
	stopped := make(chan error, 1)
	go func() { stopped <- broker.Close() }()
	equal(t, "error", c.refusal(), stompError{"connection_forced", "CONNECTION_FORCED - broker forced connection closure with reason 'shutdown'"})
	w.closedWith(ws.StatusGoingAway)
	check(t, w.Close())
	check(t, receive(t, "the end of Close", stopped))
}

func TestAStalledWebSocketLeavesMostMessagesToOthers(t *testing.T) {
	t.Parallel()
	if isRabbitMQ {
		t.Skip("RabbitMQ sends them all")
	}
	w, c := dialWebSTOMP(t)
	check(t, w.Conn.(*net.TCPConn).SetReadBuffer(256<<10))
	queue, other := newQueue(t), connect(t)
	c.logIn().subscribe("s", "/amq/queue/"+queue)
	other.flood(queue)
	ready := other.counts(queue).Messages
	equal(t, fmt.Sprint(ready, " messages wait"), ready > floodMessages/2, true)
	for n := range floodMessages {
		equal(t, "message", floodNumber([]byte(c.await("MESSAGE").body)), n)
	}
}
