package lepus

import (
	"maps"
	"net"
	"runtime"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus/codec/wire091"
)

func TestWatermarksBlockPublishersWhileHeartbeatsAndConsumersGoOn(t *testing.T) {
	for reason, setting := range map[string][2]string{
		"low on memory": {"vm_memory_high_watermark.absolute", "0"},
		"low on disk":   {"disk_free_limit.absolute", "1000000GB"},
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			config := withCores(2, 0)
			config.DataDir = t.TempDir()
			r := startedOn(t, nil, 0, config)
			_, ch := r.channel(t)
			must(t, declareDurable(ch, "q"))
			publishConfirmed(t, ch, "", "q", numbered(1))
			must(t, r.Close())

			config.Settings[setting[0]] = setting[1]
			r = startedOn(t, nil, 0, config)
			conn, ch := r.channel(t)
			blocked := conn.NotifyBlocked(make(chan amqp.Blocking, 1))
			must(t, ch.Publish("", "q", false, false, numbered(2)))
			if b := <-blocked; !b.Active || b.Reason != reason {
				t.Fatalf("got %+v", b)
			}
			_, consumer := r.channel(t)
			if d, _, err := consumer.Get("q", true); numberOf(d) != 1 || d.MessageCount != 0 {
				t.Errorf("got %+v, %v", d, err)
			}

			socket, err := net.Dial("tcp", r.Addrs()[0].String())
			must(t, err)
			raw := logIn(t, socket, 1)
			raw.send(frames{}.publish("", "q", nil, 1))
			for range 2 {
				if kind, payload := raw.frame(); kind != wire091.FrameHeartbeat {
					t.Fatalf("got %q", payload)
				}
			}
		})
	}
}

// The bodies are announced and never sent, so their memory is mapped and never touched.
func TestHalfReceivedBodiesRaiseTheMemoryAlarmUntilTheyAreGone(t *testing.T) {
	t.Parallel()
	config := withCores(1, 0)
	maps.Copy(config.Settings, map[string]string{
		"total_memory_available_override_value": "32GiB", "vm_memory_high_watermark.absolute": "2GiB", "max_message_size": "536870912",
	})
	r := startedOn(t, nil, 0, config)
	var hoarders []*client
	for range 6 {
		c := connect(t, r.Broker)
		c.send(frames{}.announce("", "q", nil, 400<<20).body(1))
		hoarders = append(hoarders, c)
	}
	eventually(t, "the alarm is raised", func() bool { return r.engine.Alarm() != "" })
	conn, ch := r.channel(t)
	blocked := conn.NotifyBlocked(make(chan amqp.Blocking, 2))
	confirm, err := ch.PublishWithDeferredConfirm("", "q", false, false, numbered(1))
	must(t, err)
	if b := <-blocked; !b.Active || b.Reason != "low on memory" {
		t.Fatalf("got %+v", b)
	}
	for _, c := range hoarders {
		must(t, c.conn.Close())
	}
	if b := <-blocked; b.Active || !confirm.Wait() {
		t.Errorf("got %+v, or no confirm", b)
	}
}

func TestHeapOfTheProgramAroundABrokerRaisesNoAlarm(t *testing.T) {
	t.Parallel()
	theirs := make([]byte, 64<<20)
	b := started(t, overTCP(map[string]string{"vm_memory_high_watermark.absolute": "32MiB"}))
	before, _ := b.engine.Memory()
	connect(t, b).depth("q")
	b.report()
	if used, _ := b.engine.Memory(); b.engine.Alarm() != "" || used <= before {
		t.Errorf("the alarm is %q, with %d bytes after %d", b.engine.Alarm(), used, before)
	}
	runtime.KeepAlive(theirs)
}
