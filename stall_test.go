package lepus

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/engine/meta"
)

const million = 1_000_000

// A stall prepares a broker, and returns the work during which its loop is watched.
type stall func(b *Broker, c *client) (work func())

var stalls = []struct {
	name    string
	prepare stall
}{
	{"idle", func(*Broker, *client) func() { return func() { <-time.After(300 * time.Millisecond) } }},
	{"hold", func(_ *Broker, c *client) func() { return func() { c.hold(nil) } }},
	{"hold-persistent", func(_ *Broker, c *client) func() {
		return func() { c.hold(func(p *wire091.Properties, _ int) { p.Set(wire091.DeliveryMode, []byte{2}) }) }
	}},
	{"ack", afterHolding(frames{}.method(wire091.BasicAck).LongLong(0).Bits(true).End(), 0)},
	{"nack", afterHolding(frames{}.method(wire091.BasicNack).LongLong(0).Bits(true, true).End(), million)},
	{"recover", afterHolding(frames{}.method(wire091.BasicRecover).Bits(true).End(), million)},
	{"purge", afterHolding(frames{}.method(wire091.QueuePurge).Short(0).ShortStr("q").Bits(true).End(), 0)},
	{"close-channel", func(_ *Broker, c *client) func() {
		c.hold(nil)
		return func() {
			c.send(frames{}.method(wire091.ChannelClose).Short(200).ShortStr("").Long(0).End())
			c.await(wire091.ChannelCloseOK)
		}
	}},
	{"mixed-ttl", func(_ *Broker, c *client) func() {
		c.fill(4*million, func(p *wire091.Properties, i int) {
			p.Set(wire091.Expiration, strconv.AppendInt(nil, int64(i)*7919%4000, 10))
		})
		return func() { <-time.After(300 * time.Millisecond) }
	}},
	{"bind", func(_ *Broker, c *client) func() {
		c.send(frames{}.declare("q", true))
		return func() {
			var f frames
			for i := range million {
				if f = f.bind("q", "amq.topic", pattern(i), nil); i%1000 == 999 {
					c.send(f)
					f = f[:0]
				}
			}
			c.settle()
		}
	}},
	{"import", func(b *Broker, c *client) func() {
		commands := bindings(million / 4)
		return c.declaringDuring(func() error { return b.engine.Change(commands...) })
	}},
	{"collect", func(b *Broker, c *client) func() {
		must(c.t, b.engine.Change(append(bindings(million), queues(100_000)...)...))
		return c.declaringDuring(func() error { runtime.GC(); return nil })
	}},
	{"delete-exchange", bound(frames{}.method(wire091.ExchangeDelete).Short(0).ShortStr("x").Bits(false, true).End())},
	{"delete-queue", bound(frames{}.method(wire091.QueueDelete).Short(0).ShortStr("q").Bits(false, false, true).End())},
	{"delete-vhost", func(b *Broker, c *client) func() {
		commands := []meta.Command{meta.AddVHost{Name: "v"}}
		for i := range 100_000 {
			name := strconv.Itoa(i)
			commands = append(commands, meta.DeclareQueue{VHost: "v", QueueSpec: meta.QueueSpec{Name: name}},
				meta.Bind{BindingSpec: meta.BindingSpec{VHost: "v", Source: "amq.topic", Destination: name, Key: pattern(i)}})
		}
		must(c.t, b.engine.Change(commands...))
		return c.declaringDuring(func() error { return b.engine.Change(meta.DeleteVHost{Name: "v"}) })
	}},
	{"policy", func(b *Broker, c *client) func() {
		must(c.t, b.engine.Change(queues(100_000)...))
		policy := meta.Policy{VHost: "/", Name: "p", Pattern: `^\d`, Definition: map[string]json.RawMessage{"max-length": []byte("5")}}
		return c.declaringDuring(func() error { return b.engine.Change(policy) })
	}},
	{"slow-pattern", func(b *Broker, c *client) func() {
		const slow = `^(?!b)(a+)+$|^q$`
		must(c.t, b.engine.Change(meta.Permission{VHost: "/", User: "guest", Configure: slow}))
		return func() {
			c.send(frames{}.declare(strings.Repeat("a", 60)+"!", true))
			c.await(wire091.ChannelClose)
		}
	}},
	{"close-exclusive", func(_ *Broker, c *client) func() {
		for i := range 50_000 {
			c.send(frames{}.method(wire091.QueueDeclare).Short(0).ShortStr(strconv.Itoa(i)).Bits(false, false, true, false, true).Table(nil).End())
		}
		c.settle()
		return func() {
			c.send(frames{}.method(wire091.ConnectionClose).Short(200).ShortStr("").Long(0).End())
			c.await(wire091.ConnectionCloseOK)
		}
	}},
	{"census", func(b *Broker, c *client) func() {
		crowd(b, c)
		return func() { _, err := b.engine.Census(); must(c.t, err) }
	}},
	{"delete-user", func(b *Broker, c *client) func() {
		last := crowd(b, c)
		return func() {
			must(c.t, b.engine.Change(meta.DeleteUser{Name: "guest"}))
			last.await(wire091.ConnectionClose)
		}
	}},
	{"list-queues", func(b *Broker, c *client) func() {
		must(c.t, b.engine.Change(queues(10_000)...))
		return func() {
			request, _ := http.NewRequestWithContext(c.t.Context(), http.MethodGet, strings.TrimSuffix(b.ManagementURL(), "/")+"/api/queues", nil)
			request.SetBasicAuth("guest", "guest")
			response, err := http.DefaultClient.Do(request)
			must(c.t, err)
			_, err = io.Copy(io.Discard, response.Body)
			if must(c.t, err); response.Body.Close() != nil || response.StatusCode != http.StatusOK {
				c.t.Fatal(response.Status)
			}
		}
	}},
}

// BenchmarkStall reports the longest turn of a loop during work that could hold it up:
// in its thread's CPU time, and by the clock, which adds waits for locks and for the CPU.
//
//	go test -run - -bench Stall -benchtime 1x .
func BenchmarkStall(b *testing.B) {
	for _, s := range stalls {
		b.Run(s.name, func(b *testing.B) {
			var cpu, clock time.Duration
			for range b.N {
				config := overTCP(map[string]string{"management.tcp.ip": "127.0.0.1", "management.tcp.port": "0"})
				config.DataDir = b.TempDir()
				broker := started(b, config)
				work := s.prepare(broker, connect(b, broker))
				runtime.GC()
				stop := watchTurns(broker, &cpu, &clock)
				work()
				stop()
				must(b, broker.Close())
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(cpu.Seconds()*1000, "cpu-ms/turn")
			b.ReportMetric(clock.Seconds()*1000, "clock-ms/turn")
		})
	}
}

// watchTurns raises cpu and clock to the longest time between two turns, until it is stopped.
func watchTurns(b *Broker, cpu, clock *time.Duration) (stop func()) {
	var stopping atomic.Bool
	var lastCPU int64
	var last time.Time
	var turn func()
	step := make(chan struct{})
	turn = func() {
		var thread unix.Timespec
		_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &thread)
		first := last.IsZero()
		if !first {
			*cpu, *clock = max(*cpu, time.Duration(thread.Nano()-lastCPU)), max(*clock, time.Since(last))
		}
		if lastCPU, last = thread.Nano(), time.Now(); stopping.Load() {
			close(step)
			return
		}
		if b.engine.Shard(0).Post(turn); first {
			step <- struct{}{}
		}
	}
	b.engine.Shard(0).Post(turn)
	<-step
	return func() {
		stopping.Store(true)
		<-step
	}
}

// settle returns when the broker has acted on all that was sent.
func (c *client) settle() {
	c.send(frames{}.method(wire091.ChannelFlow).Bits(true).End())
	c.await(wire091.ChannelFlowOK)
}

// fill publishes to the durable queue "q", a multiple of a thousand messages.
func (c *client) fill(count int, amend func(p *wire091.Properties, i int)) {
	f := frames{}.method(wire091.QueueDeclare).Short(0).ShortStr("q").Bits(false, true, false, false, true).Table(nil).End()
	var encoded []byte
	for i := range count {
		var p wire091.Properties
		if amend != nil {
			amend(&p, i)
		}
		encoded = p.AppendTo(encoded[:0])
		f = frames(f).method(wire091.BasicPublish).Short(0).ShortStr("").ShortStr("q").Bits().End()
		if f = wire091.AppendHeader(f, 1, 0, encoded); i%1000 == 999 {
			c.send(f)
			f = f[:0]
		}
	}
	c.settle()
}

// hold takes a million messages and acknowledges none. Amended ones are followed
// by twice as many, so that their log is retired.
func (c *client) hold(amend func(p *wire091.Properties, i int)) {
	c.fill(million, amend)
	c.send(frames{}.consume("q", false))
	if c.receive(million); amend != nil {
		c.send(frames{}.method(wire091.BasicCancel).ShortStr("q").Bits(true).End())
		c.fill(2*million, amend)
	}
}

func (c *client) receive(count int) {
	for range count {
		c.await(wire091.BasicDeliver)
	}
}

func afterHolding(request frames, redeliveries int) stall {
	return func(_ *Broker, c *client) func() {
		c.hold(nil)
		return func() {
			c.send(request)
			c.receive(redeliveries)
			c.settle()
		}
	}
}

func bound(request frames) stall {
	return func(b *Broker, c *client) func() {
		must(c.t, b.engine.Change(bindings(million)...))
		return func() {
			c.send(request)
			c.settle()
		}
	}
}

// declaringDuring has the loop need the metadata all the while.
func (c *client) declaringDuring(work func() error) func() {
	return func() {
		done := make(chan error, 1)
		go func() { done <- work() }()
		for len(done) == 0 {
			c.depth("other")
		}
		must(c.t, <-done)
	}
}

func pattern(i int) string { return fmt.Sprintf("region%d.device%d.#", i%13, i) }

func bindings(count int) []meta.Command {
	commands := []meta.Command{
		meta.DeclareExchange{VHost: "/", ExchangeSpec: meta.ExchangeSpec{Name: "x", Kind: "topic"}},
		meta.DeclareQueue{VHost: "/", QueueSpec: meta.QueueSpec{Name: "q"}},
	}
	for i := range count {
		commands = append(commands, meta.Bind{BindingSpec: meta.BindingSpec{VHost: "/", Source: "x", Destination: "q", Key: pattern(i)}})
	}
	return commands
}

func queues(count int) (commands []meta.Command) {
	for i := range count {
		commands = append(commands, meta.DeclareQueue{VHost: "/", QueueSpec: meta.QueueSpec{Name: strconv.Itoa(i)}})
	}
	return commands
}

// crowd opens many connections, and returns the last.
func crowd(b *Broker, c *client) (last *client) {
	for range 3000 {
		last = connect(c.t, b)
	}
	return last
}
