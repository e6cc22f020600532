package front

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"net"
	"slices"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/netio/access"
	"github.com/lepusmq/lepus/netio/certs"
)

// errMalformedResponse is the refusal of a SASL response that cannot be read.
var errMalformedResponse = errors.New("the response is not well formed")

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

// Mechanisms returns the SASL mechanisms that the client is offered.
func (c *Client) Mechanisms() []string {
	return slices.DeleteFunc(slices.Clone(c.Settings.AuthMechanisms), func(name string) bool { return name == "EXTERNAL" && c.Conn.TLS() == nil })
}

// LogInBy is [Client.LogIn] with the response to one of them.
func (c *Client) LogInBy(mechanism string, response []byte) error {
	switch parts, table := bytes.SplitN(response, []byte{0}, 3), field.Table(response); {
	case mechanism == "EXTERNAL":
		return c.LogInByCertificate()
	case mechanism == "ANONYMOUS":
		return c.LogIn(c.Settings.AnonymousUser, []byte(c.Settings.AnonymousPass))
	case mechanism == "PLAIN" && len(parts) == 3:
		return c.LogIn(string(parts[1]), parts[2])
	case mechanism == "AMQPLAIN" && table.Check() == nil:
		login, _ := table.Get("LOGIN")
		secret, _ := table.Get("PASSWORD")
		return c.LogIn(string(login.Data), secret.Data)
	default:
		return errMalformedResponse
	}
}

// CertifiedName returns the name that the client's certificate proves, if it has such a one.
func (c *Client) CertifiedName() (name string, ok bool) {
	return certs.LoginName(c.Certificate(), c.Settings)
}

// Certificate returns the client's certificate, or nil unless that has been verified.
func (c *Client) Certificate() *x509.Certificate {
	if state := c.Conn.TLS(); state != nil && len(state.VerifiedChains) > 0 {
		return state.PeerCertificates[0]
	}
	return nil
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
	attempt.ClientID, attempt.VHost = c.ClientID, c.AskedVHost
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
