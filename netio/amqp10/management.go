package amqp10

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/lepusmq/lepus/codec/wire10"
	"github.com/lepusmq/lepus/engine/meta"
)

// The management node speaks HTTP over AMQP. A request comes on a link to it, with its method as
// the subject and its URI in to. The response goes on the session's link of the same name from it.

// mostWaitingResponses bounds those that the client is not ready for.
const mostWaitingResponses = 64

// pair makes the link one half of a pair with the management node.
func (l *linkEnd) pair(a *wire10.Attach) error {
	if !a.Properties.Get("paired").IsTrue() {
		return failf(ofLink, wire10.InvalidField, "Link property 'paired' is not set to boolean value 'true'")
	}
	l.manages = true
	return nil
}

// A call is one request. What it has of the frame is valid only until its handler returns.
type call struct {
	*outlet
	id    wire10.Value
	name  string // the part of the path that names a queue, an exchange or a binding, still quoted
	query url.Values
	body  wire10.Value
}

// A badRequest is an error with its status.
type badRequest struct {
	status int
	text   string
}

func (e *badRequest) Error() string { return e.text }

func refusef(status int, format string, args ...any) error {
	return &badRequest{status, fmt.Sprintf(format, args...)}
}

// handlers has what serves each method and path. One that returns no error sees to the response.
var handlers = map[string]func(*call) error{
	"GET /queues/*":             (*call).getQueue,
	"PUT /queues/*":             (*call).declareQueue,
	"DELETE /queues/*":          (*call).deleteQueue,
	"DELETE /queues/*/messages": (*call).purgeQueue,
	"PUT /exchanges/*":          (*call).declareExchange,
	"DELETE /exchanges/*":       (*call).deleteExchange,
	"GET /bindings":             (*call).listBindings,
	"POST /bindings":            (*call).bind,
	"DELETE /bindings/*":        (*call).unbind,
	// A password does not expire, so as in RabbitMQ there is nothing to renew.
	"PUT /auth/tokens": func(c *call) error { c.done(nil); return nil },
}

func (l *inlet) manage(t *wire10.Transfer, m *wire10.Message) error {
	if !l.Session.Fence() {
		return errAgain
	}
	c := &call{id: new(wire10.Writer).Value(l.properties[wire10.MessageID]).First()}
	for _, other := range l.links {
		if out, ok := other.(*outlet); ok && out.manages && !out.stopped && out.name == l.name {
			c.outlet = out
		}
	}
	switch {
	case c.outlet == nil:
		return failf(ofSession, wire10.PreconditionFailed, "received transfer on half open management link pair")
	case c.waits+len(c.responses) >= mostWaitingResponses:
		return failf(ofSession, wire10.ResourceLimitExceeded, "%d responses wait for credit or for the session's window", mostWaitingResponses)
	}
	switch err := c.serve(m); {
	case errors.Is(err, errAgain), meta.Refused(err, meta.AccessRefused):
		return denied(err)
	case err != nil:
		c.done(err)
	}
	if !t.Settled {
		l.sendOutcome(t.ID, t.ID, wire10.AcceptedState)
	}
	return nil
}

func (c *call) serve(m *wire10.Message) (err error) {
	method, uri := string(c.properties[wire10.Subject].Data), string(c.properties[wire10.To].Data)
	if len(m.Body) > wire10.MaxEnvelopeSize {
		return refusef(http.StatusBadRequest, "a request has at most %d bytes", wire10.MaxEnvelopeSize)
	}
	if c.body = m.Body.Value(); wire10.Check(c.body) != nil {
		return refusef(http.StatusBadRequest, "the request's body is not well formed")
	}
	path, query, _ := strings.Cut(uri, "?")
	if c.query, err = url.ParseQuery(query); err != nil {
		return refusef(http.StatusBadRequest, "failed to dissect query '%.255s'", query)
	}
	handler := handlers[method+" "+path]
	if segments := strings.Split(path, "/"); len(segments) > 2 && (handler == nil || segments[2] == "*") {
		c.name, segments[2] = segments[2], "*"
		handler = handlers[method+" "+strings.Join(segments, "/")]
	}
	if handler == nil {
		return refusef(http.StatusNotFound, "the management node has no %.255s %.255s", method, path)
	}
	return handler(c)
}

var statuses = map[meta.Refusal]int{
	meta.NotFound: http.StatusNotFound, meta.AccessRefused: http.StatusForbidden, meta.PreconditionFailed: http.StatusConflict,
	meta.Locked: http.StatusBadRequest, meta.NotImplemented: http.StatusBadRequest, meta.Exhausted: http.StatusForbidden, meta.Failed: http.StatusInternalServerError,
}

// done responds with an error, or without content.
func (c *call) done(err error) {
	if err == nil {
		c.respond(http.StatusNoContent, func(w *wire10.Writer) { w.Null() })
		return
	}
	status := http.StatusInternalServerError
	if e, ok := errors.AsType[*meta.Error](err); ok {
		status = statuses[e.Refusal]
	} else if e, ok := errors.AsType[*badRequest](err); ok {
		status = e.status
	}
	c.respond(status, func(w *wire10.Writer) { w.String(strings.ToValidUTF8(err.Error(), "?")) })
}

func (c *call) respond(status int, body func(*wire10.Writer)) {
	var w wire10.Writer
	properties := w.Composite(wire10.PropertiesSection)
	w.Null().Null().Null().String(strconv.Itoa(status)).Null().Value(c.id).Close(properties)
	application := w.Describe(wire10.ApplicationSection).Open(wire10.Map)
	body(w.String("http:response").String("1.1").Close(application).Describe(wire10.ValueSection))
	c.responses = append(c.responses, w.B)
	c.sendResponses()
}

func (l *outlet) sendResponses() {
	for l.credit > 0 && len(l.responses) > 0 {
		l.spend(1)
		l.offer(&outgoing{link: l, response: l.responses[0]})
		l.responses = slices.Delete(l.responses, 0, 1)
	}
}
