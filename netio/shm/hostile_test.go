package shm_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/netio/shm"
)

// The layout, as docs/shared-memory.md gives it.
const (
	toBroker, toClient                     = 0, 512
	tail, head, readerSleeps, writerSleeps = 0, 128, 256, 384
	controlBytes, ringBytes                = 4096, 256 << 10
	mappingBytes                           = controlBytes + 2*ringBytes
)

// A rogue has the broker's offer in its own hands.
type rogue struct {
	t            testing.TB
	socket       *net.UnixConn
	memory, bell int
	mapping      []byte
}

func newRogue(t testing.TB, path string) *rogue {
	socket, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: path})
	must(t, err)
	must(t, socket.SetDeadline(time.Now().Add(patience)))
	text, rights := make([]byte, 99), make([]byte, 99)
	n, rightsBytes, _, _, err := socket.ReadMsgUnix(text, rights)
	if must(t, err); string(text[:n]) != "lepus-shm 1\n" {
		t.Fatalf("the greeting is %q", text[:n])
	}
	messages, err := unix.ParseSocketControlMessage(rights[:rightsBytes])
	must(t, err)
	fds, err := unix.ParseUnixRights(&messages[0])
	must(t, err)
	r := &rogue{t: t, socket: socket, memory: fds[0], bell: fds[1]}
	r.mapping, err = unix.Mmap(r.memory, 0, mappingBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	must(t, err)
	t.Cleanup(func() {
		must(t, errors.Join(socket.Close(), unix.Close(r.memory), unix.Close(r.bell), unix.Munmap(r.mapping)))
	})
	return r
}

func (r *rogue) word(offset int) *atomic.Uint64 {
	return (*atomic.Uint64)(unsafe.Pointer(&r.mapping[offset]))
}

func (r *rogue) ring(count uint64) {
	_, err := unix.Write(r.bell, binary.NativeEndian.AppendUint64(nil, count))
	must(r.t, err)
}

// send is for less than a ring in all.
func (r *rogue) send(text string) {
	at := r.word(toBroker + tail)
	at.Add(uint64(copy(r.mapping[controlBytes+at.Load():], text)))
	r.ring(1)
}

// greet returns when connection.start has come.
func (r *rogue) greet() {
	r.send("AMQP\x00\x00\x09\x01")
	eventually(r.t, "the broker answers", func() bool { return r.word(toClient+tail).Load() > 0 })
	if got := r.mapping[controlBytes+ringBytes:][7:11]; !bytes.Equal(got, []byte{0, 10, 0, 10}) {
		r.t.Fatalf("got method % x", got)
	}
}

func (r *rogue) awaitEnd() {
	if _, err := io.Copy(io.Discard, r.socket); err != nil && !errors.Is(err, unix.ECONNRESET) {
		r.t.Fatal("the broker did not hang up: ", err)
	}
}

// unhurried keeps the handshake's time limit from being what ends a connection.
var unhurried = map[string]string{"handshake_timeout": "3600000"}

func TestARogueLosesOnlyItsOwnConnection(t *testing.T) {
	_, path := start(t, unhurried)
	bystander := open(t, dial(t, path))
	for name, misdeed := range map[string]func(*rogue){
		"a tail too far ahead":    func(r *rogue) { r.word(toBroker + tail).Add(ringBytes + 1); r.ring(1) },
		"a tail that goes back":   func(r *rogue) { r.word(toBroker + tail).Store(7); r.ring(1) },
		"bytes that are no frame": func(r *rogue) { r.send(strings.Repeat("?", 99)) },
		"bytes on the socket":     func(r *rogue) { _, _ = r.socket.Write([]byte("AMQP")) },
		"a hole in the memory": func(r *rogue) {
			must(r.t, unix.Fallocate(r.memory, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, mappingBytes))
			r.ring(1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRogue(t, path)
			r.greet()
			misdeed(r)
			r.awaitEnd()
		})
		bystander.works([]byte(name))
	}
}

func TestARogueCanNeitherResizeTheMemoryNorBlockTheLoop(t *testing.T) {
	_, path := start(t, unhurried)
	bystander, r := open(t, dial(t, path)), newRogue(t, path)
	_, sealErr := unix.FcntlInt(uintptr(r.memory), unix.F_ADD_SEALS, unix.F_SEAL_FUTURE_WRITE)
	for _, err := range []error{unix.Ftruncate(r.memory, 0), unix.Ftruncate(r.memory, 1<<40), sealErr} {
		if !errors.Is(err, unix.EPERM) {
			t.Errorf("got %v", err)
		}
	}
	// From here a write of the eventfd would block, and after the rogue's own read, a read.
	must(t, unix.SetNonblock(r.bell, false))
	r.word(toClient + readerSleeps).Store(1)
	copy(r.mapping[controlBytes:], "AMQP\x00\x00\x09\x01")
	r.word(toBroker + tail).Store(8)
	r.ring(1<<64 - 2)
	_, err := r.socket.Read(make([]byte, 1))
	must(t, err)
	bystander.works([]byte("full"))
	for range 100 {
		_, err = unix.Read(r.bell, make([]byte, 8))
		must(t, err)
		r.ring(1)
	}
	bystander.works([]byte("drained"))
}

// call sends a request, and returns when an answer has begun to come.
func (r *rogue) call(request wire091.Writer) {
	before := r.word(toClient + tail).Load()
	r.send(string(request.End()))
	eventually(r.t, "the broker answers", func() bool { return r.word(toClient+tail).Load() > before })
}

// consume logs in and takes deliveries, which it neither reads nor settles.
func (r *rogue) consume(queue string) {
	r.greet()
	r.call(wire091.Begin(nil, 0, wire091.ConnectionStartOK).Table(nil).ShortStr("PLAIN").LongStr("\x00guest\x00guest").ShortStr("en_US"))
	r.send(string(wire091.Begin(nil, 0, wire091.ConnectionTuneOK).Short(1).Long(1 << 17).Short(0).End()))
	r.call(wire091.Begin(nil, 0, wire091.ConnectionOpen).ShortStr("/").ShortStr("").Bits())
	r.call(wire091.Begin(nil, 1, wire091.ChannelOpen).ShortStr(""))
	r.call(wire091.Begin(nil, 1, wire091.BasicConsume).Short(0).ShortStr(queue).ShortStr("").Bits().Table(nil))
}

func numbered(n int) []byte { return bytes.Repeat([]byte{byte(n)}, 50_000) }

// drain checks that the queue comes to hold the first messages, each once.
func (c client) drain(messages int) {
	c.t.Helper()
	eventually(c.t, "the messages are back", func() bool { q := c.state(); return q.Messages == messages && q.Consumers == 0 })
	for n := range messages {
		if got, _, err := c.Get(c.queue, true); err != nil || !bytes.Equal(got.Body, numbered(n)) {
			c.t.Fatalf("message %d differs: %v", n, err)
		}
	}
}

func TestAStalledReaderLeavesMessagesInTheQueue(t *testing.T) {
	const messages = 200
	_, path := start(t, nil)
	c, r := open(t, dial(t, path)), newRogue(t, path)
	r.consume(c.queue)
	for n := range messages {
		c.publish(numbered(n))
	}
	eventually(t, "the ring is full", func() bool { return r.word(toClient+tail).Load() == ringBytes })
	eventually(t, "the broker waits for room", func() bool { return r.word(toClient+writerSleeps).Load() == 1 })
	if ready := c.state().Messages; ready < messages/2 {
		t.Errorf("only %d messages are left in the queue", ready)
	}
	r.word(toClient + head).Store(ringBytes + 1) // past the tail
	r.ring(1)
	r.awaitEnd()
	c.drain(messages)
}

// FuzzScribbler has a consumer overwrite its mapping while deliveries flow.
func FuzzScribbler(f *testing.F) {
	for seed := range uint64(8) {
		f.Add(seed, uint16(128*seed), uint64(1)<<(3*seed))
	}
	_, path := start(f, nil)
	f.Fuzz(func(t *testing.T, seed uint64, offset uint16, value uint64) {
		const messages = 10
		c, r := open(t, dial(t, path)), newRogue(t, path)
		r.consume(c.queue)
		source := rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)})
		random := rand.New(source)
		var scribbling sync.WaitGroup
		for n := range messages {
			scribbling.Go(func() {
				// Noise will not pass for a frame that settles a message, as the earlier input might.
				_, _ = source.Read(r.mapping[controlBytes:][:ringBytes])
				_, _ = source.Read(r.mapping[controlBytes+ringBytes+random.IntN(ringBytes):])
				switch word := r.word(128 * random.IntN(8)); random.IntN(4) {
				case 0:
					word.Add(random.Uint64N(ringBytes))
				case 1:
					r.word(int(offset) % controlBytes &^ 7).Store(value)
				}
			})
			c.publish(numbered(n))
			scribbling.Wait()
			r.ring(1)
		}
		must(t, r.socket.CloseWrite())
		r.awaitEnd()
		c.drain(messages)
	})
}

func TestAKilledClientsMessagesAreRequeued(t *testing.T) {
	const inChild, messages = "LEPUS_TEST_SHM_PATH", 3
	if path := os.Getenv(inChild); path != "" {
		deliveries, err := open(t, dial(t, path)).Consume("q", "", false, false, false, false, nil)
		must(t, err)
		<-deliveries
		must(t, unix.Kill(os.Getpid(), unix.SIGKILL))
	}
	_, path := start(t, nil)
	c := open(t, dial(t, path))
	for n := range messages {
		c.publish(numbered(n))
	}
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), inChild+"="+path)
	if out, err := child.CombinedOutput(); err == nil || err.Error() != "signal: killed" {
		t.Fatalf("%v\n%s", err, out)
	}
	c.drain(messages)
	eventually(t, "only the one connection is mapped", func() bool { return mappings(t) == 2 })
}

func TestConnectionsLeakNothingHoweverTheyEnd(t *testing.T) {
	_, path := start(t, unhurried)
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // or a finalizer could hide a leak
	descriptors := func() int {
		all, err := os.ReadDir("/proc/self/fd")
		must(t, err)
		return len(all)
	}
	c := open(t, dial(t, path))
	before := descriptors()
	for i := range 60 {
		switch i % 3 {
		case 0: // leaves without taking the offer
			probe, err := net.Dial("unix", path)
			must(t, err)
			must(t, probe.Close())
		case 1:
			must(t, dial(t, path).Close())
		default:
			connection, err := logIn(dial(t, path), "guest")
			must(t, err)
			_ = connection.Close()
		}
	}
	c.works(nil)
	eventually(t, "all is freed", func() bool { return mappings(t) == 2 && descriptors() <= before })
}

func TestRingsTakeABoundedShareOfTheMemory(t *testing.T) {
	const most = 16 << 20 / mappingBytes
	_, path := start(t, map[string]string{"vm_memory_high_watermark.absolute": "64MiB", "handshake_timeout": "3600000"})
	var conn net.Conn
	for range most {
		conn = dial(t, path)
	}
	if _, err := shm.Dial(path); err == nil || !strings.Contains(err.Error(), fmt.Sprintf("room for only %d ", most)) {
		t.Fatalf("one too many gave %v", err)
	}
	must(t, conn.Close())
	eventually(t, "there is room again", func() bool {
		conn, err := shm.Dial(path)
		return err == nil && conn.Close() == nil
	})
}
