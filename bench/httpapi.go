package bench

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
)

// httpDriver publishes through the management API, one request at a time on each connection. All else is AMQP.
type httpDriver struct {
	*amqpDriver
	route, header []byte // the same in every delivery
}

func driveHTTP(*run) (driver, error) {
	return nil, unsupported("an http URL serves only http-publish, and needs an amqp URL of the same label before it")
}

func newHTTPDriver(d *amqpDriver) (driver, error) {
	api, err := d.dialer.target.via("http")
	d.publishDialer = newDialer(api, d.options.Timeout)
	return &httpDriver{amqpDriver: d}, err
}

const payloadStart = `"payload":"`

func (d *httpDriver) encode(b []byte, m message) []byte {
	d.route, d.header, _ = d.amqpDriver.parts(d.amqpDriver.encode(nil, m))
	mode := ""
	if d.workload.Persistent {
		mode = `"delivery_mode":2`
	}
	api := d.publishDialer.target
	body := fmt.Sprintf(`{"properties":{%s},"routing_key":%q,"payload_encoding":"base64",%s%s"}`,
		mode, m.key, payloadStart, base64.StdEncoding.EncodeToString(m.body))
	return fmt.Appendf(b, "POST /api/exchanges/%s/%s/publish HTTP/1.1\r\nHost: %s\r\nAuthorization: Basic %s\r\n"+
		"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
		url.PathEscape(d.dialer.target.vhost), d.topology.exchange, api.address(),
		base64.StdEncoding.EncodeToString([]byte(api.user+":"+api.password)), len(body), body)
}

func (d *httpDriver) parts(publish []byte) (route, header []byte, bodyAt int) {
	return d.route, d.header, payloadAt(publish)
}

func payloadAt(publish []byte) int {
	return bytes.Index(publish, []byte(payloadStart)) + len(payloadStart)
}

// encodeID turns the ID that the script has written over the payload's start into base64.
// Its last two bytes share four characters with the body's ninth, which those still hold.
func encodeID(publish []byte, _ uint64) {
	text := publish[payloadAt(publish):][:12]
	var start [idSize + 1]byte
	_, _ = base64.StdEncoding.Decode(start[6:], text[8:]) // it is as encode wrote it
	copy(start[:], text[:idSize])
	base64.StdEncoding.Encode(text, start[:])
}

func (d *httpDriver) publish(_ context.Context, p *publisher) (client, error) {
	p.allowed, p.number = 1, encodeID
	return &httpClient{publisher: p}, nil
}

// An httpClient takes each answer as a confirm.
type httpClient struct {
	*publisher
	reader bufio.Reader
}

func (c *httpClient) parse() error {
	input := bytes.NewReader(c.in[c.parsed:])
	if !bytes.Contains(c.in[c.parsed:], []byte("\r\n\r\n")) {
		return nil
	}
	c.reader.Reset(input)
	response, err := http.ReadResponse(&c.reader, nil)
	if err != nil {
		return err
	}
	body, err := io.ReadAll(response.Body)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return nil
	}
	var answer struct{ Routed bool }
	if err != nil || response.StatusCode != http.StatusOK || json.Unmarshal(body, &answer) != nil || !answer.Routed {
		return fmt.Errorf("the broker answered a publish with %q: %.200q", response.Status, body)
	}
	c.parsed = len(c.in) - input.Len() - c.reader.Buffered()
	c.allowed++
	return c.confirm(c.allowed-1, false)
}

func (c *httpClient) leave() { c.shut = true }

func (c *httpClient) close(context.Context) error {
	c.drop()
	return nil
}
