package main

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus/netio/certs/certstest"
)

func TestAMigrationKeepsEachMessageAsItWas(t *testing.T) {
	from := oldSite(t)
	to := from.newSite(nil)
	from.call("PUT /exchanges/{vhost}/x", `{"type":"direct","durable":true}`)
	for _, queue := range []string{"a", "b"} {
		from.declare(queue, `"x-max-priority":5`)
		from.call("POST /bindings/{vhost}/e/x/q/"+queue, `{"routing_key":"to-`+queue+`"}`)
	}
	from.publish("x", "to-a", amqp.Publishing{
		Headers:     amqp.Table{"CC": []any{"to-b"}, "small": int8(-1), "bytes": []byte{0, 255}, "nested": amqp.Table{"real": float32(1.5)}},
		ContentType: "a/b", DeliveryMode: amqp.Transient, Priority: 3, CorrelationId: "c", ReplyTo: "r", Expiration: "600000",
		MessageId: "m", Timestamp: time.Unix(1e9, 0), Type: "t", UserId: "guest", AppId: "app", Body: make([]byte, 300_000),
	})
	want := from.read("a", 1)[0]
	from.until("it is back", func() bool { return from.count("a").Messages == 1 })

	from.moveTo(to).ends(0, "a 1 0", "b 1 0", "Moved 2 messages")
	for _, queue := range []string{"a", "b"} {
		from.wantCount(queue, 0)
		to.wantCount(queue, 1)
		got := to.read(queue, 1)[0]
		if got.Acknowledger, got.ConsumerTag = want.Acknowledger, want.ConsumerTag; !reflect.DeepEqual(got, want) {
			t.Errorf("%s has\n%.600v\nwant\n%.600v", queue, fmt.Sprint(got), fmt.Sprint(want))
		}
	}
	from.moveTo(to).ends(0, "Moved 0 messages")
}

func TestAMigrationDrainsManyQueuesInOrderAndOnlyThoseChosen(t *testing.T) {
	from := oldSite(t)
	to := from.newSite(nil)
	for n := range 7 {
		from.declare(fmt.Sprint("q.", n), []string{"", quorumType}[n%2])
		from.fill(fmt.Sprint("q.", n), 0, 1+n*n*10)
	}
	from.declare("qx1", "")
	from.fill("qx1", 0, 1)
	from.moveTo(to, "--queue", "q.*", "--parallel", "2").ends(0, "Moved 917 messages")
	for n := range 7 {
		if doubles := to.wantNumbers(fmt.Sprint("q.", n), 1+n*n*10); doubles > 0 {
			t.Errorf("queue %d has %d doubles", n, doubles)
		}
	}
	from.wantCount("qx1", 1)
	to.wantCount("qx1", 0)
	from.moveTo(to, "--queue", "q").ends(1, "--queue matches no queue")
}

func TestAMigrationTakesWhatArrivesMeanwhile(t *testing.T) {
	from := oldSite(t)
	to := from.newSite(nil)
	from.declare("q", quorumType)
	from.fill("q", 0, 100)
	g := to.gate("tcp", to.address, 5000)
	m := from.moveTo(to, "--to-amqp", "amqp://"+g.address)
	from.await(g)
	from.fill("q", 100, 150)
	from.declare("late", "")
	g.open()
	if output := m.ends(2, "q 150 0", "late 0 ? it was declared during this run"); strings.Contains(output, "delivered before") {
		t.Error("messages went back to the source: ", output)
	}
	to.wantNumbers("q", 150)
}

func TestAMigrationLeavesWhatItCannotMoveSafely(t *testing.T) {
	from := oldSite(t)
	to := from.newSite(nil)
	from.call("PUT /queues/{vhost}/transient", `{"durable":false}`)
	from.declare("fragile", quorumType+`,"x-delivery-limit":1`)
	from.declare("single", `"x-single-active-consumer":true`)
	from.declare("short", `"x-max-length":5`)
	from.declare("shared", "")
	from.declare("mqtt-subscription-xqos1", "")
	from.fill("mqtt-subscription-xqos1", 0, 1)
	from.moveTo(to, "--steps", "definitions").ends(0)
	to.fill("short", 0, 3)
	from.fill("short", 3, 8)
	ch, hangUp := from.channel()
	from.check(ch.Qos(1, 0, false))
	for _, queue := range []string{"transient", "fragile", "single", "shared"} {
		if from.fill(queue, 0, 3); queue[0] == 's' {
			deliveries, err := ch.Consume(queue, "", false, false, false, false, nil)
			from.check(err)
			<-deliveries
		}
	}
	from.moveTo(to).ends(2, "transient 0 3 it is not durable", "fragile 0 3 its delivery limit", "single 0 2 its single active consumer",
		"short 2 3 the length limit", "shared 2 0 clients of the source may hold more", "qos1 0 1 it belongs to an MQTT session", "in 6 queues")
	if to.wantNumbers("short", 5); to.has("/queues/{vhost}/mqtt-subscription-xqos1") {
		t.Error("a session's queue was declared")
	}

	hangUp()
	from.awaitReturns("single")
	from.awaitReturns("shared")
	from.moveTo(to, "--accept-risk", "--queue", "transient", "--queue", "fragile", "--queue", "single").ends(0, "Moved 9 messages")
}

func TestAMigrationStopsAtWhatTheTargetRefuses(t *testing.T) {
	from := oldSite(t)
	to := from.newSite(map[string]string{"max_message_size": "100"})
	from.declare("q", "")
	from.fill("q", 0, 3)
	from.publish("", "q", amqp.Publishing{Body: make([]byte, 101)})
	from.fill("q", 3, 5)
	for range 2 {
		from.moveTo(to).ends(1, "a message has 101 bytes", "1 queue failed")
		from.until("the rest are back", func() bool { return from.count("q").Messages == 3 })
		to.wantCount("q", 3)
	}
	from.moveTo(from.newSite(map[string]string{"disk_free_limit.absolute": "900000GB"})).ends(2, "alarm", "nothing was changed")
}

func TestAMigrationCopiesEachMessageOfAStreamOnce(t *testing.T) {
	from := oldSite(t)
	to := from.newSite(nil)
	from.declare("stream", streamType)
	from.fill("stream", 0, 10)
	from.moveTo(to).ends(0, "stream 10 0 copied offsets 0 to 9")
	from.fill("stream", 10, 15)
	from.moveTo(to).ends(0, "stream 5 0 copied offsets 10 to 14")
	to.fill("stream", 15, 16)
	from.moveTo(to).ends(0, "Moved 0 messages")
	from.fill("stream", 15, 16)
	from.moveTo(to).ends(2, "messages of its own")
	to.wantCount("stream", 16)
	to.wantNumbers("stream", 16)
	from.read("stream", 16)
}

func TestAMigrationBackTakesTheDefaultExchange(t *testing.T) {
	to := oldSite(t)
	if to.broker != nil {
		t.Skip("needs RabbitMQ")
	}
	from := to.newSite(nil)
	from.call("PUT /vhosts/{vhost}", "{}")
	from.call("PUT /permissions/{vhost}/guest", `{"configure":".*","write":".*","read":".*"}`)
	from.declare("q", quorumType)
	from.declare("other", "")
	from.fill("q", 0, 100)
	from.publish("", "other", amqp.Publishing{UserId: "guest", Headers: amqp.Table{"CC": []any{"q"}}})
	from.begin("--go", "--to", to.api).ends(0, "Moved 102 messages", "lose any CC header")
	to.wantCount("q", 101)
	to.wantCount("other", 1)
}

func TestAMigrationOnlyReportsUnlessToldToGo(t *testing.T) {
	t.Parallel()
	from := startSite(t, "old", nil).furnish()
	to := from.newSite(nil)
	from.declare("q%1B", `"x-dedup":true,"x-message-ttl":600000`)
	from.fill("q\x1b", 0, 1234)
	from.call("PUT /users/ann", `{"password":"hush","tags":""}`)
	from.call("PUT /users/outsider", `{"password":"hush","tags":""}`)
	from.call("PUT /permissions/{vhost}/ann", `{"configure":"","write":"","read":""}`)
	from.call("PUT /parameters/federation-upstream/{vhost}/up", `{"value":{"uri":"amqp://ann:hush@127.0.0.1:1"}}`)
	ch, _ := from.channel()
	_, err := ch.QueueDeclare("own", false, false, true, false, nil)
	from.check(err)
	for _, dir := range []string{to.dir, t.TempDir()} {
		output := from.begin("--data-dir", dir).ends(0, "Users ann, guest", "Federation upstreams up", "by AMQP 0-9-1", `q\033 classic 1,234 123,400`,
			`"x-dedup" is kept, and has no effect`, "time to live starts again", "as exclusive", "--steps links", "Nothing was changed")
		if strings.Contains(output, "hush") || strings.Contains(output, "\x1b") || to.has("/vhosts/{vhost}") {
			t.Errorf("the report has changed the target, or has shown too much:\n%s", output)
		}
	}
	from.wantCount("q\x1b", 1234)

	from.moveTo(to, "--steps", "definitions").ends(0)
	if !to.has("/users/ann") || to.has("/users/outsider") || to.has("/parameters/federation-upstream/{vhost}/up") || to.count("q\x1b").Messages > 0 {
		t.Error("the wrong things were copied")
	}
	if from.moveTo(to, "--steps", "links").ends(0, "Copied the links: 1 object"); !to.has("/parameters/federation-upstream/{vhost}/up") {
		t.Error("the link was not copied")
	}
}

func TestAMigrationNeedsLeaveToSkipWhatIsRefused(t *testing.T) {
	from := oldSite(t)
	if from.broker != nil {
		t.Skip("needs RabbitMQ")
	}
	to := from.newSite(nil)
	from.declare("q", "")
	from.call("PUT /exchanges/{vhost}/x", `{"type":"x-local-random","durable":true}`)
	from.call("POST /bindings/{vhost}/e/x/q/q", "{}")
	if from.moveTo(to).ends(2, `exchange "x" in`, `binding from "x" to "q"`, "--skip-refused"); to.has("/vhosts/{vhost}") {
		t.Error("the target was changed")
	}
	from.moveTo(to, "--skip-refused").ends(0)
	to.wantCount("q", 0)
}

func TestAMigrationRefusesToTakeOneBrokerForTwo(t *testing.T) {
	from := oldSite(t)
	to := from.newSite(nil)
	from.declare("q", "")
	from.begin("--go", "--to", strings.Replace(from.api, "127.0.0.1", "localhost", 1)).ends(1, "the same broker")
	from.moveTo(to, "--from-amqp", "amqp://"+to.address).ends(2, "Both brokers seem to have AMQP at")
	for _, url := range []string{"http://ann:hush/hush@127.0.0.1:1", "http://ann:1/hush@127.0.0.1:1", "amqp://ann:hush@127.0.0.1:1", "http://ann:hush@127.0.0.1:1"} {
		if output := from.begin("--to", url).ends(1); strings.Contains(output, "hush") {
			t.Error("the password is in: ", output)
		}
	}
}

func TestAMigrationTakesTLSAtBothEnds(t *testing.T) {
	t.Parallel()
	root := certstest.Root(t)
	server, client := root.Issue("server"), root.Issue("client")
	settings := map[string]string{
		"listeners.ssl.1": "127.0.0.1:0", "ssl_options.verify": "verify_peer", "ssl_options.fail_if_no_peer_cert": "true",
		"management.ssl.ip": "127.0.0.1", "management.ssl.port": "0",
	}
	for _, prefix := range []string{"ssl_options.", "management.ssl."} {
		settings[prefix+"certfile"], settings[prefix+"keyfile"], settings[prefix+"cacertfile"] = server.CertFile(), server.KeyFile(), root.CertFile()
	}
	from := startSite(t, "old", settings).furnish()
	to := from.newSite(settings)
	from.declare("q", "")
	from.fill("q", 0, 10)
	from.call("PUT /users/admin", `{"password":"old","tags":"administrator"}`)
	from.call("PUT /permissions/{vhost}/admin", `{"configure":"","write":"","read":""}`)
	to.call("PUT /users/admin", `{"password":"new","tags":"administrator"}`)
	secure := *from
	secure.api = "https://" + from.broker.AddrsOf("https")[0].String() + "/#/queues"
	args := []string{"--go", "--to", "https://admin:new@" + to.broker.AddrsOf("https")[0].String()}
	secure.begin(args...).ends(1, "unknown authority")
	args = append(args, "--from-cacert", root.CertFile(), "--to-cacert", root.CertFile(), "--to-cert", client.CertFile(), "--to-key", client.KeyFile())
	secure.begin(args...).ends(2, "amqps://")
	secure.begin(append(args, "--from-cert", client.CertFile(), "--from-key", client.KeyFile())...).ends(0, "the login of --to")
	to.wantNumbers("q", 10)
}
