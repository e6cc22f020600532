package test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestSTOMPNegotiatesAVersionAndHeartbeats(t *testing.T) {
	t.Parallel()
	for offer, want := range map[string][2]string{
		"x:y": {"1.0", "0,0"},
		"accept-version:1.0,1.1\nheart-beat:0,2500":       {"1.1", "2000,0"},
		"accept-version:1.2,2.0,1.0\nheart-beat:60000,10": {"1.2", "1000,60000"},
	} {
		for _, command := range []string{"CONNECT", "STOMP"} {
			c := dialSTOMP(t)
			c.write(command, "", offer, "login:guest", "passcode:guest", "host:/")
			h := c.await("CONNECTED").headers
			equal(t, offer, [2]string{h["version"], h["heart-beat"]}, want)
			equal(t, "server and session", []any{h["server"], strings.HasPrefix(h["session"], "session-")}, []any{"RabbitMQ/4.2.5", true})
			c.disconnect()
		}
	}
}

func TestSTOMPRefusesABadStart(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]stompError{
		stompText("CONNECT", "", "accept-version:2.0"):           {"Version mismatch", "Supported versions are 1.0,1.1,1.2\n"},
		stompText("CONNECT", "", "login:nobody", "passcode:bad"): {"Bad CONNECT", "Access refused for user 'nobody'"},
		stompText("CONNECT", "", "host:nowhere"):                 {"Bad CONNECT", "Virtual host 'nowhere' access denied"},
		stompText("SEND", "x", "destination:/topic/x"):           {"Illegal command", "You must log in using CONNECT first"},
	} {
		run(t, want.detail, func(t *testing.T) {
			c := dialSTOMP(t)
			c.writeText(text)
			if equal(t, "error", c.refusal(), want); !isRabbitMQ {
				c.await("closed")
			}
		})
	}
}

func TestSTOMPOutlivesAFrameThatItFindsFaultWith(t *testing.T) {
	t.Parallel()
	c := connectSTOMP(t)
	for _, test := range []struct{ frame, message, detail string }{
		{"FLY", "Bad command", "Could not interpret command \"FLY\"\n"},
		{"SEND", "Missing destination", "\"SEND\" must include a 'destination' header\n"},
		{"SEND\ndestination:", "Invalid destination", "Destination cannot be blank"},
		{"SEND\ndestination:/queue/", "Invalid destination", "'/' is not a valid queue destination\n"},
		{"SEND\ndestination:/topic/a/b\ncontent-length:4", "Invalid destination", "'/a/b' is not a valid topic destination\n"},
		{"SEND\ndestination:/exchange//k", "Invalid destination", "'//k' is not a valid exchange destination\n"},
		{"SEND\ndestination:/exchange/x/k/l", "Invalid destination", "'/x/k/l' is not a valid exchange destination\n"},
		{"SEND\ndestination:/temp-queue/a", "Invalid destination", "'/temp-queue/a' is not a valid destination for 'SEND'\n"},
		{"SEND\ndestination:/queues/a", "Unknown destination",
			"'/queues/a' is not a valid destination.\nValid destination types are: /temp-queue, /exchange, /topic, /queue, /amq/queue, /reply-queue/.\n"},
		{"SEND\ndestination:/topic/a\nmessage-id:1", "Invalid header", "'message-id' is not allowed on 'SEND'.\n"},
		{"SEND\ndestination:/topic/a\ntransaction:t", "Bad transaction", "Invalid transaction identifier: \"t\"\n"},
		{"SUBSCRIBE\ndestination:/topic/a\ndurable:true", "Missing Header", "Header 'id' is required for durable subscriptions"},
		{"UNSUBSCRIBE", "Missing destination or id", "UNSUBSCRIBE must include a 'destination' or 'id' header"},
		{"UNSUBSCRIBE\nid:/temp-queue/a", "Invalid id", "UNSUBSCRIBE 'id' may not start with /temp-queue/\n"},
		{"UNSUBSCRIBE\nid:a", "No subscription found", "UNSUBSCRIBE must refer to an existing subscription.\nSubscription to \"id='a'\" not found.\n"},
		{"ACK\nmessage-id:1", "Missing header", "\"ACK\" must include the \"id\" header\n"},
		{"NACK\nid:1", "Invalid header", "\"NACK\" must include a valid \"id\" header\n"},
		{"BEGIN", "Missing transaction", "\"BEGIN\" must include a 'transaction' header\n"},
		{"COMMIT\ntransaction:t", "Bad transaction", "Invalid transaction identifier: \"t\"\n"},
		{"ABORT\ntransaction:t", "Bad transaction", "Invalid transaction identifier: \"t\"\n"},
	} {
		c.write(test.frame, "body")
		equal(t, test.frame, c.refusal(), stompError{test.message, test.detail})
	}
	for _, frame := range []string{"SEND\npriority:high", "SEND\ntimestamp:now", "SUBSCRIBE\nack:never", "SUBSCRIBE\nprefetch-count:x", "SUBSCRIBE\nx-expires:soon"} {
		c.write(frame, "", "destination:/topic/a", "id:a")
		equal(t, frame, c.refusal().message, departure[string]{"Invalid header", "Processing error"}.want())
	}
	c.disconnect()
}

func TestSTOMPEndsWhereTheEngineRefuses(t *testing.T) {
	t.Parallel()
	missing := newName(t)
	noExchange := stompError{"not_found", fmt.Sprintf("NOT_FOUND - no exchange '%s' in vhost '/'", missing)}
	for frame, want := range map[string]stompError{
		"SEND\ndestination:/exchange/" + missing:             noExchange,
		"SUBSCRIBE\nid:a\ndestination:/exchange/" + missing:  noExchange,
		"SUBSCRIBE\nid:a\ndestination:/amq/queue/" + missing: {"not_found", fmt.Sprintf("NOT_FOUND - no queue '%s' in vhost '/'", missing)},
		"SEND\ndestination:/topic/a\nexpiration:-1":          {"precondition_failed", "PRECONDITION_FAILED - invalid expiration '-1': {value_negative,-1}"},
		"SEND\ndestination:/topic/a\nuser-id:ann":            {"precondition_failed", "PRECONDITION_FAILED - user_id property set to 'ann' but authenticated user was 'guest'"},
	} {
		c := connectSTOMP(t)
		c.write(frame, "")
		c.ended(want.message, want.detail)
	}
	c := connectSTOMP(t)
	c.subscribe("a", "/topic/"+missing)
	c.write("SUBSCRIBE", "", "id:a", "destination:/topic/b")
	c.ended("Duplicated subscription identifier", "A subscription identified by 'T_a' already exists.")
}

func TestSTOMPEndsAtInputThatIsNoFrame(t *testing.T) {
	t.Parallel()
	const send = "SEND\ndestination:/topic/a\n"
	for name, text := range map[string]string{
		"a header without a colon": send + "colour\n\n\x00",
		"an unknown escape":        send + "a:\\t\n\n\x00",
		"a body past its length":   send + "content-length:1\n\nab\x00",
		"a length that is a word":  send + "content-length:one\n\na\x00",
	} {
		run(t, name, func(t *testing.T) {
			c := connectSTOMP(t)
			if c.writeText(text); !isRabbitMQ {
				c.refusal()
			}
			c.await("closed")
		})
	}
}

func TestSTOMPQueueIsDeclaredOnFirstUseWithItsHeaders(t *testing.T) {
	t.Parallel()
	c, queue, other := connectSTOMP(t), newName(t), connect(t)
	c.call("SEND", "1", "destination:/queue/"+queue, "x-max-length:2", "x-dead-letter-exchange:none")
	c.send(queue, "2")
	c.send("/amq/queue/"+queue, "3")
	check(t, other.declareQueue(queue, flags{durable: true}, amqp.Table{"x-max-length": 2, "x-dead-letter-exchange": "none"}))
	c.subscribe("s", "/queue/"+queue)
	equal(t, "destination", c.expect("2", "3")[0].headers["destination"], "/queue/"+queue)

	second := connectSTOMP(t)
	second.write("SUBSCRIBE", "", "id:s", "destination:/queue/"+queue)
	equal(t, "without its headers", second.refusal().message, "precondition_failed")

	private := newName(t)
	c.subscribe("p", "/queue/"+private, "durable:false")
	other.refused(errorOf(other.inspect(private)), replyf(405, "RESOURCE_LOCKED - cannot obtain exclusive access to locked queue '%s' in vhost '/'. "+
		"It could be originally declared on another connection or the exclusive property value does not match that of the original declaration.", private))
}

func TestSTOMPTopicsAndExchangesGiveEachSubscriptionACopy(t *testing.T) {
	t.Parallel()
	c, word, exchange := connectSTOMP(t), newName(t), connect(t).exchange("direct")
	one, two := connectSTOMP(t), connectSTOMP(t)
	one.subscribe("s", "/topic/"+word+".*")
	two.call("SUBSCRIBE", "", "destination:/exchange/amq.topic/"+word+".#")
	c.send("/topic/"+word+".a.b", "deep")
	c.send("/topic/"+word+".a%2Fé\\c", "odd")
	equal(t, "destination", one.expect("odd")[0].headers["destination"], "/topic/"+word+".a%2F%C3%A9\\c")
	_, named := two.expect("deep", "odd")[0].headers["subscription"]
	equal(t, "a subscription without an id is named", named, false)

	two.call("UNSUBSCRIBE", "", "destination:/exchange/amq.topic/"+word+".#")
	two.subscribe("k", "/exchange/"+exchange+"/k")
	c.send("/topic/"+word+".late", "late")
	c.send("/exchange/"+exchange+"/k", "keyed")
	equal(t, "destination", two.expect("keyed")[0].headers["destination"], "/exchange/"+exchange+"/k")
}

func TestSTOMPDurableSubscriptionKeepsMessagesUntilItIsUnsubscribed(t *testing.T) {
	t.Parallel()
	o := operateEveryProtocol(t)
	user, guest := o.addUser(everything), o.guest()
	durable := []string{"durable:true", "auto-delete:false"}
	c := o.stompAs(user)
	c.subscribe("mine", "/topic/news", durable...)
	c.subscribe("named", "/topic/other", append(durable, "x-queue-name:chosen")...)
	c.disconnect()

	const queue = "stomp-subscription-Uyz8gDisTUvA8acUY61Q5w"
	equal(t, "queues", []bool{guest.hasQueue(queue), guest.hasQueue("chosen")}, []bool{true, true})
	guest.publish("amq.topic", "news", "while away")
	c = o.stompAs(user)
	c.subscribe("mine", "/topic/news", durable...)
	c.expect("while away")
	c.call("UNSUBSCRIBE", "", "id:mine")
	equal(t, "after a plain UNSUBSCRIBE", guest.hasQueue(queue), true)
	c.subscribe("mine", "/topic/news", durable...)
	c.call("UNSUBSCRIBE", "", "id:mine", "durable:true")
	equal(t, "after a durable one", guest.hasQueue(queue), false)
}

func TestSTOMPRepliesComeBackByATemporaryQueue(t *testing.T) {
	t.Parallel()
	asker, server, queue := connectSTOMP(t), connectSTOMP(t), "/amq/queue/"+newQueue(t)
	server.subscribe("s", queue)
	var replyTo []string
	for _, body := range []string{"1", "2"} {
		asker.call("SEND", body, "destination:"+queue, "reply-to:/temp-queue/answers")
		replyTo = append(replyTo, server.expect(body)[0].headers["reply-to"])
		server.send(replyTo[0], "re "+body)
		equal(t, "subscription", asker.expect("re " + body)[0].headers["subscription"], "/temp-queue/answers")
	}
	equal(t, "the second reply-to", replyTo[1], replyTo[0])
	name, ok := strings.CutPrefix(replyTo[0], "/reply-queue/")
	other := connect(t)
	equal(t, "the queue exists", ok && other.hasQueue(name), true)
	asker.disconnect()
	eventually(t, "the queue exists", func() bool { return other.hasQueue(name) }, false)
}

func TestSTOMPHasDirectReplyTo(t *testing.T) {
	t.Parallel()
	asker, server, queue := connectSTOMP(t), connect(t), newQueue(t)
	asker.subscribe("r", "/amq/queue/amq.rabbitmq.reply-to")
	asker.call("SEND", "question", "destination:/amq/queue/"+queue, "reply-to:amq.rabbitmq.reply-to")
	server.publish("", server.get(queue).ReplyTo, "answer")
	asker.expect("answer")
}

func TestSTOMPHeadersAreAMQPProperties(t *testing.T) {
	t.Parallel()
	c, other, queue := connectSTOMP(t), connect(t), newQueue(t)
	sent := stompHeaders{
		"content-type": "text/plain", "content-encoding": "identity", "persistent": "true", "priority": "3", "correlation-id": "c",
		"reply-to": "/topic/r", "expiration": "600000", "amqp-message-id": "m", "timestamp": "1700000000", "type": "t", "user-id": "guest", "app-id": "a",
		`od\cd`: `x\n\r\c\\`, "empty": "", "blank": " y ", "content-length": "3",
	}
	lines := []string{"destination:/amq/queue/" + queue}
	for name, value := range sent {
		lines = append(lines, name+":"+value, name+":repeated")
	}
	c.call("SEND", "a\x00b", lines...)
	d := other.get(queue)
	equal(t, "headers", d.Headers, amqp.Table{"od:d": "x\n\r:\\", "empty": "", "blank": " y ", "content-length": "3", "receipt": "r"})
	equal(t, "properties",
		[]any{d.ContentType, d.ContentEncoding, d.DeliveryMode, d.Priority, d.CorrelationId, d.ReplyTo, d.Expiration, d.MessageId, d.Timestamp.Unix(), d.Type, d.UserId, d.AppId},
		[]any{"text/plain", "identity", amqp.Persistent, uint8(3), "c", "/topic/r", "600000", "m", int64(1700000000), "t", "guest", "a"})
	check(t, d.Nack(false, true))

	c.subscribe("s", "/amq/queue/"+queue)
	got := c.expect("a\x00b*")[0].headers
	sent["receipt"], sent["subscription"], sent["destination"], sent["redelivered"], sent["message-id"] = "r", "s", "/queue/"+queue, "true", got["message-id"]
	equal(t, "headers", got, sent)
}

func TestSTOMPGivesWhatItCanOfAnAMQPMessage(t *testing.T) {
	t.Parallel()
	c, queue := connectSTOMP(t), newQueue(t)
	message := amqp.Publishing{DeliveryMode: amqp.Transient, ReplyTo: "q", Timestamp: time.Unix(5, 0), Headers: amqp.Table{
		"long": int64(-7), "int": int32(8), "byte": int8(9), "bool": true, "table": amqp.Table{"a": "b"}, "content-length": "99",
	}}
	want := stompHeaders{"persistent": "1", "reply-to": "/reply-queue/q", "timestamp": "5", "long": "-7", "int": "8", "subscription": "s"}
	if !isRabbitMQ { // which sends these as they are, and leaves out small numbers and booleans
		message.Headers["subscription"], message.Headers["nul"] = "another", "\x00MESSAGE"
		want["byte"], want["bool"] = "9", "true"
	}
	connect(t).publishMessages("", queue, message)
	c.subscribe("s", "/amq/queue/"+queue)
	got := c.expect("")[0].headers
	want["destination"], want["redelivered"], want["message-id"] = "/queue/"+queue, "false", got["message-id"]
	equal(t, "headers", got, want)
}

func TestSTOMPHeaderCannotPassForAProperty(t *testing.T) {
	t.Parallel()
	if isRabbitMQ {
		t.Skip("RabbitMQ sends both")
	}
	c, queue := connectSTOMP(t), newQueue(t)
	headers := amqp.Table{"user-id": "admin", "content-type": "header", "type": "header", "priority": 9}
	connect(t).publishMessages("", queue,
		amqp.Publishing{Headers: headers}, amqp.Publishing{Headers: headers, UserId: "guest", ContentType: "property", Priority: 1})
	c.subscribe("s", "/amq/queue/"+queue)
	for _, want := range [][]string{{"", "header", "header", "9"}, {"guest", "property", "header", "1"}} {
		h := c.expect("")[0].headers
		equal(t, "headers", []string{h["user-id"], h["content-type"], h["type"], h["priority"]}, want)
	}
}

func TestSTOMP10TrimsHeadersAndHasNoEscapes(t *testing.T) {
	t.Parallel()
	c, queue := dialSTOMP(t), newQueue(t)
	c.write("CONNECT", "", "login: guest", "passcode: guest")
	c.await("CONNECTED")
	c.call("SUBSCRIBE", "", "destination: /amq/queue/"+queue, "ack: client")
	c.call("SEND", "1", "destination: /amq/queue/"+queue, "time: 12:30")
	h := c.expect("1")[0].headers
	equal(t, "header", h["time"], departure[string]{"12:30", `12\c30`}.want())
	c.call("ACK", "", "message-id:"+h["message-id"])
	c.disconnect()
	connect(t).drain(queue)
}

func TestSTOMPFramesMayBeSplitAnywhereAndEndLinesInCRLF(t *testing.T) {
	t.Parallel()
	c, queue := connectSTOMP(t), newQueue(t)
	head := "SEND\r\ndestination:/amq/queue/" + queue + "\r\n"
	for _, b := range []byte("\r\n\n" + head + "content-length:3\r\n\r\n1\x00\r\x00\r\n" + head + "colour:red\r\n\r\n2\r\n\x00") {
		c.writeText(string([]byte{b}))
	}
	large := strings.Repeat("0123456789", 100_000)
	c.writeText(head + "\r\n" + large + "\x00" + head + "content-length:1000000\r\n\r\n" + large + "\x00")
	c.subscribe("s", "/amq/queue/"+queue)
	equal(t, "header", c.expect("1\x00\r", "2\r\n", large, large)[1].headers["colour"], "red")
}

func TestSTOMPHeartbeatsGoBothWays(t *testing.T) {
	t.Parallel()
	run(t, "the broker's", func(t *testing.T) {
		beats, err := dialSTOMP(t).logIn("heart-beat:0,1000").reader.Peek(3)
		check(t, err)
		equal(t, "what follows CONNECTED", string(beats), "\n\n\n")
	})
	run(t, "a silent client's", func(t *testing.T) { dialSTOMP(t).logIn("heart-beat:1000,0").await("closed") })
}
