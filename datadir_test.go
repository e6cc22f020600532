package lepus

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lepusmq/lepus/engine/store"
)

func TestDataDirectoryIsPrivateAndHasOneOwnerAtATime(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "not", "there yet")
	for range 2 {
		lock, err := lockDataDir(dir)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := lockDataDir(dir); !strings.Contains(fmt.Sprint(err), "in use by another broker") {
			t.Errorf("a second lock: %v", err)
		}
		if err := lock.Close(); err != nil {
			t.Fatal(err)
		}
	}
	if info, err := os.Stat(dir); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("got %v, %v; want mode 0700", info, err)
	}
}

func TestRootEmbedsNoBrokerInTheDataDirectoryOfAnotherUsers(t *testing.T) {
	const nobody = 65534
	if t.Parallel(); os.Chown(t.TempDir(), nobody, nobody) != nil && os.Getenv("CI") != "true" {
		t.Skip("only root can write there, and only where there are other users")
	}
	config := overTCP(nil)
	config.DataDir = t.TempDir()
	lock := filepath.Join(config.DataDir, "lock")
	must(t, errors.Join(os.WriteFile(lock, nil, 0o600), os.Chown(lock, nobody, nobody)))
	if _, err := Start(config); !strings.Contains(fmt.Sprint(err), "run this as that user") {
		t.Errorf("got %v", err)
	}
	if files, err := os.ReadDir(config.DataDir); err != nil || len(files) != 1 {
		t.Errorf("it has %v, %v", files, err)
	}
}

func TestTemporaryDataDirectoryIsRemoved(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	broker, err := Start(Config{Settings: map[string]string{"listeners.tcp.1": "127.0.0.1:0", "log.console.level": "error"}})
	if err != nil {
		t.Fatal(err)
	}
	during, _ := os.ReadDir(temporary)
	if err := broker.Close(); err != nil {
		t.Error(err)
	}
	if after, err := os.ReadDir(temporary); err != nil || len(during) != 1 || len(after) != 0 {
		t.Errorf("got %v while it ran, and then %v, %v", during, after, err)
	}
}

func TestANodeCanRefuseToStartWithoutTheMetadataThatItHad(t *testing.T) {
	t.Parallel()
	config := overTCP(map[string]string{"prevent_startup_if_node_was_reset": "true"})
	config.DataDir = t.TempDir()
	for range 2 {
		must(t, started(t, config).Close())
	}
	dir, err := store.OpenDir(config.DataDir)
	must(t, err)
	must(t, errors.Join(store.Erase(dir), dir.Close()))
	for range 2 {
		if _, err := Start(config); !strings.Contains(fmt.Sprint(err), "now has no metadata") {
			t.Fatalf("got %v", err)
		}
	}
	must(t, os.Remove(filepath.Join(config.DataDir, markerName)))
	started(t, config)
}
