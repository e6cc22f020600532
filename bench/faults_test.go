package bench

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lepusmq/lepus/codec/wire091"
)

// A fakeBroker passes each publish to its latest consumer, as its fault allows.
type fakeBroker struct {
	// fault returns what to deliver in place of the n-th publish.
	fault func(n int, publish []byte, publisher io.Writer) [][]byte
	left  uint32 // the message count in queue.delete-ok

	mu       sync.Mutex
	consumer net.Conn
	tag      uint64
	declared int // exchanges and queues
}

func (b *fakeBroker) start(t *testing.T, label string) Target {
	t.Cleanup(func() {
		if b.declared != 0 {
			t.Errorf("%d exchanges and queues were left on %s", b.declared, label)
		}
	})
	return target(t, label+"=amqp://user:secret@"+listen(t, b.serve))
}

// listen serves connections until the test ends, and returns the address.
func listen(t *testing.T, serve func(net.Conn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close()
		serving.Wait()
	})
	serving.Go(func() {
		for c, err := listener.Accept(); err == nil; c, err = listener.Accept() {
			serving.Go(func() {
				defer c.Close()
				serve(c)
			})
		}
	})
	return listener.Addr().String()
}

func target(t *testing.T, url string) Target {
	t.Helper()
	target, err := parseTarget(url)
	if err != nil {
		t.Fatal(err)
	}
	return target
}

// serve ignores failed writes, since the next read fails too.
func (b *fakeBroker) serve(c net.Conn) {
	in := bufio.NewReader(c)
	_, _ = in.Discard(len(wire091.ProtocolHeader))
	_, _ = c.Write(wire091.Begin(nil, 0, wire091.ConnectionStart).End())
	var publish []byte
	for n := 0; ; {
		start, err := in.Peek(wire091.FrameStartSize)
		if err != nil {
			return
		}
		kind, _, size := wire091.FrameStart(start)
		frame := make([]byte, size+wire091.FrameOverhead)
		if _, err := io.ReadFull(in, frame); err != nil {
			return
		}
		b.mu.Lock()
		if method, _ := wire091.ReadMethod(frame[wire091.FrameStartSize:]); kind == wire091.FrameMethod && method != wire091.BasicPublish {
			_, _ = c.Write(b.answer(c, method))
		} else if publish = append(publish, frame...); kind == wire091.FrameBody {
			deliveries := [][]byte{publish}
			if b.fault != nil {
				deliveries = b.fault(n, publish, c)
			}
			for _, d := range deliveries {
				b.tag++
				_, _ = b.consumer.Write(asDelivery(d, consumerTag(0), b.tag))
			}
			publish, n = nil, n+1
		}
		b.mu.Unlock()
	}
}

func (b *fakeBroker) answer(c net.Conn, method wire091.Method) []byte {
	switch method {
	case wire091.ConnectionStartOK:
		return wire091.Begin(nil, 0, wire091.ConnectionTune).Short(0).Long(0).Short(0).End()
	case wire091.ConnectionTuneOK:
		return nil
	case wire091.BasicConsume:
		b.consumer, b.tag = c, 0
	case wire091.ExchangeDeclare, wire091.QueueDeclare:
		b.declared++
	case wire091.ExchangeDelete, wire091.QueueDelete:
		b.declared--
	}
	return wire091.Begin(nil, channel, method+1).Long(b.left).End()
}

// brief has a time-out that only a hang reaches.
var brief = Options{Duration: 30 * time.Millisecond, Repeats: 1, Timeout: time.Minute}

func measureOne(t *testing.T, target Target, w Workload, o Options) Cell {
	t.Helper()
	report, err := Run(t.Context(), []Target{target}, []Workload{w}, o)
	if err != nil {
		t.Fatal(err)
	}
	cell := report.Rows[0].Cells[0]
	if (cell.Error != "") != (report.Err() != nil) || (cell.Error+cell.Unsupported != "") != (cell.Median == nil) {
		t.Errorf("the report's error is %v, but the cell is %+v", report.Err(), cell)
	}
	return cell
}

// atFirst plants a fault in the first message. The first batch, which even the shortest run sends, has many after it.
func atFirst(change func(publish []byte) [][]byte) func(int, []byte, io.Writer) [][]byte {
	return func(n int, publish []byte, _ io.Writer) [][]byte {
		if n == 0 {
			return change(publish)
		}
		return [][]byte{publish}
	}
}

func TestPlantedFaultsFailTheRun(t *testing.T) {
	var held []byte
	for name, test := range map[string]struct {
		broker *fakeBroker
		want   string
	}{
		"loss":        {&fakeBroker{fault: atFirst(func([]byte) [][]byte { return nil })}, "came before message 0, which is lost"},
		"duplication": {&fakeBroker{fault: atFirst(func(p []byte) [][]byte { return [][]byte{p, p} })}, "message 0 of publisher 0 came twice"},
		"corruption": {&fakeBroker{fault: atFirst(func(p []byte) [][]byte {
			p[len(p)-2]++
			return [][]byte{p}
		})}, "has a corrupt body"},
		"reordering": {&fakeBroker{fault: func(n int, p []byte, _ io.Writer) [][]byte {
			if n%2 == 0 {
				held = p
				return nil
			}
			return [][]byte{p, held}
		}}, "message 1 of publisher 0 came before message 0"},
		"leftovers": {&fakeBroker{left: 3}, "the queues still held 3"},
	} {
		t.Run(name, func(t *testing.T) {
			cell := measureOne(t, test.broker.start(t, "faulty"), selectOne(t, "direct-16", Overrides{}), brief)
			if !strings.HasPrefix(cell.Error, errCheck.Error()) || !strings.Contains(cell.Error, test.want) {
				t.Errorf("got error %q, want %q", cell.Error, test.want)
			}
		})
	}
}

func TestASilentBrokerIsReportedAndNotFlooded(t *testing.T) {
	published := 0
	broker := &fakeBroker{fault: func(int, []byte, io.Writer) [][]byte { published++; return nil }}
	options := brief
	// Connections keep the time-out that they were dialled with, so only the wait for deliveries is short.
	w, to := selectOne(t, "direct-16", Overrides{}), broker.start(t, "silent")
	r := run{workload: w, options: &options, cpus: DialCPUs{anyCPU, anyCPU, anyCPU}, shared: func() routing { return newRouting(w) }}
	options.Progress = func(p Progress) {
		if p.Phase != "setting up" {
			options.Timeout = tick
		}
	}
	_, err := r.against(t.Context(), to)
	wantError(t, err, "message 0 of publisher 0 is lost or late")
	broker.mu.Lock()
	defer broker.mu.Unlock()
	if published > windowLeast {
		t.Errorf("%d messages were published into the void", published)
	}
}

func TestBlockingIsSurvivedAndNoted(t *testing.T) {
	broker := &fakeBroker{fault: func(n int, p []byte, publisher io.Writer) [][]byte {
		if n == 0 {
			_, _ = publisher.Write(wire091.Begin(nil, 0, wire091.ConnectionBlocked).ShortStr("low on\nmemory").End())
			_, _ = publisher.Write(wire091.Begin([]byte(wire091.Heartbeat), 0, wire091.ConnectionUnblocked).End())
		}
		return [][]byte{p}
	}}
	cell := measureOne(t, broker.start(t, "full"), selectOne(t, "direct-16", Overrides{}), brief)
	if cell.Median == nil || !strings.HasSuffix(cell.Median.Note, `"low on\nmemory"`) {
		t.Errorf("got %+v", cell)
	}
}

func TestAPaceThatCannotBeKeptGivesNoLatency(t *testing.T) {
	options := brief
	options.Duration = 6 * tick
	w := selectOne(t, "direct-16", Overrides{Rate: new(1_000_000_000), Window: new(16)})
	if cell := measureOne(t, new(fakeBroker).start(t, "slow"), w, options); cell.Median == nil || !cell.Median.Behind || cell.Median.Latency != nil {
		t.Errorf("got %+v", cell)
	}
}

func TestAnInterruptedRunDeletesWhatItDeclared(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	broker := &fakeBroker{fault: func(int, []byte, io.Writer) [][]byte { interrupt(); return nil }}
	options := brief
	options.Duration = time.Hour
	report, err := Run(ctx, []Target{broker.start(t, "any")}, allWorkloads(), options)
	if !errors.Is(err, context.Canceled) || len(report.Rows) != 1 || report.Err() != nil {
		t.Errorf("got %+v, %v", report, err)
	}
}

func TestBrokersAndWorkloadsTakeTurnsAndAFailureEndsOnlyItsCell(t *testing.T) {
	targets := []Target{new(fakeBroker).start(t, "a"), (&fakeBroker{left: 1}).start(t, "bad"), new(fakeBroker).start(t, "b")}
	var turns []string
	options := brief
	options.Repeats, options.Progress = 2, func(p Progress) { turns = append(turns, p.Workload[:1]+":"+p.Broker) }
	report, err := Run(t.Context(), targets, []Workload{selectOne(t, "direct-16", Overrides{}), selectOne(t, "connect", Overrides{})}, options)
	if err != nil {
		t.Fatal(err)
	}
	if got, want := strings.Join(slices.Compact(turns), " "), "d:a d:bad d:b c:a c:bad c:b d:b d:a c:b c:bad c:a"; got != want {
		t.Errorf("the turns were %s, want %s", got, want)
	}
	wantError(t, report.Err(), "1 of 6 measurements failed")
	var table bytes.Buffer
	if err := report.WriteTable(&table); err != nil || strings.Count(table.String(), "FAILED") != 1 || strings.Contains(table.String(), "secret") {
		t.Errorf("error %v with the table\n%s", err, &table)
	}
}
