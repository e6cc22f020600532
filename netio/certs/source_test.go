package certs

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/youmark/pkcs8"

	"github.com/lepusmq/lepus/netio/certs/certstest"
	"github.com/lepusmq/lepus/test/rig"
	"github.com/lepusmq/lepus/tuning"
)

func TestBadFilesAreRefusedByName(t *testing.T) {
	root := certstest.Root(t)
	server := root.Issue("server")
	cert, key, otherKey := server.CertFile(), server.KeyFile(), root.KeyFile()
	for want, options := range map[string]tuning.TLSOptions{
		cert + ".gone":                        {CertFile: cert + ".gone", KeyFile: key},
		otherKey:                              {CertFile: cert, KeyFile: otherKey},
		key + ": it holds no PEM certificate": {CertFile: cert, KeyFile: key, CACertFile: key},
		"needs a cacertfile":                  {CertFile: cert, KeyFile: key, Verify: true},
	} {
		if _, err := Load(options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

var must = rig.Check

func TestEncryptedKeyOpensWithItsPasswordAlone(t *testing.T) {
	server, password := certstest.Root(t).Issue("server"), []byte("secret")
	newer, err := pkcs8.MarshalPrivateKey(server.PrivateKey, password, nil)
	must(t, err)
	plain, err := x509.MarshalPKCS8PrivateKey(server.PrivateKey)
	must(t, err)
	older, err := x509.EncryptPEMBlock(rand.Reader, "EC PRIVATE KEY", plain, password, x509.PEMCipherAES256) //nolint:staticcheck // operators have such keys
	must(t, err)
	for _, block := range []*pem.Block{older, {Type: "ENCRYPTED PRIVATE KEY", Bytes: newer}} {
		key := filepath.Join(t.TempDir(), "key")
		must(t, os.WriteFile(key, pem.EncodeToMemory(block), 0o600))
		for given, want := range map[string]string{"secret": "<nil>", "": "no password is set", "wrong": key} {
			if _, err := Load(tuning.TLSOptions{CertFile: server.CertFile(), KeyFile: key, Password: given}); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("%s with %q: got %v, want %q", block.Type, given, err, want)
			}
		}
	}
}

func TestRevocationListsDecideByTheMode(t *testing.T) {
	root := certstest.Root(t)
	middle := root.Authority()
	var served []byte
	web := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(served) }))
	defer web.Close()
	client := middle.Sign(x509.Certificate{CRLDistributionPoints: []string{"http://" + web.Listener.Addr().String()}})
	served = middle.Revoke(time.Hour, client)
	web.Start()
	forger := certstest.Root(t).Sign(x509.Certificate{RawSubject: middle.Leaf.RawSubject, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCRLSign})
	cleanRoot, cleanMiddle := root.Revoke(time.Hour), pem.EncodeToMemory(&pem.Block{Type: "X509 CRL", Bytes: middle.Revoke(time.Hour)})
	for name, c := range map[string]struct {
		lists   [][]byte
		fetches bool
		admit   string
	}{
		"clean":                {[][]byte{cleanRoot, cleanMiddle}, false, "true peer best_effort"},
		"revoked":              {[][]byte{cleanRoot, served}, false, ""},
		"revoked on the web":   {[][]byte{cleanRoot, cleanMiddle}, true, ""},
		"revoked long ago":     {[][]byte{cleanRoot, middle.Revoke(-time.Hour, client)}, false, ""},
		"intermediate revoked": {[][]byte{root.Revoke(time.Hour, middle), cleanMiddle}, false, "peer"},
		"none from the root":   {[][]byte{cleanMiddle}, false, "peer best_effort"},
		"out of date":          {[][]byte{cleanRoot, middle.Revoke(-time.Hour)}, false, "best_effort"},
		"forged":               {[][]byte{cleanRoot, forger.Revoke(time.Hour)}, false, "best_effort"},
	} {
		options := tuning.TLSOptions{CertFile: root.CertFile(), KeyFile: root.KeyFile(), CACertFile: root.CertFile(middle), Verify: true}
		if options.Revocation.Dirs = []string{t.TempDir()}; c.fetches {
			options.Revocation.FetchTime = time.Minute
		}
		for i, list := range c.lists {
			must(t, os.WriteFile(filepath.Join(options.Revocation.Dirs[0], fmt.Sprint(i)), list, 0o600))
		}
		for _, options.Revocation.Check = range []string{"true", "peer", "best_effort"} {
			source, err := Load(options)
			must(t, err)
			err = source.latest.Load().VerifyConnection(tls.ConnectionState{VerifiedChains: [][]*x509.Certificate{{client.Leaf, middle.Leaf}}})
			if (err == nil) != strings.Contains(c.admit, options.Revocation.Check) {
				t.Errorf("%s, with %s: got %v", name, options.Revocation.Check, err)
			}
		}
	}
}
