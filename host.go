package lepus

import (
	"crypto/x509"

	"github.com/lepusmq/lepus/netio/httpapi"
)

// host is what the HTTP API needs of the broker.
type host struct{ *Broker }

func (h host) Stop() { h.management.finish.Do(func() { close(h.management.done) }) }

func (h host) Listeners() []httpapi.Listener {
	h.management.mu.Lock()
	defer h.management.mu.Unlock()
	return append(h.services.listeners(), h.management.listeners...)
}

func (h host) Certificates() (all []*x509.Certificate) {
	h.certificates.mu.Lock()
	defer h.certificates.mu.Unlock()
	for _, source := range h.certificates.sources {
		latest, _ := source.Config().GetConfigForClient(nil) // never fails
		for _, encoded := range latest.Certificates[0].Certificate {
			if certificate, err := x509.ParseCertificate(encoded); err == nil {
				all = append(all, certificate)
			}
		}
	}
	return all
}

func (h host) Disk() (free, limit int64) {
	free, _ = h.dir.FreeBytes() // zero if it cannot be read
	return free, h.management.diskLimit.Load()
}

func (h host) SetDiskLimit(bytes int64) {
	h.management.diskLimit.Store(bytes)
	h.report()
}

func (h host) Plugins() (running []string) {
	h.services.mu.Lock()
	defer h.services.mu.Unlock()
	for _, s := range h.services.all {
		if s.running && s.Plugin != "" {
			running = append(running, s.Plugin)
		}
	}
	return running
}
