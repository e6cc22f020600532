package peer

import (
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
)

// Whoever reaches the port sees the public key, and can try secrets against it. This makes each try dear.
const keyRounds = 100_000

// errStranger refuses a node that has another secret.
var errStranger = errors.New("the other node has a different cluster.secret")

// A Key proves that a node knows the cluster's secret. All nodes derive the same key
// pair from it, and each end of a handshake accepts that public key alone.
type Key struct{ config *tls.Config }

// NewKey derives the key of a secret.
func NewKey(secret string) (*Key, error) {
	seed, err := pbkdf2.Key(sha256.New, secret, []byte("lepus cluster link"), keyRounds, ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	private := ed25519.NewKeyFromSeed(seed)
	public := private.Public().(ed25519.PublicKey)
	certificate, err := x509.CreateCertificate(rand.Reader, new(x509.Certificate), new(x509.Certificate), public, private)
	return &Key{&tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		MinVersion:   tls.VersionTLS13, ClientAuth: tls.RequireAnyClientCert,
		SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
		// This skips names and authorities. The handshake still proves that the other end has the key.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if !public.Equal(state.PeerCertificates[0].PublicKey) {
				return errStranger
			}
			return nil
		},
	}}, err
}
