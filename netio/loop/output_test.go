package loop

import (
	"bytes"
	"errors"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

// A lender has one buffer, whose contents do not last.
type lender struct{ promised, lent []byte }

func (l *lender) Lend() []byte {
	l.lent, l.promised = append(l.lent[:0], l.promised...), nil
	return l.lent
}

func TestOutputIsWhatWasAddedHoweverItIsWritten(t *testing.T) {
	engine := newEngine(t)
	defer func() { must(t, engine.Close()) }()
	rapid.Check(t, func(t *rapid.T) {
		l := &loop{shard: engine.Shard(0)}
		c := &Conn{loop: l}
		o, from := &c.output, new(lender)
		defer o.discard(l)
		var unwritten []byte
		var sharedEnds []int // of each shared message, in all that was added
		added := 0
		fill := func(b []byte) []byte {
			for i := range b {
				b[i] = byte((added + i) % 251)
			}
			unwritten, added = append(unwritten, b...), added+len(b)
			return b
		}
		share := func(size int) {
			m, err := l.shard.NewMessage([]byte{0, 0}, nil, size)
			if err != nil {
				t.Fatal(err)
			}
			c.Share(fill(m.Body()), m)
			l.shard.Release(m)
			sharedEnds = append(sharedEnds, added)
		}
		add := func(size int) { c.Commit(append(c.Buffer(size), fill(make([]byte, size))...)) }
		t.Repeat(map[string]func(*rapid.T){
			"add":   func(t *rapid.T) { add(rapid.IntRange(0, 2000).Draw(t, "size")) },
			"share": func(t *rapid.T) { share(rapid.IntRange(1, 2000).Draw(t, "size")) },
			"share more than one write takes": func(*rapid.T) {
				for range iovecsInWrite + 1 {
					add(1)
					share(1)
				}
			},
			"promise": func(t *rapid.T) {
				if size := rapid.IntRange(1, 2000).Draw(t, "size"); c.MayPromise() {
					from.promised = append(from.promised, fill(make([]byte, size))...)
					c.Promise(size, from)
				}
			},
			"write": func(t *rapid.T) {
				o.borrow()
				size := l.gather(o)
				var offered []byte
				for _, iovec := range l.iovecs {
					offered = append(offered, unsafe.Slice(iovec.Base, iovec.Len)...)
				}
				if size != len(offered) || !bytes.HasPrefix(unwritten, offered) || size == 0 && len(unwritten) > 0 || len(l.iovecs) > 1024 {
					t.Fatalf("offered the wrong %d bytes in %d pieces", size, len(l.iovecs))
				}
				n := rapid.OneOf(rapid.IntRange(0, size), rapid.Just(size)).Draw(t, "taken")
				o.advance(l, n)
				o.giveBack(l)
				unwritten = unwritten[n:]
			},
			"discard": func(*rapid.T) {
				o.discard(l)
				unwritten = nil
			},
			"": func(t *rapid.T) {
				if clear(from.lent); len(from.promised) != o.promised {
					t.Fatalf("the lender has %d bytes in place of %d", len(from.promised), o.promised)
				}
				for len(sharedEnds) > 0 && sharedEnds[0] <= added-len(unwritten) {
					sharedEnds = sharedEnds[1:]
				}
				if live := l.shard.LiveMessages(); o.size() != len(unwritten) || live != len(sharedEnds) {
					t.Fatalf("holds %d bytes and %d messages, want %d and %d", o.size(), live, len(unwritten), len(sharedEnds))
				}
			},
		})
	})
}

func TestWhatTheKernelLeavesOfALoanIsCopied(t *testing.T) {
	engine := newEngine(t)
	defer func() { must(t, engine.Close()) }()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	must(t, err)
	defer func() { must(t, errors.Join(unix.Close(fds[0]), unix.Close(fds[1]))) }()
	must(t, unix.SetsockoptInt(fds[0], unix.SOL_SOCKET, unix.SO_SNDBUF, 16<<10))
	c, sent := &Conn{loop: &loop{shard: engine.Shard(0)}, fd: fds[0]}, bytes.Repeat([]byte("lent "), earlyBytes)
	from := &lender{promised: sent}
	c.Promise(len(sent), from)
	clear(from.lent)
	if written := c.Written(); written == 0 || !c.blocked || !bytes.Equal(c.output.first(), sent[written:]) {
		t.Errorf("after %d of %d bytes, the output has %.20q", written, len(sent), c.output.first())
	}
}

func TestBufferPoolKeepsNoMoreThanItsBound(t *testing.T) {
	var pool bufferPool
	for _, capacity := range []int{0, 700, 1 << 20, pooledBytes, 2 * pooledBytes, 3 << 20, 3 << 20, 3 << 20} {
		pool.put(make([]byte, 0, capacity))
		if pool.bytes > pooledBytes {
			t.Errorf("after a buffer of %d bytes, the pool keeps %d", capacity, pool.bytes)
		}
		if b := pool.get(capacity + 1); len(b) != 0 || cap(b) <= capacity {
			t.Errorf("asked for %d bytes, got %d of %d", capacity+1, len(b), cap(b))
		}
	}
}

func TestBufferPoolDropsTheSizesThatAreNoLongerWanted(t *testing.T) {
	var pool bufferPool
	pool.put(pool.get(1 << 20))
	pool.trim()
	pool.put(pool.get(1 << 10))
	if pool.trim(); pool.bytes != 1<<10 {
		t.Errorf("the pool keeps %d bytes", pool.bytes)
	}
}
