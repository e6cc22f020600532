package test

import (
	"testing"

	amqp10 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"
)

func TestAMQP10KeepsOrderOnEachKindOfQueue(t *testing.T) {
	onEach(t, queueKinds, func(t *testing.T, k kind) {
		c := connect(t)
		queue := k.queueOn(c)
		connect10(t).sender(addressOf(queue)).send(numbers(1, 30)...)
		r := connect10(t).receiverWith(addressOf(queue), amqp10.ReceiverOptions{Credit: 7})
		for _, body := range numbers(1, 30) {
			check(t, r.AcceptMessage(r.ctx, r.expect(body)))
		}
		r.detach()
		c.drain(queue)
	})
}

func TestAMQP10SettledMessagesPassWithoutOutcomes(t *testing.T) {
	t.Parallel()
	queue, c, settled := newQueue(t), connect10(t), amqp10.SenderSettleModeSettled
	r := connect10(t).receiverWith(addressOf(queue), amqp10.ReceiverOptions{Credit: 500, RequestedSenderSettleMode: &settled})
	s, err := c.NewSender(c.ctx, addressOf(queue), &amqp10.SenderOptions{SettlementMode: &settled})
	check(t, err)
	for _, body := range numbers(1, 400) {
		check(t, s.Send(c.ctx, text10(body), nil))
	}
	r.expect(numbers(1, 400)...)
	r.detach()
	connect(t).drain(queue)
}

// Runs of like messages are encoded together, which a busy connection does on whichever shard it has been handed to.
func TestAMQP10ManyMessagesOfMixedShapesKeepTheirOwnProperties(t *testing.T) {
	t.Parallel()
	const count = 3000
	queue, c, settled := newQueue(t), connect10(t), amqp10.SenderSettleModeSettled
	r := connect10(t).receiverWith(addressOf(queue), amqp10.ReceiverOptions{Credit: 700})
	s, err := c.NewSender(c.ctx, addressOf(queue), &amqp10.SenderOptions{SettlementMode: &settled})
	check(t, err)
	for n, body := range numbers(1, count) {
		check(t, s.Send(c.ctx, &amqp10.Message{Data: [][]byte{[]byte(body)}, ApplicationProperties: map[string]any{"run": int64(n / 7 % 3)}}, nil))
	}
	for n, body := range numbers(1, count) {
		m := r.expect(body)
		equal(t, "property", m.ApplicationProperties["run"], any(int64(n/7%3)))
		check(t, r.AcceptMessage(r.ctx, m))
	}
	r.detach()
	connect(t).drain(queue)
}

func TestAMQP10LargeMessagesSpanFramesBothWays(t *testing.T) {
	t.Parallel()
	queue := newQueue(t)
	s := connect10(t).sender(addressOf(queue))
	for _, frameMax := range []uint32{512, 20_000, 1 << 20} {
		r := connect10Over(t, dial(t), amqp10.ConnOptions{MaxFrameSize: frameMax}).receiver(addressOf(queue))
		for _, size := range []int{0, 255, 256, 479, 8192, 131_072, 400_001} {
			sent := &amqp10.Message{Data: [][]byte{randomBytes(size)}, Footer: amqp10.Annotations{"x-sum": int64(size)}}
			s.sendMessage(sent)
			got := r.next()
			sameBytes(t, "body", got.GetData(), sent.GetData())
			equal(t, "footer", got.Footer, sent.Footer)
			check(t, r.AcceptMessage(r.ctx, got))
		}
		r.detach()
	}
}

func TestAMQP10OutcomesOfAPublish(t *testing.T) {
	t.Parallel()
	old, c := connect(t), connect10(t)
	full := c.sender(addressOf(old.queueWith(flags{}, amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})))
	full.send("fits")
	equal[amqp10.DeliveryState](t, "refused", full.outcome(text10("x")), &amqp10.StateRejected{})
	equal[amqp10.DeliveryState](t, "unroutable", c.sender("/exchanges/"+old.exchange("direct")).outcome(text10("x")), &amqp10.StateReleased{})
}

func TestAMQP10OutcomesOfADelivery(t *testing.T) {
	onEach(t, []kind{durableKind, quorumKind}, func(t *testing.T, k kind) {
		old, dead := connect(t), newQueue(t)
		queue := k.queueOn(old, amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead})
		s, r := connect10(t).sender(addressOf(queue)), connect10(t).receiverWith(addressOf(queue), amqp10.ReceiverOptions{Credit: 1})
		failures := func(m *amqp10.Message, want uint32) *amqp10.Message {
			t.Helper()
			if !k.isQuorum() {
				want = 0
			}
			equal(t, "delivery-count", m.Header.DeliveryCount, want)
			return m
		}
		s.send("a")
		check(t, r.ReleaseMessage(r.ctx, failures(r.expect("a"), 0)))
		check(t, r.ModifyMessage(r.ctx, failures(r.expect("a*"), 0), &amqp10.ModifyMessageOptions{DeliveryFailed: true}))
		check(t, r.ModifyMessage(r.ctx, failures(r.expect("a*"), 1), nil))
		check(t, r.RejectMessage(r.ctx, failures(r.expect("a*"), 1), nil))
		s.send("b")
		check(t, r.ModifyMessage(r.ctx, r.expect("b"), &amqp10.ModifyMessageOptions{UndeliverableHere: true}))
		old.consume(dead, noAck).expect("a", "b")
		r.detach()
		old.drain(queue)
	})
}

func TestAMQP10AQuorumQueueKeepsTheAnnotationsOfAModifiedOutcome(t *testing.T) {
	t.Parallel()
	old, dead, c := connect(t), newQueue(t), connect10(t)
	queue := quorumKind.queueOn(old, amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead})
	r, buried := c.receiverWith(addressOf(queue), amqp10.ReceiverOptions{Credit: 1}), old.consume(dead, noAck)
	for _, publish := range []func(){
		func() {
			c.sender(addressOf(queue)).sendMessage(&amqp10.Message{Data: [][]byte{{'m'}}, Annotations: amqp10.Annotations{"x-own": "kept", "x-try": int64(0)}})
		},
		func() {
			old.publishMessages("", queue, amqp.Publishing{Body: []byte("m"), Headers: amqp.Table{"x-own": "kept", "x-try": int64(0)}})
		},
	} {
		publish()
		check(t, r.ModifyMessage(r.ctx, r.expect("m"), &amqp10.ModifyMessageOptions{Annotations: amqp10.Annotations{"x-try": int64(1), "x-why": "slow"}}))
		m := r.expect("m*")
		equal(t, "annotations", []any{m.Annotations["x-own"], m.Annotations["x-try"], m.Annotations["x-why"]}, []any{"kept", int64(1), "slow"})
		check(t, r.ModifyMessage(r.ctx, m, &amqp10.ModifyMessageOptions{UndeliverableHere: true, Annotations: amqp10.Annotations{"x-why": "broken"}}))
		headers := buried.expect("m").Headers
		equal(t, "headers", []any{headers["x-own"], headers["x-why"]}, []any{"kept", "broken"})
	}
}

func TestAMQP10UnsettledMessagesComeBack(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(receiver10) error{
		"detach": func(r receiver10) error { return r.Close(r.ctx) },
		"end":    func(r receiver10) error { return r.Session.Close(r.ctx) },
		"close":  func(r receiver10) error { return r.conn.Close() },
	} {
		run(t, name, func(t *testing.T) {
			queue := newQueue(t, "1", "2", "3")
			r := connect10(t).receiver(addressOf(queue))
			r.expect("1", "2", "3")
			check(t, end(r))
			c := connect(t)
			c.awaitReady(queue, 3)
			c.drain(queue, "1*", "2*", "3*")
		})
	}
}

func TestAMQP10DrainTakesWhatThereIsAndNoMore(t *testing.T) {
	onEach(t, queueKinds, func(t *testing.T, k kind) {
		old := connect(t)
		queue := k.queueOn(old)
		old.publish("", queue, "1", "2", "3")
		r := connect10(t).receiverWith(addressOf(queue), amqp10.ReceiverOptions{Credit: -1})
		check(t, r.IssueCredit(2))
		r.expect("1", "2")
		old.awaitReady(queue, 1)
		check(t, r.IssueCredit(5))
		r.expect("3")
		check(t, r.DrainCredit(r.ctx, nil))
		old.publish("", queue, "4")
		old.drain(queue, "4")
	})
}

func TestAMQP10ConsumerPriority(t *testing.T) {
	t.Parallel()
	queue, c := newQueue(t), connect10(t)
	low := c.receiver(addressOf(queue))
	high := c.receiverWith(addressOf(queue), amqp10.ReceiverOptions{Credit: -1, Properties: map[string]any{"rabbitmq:priority": int32(5)}})
	// The library sends credit when it likes, so a first message shows that it has come.
	low.detach()
	check(t, high.IssueCredit(4))
	s := c.sender(addressOf(queue))
	s.send("0")
	high.expect("0")
	low = c.receiver(addressOf(queue))
	s.send("1", "2", "3", "4")
	high.expect("1", "2", "3")
	low.expect("4")
}

func TestAMQP10ReadsAStreamFromAnOffset(t *testing.T) {
	t.Parallel()
	stream, c := streamKind.queueOn(connect(t)), connect10(t)
	s := c.sender(addressOf(stream))
	for i, colour := range []string{"red", "blue", "red", "green"} {
		s.sendMessage(&amqp10.Message{Data: [][]byte{{'0' + byte(i)}}, Annotations: amqp10.Annotations{"x-stream-filter-value": colour}})
	}
	from := func(offset any, more ...amqp10.LinkFilter) receiver10 {
		filters := append(more, amqp10.NewLinkFilter("rabbitmq:stream-offset-spec", 0, offset))
		return c.receiverWith(addressOf(stream), amqp10.ReceiverOptions{Credit: 10, Filters: filters})
	}
	equal(t, "offset", from("first").expect("0", "1", "2", "3").Annotations["x-stream-offset"], any(int64(3)))
	from(uint64(2)).expect("2", "3")
	_, err := c.NewReceiver(c.ctx, addressOf(stream), &amqp10.ReceiverOptions{Filters: []amqp10.LinkFilter{amqp10.NewLinkFilter("sql-filter", 0x120, "TRUE")}})
	equal(t, "a filter expression", conditionOf(err), departure[string]{lepus: "amqp:not-implemented", rabbitMQ: conditionOf(nil)}.want())
	from("first", amqp10.NewLinkFilter("rabbitmq:stream-filter", 0, "red")).expect("0", "2")
}

func TestAMQP10Addresses(t *testing.T) {
	t.Parallel()
	old, c := connect(t), connect10(t)
	exchange, queue := old.exchange("direct"), newQueue(t)
	odd := queue + " /%é"
	check(t, old.declareQueue(odd, flags{autoDelete: true}, nil))
	old.bind(queue, exchange, "", "a/b", "k")
	old.bind(queue, "amq.topic", queue)
	got := old.consume(queue, noAck)
	for _, way := range []struct{ address, subject, exchange, key string }{
		{address: "/queues/" + queue, key: queue},
		{address: "/exchanges/" + exchange, subject: "ignored", exchange: exchange},
		{address: "/exchanges/" + exchange + "/a%2Fb", exchange: exchange, key: "a/b"},
		{address: queue, key: queue},
		{address: "/queue/" + queue, key: queue},
		{address: "/amq/queue/" + queue, key: queue},
		{address: "/queue", subject: queue, key: queue},
		{address: "/topic/" + queue, exchange: "amq.topic", key: queue},
		{address: "/exchange/" + exchange + "/a%2Fb", exchange: exchange, key: "a/b"},
		{address: "/exchange/" + exchange, subject: "k", exchange: exchange, key: "k"},
	} {
		c.sender(way.address).sendMessage(&amqp10.Message{Data: [][]byte{[]byte(way.address)}, Properties: &amqp10.MessageProperties{Subject: &way.subject}})
		d := got.expect(way.address)
		equal(t, "route", [2]string{d.Exchange, d.RoutingKey}, [2]string{way.exchange, way.key})
	}
	quoted := addressOf(queue + "%20%2F%25%C3%A9")
	c.sender(quoted).send("odd")
	c.receiver(quoted).expect("odd")
}

func TestAMQP10OlderSourcesMakeTheirQueues(t *testing.T) {
	t.Parallel()
	o := operate(t)
	old, c := o.guest(), o.as10("guest", "guest")
	topic, direct, named := c.receiver("/topic/a.*"), c.receiver("/exchange/amq.direct/k"), c.receiver("/queue/made")
	old.publish("amq.topic", "a.b", "t")
	old.publish("amq.direct", "k", "d")
	old.publish("", "made", "n")
	equal(t, "key", topic.expect("t").Annotations["x-routing-key"], any("a.b"))
	equal(t, "exchange", direct.expect("d").Annotations["x-exchange"], any("amq.direct"))
	named.expect("n")
	topic.detach()
	equal(t, "outcome once the source has gone", c.sender("/exchanges/amq.topic/a.b").outcome(text10("x")),
		departure[amqp10.DeliveryState]{lepus: &amqp10.StateReleased{}, rabbitMQ: &amqp10.StateAccepted{}}.want())
}

func TestAMQP10RefusesALinkAndKeepsTheSession(t *testing.T) {
	t.Parallel()
	old, c := connect(t), connect10(t)
	for address, want := range map[string]string{
		"/queues/missing": "not-found", "/exchanges/missing": "not-found", "/amq/queue/missing": "not-found",
		"/queues/": "invalid-field", "/exchanges/": "invalid-field", "/exchanges/amq.default/q": "invalid-field",
		"/exchanges/a/b/c": "invalid-field", "/queues/%zz": "invalid-field", "/nowhere/q": "invalid-field",
		"/exchanges/" + old.exchangeWith("direct", flags{internal: true}, nil): "unauthorized-access",
	} {
		equal(t, "target "+address, conditionOf(errorOf(c.NewSender(c.ctx, address, nil))), "amqp:"+want)
	}
	for address, want := range map[string]string{
		"/queues/missing": "not-found", "/exchange/missing/k": "not-found", "/exchanges/amq.topic/k": "invalid-field",
		addressOf(old.queueWith(flags{exclusive: true}, nil)): "resource-locked",
	} {
		equal(t, "source "+address, conditionOf(errorOf(c.NewReceiver(c.ctx, address, nil))), "amqp:"+want)
	}
	queue := newQueue(t)
	second := amqp10.ReceiverSettleModeSecond
	equal(t, "settling second", conditionOf(errorOf(c.NewReceiver(c.ctx, addressOf(queue), &amqp10.ReceiverOptions{SettlementMode: &second}))), "amqp:not-implemented")
	c.sender(addressOf(queue)).send("still")
}

func TestAMQP10AnonymousTerminus(t *testing.T) {
	t.Parallel()
	old, c := connect(t), connect10(t)
	exchange := old.exchange("direct")
	first, second := old.boundQueue(exchange, "k"), newQueue(t)
	s := c.sender("")
	to := func(address string) *amqp10.Message {
		return &amqp10.Message{Data: [][]byte{[]byte("m")}, Properties: &amqp10.MessageProperties{To: &address}}
	}
	for m, want := range map[*amqp10.Message]string{text10("m"): "precondition-failed", to("q"): "precondition-failed", to("/exchanges/missing"): "not-found"} {
		rejected, ok := s.outcome(m).(*amqp10.StateRejected)
		equal(t, "rejected", ok, true)
		equal(t, "condition", string(rejected.Error.Condition), "amqp:"+want)
	}
	equal[amqp10.DeliveryState](t, "no such queue", s.outcome(to("/queues/missing")), &amqp10.StateReleased{})
	s.sendMessage(to("/exchanges/" + exchange + "/k"))
	s.sendMessage(to(addressOf(second)))
	old.drain(first, "m")
	old.drain(second, "m")
}

func TestAMQP10DynamicNodesEndWithTheirLinks(t *testing.T) {
	t.Parallel()
	c, other := connect10(t), connect10(t)
	r := c.receiverWith("", amqp10.ReceiverOptions{Credit: 1, DynamicAddress: true, SourceCapabilities: []string{"temporary-queue"}})
	other.sender(r.Address()).send("to the source")
	r.expect("to the source")
	s, err := c.NewSender(c.ctx, "", &amqp10.SenderOptions{DynamicAddress: true, TargetCapabilities: []string{"temporary-queue"}})
	check(t, err)
	sender10{s, c}.send("to the target")
	reader := c.receiver(s.Address())
	reader.expect("to the target")
	reader.detach()
	r.detach()
	check(t, s.Close(c.ctx))
	for _, address := range []string{r.Address(), s.Address()} {
		equal(t, address, conditionOf(errorOf(other.NewSender(c.ctx, address, nil))), "amqp:not-found")
	}
}

func TestAMQP10DirectReplyToCrossesProtocols(t *testing.T) {
	t.Parallel()
	requests, old, c, settled := newQueue(t), connect(t), connect10(t), amqp10.SenderSettleModeSettled
	replies := c.receiverWith("", amqp10.ReceiverOptions{
		Credit: 5, DynamicAddress: true, RequestedSenderSettleMode: &settled,
		SourceCapabilities: []string{"rabbitmq:volatile-queue"}, SourceExpiryPolicy: amqp10.ExpiryPolicyLinkDetach,
	})
	c.sender(addressOf(requests)).sendMessage(&amqp10.Message{Data: [][]byte{{'?'}}, Properties: &amqp10.MessageProperties{ReplyTo: new(replies.Address())}})
	request := old.get(requests)
	check(t, request.Ack(false))
	old.publish("", request.ReplyTo, "!")
	replies.expect("!")

	answers := old.consume("amq.rabbitmq.reply-to", noAck)
	old.publishMessages("", requests, amqp.Publishing{Body: []byte("?"), ReplyTo: "amq.rabbitmq.reply-to"})
	c.sender(*c.receiver(addressOf(requests)).expect("?").Properties.ReplyTo).send("!")
	answers.expect("!")
}

func TestAMQP10LinksEndWithTheirQueue(t *testing.T) {
	t.Parallel()
	queue, c := newQueue(t, "held"), connect10(t)
	r := c.receiver(addressOf(queue))
	r.expect("held")
	check(t, errorOf(connect(t).QueueDelete(queue, false, false, false)))
	equal(t, "condition", conditionOf(errorOf(r.Receive(r.ctx, nil))), "amqp:resource-deleted")
	c.sender(addressOf(newQueue(t))).send("the session goes on")
}

func TestAMQP10AMessageTooLargeForItsReceiverStaysInTheQueue(t *testing.T) {
	t.Parallel()
	queue := newQueue(t, string(make([]byte, 2000)))
	r := connect10(t).receiverWith(addressOf(queue), amqp10.ReceiverOptions{Credit: 1, MaxMessageSize: 1000})
	equal(t, "condition", conditionOf(errorOf(r.Receive(r.ctx, nil))), "amqp:link:message-size-exceeded")
	connect(t).awaitReady(queue, 1)
}

func TestAMQP10Logins(t *testing.T) {
	t.Parallel()
	o := operate(t)
	admits := func(login amqp10.SASLType, vhost string) bool {
		_, err := open10(t, o.dial(), amqp10.ConnOptions{HostName: "vhost:" + vhost, SASLType: login})
		return err == nil
	}
	user := o.addUser(everything)
	run(t, "plain", func(t *testing.T) { equal(t, "admitted", admits(amqp10.SASLTypePlain(user, password), o.vhost), true) })
	run(t, "anonymous", func(t *testing.T) { equal(t, "admitted", admits(amqp10.SASLTypeAnonymous(), o.vhost), true) })
	run(t, "wrong password", func(t *testing.T) { equal(t, "admitted", admits(amqp10.SASLTypePlain(user, "no"), o.vhost), false) })
	run(t, "other vhost", func(t *testing.T) { equal(t, "admitted", admits(amqp10.SASLTypePlain(user, password), "/"), false) })
	run(t, "no vhost", func(t *testing.T) { equal(t, "admitted", admits(nil, "missing"), false) })
}

func TestAnonymousLoginNeedsItsUsersPassword(t *testing.T) {
	t.Parallel()
	for name, overrides := range map[string]settings{"off": {"anonymous_login_user": "none"}, "other password": {"default_pass": password}} {
		_, err := open10(t, startOwnBroker(t, overrides).dial("tcp"), amqp10.ConnOptions{SASLType: amqp10.SASLTypeAnonymous()})
		equal(t, name+": refused", err != nil, true)
	}
}

func TestAMQP10NeedsTheRightsThat091Does(t *testing.T) {
	t.Parallel()
	o := operate(t)
	check(t, o.guest().declareQueue("q", flags{}, nil))
	send := func(address string, m *amqp10.Message) func(*client10) error {
		return func(c *client10) error {
			s, err := c.NewSender(c.ctx, address, nil)
			if err != nil {
				return err
			}
			return s.Send(c.ctx, m, nil)
		}
	}
	read := func(address string) func(*client10) error {
		return func(c *client10) error { return errorOf(c.NewReceiver(c.ctx, address, nil)) }
	}
	for name, test := range map[string]struct {
		rights rights
		do     func(*client10) error
	}{
		"write":     {rights{".*", "", ".*"}, send("/queues/q", text10("m"))},
		"anonymous": {rights{".*", "", ".*"}, send("", &amqp10.Message{Value: 1, Properties: &amqp10.MessageProperties{To: new("/queues/q")}})},
		"read":      {rights{".*", ".*", ""}, read("/queues/q")},
		"declare":   {rights{"", ".*", ".*"}, read("/queue/new")},
		"bind":      {rights{".*", ".*", "gen"}, read("/topic/k")},
		"user-id":   {everything, send("/queues/q", &amqp10.Message{Value: 1, Properties: &amqp10.MessageProperties{UserID: []byte("guest")}})},
		"topic":     {everything, send("/exchanges/amq.topic/secret", text10("m"))},
		"copies":    {everything, send("/exchanges/amq.topic/open", &amqp10.Message{Value: 1, Annotations: amqp10.Annotations{"x-cc": []any{"secret"}}})},
	} {
		user := o.addUser(test.rights)
		o.put(object{"exchange": "amq.topic", "write": "open", "read": ".*"}, "topic-permissions", o.vhost, user)
		equal(t, name, conditionOf(test.do(o.as10(user, password))), "amqp:unauthorized-access")
	}
	o.guest().drain("q")
}
