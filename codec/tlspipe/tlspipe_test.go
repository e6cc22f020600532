package tlspipe

import (
	"crypto/tls"
	"errors"
	"io"
	"testing"

	"github.com/lepusmq/lepus/netio/certs/certstest"
)

// crypto/tls does not promise this, so a new Go could take it away.
func TestTLSReadsOnAfterStarvingAtAnyByte(t *testing.T) {
	root := certstest.Root(t)
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		up, down := make(chan []byte, 16), make(chan []byte, 16)
		end := func(in, out chan []byte) *Pipe {
			return &Pipe{
				Await:  func() ([]byte, error) { return <-in, nil },
				Output: func(b []byte) error { out <- append([]byte(nil), b...); return nil },
			}
		}
		pipe := end(up, down)
		server := tls.Server(pipe, &tls.Config{Certificates: []tls.Certificate{root.Issue("server").Certificate}, MaxVersion: version})
		client := tls.Client(end(down, up), root.Client(nil))
		go func() {
			_, _ = client.Write([]byte("one, ")) // a failure shows in what the server reads
			_, _ = client.Write([]byte("two"))
			close(up)
		}()
		if err := server.Handshake(); err != nil {
			t.Fatal(err)
		}
		pipe.Await = nil
		var got []byte
		for records := range up {
			for _, b := range records {
				pipe.Input = []byte{b}
				text, err := io.ReadAll(server)
				if got = append(got, text...); !errors.Is(err, ErrStarved) {
					t.Fatalf("version %#x: %v", version, err)
				}
			}
		}
		if string(got) != "one, two" {
			t.Errorf("version %#x: got %q", version, got)
		}
	}
}
