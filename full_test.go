package lepus

import (
	"errors"
	"math/rand/v2"
	"syscall"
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

func TestStartOnAFullDiskNeedsRoomOnlyForWhatIsInTheLogs(t *testing.T) {
	const messages = 40
	disk := new(storetest.Disk)
	r := startedOn(t, disk, 0, withCores(1, 0))
	_, ch := r.channel(t)
	must(t, declareDurable(ch, "q"))
	for range messages {
		publishConfirmed(t, ch, "", "q", bulky(8<<10))
	}
	must(t, r.Close())

	used := disk.UsedBytes()
	disk.Resize(used + 100<<10)
	if _, err := onDisk(disk, 0, withCores(1, 0)); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("got %v", err)
	}
	// The first has just room, if it takes back what the failed start wrote. The second has none.
	for _, size := range []int64{used + messages*9<<10, 0} {
		if size == 0 {
			size = disk.UsedBytes()
		}
		disk.Resize(size)
		r = startedOn(t, disk, 0, withCores(1, 0))
		if _, ch = r.channel(t); depthOf(t, ch, "q") != messages {
			t.Error("messages are lost")
		}
		_ = r.Close() // it may lack the room to say that it stopped cleanly
	}
}
