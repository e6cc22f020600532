package websocket

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/gobwas/ws"
)

// maxRequestBytes bounds the request that opens a WebSocket, with its cookies.
const maxRequestBytes = 32 << 10

// Terms are what a server asks of a request.
type Terms struct {
	Path             string
	Subprotocols     []string // the best first
	NeedsSubprotocol bool
	Origins          []string // in lower case; none, or "*", admits all
	// These are no limit if they are zero.
	MostHeaders, MostNameBytes, MostValueBytes, MostLineBytes int
}

// A Request is what a client said when it opened its WebSocket.
type Request struct {
	// Foreign says that it comes from a web page that was not served from the loopback interface.
	Foreign bool
	// User and Password are those of basic authentication, or empty.
	User, Password string
}

// Upgrade answers the request that b starts with, and returns its size, which is zero if its end has yet to
// come. With an error, the response, if there is one, is a refusal.
func (t Terms) Upgrade(b []byte) (r Request, size int, response []byte, err error) {
	b = b[:min(len(b), maxRequestBytes)]
	if size = requestSize(b); size == 0 {
		if start := b[:min(len(b), 4)]; !strings.HasPrefix("GET ", string(start)) {
			return r, 0, refusal(http.StatusBadRequest), errors.New("it does not start as the request for a WebSocket does")
		} else if len(b) == maxRequestBytes {
			return r, 0, refusal(http.StatusRequestHeaderFieldsTooLarge), fmt.Errorf("its request has more than %d bytes", maxRequestBytes)
		}
		return r, 0, nil, nil
	}
	if status := t.checkSizes(b[:size]); status != 0 {
		return r, 0, refusal(status), errors.New("its request is beyond the limits of cowboy_opts")
	}
	var out bytes.Buffer
	var chosen string
	_, err = ws.Upgrader{
		OnRequest: t.checkPath,
		OnHeader:  func(name, value []byte) error { return t.readHeader(&r, string(name), string(value)) },
		ProtocolCustom: func(offered []byte) (string, bool) {
			chosen = t.choose(string(offered))
			return chosen, true
		},
		OnBeforeUpgrade: func() (ws.HandshakeHeader, error) {
			if t.NeedsSubprotocol && chosen == "" {
				return nil, reject(http.StatusBadRequest, "the request offers none of the subprotocols "+strings.Join(t.Subprotocols, ", "))
			}
			return nil, nil
		},
	}.Upgrade(struct {
		io.Reader
		io.Writer
	}{bytes.NewReader(b[:size]), &out})
	return r, size, out.Bytes(), err
}

// checkSizes returns the status of a refusal, or zero.
func (t Terms) checkSizes(request []byte) (status int) {
	over := func(n, most int) bool { return most > 0 && n > most }
	headers := -1
	for line := range bytes.Lines(bytes.TrimSpace(request)) {
		name, value, _ := bytes.Cut(line, []byte(":"))
		switch headers++; {
		case headers == 0 && over(len(bytes.TrimSpace(line)), t.MostLineBytes):
			return http.StatusRequestURITooLong
		case headers > 0 && (over(headers, t.MostHeaders) || over(len(name), t.MostNameBytes) || over(len(bytes.TrimSpace(value)), t.MostValueBytes)):
			return http.StatusRequestHeaderFieldsTooLarge
		}
	}
	return 0
}

func requestSize(b []byte) (size int) {
	for line := range bytes.Lines(b) {
		if size += len(line); string(line) == "\r\n" || string(line) == "\n" {
			return size
		}
	}
	return 0
}

func refusal(status int) []byte {
	return fmt.Appendf(nil, "HTTP/1.1 %d %s\r\nConnection: close\r\nContent-Length: 0\r\n\r\n", status, http.StatusText(status))
}

func reject(status int, reason string) error {
	return ws.RejectConnectionError(ws.RejectionStatus(status), ws.RejectionReason(reason))
}

func (t Terms) checkPath(target []byte) error {
	if u, err := url.ParseRequestURI(string(target)); err != nil || strings.TrimSuffix(u.Path, "/") != strings.TrimSuffix(t.Path, "/") {
		return reject(http.StatusNotFound, "the WebSocket is at "+t.Path)
	}
	return nil
}

func (t Terms) choose(offered string) string {
	words := strings.FieldsFunc(offered, func(c rune) bool { return c == ',' || c == ' ' || c == '\t' })
	if i := slices.IndexFunc(t.Subprotocols, func(name string) bool { return slices.Contains(words, name) }); i >= 0 {
		return t.Subprotocols[i]
	}
	return ""
}

func (t Terms) readHeader(r *Request, name, value string) error {
	switch name {
	case "Authorization":
		r.User, r.Password, _ = (&http.Request{Header: http.Header{name: {value}}}).BasicAuth()
	case "Origin":
		origin := strings.ToLower(value)
		if len(t.Origins) > 0 && !slices.Contains(t.Origins, origin) && !slices.Contains(t.Origins, "*") {
			return reject(http.StatusForbidden, "pages of this origin may not connect")
		}
		r.Foreign = r.Foreign || !isLoopback(origin)
	}
	return nil
}

// isLoopback goes by how the origin is spelt. Neither what a name resolves to nor
// whether it matches the Host header would do, since its owner decides both.
func isLoopback(origin string) bool {
	u, err := url.Parse(origin)
	if err != nil {
		return false
	}
	ip, err := netip.ParseAddr(u.Hostname())
	return err == nil && ip.IsLoopback() || u.Hostname() == "localhost" || strings.HasSuffix(u.Hostname(), ".localhost")
}
