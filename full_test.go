package lepus

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sys/unix"

	"github.com/lepusmq/lepus/engine/store/storetest"
)

// flood publishes until the broker blocks the connection, and returns the confirms.
func (r *rig) flood(t *testing.T, conn *amqp.Connection, ch *amqp.Channel, queue string) (blocked chan amqp.Blocking, confirms []*amqp.DeferredConfirmation) {
	t.Helper()
	blocked = conn.NotifyBlocked(make(chan amqp.Blocking, 1000))
	for len(blocked) == 0 {
		alarmed := r.engine.Alarm() != ""
		confirm, err := ch.PublishWithDeferredConfirm("", queue, false, false, bulky(24<<10))
		must(t, err)
		confirms = append(confirms, confirm)
		eventually(t, "there is an answer or an alarm", func() bool {
			return confirm.Acked() || len(blocked) > 0 || alarmed != (r.engine.Alarm() != "")
		})
	}
	if b := <-blocked; !b.Active || b.Reason != "low on disk" {
		t.Fatalf("got %+v", b)
	}
	return blocked, confirms
}

// fillAndDrain has the broker's own backlog fill its disk, twice, and a consumer empty it.
func fillAndDrain(t *testing.T, r *rig, queue string) {
	conn, publisher := r.channel(t)
	must(t, declareDurable(publisher, queue))
	for range 2 {
		blocked, confirms := r.flood(t, conn, publisher, queue)
		reader, consumer := r.channel(t)
		deliveries, err := consumer.Consume(queue, "", false, false, false, false, nil)
		must(t, err)
		for range confirms {
			must(t, (<-deliveries).Ack(false))
		}
		for _, confirm := range confirms {
			if !confirm.Wait() {
				t.Fatal("a message was not confirmed")
			}
		}
		must(t, reader.Close())
		publishConfirmed(t, publisher, "", "nowhere", bulky(1))
		if b := <-blocked; b.Active {
			t.Fatalf("got %+v", b)
		}
		eventually(t, "the alarm is over", func() bool { return r.engine.Alarm() == "" })
	}
}

func TestDiskThatTheBacklogFilledRecoversAsItDrains(t *testing.T) {
	for _, queue := range []string{"classic", "lazy"} {
		disk := new(storetest.Disk)
		disk.Resize(2 << 20)
		r := startedOn(t, disk, 0, withCores(2, 0))
		fillAndDrain(t, r, queue)
		must(t, r.Close())
	}
}

func smallDisk(t *testing.T, size string) string {
	dir := t.TempDir()
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size="+size); err != nil {
		lacks(t, "cannot mount a tmpfs: "+err.Error())
	}
	t.Cleanup(func() { must(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir
}

func TestRealDiskRecoversAtItsLimitAndWhenFull(t *testing.T) {
	for _, limit := range []string{"0", "2MB"} {
		config := withCores(2, 0)
		config.DataDir, config.Settings["disk_free_limit.absolute"] = smallDisk(t, "4m"), limit
		r := startedOn(t, nil, 0, config)
		fillAndDrain(t, r, "classic")
		must(t, r.Close())
	}
}

func TestDiskThatOthersFilledRecoversWhenSpaceReturns(t *testing.T) {
	disk := new(storetest.Disk)
	r := startedOn(t, disk, 0, withCores(1, 0))
	conn, ch := r.channel(t)
	must(t, declareDurable(ch, "q"))
	publishConfirmed(t, ch, "", "q", bulky(10))
	disk.Resize(1)
	blocked, confirms := r.flood(t, conn, ch, "q")
	_, consumer := r.channel(t)
	if _, ok, err := consumer.Get("q", true); !ok || confirms[len(confirms)-1].Acked() {
		t.Fatalf("got a message: %t, %v; or the last was confirmed", ok, err)
	}
	disk.Resize(0)
	if b := <-blocked; b.Active || !confirms[len(confirms)-1].Wait() {
		t.Fatalf("got %+v, or a nack", b)
	}
	_, ch = startedOn(t, disk.AfterPowerCut(rand.New(rand.NewPCG(1, 0)), 0), 0, withCores(1, 0)).channel(t)
	if depth := depthOf(t, ch, "q"); depth != len(confirms) {
		t.Errorf("%d of %d messages are left", depth, len(confirms))
	}
}

func TestBrokerStartsOnAFullDiskAndLosesNothing(t *testing.T) {
	const messages = 40
	full := new(storetest.Disk)
	r := startedOn(t, full, 0, withCores(1, 0))
	_, ch := r.channel(t)
	must(t, cmp.Or(declareDurable(ch, "q"), declareDurable(ch, "other")))
	for range messages {
		publishConfirmed(t, ch, "", "q", bulky(8<<10))
	}
	must(t, r.Close())
	for way, out := range map[string]func(*storetest.Disk, *amqp.Channel) (left int){
		"none": func(*storetest.Disk, *amqp.Channel) int { return messages },
		"space": func(disk *storetest.Disk, _ *amqp.Channel) int {
			disk.Resize(0)
			return messages - 1
		},
		"purge": func(_ *storetest.Disk, ch *amqp.Channel) int {
			_, err := ch.QueuePurge("q", false)
			must(t, err)
			return 0
		},
	} {
		disk := storetest.NewDisk(full.Files())
		disk.Resize(disk.UsedBytes())
		r = startedOn(t, disk, 0, withCores(2, 0))
		_, ch = r.channel(t)
		if d, _, err := ch.Get("q", true); d.MessageCount != messages-1 || d.Redelivered {
			t.Fatalf("%s: %d are left: %v", way, d.MessageCount, err)
		}
		want := out(disk, ch)
		if way == "space" {
			must(t, ch.Close())
			_, ch = r.channel(t)
			publishConfirmed(t, ch, "", "other", bulky(1))
			_ = r.Close() // which syncs the acknowledgement
		}
		_, ch = startedOn(t, disk.AfterPowerCut(rand.New(rand.NewPCG(1, 0)), 0), 0, withCores(1, 0)).channel(t)
		if depth := depthOf(t, ch, "q"); depth != want {
			t.Errorf("%s: %d are left, want %d", way, depth, want)
		}
		if d, _, _ := ch.Get("q", true); way == "none" && !d.Redelivered {
			t.Error("a message that was delivered is not marked")
		}
	}
}

func TestPurgeOfAFullDiskIsDurableOnceItIsAnswered(t *testing.T) {
	disk := new(storetest.Disk)
	disk.Resize(2 << 20)
	r := startedOn(t, disk, 0, withCores(1, 0))
	conn, publisher := r.channel(t)
	must(t, declareDurable(publisher, "classic"))
	r.flood(t, conn, publisher, "classic")
	_, ch := r.channel(t)
	purged, err := ch.QueuePurge("classic", false)
	must(t, err)
	_, ch = startedOn(t, disk.AfterPowerCut(rand.New(rand.NewPCG(1, 0)), 0), 0, withCores(1, 0)).channel(t)
	// The publishes that were blocked may have come since.
	if depth := depthOf(t, ch, "classic"); depth >= purged/2 {
		t.Errorf("%d are there after %d were purged", depth, purged)
	}
}

func TestAWatermarkOfZeroOnlyBlocksATransaction(t *testing.T) {
	b := started(t, overTCP(nil))
	conn, err := amqp.Dial(b.URL())
	must(t, err)
	defer conn.Close()
	blocked, closed := conn.NotifyBlocked(make(chan amqp.Blocking, 2)), conn.NotifyClose(make(chan *amqp.Error, 1))
	ch, err := conn.Channel()
	must(t, err)
	must(t, errors.Join(declareDurable(ch, "q"), ch.Tx(), ch.Publish("", "q", false, false, amqp.Publishing{})))
	depthOf(t, ch, "q") // so the transaction holds that one
	b.engine.SetWatermark(0)
	eventually(t, "the alarm is on", func() bool { return b.engine.Alarm() != "" })
	must(t, ch.Publish("", "q", false, false, amqp.Publishing{}))
	if !(<-blocked).Active {
		t.Fatal(<-closed)
	}
	b.engine.SetWatermark(1 << 40)
	if must(t, ch.TxCommit()); depthOf(t, ch, "q") != 2 {
		t.Error("the transaction has lost a message")
	}
}
