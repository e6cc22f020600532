package rings

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

var noise = func() []byte {
	b := make([]byte, 2*ringBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}()

// A model is one direction as a slice, with the wake-ups that each end has had.
type model struct {
	writer, reader             *End
	unread                     []byte
	readerSleeps, writerSleeps bool
}

func TestRingsKeepOrderAndWakeEverySleeper(t *testing.T) {
	sizes := rapid.OneOf(rapid.IntRange(0, 100), rapid.IntRange(0, ringBytes+1), rapid.SampledFrom([]int{stepBytes, resumeBytes, ringBytes}))
	buffer := make([]byte, ringBytes+1)
	rapid.Check(t, func(t *rapid.T) {
		mapping, wakes := make([]byte, MappingBytes), 0
		m := model{writer: newEnd(mapping, true, func() { wakes++ }), reader: newEnd(mapping, false, func() { wakes++ })}
		if rapid.Bool().Draw(t, "to the broker") {
			m.writer, m.reader = m.reader, m.writer
		}
		// The positions pass 2⁶⁴ on the way.
		start := -uint64(sizes.Draw(t, "start"))
		m.writer.out.own, m.writer.out.theirs, m.reader.in.own = start, start, start
		m.writer.out.tail.Store(start)
		m.writer.out.head.Store(start)

		wantWake := func(sleeps *bool, due bool) {
			if due = due && *sleeps; (wakes == 1) != due || wakes > 1 {
				t.Fatalf("%d wake-ups, and one is due: %t", wakes, due)
			}
			*sleeps, wakes = *sleeps && !due, 0
		}
		t.Repeat(map[string]func(*rapid.T){
			"write": func(t *rapid.T) {
				b := noise[rapid.IntRange(0, 999).Draw(t, "from"):][:sizes.Draw(t, "size")]
				n, err := m.writer.Write(b)
				if want := min(len(b), ringBytes-len(m.unread)); n != want || err != nil {
					t.Fatalf("wrote %d, %v; want %d", n, err, want)
				}
				m.unread = append(m.unread, b[:n]...)
				wantWake(&m.readerSleeps, n > 0)
			},
			"read": func(t *rapid.T) {
				b := buffer[:sizes.Draw(t, "size")]
				n, err := m.reader.Read(b)
				if want := m.unread[:min(len(b), len(m.unread))]; err != nil || !bytes.Equal(b[:n], want) {
					t.Fatalf("read %d, %v; want other bytes, or %d", n, err, len(want))
				}
				m.unread = m.unread[n:]
				wantWake(&m.writerSleeps, n > 0 && m.writer.Writable())
			},
			"reader sleeps": func(t *rapid.T) {
				m.readerSleeps = rapid.Bool().Draw(t, "on")
				m.reader.WakeOnInput(m.readerSleeps)
			},
			"writer sleeps": func(t *rapid.T) {
				m.writerSleeps = rapid.Bool().Draw(t, "on")
				m.writer.WakeOnRoom(m.writerSleeps)
			},
			"": func(t *rapid.T) {
				if m.reader.Readable() != (len(m.unread) > 0) || m.writer.Writable() != (len(m.unread) <= ringBytes/2) || m.writer.Readable() {
					t.Fatalf("with %d unread, readable is %t and writable %t", len(m.unread), m.reader.Readable(), m.writer.Writable())
				}
			},
		})
	})
}

// FuzzScribbledControl overwrites the positions and flags between the broker's calls.
func FuzzScribbledControl(f *testing.F) {
	f.Add(uint64(0), uint64(0), uint32(1))
	f.Add(uint64(ringBytes), uint64(1), uint32(ringBytes))
	f.Add(uint64(ringBytes+1), ^uint64(ringBytes), uint32(7))
	f.Add(uint64(1<<63), uint64(1<<63), uint32(stepBytes))
	buffer := make([]byte, 2*ringBytes)
	f.Fuzz(func(t *testing.T, tail, head uint64, size uint32) {
		e := newEnd(make([]byte, MappingBytes), true, func() {})
		b := buffer[:size%(2*ringBytes)]
		for range 3 {
			read, written := e.in.own, e.out.own
			e.in.tail.Store(read + tail)
			e.out.head.Store(written - head)
			e.in.head.Store(head)
			e.out.tail.Store(tail)
			e.out.readerSleeps.Store(tail)

			readable := e.Readable()
			n, err := e.Read(b)
			if errors.Is(err, errCorrupt) != (tail > ringBytes) || err == nil && n != min(len(b), int(tail)) || readable != (tail != 0) {
				t.Fatalf("read %d, %v", n, err)
			}
			n, err = e.Write(b)
			if n > ringBytes || e.out.own != written+uint64(n) || e.out.room() < 0 || head > ringBytes && n < len(b) && !errors.Is(err, errCorrupt) {
				t.Fatalf("wrote %d, %v", n, err)
			}
		}
	})
}

func socketPair(t *testing.T) (broker, client int) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = unix.Close(fds[0]), unix.Close(fds[1]) })
	return fds[0], fds[1]
}

func TestClientTakesOnlyAProperOffer(t *testing.T) {
	unsealed, err := unix.MemfdCreate("test", unix.MFD_CLOEXEC)
	if err = errors.Join(err, unix.Ftruncate(unsealed, MappingBytes)); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Close(unsealed) }()
	for want, offer := range map[string]func(socket int){
		"temporarily unavailable": func(int) {},
		`refused: "no\nroom"`:     func(socket int) { Refuse(socket, errors.New("no\nroom")) },
		`said "lepus-shm 2\n"`:    func(socket int) { _, _ = unix.Write(socket, []byte("lepus-shm 2\n")) },
		`said ""`:                 func(socket int) { _ = unix.Shutdown(socket, unix.SHUT_WR) },
		"did not arrive":          func(socket int) { _ = unix.Sendmsg(socket, []byte(greeting), unix.UnixRights(unsealed), nil, 0) },
		"not sealed": func(socket int) {
			_ = unix.Sendmsg(socket, []byte(greeting), unix.UnixRights(unsealed, unsealed), nil, 0)
		},
	} {
		broker, client := socketPair(t)
		offer(broker)
		if _, err := Accept(client); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
