package certs

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"

	"github.com/youmark/pkcs8"

	"github.com/lepusmq/lepus/tuning"
)

func loadKeyPair(o tuning.TLSOptions) (tls.Certificate, error) {
	certificate, err := os.ReadFile(o.CertFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := os.ReadFile(o.KeyFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	return KeyPair(certificate, key, o.Password)
}

// KeyPair is [tls.X509KeyPair] for a key that may be encrypted.
func KeyPair(certificate, key []byte, password string) (tls.Certificate, error) {
	key, err := decryptKey(key, []byte(password))
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(certificate, key)
}

// decryptKey returns PEM with a key that is not encrypted.
//
//nolint:staticcheck // The older form is deprecated for its padding oracle, which a local file offers nobody.
func decryptKey(text, password []byte) ([]byte, error) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		var err error
		switch older := x509.IsEncryptedPEMBlock(block); {
		case !older && block.Type != "ENCRYPTED PRIVATE KEY":
			continue
		case len(password) == 0:
			return nil, errors.New("the key is encrypted, and no password is set")
		case older:
			block.Bytes, err = x509.DecryptPEMBlock(block, password)
		default:
			var key any
			if key, _, err = pkcs8.ParsePrivateKey(block.Bytes, password); err == nil {
				block.Bytes, err = x509.MarshalPKCS8PrivateKey(key)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("the password does not open the key: %w", err)
		}
		return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: block.Bytes}), nil
	}
	return text, nil
}
