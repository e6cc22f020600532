// Package certstest makes certificates for tests.
package certstest

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// An Identity is a key, and a chain that stops short of the root unless it is the root.
type Identity struct {
	tls.Certificate
	t      testing.TB
	isRoot bool
}

// Root returns a new self-signed authority.
func Root(t testing.TB) *Identity { return (&Identity{t: t, isRoot: true}).Authority() }

// Authority returns a new intermediate authority.
func (id *Identity) Authority() *Identity {
	return id.Sign(x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	})
}

// Issue returns an identity for a client of that common name, or a server on loopback.
func (id *Identity) Issue(name string) *Identity {
	return id.Sign(x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
	})
}

// Sign returns an identity after a template, valid for a day either side of now.
func (id *Identity) Sign(template x509.Certificate) *Identity {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	id.must(err)
	template.NotBefore, template.NotAfter = time.Now().AddDate(0, 0, -1), time.Now().AddDate(0, 0, 1)
	made := &Identity{t: id.t, isRoot: id.Leaf == nil}
	parent, signer := id.Leaf, id.PrivateKey
	if made.isRoot {
		parent, signer = &template, key
	}
	der, err := x509.CreateCertificate(rand.Reader, &template, parent, key.Public(), signer)
	id.must(err)
	made.Certificate = tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
	if !id.isRoot {
		made.Certificate.Certificate = append(made.Certificate.Certificate, id.Certificate.Certificate...)
	}
	made.Leaf, err = x509.ParseCertificate(der)
	id.must(err)
	return made
}

// Client returns the configuration of a client on loopback that trusts this
// authority, and shows its own identity, unless that is nil, whatever the server asks for.
func (id *Identity) Client(own *Identity) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "localhost"}
	config.RootCAs.AddCert(id.Leaf)
	if own != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own.Certificate, nil }
	}
	return config
}

// CertFile writes the certificate, without its chain, and then those of others.
func (id *Identity) CertFile(others ...*Identity) string {
	var text []byte
	for _, made := range append([]*Identity{id}, others...) {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: made.Leaf.Raw})...)
	}
	return id.write(text)
}

// Revoke returns an authority's revocation list, as DER, that is due to be replaced after that long.
func (id *Identity) Revoke(lasts time.Duration, others ...*Identity) []byte {
	list := x509.RevocationList{Number: big.NewInt(1), ThisUpdate: time.Now().AddDate(0, 0, -1), NextUpdate: time.Now().Add(lasts)}
	for _, other := range others {
		list.RevokedCertificateEntries = append(list.RevokedCertificateEntries, x509.RevocationListEntry{SerialNumber: other.Leaf.SerialNumber, RevocationTime: list.ThisUpdate})
	}
	der, err := x509.CreateRevocationList(rand.Reader, &list, id.Leaf, id.PrivateKey.(crypto.Signer))
	id.must(err)
	return der
}

// KeyFile writes the private key.
func (id *Identity) KeyFile() string {
	der, err := x509.MarshalPKCS8PrivateKey(id.PrivateKey)
	id.must(err)
	return id.write(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
}

func (id *Identity) write(text []byte) string {
	path := filepath.Join(id.t.TempDir(), "file.pem")
	id.must(os.WriteFile(path, text, 0o600))
	return path
}

func (id *Identity) must(err error) {
	if err != nil {
		id.t.Fatal(err)
	}
}
