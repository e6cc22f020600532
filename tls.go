package lepus

import (
	"errors"
	"sync"

	"github.com/lepusmq/lepus/netio/certs"
	"github.com/lepusmq/lepus/tuning"
)

// certificates are those that the broker's listeners serve.
type certificates struct {
	mu      sync.Mutex
	sources []*certs.Source
}

// loadCertificates reads the files of a listener, and has [Broker.Reload] read them again.
func (b *Broker) loadCertificates(options tuning.TLSOptions) (*certs.Source, error) {
	source, err := certs.Load(options)
	if err != nil {
		return nil, err
	}
	b.certificates.mu.Lock()
	defer b.certificates.mu.Unlock()
	b.certificates.sources = append(b.certificates.sources, source)
	return source, nil
}

// forget comes when the listeners have closed. The next start reads their files anew.
func (c *certificates) forget() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sources = nil
	return nil
}

// Reload reads the certificates, keys and authorities again, for new connections.
// A listener whose files are at fault keeps what it had.
func (b *Broker) Reload() (err error) {
	b.certificates.mu.Lock()
	defer b.certificates.mu.Unlock()
	for _, source := range b.certificates.sources {
		err = errors.Join(err, source.Reload())
	}
	return err
}
