package lepus

import (
	"io"
	"net"
	"slices"
	"testing"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/netio/loop"
)

// FuzzRunningConnection sends anything after a handshake, and hangs up. The
// queue "far" is on another core than the connection.
func FuzzRunningConnection(f *testing.F) {
	copies := field.Table{}.With("BCC", field.Array(field.String("far")))
	for _, queue := range []string{"near", "far"} {
		start := frames{}.declare("near", false).bind(queue, "amq.topic", "#", nil).publish("amq.topic", "a", nil, 3).publish("", queue, copies, 9000)
		for _, seed := range []frames{
			frames{}.get(queue).announce("", queue, nil, 10).body(4),
			frames{}.consume(queue, true).publish("", "nowhere", nil, 1),
			frames{}.get(queue).method(wire091.BasicNack).LongLong(1).Bits(true, true).End(),
			frames{}.consume(queue, false).declare(queue, true).method(wire091.BasicAck).LongLong(2).Bit(false).End(),
			frames{}.consume(queue, false).method(wire091.BasicQos).Long(0).Short(1).Bit(true).End(),
			frames{}.consume(queue, false).method(wire091.BasicCancel).ShortStr(queue).Bit(false).End(),
			frames{}.consume(queue, false).method(wire091.BasicRecover).Bit(true).End(),
			frames{}.consume(queue, false).method(wire091.ChannelClose).Short(200).ShortStr("").Long(0).End(),
			frames{}.consume(queue, false).method(wire091.ConnectionClose).Short(200).ShortStr("").Long(0).End(),
			frames{}.get(queue).method(wire091.QueueDelete).Short(0).ShortStr(queue).Bits().End(),
			frames{}.consume("amq.rabbitmq.reply-to", true).method(wire091.QueuePurge).Short(0).ShortStr(queue).Bits().End(),
			frames(frames{}.method(wire091.ConfirmSelect).Bits().End()).publish("", queue, nil, 0).publish("absent", "", nil, 1),
			frames{}.method(wire091.ExchangeDeclare).Short(0).ShortStr("x").ShortStr("headers").Bits().Table(copies).End(),
		} {
			f.Add([]byte(slices.Concat(start, seed)))
		}
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		b := started(t, acrossCores(t))
		other, fuzzed := connect(t, b), connect(t, b)
		other.depth("far")

		go func() {
			_, _ = fuzzed.conn.Write(withExclusiveQueues(input)) // the broker may hang up first
			_ = fuzzed.conn.(*net.UnixConn).CloseWrite()
		}()
		_, _ = io.Copy(io.Discard, fuzzed.in)
		eventually(t, "the connection has ended", func() bool { return b.loops.Loads()[1].Connections == 0 })

		other.send(frames{}.declare("after", true).publish("", "after", nil, 1).consume("after", true))
		other.await(wire091.BasicDeliver)
		other.send(frames{}.method(wire091.QueueDelete).Short(0).ShortStr("far").Bits().End())
		other.await(wire091.QueueDeleteOK)
		eventually(t, "no message is left", func() bool { return slices.Equal(b.loops.Loads(), []loop.Load{{Connections: 1}, {}}) })
		must(t, other.conn.Close())
	})
}

// withExclusiveQueues makes every queue that the input declares end with its
// connection, so that whatever message remains is a leak.
func withExclusiveQueues(input []byte) []byte {
	const exclusive = 1 << 2
	input = slices.Clone(input)
	for rest := input; len(rest) >= wire091.FrameOverhead; {
		kind, _, size := wire091.FrameStart(rest)
		if size+wire091.FrameOverhead > len(rest) {
			break
		}
		method, args := wire091.ReadMethod(rest[wire091.FrameStartSize:][:size])
		args.Short()
		if bitsAt := 4 + 2 + 1 + len(args.ShortStr()); kind == wire091.FrameMethod && method == wire091.QueueDeclare && bitsAt < size {
			rest[wire091.FrameStartSize+bitsAt] |= exclusive
		}
		rest = rest[size+wire091.FrameOverhead:]
	}
	return input
}
