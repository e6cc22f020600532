package bridge

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/netio/certs"
)

const (
	usualHeartbeat = 10 * time.Second
	usualTimeout   = 30 * time.Second
	usualFrameMax  = 128 << 10
	mostPEMBytes   = 4 << 20
)

// An endpoint is a broker as a URI gives it.
type endpoint struct {
	shown    string // the URI without its user, password and query
	address  string // empty for this broker
	vhost    string
	user     *url.Userinfo // nil if none is given
	external bool          // it logs in by its certificate
	secure   *tlsOptions

	heartbeat, timeout time.Duration
	frameMax           int
	hasHeartbeat       bool // in the URI
	options10
	// unread is the query's other parameters, which RabbitMQ passes over too.
	unread url.Values
}

type tlsOptions struct {
	authorities, certificate, key, password, serverName string
	unverified                                          bool
	depth                                               int // -1 for any
}

func (e *endpoint) isLocal() bool { return e.address == "" }

// parseURI reads a URI. Its errors never quote one, which may have a password.
func parseURI(uri, usualVHost string) (*endpoint, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(uri), "://")
	if scheme = strings.ToLower(scheme); scheme != "amqp" && scheme != "amqps" {
		return nil, errors.New("it must start with amqp:// or amqps://")
	}
	e := &endpoint{}
	// RabbitMQ takes characters in a password that net/url wants escaped.
	if at := strings.LastIndexByte(rest[:strings.IndexAny(rest+"/", "/?")], '@'); at >= 0 {
		name, password, hasPassword := strings.Cut(rest[:at], ":")
		name, nameErr := url.PathUnescape(name)
		password, passwordErr := url.PathUnescape(password)
		if nameErr != nil || passwordErr != nil {
			return nil, errors.New("a % in its user or password must be written %25")
		}
		if e.user, rest = url.User(name), rest[at+1:]; hasPassword {
			e.user = url.UserPassword(name, password)
		}
	}
	u, err := url.Parse(scheme + "://" + rest)
	// Any further @ may end a password, of which the rest would be shown as the host.
	if err != nil || strings.ContainsAny(rest, "@#") {
		return nil, errors.New("it is not well formed; a / or ? in a password, and any @ or # after it, must be escaped")
	}
	port := cmp.Or(u.Port(), map[string]string{"amqp": "5672", "amqps": "5671"}[scheme])
	e.shown, e.vhost = scheme+"://"+u.Host+u.EscapedPath(), cmp.Or(strings.TrimPrefix(u.Path, "/"), usualVHost)
	switch n, err := strconv.ParseUint(port, 10, 16); {
	case err != nil || n == 0:
		return nil, errors.New("its port is out of range")
	case u.Hostname() == "" && u.Host != "":
		return nil, errors.New("it has a port and no host")
	case strings.Count(u.EscapedPath(), "/") > 1:
		return nil, errors.New("a / in its virtual host must be written %2F")
	case len(e.vhost) > 255:
		return nil, errors.New("its virtual host is longer than 255 bytes")
	case u.Host != "":
		e.address = net.JoinHostPort(u.Hostname(), port)
	}
	if e.unread, err = url.ParseQuery(u.RawQuery); err != nil {
		return nil, errors.New("its query is not well formed")
	}
	if scheme == "amqps" && !e.isLocal() {
		err = e.readTLS(u.Hostname())
	}
	return e, cmp.Or(err, e.readQuery())
}

// Masked returns a URI as a [Status] has it, or nothing if it is not valid.
func Masked(uri string) string {
	if at, err := parseURI(uri, ""); err == nil {
		return at.shown
	}
	return ""
}

func (e *endpoint) take(name string) string {
	defer e.unread.Del(name)
	return e.unread.Get(name)
}

func (e *endpoint) takeNumber(name string, usual, least, most int) (int, error) {
	n, err := strconv.Atoi(cmp.Or(e.take(name), strconv.Itoa(usual)))
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("its %s must be a number from %d to %d", name, least, most)
	}
	return n, nil
}

func (e *endpoint) readQuery() error {
	for _, mechanism := range e.unread["auth_mechanism"] {
		if !slices.Contains([]string{"plain", "amqplain", "external"}, strings.ToLower(mechanism)) {
			return errors.New("its auth_mechanism must be plain, amqplain or external")
		}
	}
	e.external = strings.EqualFold(e.take("auth_mechanism"), "external")
	e.hasHeartbeat = e.unread.Has("heartbeat")
	e.take("channel_max") // a link has one channel
	seconds, heartbeatErr := e.takeNumber("heartbeat", int(usualHeartbeat.Seconds()), 0, 1<<16-1)
	ms, timeoutErr := e.takeNumber("connection_timeout", int(usualTimeout.Milliseconds()), 1, 1<<31-1)
	frameMax, frameErr := e.takeNumber("frame_max", 0, 0, 16<<20)
	e.heartbeat, e.timeout = time.Duration(seconds)*time.Second, time.Duration(ms)*time.Millisecond
	e.frameMax = max(cmp.Or(frameMax, usualFrameMax), wire091.MinFrameMax)
	return cmp.Or(heartbeatErr, timeoutErr, frameErr)
}

func (e *endpoint) readTLS(host string) (err error) {
	o := &tlsOptions{authorities: e.take("cacertfile"), certificate: e.take("certfile"), serverName: cmp.Or(e.take("server_name_indication"), host)}
	verify := cmp.Or(e.take("verify"), "verify_peer")
	e.secure, o.key, o.unverified = o, cmp.Or(e.take("keyfile"), o.certificate), verify == "verify_none"
	e.take("fail_if_no_peer_cert") // a server always has one
	if o.depth, err = e.takeNumber("depth", -1, -1, 255); verify != "verify_peer" && !o.unverified {
		return errors.New("its verify must be verify_peer or verify_none")
	}
	o.password = e.take("password")
	return err
}

// config reads the files anew, so that a link that connects again has renewed certificates.
func (o *tlsOptions) config() (*tls.Config, error) {
	config := &tls.Config{ServerName: o.serverName, InsecureSkipVerify: true}
	verify := x509.VerifyOptions{DNSName: o.serverName}
	if o.serverName == "disable" { // which in Erlang also leaves the name unchecked
		config.ServerName, verify.DNSName = "", ""
	}
	if o.authorities != "" {
		pem, err := readPEM(o.authorities)
		if verify.Roots = x509.NewCertPool(); err != nil || !verify.Roots.AppendCertsFromPEM(pem) {
			return nil, cmp.Or(err, fmt.Errorf("%s has no certificate", o.authorities))
		}
	}
	if o.certificate != "" {
		certificate, certificateErr := readPEM(o.certificate)
		key, keyErr := readPEM(o.key)
		own, err := certs.KeyPair(certificate, key, o.password)
		if err = cmp.Or(certificateErr, keyErr, err); err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{own}
	}
	if !o.unverified {
		config.VerifyConnection = func(state tls.ConnectionState) error { return o.verify(state.PeerCertificates, verify) }
	}
	return config, nil
}

func (o *tlsOptions) verify(presented []*x509.Certificate, options x509.VerifyOptions) error {
	options.Intermediates = x509.NewCertPool()
	for _, intermediate := range presented[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	chains, err := presented[0].Verify(options)
	if err == nil && o.depth >= 0 && !slices.ContainsFunc(chains, func(chain []*x509.Certificate) bool { return len(chain) <= o.depth+2 }) {
		return fmt.Errorf("the server's certificate has more than %d intermediate ones", o.depth)
	}
	return err
}

// readPEM reads a path that a user of the API has given, and so not a device or a pipe.
func readPEM(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() == 0 || info.Size() > mostPEMBytes) {
		return nil, fmt.Errorf("%s is not a file of certificates or keys", path)
	}
	return os.ReadFile(path)
}

// ignored returns the names of the query's parameters that have no effect.
func (e *endpoint) ignored() []string { return slices.Sorted(maps.Keys(e.unread)) }
