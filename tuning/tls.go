package tuning

import (
	"crypto/tls"
	"errors"
	"slices"
	"strings"
	"time"
)

// TLSOptions configures the server's side of TLS. Its files are PEM.
type TLSOptions struct {
	CertFile, KeyFile, CACertFile string
	Password                      string // of the key, if that is encrypted
	NoResumption                  bool
	Revocation                    Revocation // only with Verify
	Verify                        bool       // ask for a client's certificate, and check it against CACertFile
	FailIfNoPeerCert              bool       // only with Verify
	Depth                         int        // the most intermediate certificates in a client's chain
	Versions                      []uint16   // ascending and without gaps; empty leaves them to crypto/tls
	Ciphers                       []uint16   // for TLS 1.2 and below; empty leaves them to crypto/tls

	ciphers13 []uint16 // which crypto/tls does not let a server choose among
}

func (d *draft) tlsRows() []setting {
	return append([]setting{
		{key: "listeners.ssl.NAME", form: tcpListener(&d.Listeners, true), meaning: "Where to accept AMQP over TLS."},
		{key: "listeners.ssl", form: none(), meaning: "Opens no TLS listener."},
		{key: "ssl_handshake_timeout", preset: "5000", form: duration(&d.TLSHandshakeTimeout, time.Millisecond, "milliseconds", 1, maxInt32),
			meaning: "How long a TLS handshake may take."},
	}, append(d.TLS.rows("ssl_options"), d.revocationRows()...)...)
}

func (o *TLSOptions) rows(prefix string) []setting {
	versions := []string{"tlsv1", "tlsv1.1", "tlsv1.2", "tlsv1.3"}
	return []setting{
		{key: prefix + ".certfile", form: filePath(&o.CertFile), meaning: "The server's certificate and its chain, as PEM."},
		{key: prefix + ".keyfile", form: filePath(&o.KeyFile), meaning: "Its private key; by default, in the same file."},
		{key: prefix + ".password", form: password(&o.Password), meaning: "What that key is encrypted with."},
		{key: prefix + ".cacertfile", form: filePath(&o.CACertFile), meaning: "The authorities that sign clients' certificates."},
		{key: prefix + ".verify", preset: "verify_none",
			form:    choice([]string{"verify_peer", "verify_none"}, func(_ string, i int) { o.Verify = i == 0 }),
			meaning: "Whether to ask for a client's certificate and check it."},
		{key: prefix + ".fail_if_no_peer_cert", form: boolean(&o.FailIfNoPeerCert),
			meaning: "Whether a client must have a certificate; with `verify_peer`, true by default."},
		{key: prefix + ".depth", preset: "10", form: integer(&o.Depth, 0, 255),
			meaning: "The most intermediate certificates in a client's chain."},
		{key: prefix + ".reuse_sessions", preset: "true", form: choice([]string{"true", "false"}, func(_ string, i int) { o.NoResumption = i == 1 }),
			meaning: "Whether a client may resume a session."},
		{key: prefix + ".versions.NAME",
			form:    choice(versions, func(_ string, i int) { o.Versions = append(o.Versions, tls.VersionTLS10+uint16(i)) }),
			meaning: "A version to allow. Without any: 1.2 and 1.3."},
		{key: prefix + ".ciphers.NAME", form: o.cipher(),
			meaning: "A cipher suite to allow; see [TLS](tls.md#versions-and-ciphers)."},
	}
}

// openSSLNames turns IANA's name for a suite of TLS 1.2 into OpenSSL's.
var openSSLNames = strings.NewReplacer(
	"TLS_RSA_WITH_", "", "TLS_", "", "_WITH_", "-", "AES_", "AES", "_CBC", "", "POLY1305_SHA256", "POLY1305", "_", "-")

var cipherNames = []string{"TLS_", "ECDH", "DHE-", "AES", "RSA-", "DES-", "RC4-", "PSK-", "SRP-", "CAMELLIA"}

// cipher passes over a suite that crypto/tls lacks or holds insecure: a list
// says what is allowed, so offering less of it is safe.
func (o *TLSOptions) cipher() form {
	return form{"a suite's name, as OpenSSL or IANA spells it", func(_, value string) error {
		value = strings.ToUpper(value)
		for _, suite := range tls.CipherSuites() {
			switch {
			case value != suite.Name && value != openSSLNames.Replace(suite.Name):
			case slices.Contains(suite.SupportedVersions, tls.VersionTLS13):
				o.ciphers13 = append(o.ciphers13, suite.ID)
			default:
				o.Ciphers = append(o.Ciphers, suite.ID)
			}
		}
		if !slices.ContainsFunc(cipherNames, func(start string) bool { return strings.HasPrefix(value, start) }) {
			return errForm
		}
		return nil
	}}
}

// finishTLS completes the options of a listener that the key user asked for.
func (d *draft) finishTLS(o *TLSOptions, prefix, user string) error {
	if o.KeyFile == "" {
		o.KeyFile = o.CertFile
	}
	if !d.given(prefix + ".fail_if_no_peer_cert") {
		o.FailIfNoPeerCert = o.Verify
	}
	slices.Sort(o.Versions)
	o.Versions = slices.Compact(o.Versions)
	switch n := len(o.Versions); {
	case o.CertFile == "":
		return d.conflict(user, "TLS needs "+prefix+".certfile")
	case o.Verify && o.CACertFile == "":
		return d.conflict(prefix+".verify", "verify_peer needs "+prefix+".cacertfile")
	case o.FailIfNoPeerCert && !o.Verify:
		return d.conflict(prefix+".fail_if_no_peer_cert", "it needs "+prefix+".verify = verify_peer")
	case n > 0 && int(o.Versions[n-1]-o.Versions[0]) >= n:
		return d.conflict(prefix+".versions", "lepus cannot leave out a version between two that are allowed")
	case d.given(prefix + ".ciphers"):
		return d.fitVersionsToCiphers(o, prefix+".ciphers")
	}
	return nil
}

// fitVersionsToCiphers turns off the versions under which crypto/tls would use
// a suite that the list does not allow.
func (d *draft) fitVersionsToCiphers(o *TLSOptions, key string) error {
	const suitesOf13 = 3
	if len(o.Versions) == 0 {
		o.Versions = []uint16{tls.VersionTLS12, tls.VersionTLS13}
	}
	slices.Sort(o.ciphers13)
	allowed13, asked := len(slices.Compact(o.ciphers13)), len(o.Versions)
	o.ciphers13 = nil
	o.Versions = slices.DeleteFunc(o.Versions, func(version uint16) bool {
		if version == tls.VersionTLS13 {
			return allowed13 < suitesOf13
		}
		return len(o.Ciphers) == 0
	})
	const rule = "TLS 1.3 needs all three of its AES-GCM and ChaCha20 suites, and older versions need an ECDHE suite"
	if len(o.Versions) == 0 {
		return d.conflict(key, "no version of TLS is left: "+rule)
	}
	if len(o.Versions) < asked {
		d.warn(d.origins[key], key, "the list turns off a version of TLS: "+rule)
	}
	return nil
}

func (d *draft) finishListeners() error {
	if len(d.Listeners) == 0 {
		return errors.New("listeners.tcp = none leaves no way to connect; add a listeners.unix.NAME")
	}
	if slices.ContainsFunc(d.Listeners, func(l Listener) bool { return l.TLS }) {
		return d.finishTLS(&d.TLS, "ssl_options", "listeners.ssl")
	}
	return nil
}
