package test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	amqp10 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus/netio/cli"
	"github.com/lepusmq/lepus/netio/cli/ctl"
	"github.com/lepusmq/lepus/test/clustertest"
)

// A site is one node of a cluster, as its clients and operators know it.
type site struct {
	t *testing.T
	*clustertest.Node
}

// startSites gives the links all the time they want, since they go down only when a node is stopped.
func startSites(t *testing.T, count int) (sites []site) {
	t.Helper()
	if t.Parallel(); isExternal {
		t.Skip("needs brokers of its own")
	}
	for _, node := range clustertest.Start(t, count, everyProtocol(settings{"cluster.link_timeout": "20000"})) {
		sites = append(sites, site{t, node})
	}
	for _, s := range sites {
		s.awaitRunning(count)
	}
	return sites
}

func (s site) in(t *testing.T) site { return site{t, s.Node} }

func (s site) operator() *operator {
	uri, err := url.Parse(s.URL())
	check(s.t, err)
	return &operator{t: s.t, api: s.ManagementURL(), address: uri.Host, vhost: "/", broker: s.Broker}
}

func (s site) connect() *client { return s.operator().guest() }

func (s site) fetch(into any, path ...string) {
	s.t.Helper()
	status, answer := s.operator().request(http.MethodGet, nil, path...)
	equal(s.t, answer, status, http.StatusOK)
	check(s.t, json.Unmarshal([]byte(answer), into))
}

func (s site) awaitRunning(want int) {
	s.t.Helper()
	eventually(s.t, "running nodes", func() int {
		var nodes []struct{ Running bool }
		s.fetch(&nodes, "nodes")
		return len(slices.DeleteFunc(nodes, func(n struct{ Running bool }) bool { return !n.Running }))
	}, want)
}

// ctl returns what the command line says, which must end with that code.
func (s site) ctl(code int, args ...string) string {
	s.t.Helper()
	var out strings.Builder
	tool := ctl.New(func() (string, error) { return s.Config.DataDir, nil })
	got := tool.Run(s.t.Context(), cli.Env{Stdout: &out, Stderr: &out}, args)
	equal(s.t, fmt.Sprint("exit code of ", args, ", after ", &out), got, code)
	return out.String()
}

type queueView struct {
	Node, Leader, State string
	Members, Online     []string
	Lag                 map[string]int
	Ready               int    `json:"messages_ready"`
	Active              string `json:"single_active_consumer_tag"`
}

func (s site) view(queue string) (v queueView) {
	s.t.Helper()
	s.fetch(&v, "queues", "%2F", queue)
	return v
}

// awaitReplicas waits until that many members have all of a queue's log.
func (s site) awaitReplicas(queue string, want int) {
	s.t.Helper()
	eventually(s.t, "members that lack nothing", func() (current int) {
		for _, lag := range s.view(queue).Lag {
			if lag == 0 {
				current++
			}
		}
		return current
	}, want)
}

func (c *client) isTaken(queue, body string) bool {
	c.t.Helper()
	publisher := c.sibling()
	check(c.t, publisher.Confirm(false))
	confirm, err := publisher.PublishWithDeferredConfirm("", queue, false, false, amqp.Publishing{Body: []byte(body), DeliveryMode: amqp.Persistent})
	check(c.t, err)
	defer func() { check(c.t, publisher.Close()) }()
	return confirm.Wait()
}

func TestAnyNodeServesAnyQueue(t *testing.T) {
	sites := startSites(t, 3)
	for kind, args := range map[string]amqp.Table{
		"classic":              nil,
		"quorum":               {"x-queue-type": "quorum"},
		"quorum, not a member": {"x-queue-type": "quorum", "x-quorum-initial-group-size": 1},
	} {
		for name, test := range map[string]func(t *testing.T, queue string, a, b *client){
			"prefetch and requeue": testPrefetchAndRequeueAfar, "fence": testFenceAfar, "transaction": testTransactionAfar,
			"purge and delete": testPurgeAndDeleteAfar, "large": testLargeMessagesAfar,
		} {
			run(t, kind+"/"+name, func(t *testing.T) {
				test(t, sites[0].in(t).connect().queueWith(flags{durable: true}, args), sites[1].in(t).connect(), sites[2].in(t).connect())
			})
		}
	}
	for name, test := range map[string]func(t *testing.T, home, a, b site){
		"dead letters": testDeadLettersAfar, "direct reply-to": testDirectRepliesAfar, "refusals": testRefusalsAfar,
		"operators": testOperatorsAfar, "MQTT takeover": testTakeoverAfar, "AMQP 1.0": testCreditAfar, "global prefetch": testSharedLimitAfar,
		"fan-out": testFanOutAfar, "STOMP": testStompAfar, "AMQP 1.0 replies": testReplies10Afar,
	} {
		run(t, name, func(t *testing.T) { test(t, sites[0].in(t), sites[1].in(t), sites[2].in(t)) })
	}
	run(t, "single active consumer", func(t *testing.T) {
		testSuccessors(t, func(t *testing.T) [3]*operator {
			return [3]*operator{sites[0].in(t).operator(), sites[1].in(t).operator(), sites[2].in(t).operator()}
		})
	})
}

func testPrefetchAndRequeueAfar(t *testing.T, queue string, a, b *client) {
	a.publish("", queue, numbers(1, 5)...)
	check(t, b.Qos(2, 0, false))
	consumer := b.consume(queue, manualAck)
	check(t, consumer.expect("1").Ack(false))
	consumer.expect("2", "3")
	equal(t, "counts", a.counts(queue), amqp.Queue{Name: queue, Messages: 2, Consumers: 1})
	check(t, b.Close())
	a.drain(queue, "2*", "3*", "4", "5")
}

func testFenceAfar(t *testing.T, queue string, a, b *client) {
	for _, body := range numbers(1, 50) {
		check(t, a.Publish("", queue, false, false, amqp.Publishing{Body: []byte(body)}))
	}
	check(t, a.Qos(1, 0, false))
	equal(t, "messages that another node sees", b.counts(queue).Messages, 50)
}

func testTransactionAfar(t *testing.T, queue string, a, b *client) {
	equal(t, "taken", b.isTaken(queue, "old"), true)
	check(t, a.Tx())
	check(t, a.get(queue).Ack(false))
	check(t, a.Publish("", queue, false, false, amqp.Publishing{Body: []byte("new"), DeliveryMode: amqp.Persistent}))
	check(t, a.TxCommit())
	check(t, a.Close())
	b.drain(queue, "new")
}

func testPurgeAndDeleteAfar(t *testing.T, queue string, a, b *client) {
	a.publish("", queue, numbers(1, 3)...)
	refused := b.sibling()
	refused.refused(errorOf(refused.QueueDelete(queue, false, true, false)), replyf(406, "PRECONDITION_FAILED - queue '%s' in vhost '/' not empty", queue))
	purged, err := b.QueuePurge(queue, false)
	check(t, err)
	equal(t, "purged", purged, 3)
	cancelled, consumer := a.NotifyCancel(make(chan string, 1)), a.consume(queue, noAck)
	check(t, errorOf(b.QueueDelete(queue, false, false, false)))
	equal(t, "cancelled", receive(t, "a cancel", cancelled), consumer.tag)
	equal(t, "it exists", a.hasQueue(queue), false)
}

// Each is larger than what may be unconfirmed in a tunnel, or on its way to a consumer.
func testLargeMessagesAfar(t *testing.T, queue string, a, b *client) {
	consumer, bodies := b.consume(queue, noAck), []string{string(randomBytes(3 << 20)), "small", string(randomBytes(3 << 20))}
	a.publish("", queue, bodies...)
	for _, body := range bodies {
		sameBytes(t, "body", consumer.next().Body, []byte(body))
	}
}

func deadLettersTo(queue string) amqp.Table {
	return amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue}
}

func testDeadLettersAfar(t *testing.T, home, a, b site) {
	grave := a.connect().queue()
	queue, c := home.connect().queueWith(flags{durable: true}, deadLettersTo(grave)), b.connect()
	equal(t, "taken", c.isTaken(queue, "bad"), true)
	check(t, c.get(queue).Reject(false))
	equal(t, "queue of its death", c.consume(grave, noAck).expect("bad").Headers["x-first-death-queue"], any(queue))
}

func testDirectRepliesAfar(_ *testing.T, home, a, b site) {
	queue, requester, responder := home.connect().queue(), a.connect(), b.connect()
	replies := requester.consume(replyTo, noAck)
	responder.publish("", requester.request(responder, queue), "answer")
	replies.expect("answer")
}

func testRefusalsAfar(t *testing.T, home, a, b site) {
	queue := home.connect().queueWith(flags{}, amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	first, second := a.connect(), b.connect()
	equal(t, "taken", []bool{first.isTaken(queue, "1"), second.isTaken(queue, "2")}, []bool{true, false})
	check(t, errorOf(first.Consume(queue, "", false, true, false, false, nil)))
	second.refused(errorOf(second.Consume(queue, "", false, false, false, false, nil)), replyf(403, "ACCESS_REFUSED - queue '%s' in vhost '/' in exclusive use", queue))
}

func testOperatorsAfar(t *testing.T, home, a, b site) {
	queue, c, o := newName(t), a.connect(), b.operator()
	o.put(object{"node": home.Name, "arguments": object{"x-single-active-consumer": true}}, "queues", "%2F", queue)
	c.publish("", queue, "first", "second", "third")
	check(t, c.Qos(1, 0, false))
	consumer := c.consume(queue, manualAck)
	consumer.expect("first")
	equal(t, "the queue", b.view(queue), queueView{Node: home.Name, State: "running", Ready: 2, Active: consumer.tag})

	var peeked []struct{ Payload string }
	b.fetch(&peeked, "queues", "%2F", queue, "peek")
	equal(t, "peeked", fmt.Sprint(peeked), "[{second} {third}]")
	_, got := o.request(http.MethodPost, object{"ackmode": "ack_requeue_false", "count": 1, "encoding": "auto"}, "queues", "%2F", queue, "get")
	equal(t, got, strings.Contains(got, `"payload":"second"`), true)

	var connection struct{ Node string }
	name := c.connectionName()
	b.fetch(&connection, "connections", name)
	equal(t, "the connection's node", connection.Node, a.Name)
	o.delete("connections", name)
	equal(t, "code", c.refusal(nil).code, amqp.ConnectionForced)
}

func testCreditAfar(t *testing.T, home, a, b site) {
	queue, old := home.connect().queueWith(flags{durable: true}, amqp.Table{"x-queue-type": "quorum"}), a.connect()
	old.publish("", queue, "1", "2", "3")
	r := b.operator().as10("guest", "guest").receiverWith(addressOf(queue), amqp10.ReceiverOptions{Credit: -1})
	check(t, r.IssueCredit(1))
	check(t, r.ModifyMessage(r.ctx, r.expect("1"), &amqp10.ModifyMessageOptions{Annotations: amqp10.Annotations{"x-why": "slow"}}))
	old.awaitReady(queue, 3)
	check(t, r.IssueCredit(5))
	equal(t, "annotation", r.expect("2", "3", "1*").Annotations["x-why"], any("slow"))
	check(t, r.DrainCredit(r.ctx, nil))
	old.publish("", queue, "4")
	old.drain(queue, "4")
}

func testFanOutAfar(t *testing.T, home, a, b site) {
	owner, publisher, c := home.connect(), a.connect(), b.connect()
	exchange, bodies := owner.exchange("fanout"), []string{"small", string(randomBytes(300 << 10)), "last"}
	var consumers []consumer
	for range 3 {
		queue := owner.queue()
		owner.bind(queue, exchange, "")
		consumers = append(consumers, c.consume(queue, noAck))
	}
	publisher.publish(exchange, "", bodies...)
	for _, consumer := range consumers {
		for _, body := range bodies {
			sameBytes(t, "body", consumer.next().Body, []byte(body))
		}
	}
}

func testStompAfar(t *testing.T, home, a, b site) {
	owner := home.connect()
	queue := "/amq/queue/" + owner.queueWith(flags{durable: true}, amqp.Table{"x-queue-type": "quorum"})
	asker, server := a.operator().dialSTOMP().logIn(), b.operator().dialSTOMP().logIn()
	server.subscribe("s", queue, "ack:client-individual")
	asker.call("SEND", "question", "destination:"+queue, "reply-to:/temp-queue/answers")
	server.settle("NACK", server.expect("question")[0])
	request := server.expect("question*")[0]
	server.send(request.headers["reply-to"], "answer")
	server.settle("ACK", request)
	asker.expect("answer")

	asker.subscribe("r", "/amq/queue/"+replyTo)
	asker.call("SEND", "direct", "destination:"+queue, "reply-to:"+replyTo)
	server.send(server.expect("direct")[0].headers["reply-to"], "directly")
	asker.expect("directly")

	asker.disconnect()
	name := strings.TrimPrefix(request.headers["reply-to"], "/reply-queue/")
	eventually(t, "the temporary queue exists", func() bool { return owner.hasQueue(name) }, false)
}

func testReplies10Afar(t *testing.T, home, a, b site) {
	requests, settled := addressOf(home.connect().queue()), amqp10.SenderSettleModeSettled
	asker, server := a.operator().as10("guest", "guest"), b.operator().as10("guest", "guest")
	questions := server.receiver(requests)
	for _, options := range []amqp10.ReceiverOptions{
		{SourceCapabilities: []string{"temporary-queue"}},
		{SourceCapabilities: []string{"rabbitmq:volatile-queue"}, RequestedSenderSettleMode: &settled, SourceExpiryPolicy: amqp10.ExpiryPolicyLinkDetach},
	} {
		options.Credit, options.DynamicAddress = 1, true
		replies := asker.receiverWith("", options)
		asker.sender(requests).sendMessage(&amqp10.Message{Data: [][]byte{{'?'}}, Properties: &amqp10.MessageProperties{ReplyTo: new(replies.Address())}})
		question := questions.expect("?")
		check(t, questions.AcceptMessage(questions.ctx, question))
		server.sender(*question.Properties.ReplyTo).send("!")
		replies.expect("!")
	}
}

func testSharedLimitAfar(t *testing.T, home, a, _ site) {
	c, owner := a.connect(), home.connect()
	far, near := owner.queue(), c.queue()
	check(t, c.Qos(1, 0, true))
	c.publish("", near, "near")
	holding := c.consume(near, manualAck).expect("near")
	c.publish("", far, "1", "2", "3")
	consumer := c.consume(far, manualAck)
	equal(t, "messages that are left for others", c.counts(far).Messages, 3)
	equal(t, "redelivered", owner.get(far).Redelivered, false)
	var channels []struct {
		Unacknowledged int `json:"messages_unacknowledged"`
	}
	a.fetch(&channels, "connections", c.connectionName(), "channels")
	equal(t, "unacknowledged", channels[0].Unacknowledged, 1)
	for _, want := range numbers(2, 3) {
		check(t, holding.Ack(false))
		holding = consumer.expect(want)
	}
	// The consumer of an empty queue keeps no place, and takes what waits once the limit is lifted.
	check(t, holding.Ack(false))
	another := c.queue()
	c.publish("", another, "another")
	c.consume(another, manualAck).expect("another")
	c.publish("", far, "4", "5")
	check(t, c.Qos(0, 0, true))
	consumer.expect("4", "5")
}

func (c *client) connectionName() string {
	return url.PathEscape(c.socket.LocalAddr().String() + " -> " + c.socket.RemoteAddr().String())
}

func testTakeoverAfar(t *testing.T, home, a, b site) {
	at := func(s site) *hub { return &hub{operator: s.operator()} }
	id := newName(t)
	first := at(a).device(id, kept).subscribe(id, 1)
	second := at(b).device(id, kept)
	equal(t, "reason", first.ending(), 0x8E)
	equal(t, "session present", second.connack.SessionPresent, true)
	at(home).anyDevice().publish(id, 1, "follows")
	second.expect(id + " follows")
}
