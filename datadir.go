package lepus

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/lepusmq/lepus/engine/store"
)

// lockDataDir creates dir, private to the user, and keeps other brokers out of
// it until the result is closed or the process ends.
func lockDataDir(dir string) (io.Closer, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	path := filepath.Join(dir, "lock")
	if err := checkOwner(path); err != nil {
		return nil, err
	}
	// The file is never removed: a broker that had just opened it would then
	// hold a lock that the next one cannot see.
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("lock the data directory: %w", err)
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		_ = file.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, fmt.Errorf("data directory %q is in use by another broker; stop it or choose another directory", dir)
		}
		return nil, fmt.Errorf("lock the data directory %q: %w", dir, err)
	}
	return dataDirLock{file}, nil
}

// checkOwner keeps root out of the directory of another user's broker, which could not open the files that root would add.
// The lock tells whose broker it is: root may well have been given an empty directory that belongs to someone else.
func checkOwner(lockPath string) error {
	var lock unix.Stat_t
	if os.Geteuid() != 0 || unix.Stat(lockPath, &lock) != nil || lock.Uid == 0 {
		return nil //nolint:nilerr // without a lock, no broker has run there
	}
	owner := strconv.FormatUint(uint64(lock.Uid), 10)
	if known, err := user.LookupId(owner); err == nil {
		owner = known.Username
	}
	return fmt.Errorf("data directory %q is that of the user %s, who could not open the files that root would write; "+
		"run this as that user, or give the directory to root with chown -R", filepath.Dir(lockPath), owner)
}

type dataDirLock struct{ file *os.File }

// Close unlocks before it closes, because a child process between fork and
// exec shares the descriptor and would keep the lock alive.
func (l dataDirLock) Close() error {
	return errors.Join(unix.Flock(int(l.file.Fd()), unix.LOCK_UN), l.file.Close())
}

// markerName is RabbitMQ's.
const markerName = "node_initialized.marker"

// checkNotReset refuses an empty catalog in a data directory that [Broker.markDataDir] has marked.
func (b *Broker) checkNotReset(catalog *store.Catalog) error {
	if !b.settings.RefusesReset {
		return nil
	}
	for range catalog.Records() {
		return nil
	}
	marker := b.dir.Path(markerName)
	if _, err := os.Stat(marker); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return fmt.Errorf("the node has run before and now has no metadata, and prevent_startup_if_node_was_reset is true; "+
		"restore its data or join it to a cluster, or delete %s to have it start empty", marker)
}

// markDataDir comes once the catalog has something that is durable.
func (b *Broker) markDataDir() error {
	if !b.settings.RefusesReset {
		return nil
	}
	marker, err := b.dir.Open(markerName, true)
	if err != nil {
		return fmt.Errorf("mark the data directory: %w", err)
	}
	return errors.Join(marker.Close(), b.dir.Sync())
}
