package lepus

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"io"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/netio/certs/certstest"
	"github.com/lepusmq/lepus/tuning"
)

// A tlsBroker has a TLS listener and a plain one, and trusts the root that signed its certificate.
type tlsBroker struct {
	*Broker
	t             *testing.T
	root          *certstest.Identity
	secure, plain string
}

func startTLSBroker(t *testing.T, settings map[string]string) *tlsBroker {
	root := certstest.Root(t)
	middle := root.Authority()
	server := middle.Issue("server")
	all := map[string]string{
		"listeners.ssl.1": "127.0.0.1:0", "ssl_handshake_timeout": "3600000", "handshake_timeout": "3600000",
		// Clients trust only the root, so the chain must be completed from the cacertfile.
		"ssl_options.certfile": server.CertFile(), "ssl_options.keyfile": server.KeyFile(), "ssl_options.cacertfile": root.CertFile(middle),
	}
	maps.Copy(all, settings)
	b := &tlsBroker{Broker: started(t, overTCP(all)), t: t, root: root}
	i := slices.IndexFunc(b.settings.Listeners, func(l tuning.Listener) bool { return l.TLS })
	b.secure, b.plain = b.Addrs()[i].String(), b.Addrs()[1-i].String()
	return b
}

func (b *tlsBroker) socket(address, first string) net.Conn {
	conn, err := net.Dial("tcp", address)
	must(b.t, err)
	b.t.Cleanup(func() { _ = conn.Close() })
	must(b.t, conn.SetDeadline(time.Now().Add(patience)))
	_, err = conn.Write([]byte(first))
	must(b.t, err)
	return conn
}

// dial logs in as guest after a PROXY header, which may be empty, and with TLS unless config is nil.
func (b *tlsBroker) dial(header string, config *tls.Config) (*amqp.Connection, error) {
	url := "amqps://" + b.secure
	if config == nil {
		url = "amqp://" + b.plain
	}
	return amqp.DialConfig(url, amqp.Config{TLSClientConfig: config, Dial: func(_, address string) (net.Conn, error) {
		return b.socket(address, header), nil
	}})
}

func (b *tlsBroker) wantAdmitted(want bool, who, header string, config *tls.Config) {
	b.t.Helper()
	conn, err := b.dial(header, config)
	if err == nil {
		must(b.t, conn.Close())
	}
	if (err == nil) != want {
		b.t.Errorf("%s: got %v, want admitted = %v", who, err, want)
	}
}

func (b *tlsBroker) channel() *amqp.Channel {
	conn, err := b.dial("", b.root.Client(nil))
	must(b.t, err)
	b.t.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	must(b.t, err)
	_, err = ch.QueueDeclare("q", true, false, false, false, nil)
	must(b.t, err)
	return ch
}

func (b *tlsBroker) wantHungUp(address, first string) {
	b.t.Helper()
	if _, err := io.ReadAll(b.socket(address, first)); errors.Is(err, os.ErrDeadlineExceeded) {
		b.t.Errorf("after %q the connection stays open", first)
	}
}

func TestTLSVerifiesClientsAsConfigured(t *testing.T) {
	for name, test := range map[string]struct {
		settings map[string]string
		admitted string
	}{
		"none":     {nil, "anonymous direct deep deeper stranger"},
		"optional": {map[string]string{"ssl_options.verify": "verify_peer", "ssl_options.fail_if_no_peer_cert": "false"}, "anonymous direct deep deeper"},
		"required": {map[string]string{"ssl_options.verify": "verify_peer", "ssl_options.fail_if_no_peer_cert": "true"}, "direct deep deeper"},
		"depth 1":  {map[string]string{"ssl_options.verify": "verify_peer", "ssl_options.depth": "1"}, "direct deep"},
		"depth 0":  {map[string]string{"ssl_options.verify": "verify_peer", "ssl_options.depth": "0"}, "direct"},
	} {
		t.Run(name, func(t *testing.T) {
			b := startTLSBroker(t, test.settings)
			for who, identity := range map[string]*certstest.Identity{
				"anonymous": nil, "direct": b.root.Issue("a"), "deep": b.root.Authority().Issue("a"),
				"deeper": b.root.Authority().Authority().Issue("a"), "stranger": certstest.Root(t).Issue("a"),
			} {
				config := b.root.Client(identity)
				for _, config.MaxVersion = range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
					b.wantAdmitted(slices.Contains(strings.Fields(test.admitted), who), who, "", config)
				}
			}
		})
	}
}

func TestTLSVersionsAndCiphersAreHonoured(t *testing.T) {
	const gcm, chacha, cbc = tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256, tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA
	for _, test := range []struct{ key, value, admitted string }{
		{"ssl_options.depth", "1", "gcm chacha 1.3"},
		{"ssl_options.versions.1", "tlsv1.1", "1.1"},
		{"ssl_options.versions.1", "tlsv1.2", "gcm chacha"},
		{"ssl_options.versions.1", "tlsv1.3", "1.3"},
		{"ssl_options.ciphers.1", "ECDHE-ECDSA-CHACHA20-POLY1305", "chacha"},
	} {
		b := startTLSBroker(t, map[string]string{test.key: test.value})
		for who, offer := range map[string][2]uint16{
			"1.1": {tls.VersionTLS11, cbc}, "gcm": {tls.VersionTLS12, gcm}, "chacha": {tls.VersionTLS12, chacha}, "1.3": {tls.VersionTLS13, gcm},
		} {
			config := b.root.Client(nil)
			config.MinVersion, config.MaxVersion, config.CipherSuites = offer[0], offer[0], offer[1:]
			b.wantAdmitted(slices.Contains(strings.Fields(test.admitted), who), test.value+": "+who, "", config)
		}
	}
}

func TestReloadChangesCertificatesForNewConnectionsOnly(t *testing.T) {
	b := startTLSBroker(t, map[string]string{"ssl_options.verify": "verify_peer", "ssl_options.fail_if_no_peer_cert": "false"})
	early, files, root := b.channel(), b.settings.TLS, certstest.Root(t)
	resuming := b.root.Client(b.root.Issue("a"))
	resuming.RootCAs.AddCert(root.Leaf)
	resuming.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	b.wantAdmitted(true, "a client of the old authority", "", resuming)

	server := root.Issue("server")
	must(t, os.Rename(server.CertFile(), files.CertFile))
	must(t, os.Rename(root.CertFile(), files.CACertFile))
	if err := b.Reload(); err == nil || !strings.Contains(err.Error(), files.KeyFile) {
		t.Errorf("with the old key: got %v", err)
	}
	b.wantAdmitted(true, "after a failed reload", "", b.root.Client(b.root.Issue("a")))

	must(t, os.Rename(server.KeyFile(), files.KeyFile))
	must(t, b.Reload())
	b.wantAdmitted(true, "a client of the new authority", "", root.Client(root.Issue("a")))
	b.wantAdmitted(false, "a client of the old authority, with a session ticket", "", resuming)
	must(t, early.Qos(1, 0, false))
}

func TestHalfOpenHandshakesTimeOut(t *testing.T) {
	b := startTLSBroker(t, map[string]string{"ssl_handshake_timeout": "20"})
	b.wantHungUp(b.secure, "")
	b.wantHungUp(b.secure, "\x16\x03\x01\x02\x00\x01")
	b = startTLSBroker(t, map[string]string{"ssl_handshake_timeout": "20", "handshake_timeout": "20", "proxy_protocol": "true"})
	b.wantHungUp(b.plain, "PROXY TCP4")
	b.wantHungUp(b.secure, "PROXY UNKNOWN\r\n")
}

func TestGarbageForTLSEndsOnlyItsConnection(t *testing.T) {
	b := startTLSBroker(t, nil)
	ch := b.channel()
	for _, garbage := range []string{"AMQP\x00\x00\x09\x01", "GET / HTTP/1.1\r\n\r\n", "\x16\x03\x01\xff\xff", "\x16\x03\x01\x00\x04\x01\x00\x00\x00"} {
		b.wantHungUp(b.secure, garbage)
	}
	must(t, ch.Qos(1, 0, false))
}

func TestMessagesOfAnySizeCrossTLS(t *testing.T) {
	ch := startTLSBroker(t, nil).channel()
	deliveries, err := ch.Consume("q", "", true, false, false, false, nil)
	must(t, err)
	for _, size := range []int{0, 1, 16 << 10, 128 << 10, 1<<20 + 1, 16 << 20} {
		body := make([]byte, size)
		_, _ = rand.Read(body)
		must(t, ch.Publish("", "q", false, false, amqp.Publishing{Body: body}))
		if got := <-deliveries; !bytes.Equal(got.Body, body) {
			t.Errorf("%d bytes came back as %d others", size, len(got.Body))
		}
	}
}

func TestStalledTLSConsumerLeavesMessagesInTheQueue(t *testing.T) {
	const count, size = 1000, 64 << 10
	b := startTLSBroker(t, nil)
	ch := b.channel()
	stalled := logIn(t, tls.Client(b.socket(b.secure, ""), b.root.Client(nil)), 0)
	stalled.send(frames{}.consume("q", true))
	for range count {
		must(t, ch.Publish("", "q", false, false, amqp.Publishing{Body: make([]byte, size)}))
	}
	eventually(t, "half of the messages wait in the queue", func() bool {
		q, err := ch.QueueDeclarePassive("q", true, false, false, false, nil)
		must(t, err)
		return q.Consumers == 1 && q.Messages > count/2
	})
	for range count {
		stalled.await(wire091.BasicDeliver)
	}
}

func TestPublishesBeforeATLSHangUpArrive(t *testing.T) {
	const count = 500
	b := startTLSBroker(t, nil)
	ch := b.channel()
	for i, withCloseNotify := range []bool{true, false} {
		socket := b.socket(b.secure, "")
		c := logIn(t, tls.Client(socket, b.root.Client(nil)), 0)
		c.send(bytes.Repeat(frames{}.publish("", "q", nil, 1000), count))
		if withCloseNotify {
			socket = c.conn
		}
		must(t, socket.Close())
		eventually(t, "the queue has them all", func() bool {
			q, err := ch.QueueDeclarePassive("q", true, false, false, false, nil)
			must(t, err)
			return q.Messages == (i+1)*count
		})
	}
}

func TestGuestBehindAProxyIsJudgedByTheHeader(t *testing.T) {
	const binary = "\r\n\r\n\x00\r\nQUIT\n\x21\x11\x00\x0c"
	b := startTLSBroker(t, map[string]string{"proxy_protocol": "true"})
	for header, admitted := range map[string]bool{
		"PROXY TCP4 127.0.0.1 127.0.0.1 1 2\r\n":                    true,
		"PROXY TCP4 192.0.2.1 127.0.0.1 1 2\r\n":                    false,
		binary + "\x7f\x00\x00\x01\x7f\x00\x00\x01\x00\x01\x00\x02": true,
		binary + "\xc0\x00\x02\x01\x7f\x00\x00\x01\x00\x01\x00\x02": false,
		"PROXY UNKNOWN\r\n": false,
		"":                  false,
	} {
		b.wantAdmitted(admitted, "plain after "+header, header, nil)
		b.wantAdmitted(admitted, "TLS after "+header, header, b.root.Client(nil))
	}
}

func TestURLNamesThePlainListener(t *testing.T) {
	if b := startTLSBroker(t, nil); !strings.Contains(b.URL(), "@"+b.plain+"/") {
		t.Errorf("got %s, want %s", b.URL(), b.plain)
	}
}

func TestARestartedAppHasOnlyTheCertificatesThatItServes(t *testing.T) {
	b := startTLSBroker(t, map[string]string{"cluster.listen": "127.0.0.1:0", "cluster.secret": "the secret of a test"})
	before := len(host{b.Broker}.Certificates())
	must(t, b.StopApp())
	must(t, b.StartApp())
	if after := len(host{b.Broker}.Certificates()); before == 0 || after != before {
		t.Errorf("%d certificates became %d", before, after)
	}
}
