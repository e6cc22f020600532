package test

import (
	"bufio"
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// A stompClient writes frames as a test spells them, escapes and all. It shares no code with the broker.
type stompClient struct {
	t      *testing.T
	socket net.Conn
	reader *bufio.Reader
	early  []stompFrame // messages that came while it awaited a receipt
}

// A stompFrame has its headers as they were on the wire.
type stompFrame struct {
	command string
	headers stompHeaders
	body    string
}

type stompHeaders = map[string]string

func stompOver(t *testing.T, socket net.Conn) *stompClient {
	return &stompClient{t: t, socket: socket, reader: bufio.NewReader(socket)}
}

func dialSTOMP(t *testing.T) *stompClient {
	t.Helper()
	return stompOver(t, dialAddress(t, "tcp", addresses["stomp"]))
}

// connectSTOMP logs in as the default user, under 1.2.
func connectSTOMP(t *testing.T) *stompClient {
	t.Helper()
	return dialSTOMP(t).logIn()
}

// addressOf returns the host and port of a listener.
func (o *operator) addressOf(listener string) string {
	if o.broker == nil {
		return addresses[listener]
	}
	return o.broker.AddrsOf(listener)[0].String()
}

// operateEveryProtocol is [operate] for a test of another protocol than AMQP.
func operateEveryProtocol(t *testing.T) *operator {
	t.Helper()
	if isExternal {
		return operate(t)
	}
	return operateOwn(t, "", everyProtocol(nil))
}

func (o *operator) dialSTOMP() *stompClient {
	o.t.Helper()
	return stompOver(o.t, dialAddress(o.t, "tcp", o.addressOf("stomp")))
}

func (o *operator) stompAs(user string) *stompClient {
	o.t.Helper()
	return o.dialSTOMP().logIn("login:"+user, "passcode:"+password, "host:"+o.vhost)
}

func (b ownBroker) dialSTOMP() *stompClient {
	b.t.Helper()
	return stompOver(b.t, dialAddress(b.t, "tcp", b.AddrsOf("stomp")[0].String()))
}

func (c *stompClient) logIn(headers ...string) *stompClient {
	c.t.Helper()
	c.write("CONNECT", "", append(headers, "accept-version:1.2")...)
	c.await("CONNECTED")
	return c
}

func stompText(command, body string, headers ...string) string {
	return strings.Join(append([]string{command}, headers...), "\n") + "\n\n" + body + "\x00"
}

func (c *stompClient) writeText(text string) {
	c.t.Helper()
	check(c.t, errorOf(io.WriteString(c.socket, text)))
}

func (c *stompClient) write(command, body string, headers ...string) {
	c.t.Helper()
	c.writeText(stompText(command, body, headers...))
}

// read returns the next frame, or one with the command "closed".
func (c *stompClient) read() stompFrame {
	c.t.Helper()
	f := stompFrame{headers: stompHeaders{}}
	for {
		line, err := c.reader.ReadString('\n')
		if f.command == "" && (errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)) {
			return stompFrame{command: "closed"}
		}
		check(c.t, err)
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		if f.command == "" {
			f.command = name
		} else if line == "\n" {
			break
		} else if _, repeated := f.headers[name]; repeated {
			c.t.Fatalf("%s has the header %q twice", f.command, name)
		} else {
			f.headers[name] = value
		}
	}
	size, _ := strconv.Atoi(f.headers["content-length"])
	body := make([]byte, size+1)
	check(c.t, errorOf(io.ReadFull(c.reader, body)))
	equal(c.t, "the end of a frame", body[size], 0)
	f.body = string(body[:size])
	return f
}

// await returns the next frame that has a command. Only messages may come before it.
func (c *stompClient) await(command string) stompFrame {
	c.t.Helper()
	if command == "MESSAGE" && len(c.early) > 0 {
		f := c.early[0]
		c.early = c.early[1:]
		return f
	}
	for {
		switch f := c.read(); f.command {
		case command:
			return f
		case "MESSAGE":
			c.early = append(c.early, f)
		default:
			c.t.Fatalf("got %+.200v, want %s", f, command)
		}
	}
}

// call writes a frame and awaits its receipt.
func (c *stompClient) call(command, body string, headers ...string) {
	c.t.Helper()
	c.write(command, body, append(headers, "receipt:r")...)
	equal(c.t, "receipt", c.await("RECEIPT").headers["receipt-id"], "r")
}

func (c *stompClient) send(destination string, bodies ...string) {
	c.t.Helper()
	for _, body := range bodies {
		c.call("SEND", body, "destination:"+destination)
	}
}

func (c *stompClient) subscribe(id, destination string, headers ...string) {
	c.t.Helper()
	c.call("SUBSCRIBE", "", append(headers, "id:"+id, "destination:"+destination)...)
}

// expect checks the labels of the next messages, and returns them.
func (c *stompClient) expect(labels ...string) (messages []stompFrame) {
	c.t.Helper()
	for _, want := range labels {
		f := c.await("MESSAGE")
		if messages = append(messages, f); f.headers["redelivered"] == "true" {
			f.body += "*"
		}
		equal(c.t, "message", f.body, want)
	}
	return messages
}

func (c *stompClient) settle(command string, message stompFrame, headers ...string) {
	c.t.Helper()
	c.call(command, "", append(headers, "id:"+message.headers["ack"])...)
}

func (c *stompClient) disconnect() {
	c.t.Helper()
	c.call("DISCONNECT", "")
	c.await("closed")
}

// A stompError is the message and the body of an ERROR.
type stompError struct{ message, detail string }

func (c *stompClient) refusal() stompError {
	c.t.Helper()
	f := c.await("ERROR")
	return stompError{f.headers["message"], f.body}
}

// ended checks the ERROR with which the broker closes the connection.
func (c *stompClient) ended(message, detail string) {
	c.t.Helper()
	equal(c.t, "error", c.refusal(), stompError{message, detail})
	c.await("closed")
}
