package main

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
)

func TestAPIDFileHasOneHolderAtATimeInADirectoryThatIsMadeForIt(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "run", "rabbitmq", "pid")
	var holders, held atomic.Int32
	var brokers sync.WaitGroup
	for range 4 {
		brokers.Go(func() {
			for range 3000 {
				release, err := holdPIDFile(path)
				if errors.Is(err, syscall.EWOULDBLOCK) {
					continue
				} else if err != nil {
					t.Error(err)
					return
				}
				held.Add(1)
				count := holders.Add(1)
				text, err := os.ReadFile(path)
				holders.Add(-1)
				if release(); count != 1 || string(text) != strconv.Itoa(os.Getpid()) {
					t.Errorf("%d hold a file that has %q, %v", count, text, err)
					return
				}
			}
		})
	}
	if brokers.Wait(); held.Load() == 0 {
		t.Error("nobody has held it")
	}
}
