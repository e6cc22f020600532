// Package certs turns TLS settings into a server configuration whose files can be
// read again while it serves, and a client's certificate into a user's name.
// Any goroutine may use it.
package certs

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/lepusmq/lepus/tuning"
)

// A Source is a certificate, its key and the trusted authorities, as last read.
type Source struct {
	options   tuning.TLSOptions
	reloading sync.Mutex // so that an older reading cannot replace a newer
	latest    atomic.Pointer[tls.Config]
}

// Load reads the files that the options name.
func Load(options tuning.TLSOptions) (*Source, error) {
	if options.Verify && options.CACertFile == "" {
		// crypto/tls would trust every public authority instead.
		return nil, errors.New("verify_peer needs a cacertfile")
	}
	s := &Source{options: options}
	if err := s.Reload(); err != nil {
		return nil, err
	}
	return s, nil
}

// Config returns a configuration under which each handshake uses the latest files.
// It is only a way to them: changing its other fields has no effect.
func (s *Source) Config() *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return s.latest.Load(), nil }}
}

// Reload reads the files again. If it fails, what was read before stays in use.
func (s *Source) Reload() error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	o := s.options
	own, err := loadKeyPair(o)
	if err != nil {
		return fmt.Errorf("load the certificate %s with the key %s: %w", o.CertFile, o.KeyFile, err)
	}
	authorities, err := readAuthorities(o.CACertFile)
	if err != nil {
		return fmt.Errorf("load the authorities in %s: %w", o.CACertFile, err)
	}
	if err := completeChain(&own, authorities); err != nil {
		return fmt.Errorf("load the certificate %s: %w", o.CertFile, err)
	}
	// Small first records help a browser to draw early, and only cost a broker time.
	config := &tls.Config{Certificates: []tls.Certificate{own}, DynamicRecordSizingDisabled: true, SessionTicketsDisabled: o.NoResumption}
	if len(o.Versions) > 0 {
		config.MinVersion, config.MaxVersion = slices.Min(o.Versions), slices.Max(o.Versions)
	}
	if len(o.Ciphers) > 0 {
		config.CipherSuites = o.Ciphers
	}
	if o.Verify {
		lists, err := newRevocations(o.Revocation, authorities)
		if err != nil {
			return err
		}
		config.ClientAuth, config.ClientCAs = tls.VerifyClientCertIfGiven, x509.NewCertPool()
		config.VerifyConnection = func(state tls.ConnectionState) error { return s.checkChains(state.VerifiedChains, lists) }
		if o.FailIfNoPeerCert {
			config.ClientAuth = tls.RequireAndVerifyClientCert
		}
		for _, authority := range authorities {
			config.ClientCAs.AddCert(authority)
		}
	}
	s.latest.Store(config)
	return nil
}

// readAuthorities refuses a damaged certificate, where x509.CertPool would pass over it.
func readAuthorities(path string) (authorities []*x509.Certificate, err error) {
	if path == "" {
		return nil, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		authority, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		authorities = append(authorities, authority)
	}
	if len(authorities) == 0 {
		return nil, errors.New("it holds no PEM certificate")
	}
	return authorities, nil
}

// completeChain adds the intermediates that lead up from a lone certificate.
// RabbitMQ finds them in the cacertfile, so that is where its operators keep them.
func completeChain(own *tls.Certificate, authorities []*x509.Certificate) error {
	if len(own.Certificate) > 1 {
		return nil
	}
	last, err := x509.ParseCertificate(own.Certificate[0])
	if err != nil {
		return err
	}
	for range authorities {
		i := slices.IndexFunc(authorities, func(a *x509.Certificate) bool { return last.CheckSignatureFrom(a) == nil })
		if i < 0 || authorities[i].CheckSignatureFrom(authorities[i]) == nil {
			break
		}
		last = authorities[i]
		own.Certificate = append(own.Certificate, last.Raw)
	}
	return nil
}

// checkChains runs for a session that is resumed too.
func (s *Source) checkChains(chains [][]*x509.Certificate, lists *revocations) error {
	short := func(chain []*x509.Certificate) bool { return len(chain)-2 <= s.options.Depth }
	if len(chains) > 0 && !slices.ContainsFunc(chains, short) {
		return fmt.Errorf("the client's chain has more than %d intermediate certificates", s.options.Depth)
	}
	for i := 0; i < len(chains) && lists.Check != ""; i++ {
		if err := lists.check(chains[i]); err != nil {
			return err
		}
	}
	return nil
}
