package front

import (
	"bytes"
	"context"
	"errors"
	"net"
	"slices"

	"github.com/lepusmq/lepus/netio/access"
	"github.com/lepusmq/lepus/netio/certs"
)

// ErrMalformedResponse is the refusal of a SASL response that cannot be read.
var ErrMalformedResponse = errors.New("the response is not well formed")

// A verdict is the answer to a login that had to wait.
type verdict struct {
	user *access.Principal
	err  error
}

// LogIn sets [Client.User], unless the client has logged in already. The error may be
// [ErrAsking]. Any other is for the log, not for the client.
func (c *Client) LogIn(user string, password []byte) error {
	return c.logIn(access.Attempt{User: user, Password: password})
}

// LogInPlain is [Client.LogIn] with the response of SASL's PLAIN.
func (c *Client) LogInPlain(response []byte) error {
	parts := bytes.SplitN(response, []byte{0}, 3)
	if len(parts) != 3 {
		return ErrMalformedResponse
	}
	return c.LogIn(string(parts[1]), parts[2])
}

// CertifiedName returns the name that the client's certificate proves, if it has such a one.
func (c *Client) CertifiedName() (name string, ok bool) {
	if state := c.Conn.TLS(); state != nil && len(state.VerifiedChains) > 0 {
		return certs.LoginName(state.PeerCertificates[0], c.Settings)
	}
	return "", false
}

// LogInByCertificate is [Client.LogIn] under the [Client.CertifiedName].
func (c *Client) LogInByCertificate() error {
	name, ok := c.CertifiedName()
	if !ok {
		return errors.New("the client has no verified certificate with a name to log in by")
	}
	return c.logIn(access.Attempt{User: name, Certified: true})
}

func (c *Client) logIn(attempt access.Attempt) (err error) {
	attempt.Loopback = c.Conn.IsLoopback()
	if tcp, ok := c.Conn.Peer().(*net.TCPAddr); ok {
		attempt.Peer = tcp.AddrPort().Addr()
	}
	switch {
	case c.User != nil: // the frame has come again for a later question
	case c.verdict != nil:
		c.User, err, c.verdict = c.verdict.user, c.verdict.err, nil
	case c.Authority.IsPrompt(attempt):
		c.User, err = c.Authority.LogInNow(context.Background(), attempt)
	default:
		attempt.Password = slices.Clone(attempt.Password)
		v := new(verdict)
		c.AskElsewhere(func(ctx context.Context) { v.user, v.err = c.Authority.LogIn(ctx, attempt) }, func() { c.verdict = v })
		return ErrAsking
	}
	return err
}
