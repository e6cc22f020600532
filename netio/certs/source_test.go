package certs

import (
	"strings"
	"testing"

	"github.com/lepusmq/lepus/netio/certs/certstest"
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
