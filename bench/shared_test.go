package bench

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/lepusmq/lepus"
)

func TestWorkloadsPassThroughSharedMemory(t *testing.T) {
	dir, err := os.MkdirTemp("", "lepus") // the test's own may be too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "shm")
	broker, err := lepus.Start(lepus.Config{Settings: map[string]string{"listeners.tcp": "none", "listeners.shm.1": path, "default_vhost": "a/b"}})
	if err != nil {
		t.Fatal(err)
	}
	defer broker.Close()
	for _, name := range []string{"direct-16", "direct-100k", "confirm", "fanout", "latency-20k", "connect"} {
		if cell := measureOne(t, target(t, "shm://guest:guest@"+path+"?vhost=a/b"), selectOne(t, name, Overrides{}), brief); cell.Error != "" {
			t.Errorf("%s: %s", name, cell.Error)
		}
	}
	for _, url := range []string{"shm://", "shm://host/path", "shm:///path?other=1", "shm:///path?vhost=a&vhost=b", "shm:///path#a"} {
		_, err := parseTarget(url)
		wantError(t, err, "want shm://")
	}
}
