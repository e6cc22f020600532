// Package storetest has a disk in memory that fails as real ones may. Any goroutine may call it.
//
// The fault model:
//
//   - A file's content is durable as far as it was written before a sync of that
//     file began. A name is durable as far as it was made, changed or removed
//     before a sync of the directory began. Neither kind of sync does the other's work.
//   - A power cut keeps what is durable. Of the other writes it keeps any set of
//     512-byte sectors, whatever their order, with zeros in the gaps. Of the other
//     changes to names it keeps any set; a rename is kept whole or not at all.
//   - A killed process loses nothing, and what it had not synced is still at risk.
//   - Any operation may fail with any error, or take any time. A write that fails
//     leaves its first half. A sync that fails gives up the writes that it was for, as
//     Linux does: they can still be read, and no later sync makes them durable.
//   - A full disk takes the part of a write that fits. Overwriting needs no space.
//
// Damage to durable data is made by writing to the file.
package storetest

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"

	"github.com/lepusmq/lepus/engine/store"
)

const sectorBytes = 512

// An Op is an operation that is about to happen.
type Op struct {
	// Kind is "open", "read", "write", "sync", "rename", "remove" or "list".
	Kind string
	// Name is the file's present name, or "." for the directory.
	Name string
}

// These errors of a hook have their own meaning.
var (
	// ErrPretend makes a sync succeed without doing anything.
	ErrPretend = errors.New("the sync is left out")
	// ErrStopped stands for a crash: a sync that fails with it gives up no writes.
	ErrStopped = errors.New("the process has stopped")
)

// A Disk is a [store.FS]. The zero value is empty, and has no limit.
type Disk struct {
	mu       sync.Mutex
	hook     func(Op) error
	capacity int64
	clock    int // orders changes and syncs

	names, durableNames map[string]*inode
	renames             []rename // not yet durable
}

type inode struct {
	name          string
	data, durable []byte
	writes        []write // not yet durable
}

type write struct {
	at     int
	offset int
	data   []byte
}

// A rename from no name makes a file, and one to no name removes it.
type rename struct {
	at       int
	from, to string
	file     *inode
}

func (r rename) apply(names *map[string]*inode) {
	if *names == nil {
		*names = map[string]*inode{}
	}
	if delete(*names, r.from); r.to != "" {
		(*names)[r.to] = r.file
	}
}

func put(file []byte, offset int, data []byte) []byte {
	file = append(file, make([]byte, max(offset+len(data)-len(file), 0))...)
	copy(file[offset:], data)
	return file
}

// Intercept has hook called before each operation, which fails with the error that it returns.
func (d *Disk) Intercept(hook func(Op) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.hook = hook
}

// Resize sets how many bytes the disk holds. Zero is no limit.
func (d *Disk) Resize(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capacity = bytes
}

// AfterPowerCut returns what a power cut would now leave, if each sector and each
// name that is not durable has that chance to be kept. This disk goes on unchanged.
func (d *Disk) AfterPowerCut(random *rand.Rand, chance float64) *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	names := maps.Clone(d.durableNames)
	for _, r := range d.renames {
		if random.Float64() < chance {
			r.apply(&names)
		}
	}
	files := map[string][]byte{}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		data := slices.Clone(names[name].durable)
		for _, w := range names[name].writes {
			for len(w.data) > 0 {
				n := min(len(w.data), sectorBytes-w.offset%sectorBytes)
				if random.Float64() < chance {
					data = put(data, w.offset, w.data[:n])
				}
				w.offset, w.data = w.offset+n, w.data[n:]
			}
		}
		files[name] = data
	}
	return NewDisk(files)
}

// NewDisk returns a disk on which copies of those files are durable.
func NewDisk(files map[string][]byte) *Disk {
	d := &Disk{names: map[string]*inode{}}
	for name, data := range files {
		d.names[name] = &inode{name: name, data: slices.Clone(data), durable: slices.Clone(data)}
	}
	d.durableNames = maps.Clone(d.names)
	return d
}

// Files returns copies of the files as a reader would now find them.
func (d *Disk) Files() map[string][]byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	files := map[string][]byte{}
	for name, f := range d.names {
		files[name] = slices.Clone(f.data)
	}
	return files
}

// UsedBytes returns the size of all files.
func (d *Disk) UsedBytes() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.used()
}

func (d *Disk) used() (bytes int64) {
	for _, f := range d.names {
		bytes += int64(len(f.data))
	}
	return bytes
}

// begin asks the hook, and returns with the lock held and the time at which the operation began.
func (d *Disk) begin(kind string, name *string) (at int, err error) {
	d.mu.Lock()
	d.clock++
	at, hook, op := d.clock, d.hook, Op{kind, *name}
	if hook != nil {
		d.mu.Unlock()
		err = hook(op)
		d.mu.Lock()
	}
	if d.clock++; err != nil {
		err = &fs.PathError{Op: kind, Path: op.Name, Err: err}
	}
	return at, err
}

func (d *Disk) rename(from, to string, f *inode) error {
	if f == nil {
		return &fs.PathError{Op: "find", Path: from, Err: fs.ErrNotExist}
	}
	r := rename{d.clock, from, to, f}
	r.apply(&d.names)
	if d.renames = append(d.renames, r); to != "" {
		f.name = to
	}
	return nil
}

// Open implements [store.FS].
func (d *Disk) Open(name string, create bool) (store.File, error) {
	_, err := d.begin("open", &name)
	defer d.mu.Unlock()
	switch {
	case err != nil || d.names[name] != nil:
	case create:
		err = d.rename("", name, &inode{})
	default:
		err = &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	if err != nil {
		return nil, err
	}
	return file{d, d.names[name]}, nil
}

// Rename implements [store.FS].
func (d *Disk) Rename(from, to string) error {
	_, err := d.begin("rename", &from)
	defer d.mu.Unlock()
	if err != nil {
		return err
	}
	return d.rename(from, to, d.names[from])
}

// Remove implements [store.FS].
func (d *Disk) Remove(name string) error {
	_, err := d.begin("remove", &name)
	defer d.mu.Unlock()
	if err != nil {
		return err
	}
	return d.rename(name, "", d.names[name])
}

// List implements [store.FS].
func (d *Disk) List() ([]string, error) {
	_, err := d.begin("list", new("."))
	defer d.mu.Unlock()
	return slices.Sorted(maps.Keys(d.names)), err
}

// Sync implements [store.FS].
func (d *Disk) Sync() error {
	at, err := d.begin("sync", new("."))
	defer d.mu.Unlock()
	if errors.Is(err, ErrPretend) {
		return nil
	}
	for ; err == nil && len(d.renames) > 0 && d.renames[0].at < at; d.renames = d.renames[1:] {
		d.renames[0].apply(&d.durableNames)
	}
	return err
}

// TotalBytes implements [store.FS].
func (d *Disk) TotalBytes() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.capacity
}

// Path implements [store.FS].
func (d *Disk) Path(name string) string { return name }

type file struct {
	disk *Disk
	*inode
}

func (f file) Close() error { return nil }

func (f file) Size() (int64, error) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	return int64(len(f.data)), nil
}

func (f file) ReadAt(b []byte, offset int64) (int, error) {
	_, err := f.disk.begin("read", &f.name)
	defer f.disk.mu.Unlock()
	if err != nil {
		return 0, err
	}
	if n := copy(b, f.data[min(int(offset), len(f.data)):]); n < len(b) {
		return n, io.EOF
	}
	return len(b), nil
}

func (f file) WriteAt(b []byte, offset int64) (int, error) {
	d := f.disk
	_, err := d.begin("write", &f.name)
	defer d.mu.Unlock()
	if err != nil {
		b = b[:len(b)/2]
	}
	if d.capacity > 0 {
		if room := max(int64(len(f.data))+max(d.capacity-d.used(), 0)-offset, 0); room < int64(len(b)) {
			b, err = b[:room], &fs.PathError{Op: "write", Path: f.name, Err: syscall.ENOSPC}
		}
	}
	if len(b) > 0 {
		f.data, f.writes = put(f.data, int(offset), b), append(f.writes, write{d.clock, int(offset), slices.Clone(b)})
	}
	return len(b), err
}

func (f file) Sync() error {
	at, err := f.disk.begin("sync", &f.name)
	defer f.disk.mu.Unlock()
	if errors.Is(err, ErrPretend) {
		return nil
	}
	for ; !errors.Is(err, ErrStopped) && len(f.writes) > 0 && f.writes[0].at < at; f.writes = f.writes[1:] {
		if err == nil {
			f.durable = put(f.durable, f.writes[0].offset, f.writes[0].data)
		}
	}
	return err
}
