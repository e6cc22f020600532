package httpapi

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"time"

	"github.com/lepusmq/lepus/engine/meta"
)

// A status is an answer with no body.
type status int

const (
	created   status = http.StatusCreated
	noContent status = http.StatusNoContent
)

// putStatus is the answer to a PUT.
func putStatus(existed bool) status {
	if existed {
		return noContent
	}
	return created
}

// A withStatus is an answer whose status is not 200.
type withStatus struct {
	status int
	body   any
}

// A problem is an error in RabbitMQ's shape.
type problem struct {
	status       int
	kind, reason string
}

func (p *problem) Error() string { return p.reason }

var (
	errNotFound      = &problem{http.StatusNotFound, "Object Not Found", "Not Found"}
	errNoVHostOrUser = badRequest("vhost_or_user_not_found")
)

func badRequest(format string, args ...any) error {
	return &problem{http.StatusBadRequest, "bad_request", fmt.Sprintf(format, args...)}
}

func notAuthorised(reason string) error {
	return &problem{http.StatusUnauthorized, "not_authorised", reason}
}

// invalid words the refusal of a policy, a parameter or a limit as RabbitMQ does.
func invalid(err error) error {
	if meta.Refused(err, meta.PreconditionFailed) {
		return badRequest("Validation failed\n\n%s\n", err)
	}
	return err
}

var refusals = map[meta.Refusal]problem{
	meta.NotFound:           {status: http.StatusNotFound, kind: "not_found"},
	meta.AccessRefused:      {status: http.StatusUnauthorized, kind: "not_authorised"},
	meta.Locked:             {status: http.StatusBadRequest, kind: "bad_request"},
	meta.PreconditionFailed: {status: http.StatusBadRequest, kind: "bad_request"},
	meta.NotImplemented:     {status: http.StatusBadRequest, kind: "bad_request"},
	meta.Exhausted:          {status: http.StatusServiceUnavailable, kind: "service_unavailable"},
}

func problemOf(err error) problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return problem{p.status, p.kind, err.Error()}
	}
	if e, ok := errors.AsType[*meta.Error](err); ok {
		if p, known := refusals[e.Refusal]; known {
			return problem{p.status, p.kind, err.Error()}
		}
	}
	return problem{http.StatusInternalServerError, "internal_server_error", err.Error()}
}

func (c *call) fail(err error) {
	p := problemOf(err)
	c.reply(withStatus{p.status, object{{"error", p.kind}, {"reason", p.reason}}})
}

// renewDeadline gives an answer its whole time, since the waiting and the work before it are not the client's fault.
func renewDeadline(w http.ResponseWriter, r *http.Request) {
	if server, ok := r.Context().Value(http.ServerContextKey).(*http.Server); ok {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(cmp.Or(server.WriteTimeout, transferTime)))
	}
}

// reply sends a [status], a [withStatus], an [http.Handler] that writes for
// itself, or whatever else there is as JSON.
func (c *call) reply(answer any) {
	renewDeadline(c.w, c.r)
	header, code := c.w.Header(), http.StatusOK
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'")
	switch a := answer.(type) {
	case status:
		c.w.WriteHeader(int(a))
		return
	case http.Handler:
		a.ServeHTTP(c.w, c.r)
		return
	case withStatus:
		code, answer = a.status, a.body
	case object:
		answer = readColumns(c.query).keep(a)
	}
	header.Set("Content-Type", "application/json")
	c.w.WriteHeader(code)
	e := encoder{out: c.w}
	e.value(answer)
	e.flush()
}

// A stream is a JSON array that is made as it is written. Each object is valid only until the next.
type stream iter.Seq[object]
