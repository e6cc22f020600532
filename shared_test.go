package lepus

import (
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"testing"

	"github.com/lepusmq/lepus/netio/shm"
	"github.com/lepusmq/lepus/netio/shm/rings"
)

func TestSharedMemoryCountsAgainstTheWatermark(t *testing.T) {
	const connections = 100
	dir, err := os.MkdirTemp("", "lepus") // the test's own may be too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "shm")
	broker, err := Start(Config{Logger: slog.New(slog.DiscardHandler), Settings: map[string]string{
		"listeners.tcp": "none", "listeners.shm.1": path, "handshake_timeout": "3600000", "total_memory_available_override_value": "4GB",
	}})
	if err != nil {
		t.Fatal(err)
	}
	defer broker.Close()
	used := func() int64 {
		debug.FreeOSMemory()
		broker.report()
		bytes, _ := broker.engine.Memory()
		return bytes
	}
	before := used()
	for range connections {
		conn, err := shm.Dial(path)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
	}
	// Half allows for what Go's runtime has given back meanwhile.
	if grown := used() - before; grown < connections*rings.MappingBytes/2 {
		t.Errorf("the memory in use grew by only %d bytes", grown)
	}
}
