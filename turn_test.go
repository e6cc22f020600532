package lepus

import (
	"strconv"
	"testing"

	"github.com/lepusmq/lepus/codec/wire091"
)

func TestLargeSettlementsKeepTheirOrder(t *testing.T) {
	const count, acked = 30_000, 10_000
	for name, giveBack := range map[string]func(*client){
		"nack":    func(c *client) { c.send(frames{}.method(wire091.BasicNack).LongLong(0).Bits(true, true).End()) },
		"recover": func(c *client) { c.send(frames{}.method(wire091.BasicRecover).Bits(true).End()) },
		"close":   func(c *client) { c.send(frames{}.method(wire091.ChannelClose).Short(200).ShortStr("").Long(0).End()) },
		"hang up": func(c *client) { must(c.t, c.conn.Close()) },
	} {
		t.Run(name, func(t *testing.T) {
			b := started(t, acrossCores(t))
			taker, holder := connect(t, b), connect(t, b)
			taker.fill(count, func(p *wire091.Properties, i int) { p.Set(wire091.MessageID, []byte(strconv.Itoa(i))) })
			holder.send(frames{}.consume("q", false))
			holder.receive(count)
			holder.send(frames{}.method(wire091.BasicCancel).ShortStr("q").Bits(true).End())
			holder.settle()
			taker.send(frames{}.consume("q", true))
			taker.settle()

			holder.send(frames{}.method(wire091.BasicAck).LongLong(acked).Bits(true).End())
			giveBack(holder)
			for want := acked; want < count; want++ {
				taker.receive(1)
				_, header := taker.frame()
				_, _, encoded, _ := wire091.ReadHeader(header)
				var p wire091.Properties
				must(t, p.Decode(encoded))
				if id, _ := p.Get(wire091.MessageID); string(id) != strconv.Itoa(want) {
					t.Fatalf("message %s comes in place of %d", id, want)
				}
			}
		})
	}
}
