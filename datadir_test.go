package lepus

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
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

func TestNoDataDirectoryMeansNothingOnDisk(t *testing.T) {
	t.Chdir(t.TempDir())
	lock, err := lockDataDir("")
	if err != nil {
		t.Fatal(err)
	}
	if files, err := os.ReadDir("."); err != nil || len(files) != 0 {
		t.Errorf("got %v, %v", files, err)
	}
	if err := lock.Close(); err != nil {
		t.Error(err)
	}
}
