package store

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// An FS is a directory, as far as the store uses one. Any goroutine may call it.
// After a crash, only what was synced is certain to be there.
type FS interface {
	// Open opens a file to read and write, and may create it.
	Open(name string, create bool) (File, error)
	Rename(from, to string) error
	Remove(name string) error
	List() ([]string, error)
	// Sync makes the names in the directory durable.
	Sync() error
	// TotalBytes returns the size of the disk, or zero if that is not known.
	TotalBytes() int64
	// Path returns what to call a file in a message.
	Path(name string) string
}

// A File is an open file.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	// Sync makes the content and the size durable, whichever handle wrote them.
	Sync() error
}

// A Dir is an [FS] on a real disk.
type Dir struct{ file *os.File }

// OpenDir opens a directory that exists, and makes its own name durable.
func OpenDir(path string) (*Dir, error) {
	// A parent that may not be read was not made by the broker just now.
	if parent, err := os.Open(filepath.Dir(filepath.Clean(path))); err == nil {
		_ = parent.Sync()
		_ = parent.Close()
	}
	file, err := os.Open(path)
	return &Dir{file}, err
}

// Close closes the directory.
func (d *Dir) Close() error { return d.file.Close() }

// FreeBytes returns the space that is left for the broker.
func (d *Dir) FreeBytes() (int64, error) {
	var stat unix.Statfs_t
	err := unix.Fstatfs(int(d.file.Fd()), &stat)
	return int64(stat.Bavail) * stat.Frsize, os.NewSyscallError("statfs", err)
}

// TotalBytes implements [FS].
func (d *Dir) TotalBytes() int64 {
	var stat unix.Statfs_t
	_ = unix.Fstatfs(int(d.file.Fd()), &stat)
	return int64(stat.Blocks) * stat.Frsize
}

// Path implements [FS].
func (d *Dir) Path(name string) string { return filepath.Join(d.file.Name(), name) }

// Open implements [FS].
func (d *Dir) Open(name string, create bool) (File, error) {
	flags := os.O_RDWR
	if create {
		flags |= os.O_CREATE
	}
	f, err := os.OpenFile(d.Path(name), flags, 0o600)
	if err != nil {
		return nil, err
	}
	return diskFile{f}, nil
}

// Rename implements [FS].
func (d *Dir) Rename(from, to string) error { return os.Rename(d.Path(from), d.Path(to)) }

// Remove implements [FS].
func (d *Dir) Remove(name string) error { return os.Remove(d.Path(name)) }

// Sync implements [FS].
func (d *Dir) Sync() error { return d.file.Sync() }

// List implements [FS].
func (d *Dir) List() ([]string, error) {
	f, err := os.Open(d.file.Name())
	if err != nil {
		return nil, err
	}
	names, err := f.Readdirnames(0)
	return names, errors.Join(err, f.Close())
}

type diskFile struct{ *os.File }

func (f diskFile) Size() (int64, error) { return f.Seek(0, io.SeekEnd) }

func (f diskFile) Sync() error {
	for {
		err := unix.Fdatasync(int(f.Fd()))
		if err == nil {
			return nil
		}
		if !errors.Is(err, unix.EINTR) {
			return &os.PathError{Op: "fdatasync", Path: f.Name(), Err: err}
		}
	}
}
