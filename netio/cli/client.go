package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/lepusmq/lepus/codec/percent"
)

// An Object is a JSON object of the API.
type Object = map[string]any

// A Client calls the management HTTP API.
type Client struct {
	Base      string        // what comes before /api
	User      *url.Userinfo // nil where there is no login
	Transport *http.Transport
}

// A Request is one call of the API.
type Request struct {
	// Route is a method and a path below /api, such as "GET /queues/{vhost}".
	Route string
	// Value gives the text for a placeholder of the route.
	Value  func(name string) string
	Query  url.Values
	Header http.Header
	// Body is sent as JSON, unless it is nil. A [json.RawMessage] is sent untouched.
	Body any
}

// A Refusal is an answer other than success.
type Refusal struct {
	Status int
	Path   string
	Reason string
	Body   []byte
}

func (r *Refusal) Error() string { return r.Reason }

// Refused reports whether err is a [Refusal] with this status.
func Refused(err error, status int) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && refusal.Status == status
}

// Do makes the request and returns the body of the answer. It follows no
// redirect, which could lead a deletion to another object.
func (c *Client) Do(ctx context.Context, r Request) ([]byte, error) {
	request, err := c.build(ctx, r)
	if err != nil {
		return nil, err
	}
	response, err := c.Transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := ReadAll(response.Body)
	if err != nil || response.StatusCode < http.StatusMultipleChoices {
		return body, err
	}
	var answer struct{ Reason string }
	_ = json.Unmarshal(body, &answer) // a proxy's page has no reason, and the status stands in
	reason := cmp.Or(strings.TrimSpace(answer.Reason), response.Status)
	return nil, &Refusal{response.StatusCode, request.URL.RequestURI(), reason, body}
}

func (c *Client) build(ctx context.Context, r Request) (_ *http.Request, err error) {
	method, template, _ := strings.Cut(r.Route, " ")
	path := Expand(template, func(name string) string {
		value := r.Value(name)
		switch value {
		case "": // The path would be that of the whole collection.
			err = fmt.Errorf("%s cannot be an empty string", name)
		case ".", "..":
			return strings.Repeat("%2E", len(value))
		}
		return percent.Encode(value)
	})
	if err != nil {
		return nil, err
	}
	body, raw := r.Body.(json.RawMessage)
	if !raw && r.Body != nil {
		body = []byte(JSON(r.Body, ""))
	}
	request, err := http.NewRequestWithContext(ctx, method, c.Base+"/api"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.URL.RawQuery = r.Query.Encode()
	if r.Header != nil {
		request.Header = r.Header.Clone()
	}
	if r.Body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if c.User != nil {
		password, _ := c.User.Password()
		request.SetBasicAuth(c.User.Username(), password)
	}
	return request, nil
}
