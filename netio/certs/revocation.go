package certs

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/lepusmq/lepus/tuning"
)

const (
	mostListBytes = 64 << 20
	// What has been read serves for at most that long. A failure to fetch serves as briefly as a directory.
	dirTime, fetchedTime = 5 * time.Second, 5 * time.Minute

	// The extensions of a list that limit what it covers, from RFC 5280.
	deltaIndicator, issuingDistributionPoint = "2.5.29.27", "2.5.29.28"
	removeFromCRL                            = 8
)

// revocations checks certificates against the lists of their issuers.
type revocations struct {
	tuning.Revocation
	authorities []*x509.Certificate
	reading     singleflight.Group
	read        sync.Map // of *reading, by a directory or a URL
}

type reading struct {
	lists []*list
	err   error
	until time.Time
}

type list struct {
	*x509.RevocationList
	revoked map[string]bool // by serial number
	signers sync.Map        // whether each issuer, by its DER, has signed it
}

func newRevocations(options tuning.Revocation, authorities []*x509.Certificate) (*revocations, error) {
	r := &revocations{Revocation: options, authorities: authorities}
	for _, dir := range options.Dirs {
		if err := r.from(dir, dirTime, readDir).err; err != nil {
			return nil, fmt.Errorf("load the revocation lists in %s: %w", dir, err)
		}
	}
	return r, nil
}

// check refuses a verified chain. That may end at a trusted intermediate, which its own issuer can have revoked.
func (r *revocations) check(chain []*x509.Certificate) error {
	for {
		top := chain[len(chain)-1]
		at := slices.IndexFunc(r.authorities, func(a *x509.Certificate) bool {
			return bytes.Equal(top.RawIssuer, a.RawSubject) && !slices.ContainsFunc(chain, a.Equal) && top.CheckSignatureFrom(a) == nil
		})
		if at < 0 {
			break
		}
		chain = append(slices.Clip(chain), r.authorities[at])
	}
	for i := 0; i < len(chain)-1 && (i == 0 || r.Check != "peer"); i++ {
		switch revoked, unknown := r.status(chain[i], chain[i+1]); {
		case revoked:
			return fmt.Errorf("the certificate of %s is revoked", chain[i].Subject)
		case unknown != nil && r.Check != "best_effort":
			return fmt.Errorf("the certificate of %s may be revoked: %w", chain[i].Subject, unknown)
		}
	}
	return nil
}

func (r *revocations) status(c, issuer *x509.Certificate) (revoked bool, unknown error) {
	var readings []*reading
	for _, dir := range r.Dirs {
		readings = append(readings, r.from(dir, dirTime, readDir))
	}
	for _, url := range c.CRLDistributionPoints {
		if r.FetchTime > 0 && strings.HasPrefix(strings.ToLower(url), "http") {
			readings = append(readings, r.from(url, fetchedTime, r.fetch))
		}
	}
	covered := false
	for _, reading := range readings {
		unknown = errors.Join(unknown, reading.err)
		for _, l := range reading.lists {
			if l.isSignedBy(issuer) {
				revoked, covered = revoked || l.revoked[c.SerialNumber.String()], covered || l.covers(c)
			}
		}
	}
	if covered {
		return revoked, nil
	}
	return revoked, errors.Join(errors.New("no current list of its issuer is at hand"), unknown)
}

func (l *list) isSignedBy(issuer *x509.Certificate) bool {
	if !bytes.Equal(l.RawIssuer, issuer.RawSubject) {
		return false
	}
	signed, known := l.signers.Load(string(issuer.Raw))
	if !known {
		signed = l.CheckSignatureFrom(issuer) == nil
		l.signers.Store(string(issuer.Raw), signed)
	}
	return signed.(bool)
}

// covers reports whether the list would name the certificate if that were revoked.
func (l *list) covers(c *x509.Certificate) bool {
	for _, e := range l.Extensions {
		switch e.Id.String() {
		case deltaIndicator:
			return false
		case issuingDistributionPoint:
			if !slices.ContainsFunc(c.CRLDistributionPoints, func(url string) bool { return bytes.Contains(e.Value, []byte(url)) }) {
				return false
			}
		default:
			if e.Critical {
				return false
			}
		}
	}
	now := time.Now()
	return !now.Before(l.ThisUpdate) && (l.NextUpdate.IsZero() || now.Before(l.NextUpdate))
}

// from returns what a place has. If that cannot be read, what it had before still counts.
func (r *revocations) from(place string, serves time.Duration, read func(string) ([]*list, error)) *reading {
	latest, _, _ := r.reading.Do(place, func() (any, error) {
		stored, _ := r.read.Load(place)
		old, _ := stored.(*reading)
		if old != nil && time.Now().Before(old.until) {
			return old, nil
		}
		lists, err := read(place)
		if err != nil || slices.ContainsFunc(lists, func(l *list) bool { return time.Until(l.NextUpdate) < serves }) {
			serves = dirTime
		}
		if err != nil && old != nil {
			kept := slices.DeleteFunc(slices.Clone(old.lists), func(o *list) bool {
				return slices.ContainsFunc(lists, func(l *list) bool { return bytes.Equal(l.Raw, o.Raw) })
			})
			lists = append(lists, kept...)
		}
		fresh := &reading{lists, err, time.Now().Add(serves)}
		r.read.Store(place, fresh)
		return fresh, nil
	})
	return latest.(*reading)
}

func readDir(dir string) (all []*list, faults error) {
	entries, faults := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if info, err := os.Stat(path); strings.HasPrefix(entry.Name(), ".") || err == nil && !info.Mode().IsRegular() {
			continue
		}
		text, err := os.ReadFile(path)
		if err == nil {
			all, err = appendLists(all, text)
		}
		if err != nil {
			faults = errors.Join(faults, fmt.Errorf("%s: %w", entry.Name(), err))
		}
	}
	return all, faults
}

func (r *revocations) fetch(url string) ([]*list, error) {
	client := http.Client{Timeout: r.FetchTime, Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}}
	response, err := client.Get(url)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", url, response.Status)
	}
	text, err := io.ReadAll(io.LimitReader(response.Body, mostListBytes))
	if err != nil {
		return nil, err
	}
	return appendLists(nil, text)
}

// appendLists reads DER, or PEM in which it passes over all but lists.
func appendLists(all []*list, text []byte) ([]*list, error) {
	block, rest := pem.Decode(text)
	if block == nil {
		block = &pem.Block{Type: "X509 CRL", Bytes: text}
		rest = nil
	}
	for ; block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "X509 CRL" {
			continue
		}
		parsed, err := x509.ParseRevocationList(block.Bytes)
		if err != nil {
			return all, err
		}
		l := &list{RevocationList: parsed, revoked: map[string]bool{}}
		for _, entry := range parsed.RevokedCertificateEntries {
			l.revoked[entry.SerialNumber.String()] = entry.ReasonCode != removeFromCRL
		}
		all = append(all, l)
	}
	return all, nil
}
