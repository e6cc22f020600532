package lepus

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// lockDataDir creates dir, private to the user, and keeps other brokers out of
// it until the result is closed or the process ends.
func lockDataDir(dir string) (io.Closer, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	// The file is never removed: a broker that had just opened it would then
	// hold a lock that the next one cannot see.
	file, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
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

type dataDirLock struct{ file *os.File }

// Close unlocks before it closes, because a child process between fork and
// exec shares the descriptor and would keep the lock alive.
func (l dataDirLock) Close() error {
	return errors.Join(unix.Flock(int(l.file.Fd()), unix.LOCK_UN), l.file.Close())
}
