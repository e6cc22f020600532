package lepus

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus/engine/store"
	"github.com/lepusmq/lepus/engine/store/storetest"
)

var writeFixture = flag.Bool("fixture.write", false, "add testdata for the current format version, if there is none")

// fixtureMessage is small, so that the fixture is, and compresses if its number is even.
func fixtureMessage(id int) amqp.Publishing {
	return amqp.Publishing{
		DeliveryMode: amqp.Persistent, Priority: uint8(id % 4), MessageId: fmt.Sprint(id), ContentType: "text/plain",
		Body: bytes.Repeat(fmt.Append(nil, "message ", id), 1+(id+1)%2*20),
	}
}

// makeFixture gives each queue messages 1 to 3 in a segment, and 4 to 6 in a log.
func makeFixture(t *testing.T, dir string) {
	disk := new(storetest.Disk)
	for life := range 2 {
		r := startedOn(t, disk, 0, withCores(2, 0))
		conn, ch := r.channel(t)
		must(t, errors.Join(declareCourses(ch), declareDurable(ch, "deleted"), ch.ExchangeBind("fan", "to.fan", "amq.topic", false, nil)))
		for id := life*3 + 1; id <= life*3+3; id++ {
			for _, c := range allCourses() {
				m := fixtureMessage(id)
				if c.exchange == "later" {
					m.Headers = amqp.Table{"x-delay": int64(200 * 365 * 24 * 3600 * 1000)}
				}
				publishConfirmed(t, ch, c.exchange, c.key, m)
			}
			if life == 0 {
				publishConfirmed(t, ch, "", "deleted", fixtureMessage(id))
			}
		}
		returned, _, err := ch.Get("quorum", false)
		must(t, errors.Join(err, returned.Nack(false, true)))
		if life == 1 {
			_, _, acked := ch.Get("classic", true)
			_, _, held := ch.Get("purged", false)
			_, purged := ch.QueuePurge("purged", false)
			_, deleted := ch.QueueDelete("deleted", false, false, false)
			must(t, errors.Join(acked, held, purged, deleted))
		}
		must(t, errors.Join(conn.Close(), r.Close()))
	}
	must(t, os.MkdirAll(filepath.Dir(dir), 0o755))
	must(t, os.Mkdir(dir, 0o755)) // never over one that exists
	for name, data := range disk.Files() {
		// Spare files, and most of the zeros that files are padded with, are left out.
		if end := len(bytes.TrimRight(data, "\x00")) + 64; !strings.HasSuffix(name, ".spare") {
			must(t, os.WriteFile(filepath.Join(dir, name), data[:min(end, len(data))], 0o644))
		}
	}
}

func TestEveryFormatVersionOpens(t *testing.T) {
	fixture := func(version int) string { return filepath.Join("testdata", fmt.Sprint("format-", version)) }
	if *writeFixture {
		makeFixture(t, fixture(store.Version))
	}
	for version := 1; version <= store.Version; version++ {
		config := withCores(3, 0)
		config.DataDir = t.TempDir()
		must(t, os.CopyFS(config.DataDir, os.DirFS(fixture(version))))
		r := startedOn(t, nil, 0, config)
		checkFixture(t, r)
		must(t, errors.Join(r.Close(), context.Cause(r.alive)))
		// The rest have been delivered and not acknowledged, but only this counts the delayed.
		if count, err := Salvage(config.DataDir, func(finding string) { t.Error(finding) }); count != 66 {
			t.Errorf("version %d has %d messages: %v", version, count, err)
		}
	}
}

func checkFixture(t *testing.T, r *rig) {
	_, ch := r.channel(t)
	must(t, ch.Qos(100, 0, false))
	all := []int{1, 2, 3, 4, 5, 6}
	for queue, want := range map[string][]int{
		"classic": all[1:], "priority": {3, 2, 6, 1, 5, 4}, "lazy": all, "quorum": all, "stream": all,
		"fan-a": all, "fan-b": all, "fan-c": all, "dying": all[3:], "dead": all[:3], "purged": all[:1], "committed": all, "delayed": nil,
	} {
		var args amqp.Table
		if queue == "stream" {
			args = amqp.Table{"x-stream-offset": "first"}
		}
		if depth := depthOf(t, ch, queue); depth != len(want) {
			t.Fatalf("%s has %d messages", queue, depth)
		}
		deliveries, err := ch.Consume(queue, "", false, false, false, false, args)
		must(t, err)
		for _, id := range want {
			d, m := <-deliveries, fixtureMessage(id)
			redelivered := id == 1 && slices.Contains([]string{"quorum", "purged"}, queue)
			if d.MessageId != m.MessageId || !bytes.Equal(d.Body, m.Body) || d.ContentType != m.ContentType || d.Redelivered != redelivered {
				t.Errorf("%s, message %d: got %+v", queue, id, d)
			}
			if queue == "quorum" && id == 1 && d.Headers["x-delivery-count"] != int64(2) {
				t.Errorf("the returned message has the headers %v", d.Headers)
			}
		}
	}

	returns := ch.NotifyReturn(make(chan amqp.Return, 1))
	confirm, err := ch.PublishWithDeferredConfirm("amq.topic", "to.fan", true, false, amqp.Publishing{})
	if must(t, err); !confirm.Wait() || len(returns) > 0 {
		t.Error("a binding is lost")
	}
	for queue := range queueArguments {
		must(t, declareDurable(ch, queue)) // refused if its arguments differ
	}
	if _, err := ch.QueueDeclarePassive("deleted", true, false, false, false, nil); err == nil {
		t.Error("the deleted queue is back")
	}
}
