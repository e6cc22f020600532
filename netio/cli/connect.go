package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
)

// ErrNoBroker says that none runs in a data directory.
var ErrNoBroker = errors.New("no broker answers")

// DialSocket reaches the API of the broker in a data directory. The error may be [ErrNoBroker] or [os.ErrPermission].
func DialSocket(ctx context.Context, dataDir string) (net.Conn, error) {
	conn, err := dialIn(ctx, dataDir)
	if err != nil && !errors.Is(err, os.ErrPermission) && ctx.Err() == nil {
		err = fmt.Errorf("%w (%w)", ErrNoBroker, err)
	}
	return conn, err
}

// dialIn goes by the directory's descriptor, since a socket's address is shorter than a path may be.
func dialIn(ctx context.Context, dataDir string) (net.Conn, error) {
	dir, err := os.Open(dataDir)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	conn, err := new(net.Dialer).DialContext(ctx, "unix", fmt.Sprintf("/proc/self/fd/%d/ctl.sock", dir.Fd()))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Join(dataDir, "ctl.sock"), errors.Unwrap(err))
	}
	return conn, nil
}

// TLS returns a client's configuration from PEM files, any of which may be unnamed. It trusts the
// system's authorities too. The key may be in the certificate's file.
func TLS(caFile, certFile, keyFile string) (*tls.Config, error) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	if caFile != "" {
		pem, err := os.ReadFile(caFile)
		if err != nil {
			return nil, err
		}
		if !roots.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate", caFile)
		}
	}
	config := &tls.Config{RootCAs: roots}
	if certFile != "" || keyFile != "" {
		pair, err := tls.LoadX509KeyPair(certFile, cmp.Or(keyFile, certFile))
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
