package test

import (
	"fmt"
	"slices"
	"testing"

	amqp10 "github.com/Azure/go-amqp"
)

// A manager is a pair of links with the management node.
type manager struct {
	requests  sender10
	responses receiver10
	t         *testing.T
	sent      uint64
}

func (c *client10) manager() *manager {
	c.t.Helper()
	paired, settled := map[string]any{"paired": true}, amqp10.SenderSettleModeSettled
	r := c.receiverWith("/management", amqp10.ReceiverOptions{Name: "pair", Credit: 100, RequestedSenderSettleMode: &settled, Properties: paired})
	s, err := c.NewSender(c.ctx, "/management", &amqp10.SenderOptions{Name: "pair", SettlementMode: &settled, Properties: paired})
	check(c.t, err)
	return &manager{requests: sender10{s, c}, responses: r, t: c.t}
}

func (m *manager) try(method, uri string, body any) (*amqp10.Message, error) {
	if m.sent++; body == nil {
		body = amqp10.Null{}
	}
	request := &amqp10.Message{Value: body, Properties: &amqp10.MessageProperties{MessageID: m.sent, Subject: &method, To: &uri, ReplyTo: new("$me")}}
	if err := m.requests.Send(m.requests.ctx, request, nil); err != nil {
		return nil, err
	}
	return m.responses.Receive(m.responses.ctx, nil)
}

// want checks the status of a request, and returns the response's body.
func (m *manager) want(status int, method, uri string, body any) any {
	m.t.Helper()
	response, err := m.try(method, uri, body)
	check(m.t, err)
	what := fmt.Sprintf("%s %s (%v)", method, uri, response.Value)
	equal(m.t, what, []any{*response.Properties.Subject, response.Properties.CorrelationID}, []any{fmt.Sprint(status), m.sent})
	return response.Value
}

func TestAMQP10ManagesQueues(t *testing.T) {
	t.Parallel()
	o := operate(t)
	c := o.as10("guest", "guest")
	m, spec := c.manager(), object{"arguments": object{"x-queue-type": "quorum", "x-max-length": int64(5)}}
	made := m.want(201, "PUT", "/queues/a%2Fb", spec).(object)
	equal(t, "replicas", made["replicas"], any([]string{made["leader"].(string)}))
	delete(made, "leader")
	delete(made, "replicas")
	equal(t, "queue", made, object{
		"name": "a/b", "vhost": o.vhost, "type": "quorum", "durable": true, "auto_delete": false, "exclusive": false,
		"arguments": spec["arguments"], "message_count": uint64(0), "consumer_count": uint32(0),
	})
	m.want(200, "PUT", "/queues/a%2Fb", spec)
	m.want(409, "PUT", "/queues/a%2Fb", object{})
	m.want(403, "PUT", "/queues/amq.mine", object{})
	m.want(400, "PUT", "/queues/", object{})
	m.want(400, "PUT", "/queues/a%0Ab", object{})
	m.want(400, "PUT", "/queues/q", object{"durable": "yes"})
	m.want(404, "GET", "/queues/q", nil)
	m.want(404, "DELETE", "/queues/q/messages", nil)

	m.want(201, "PUT", "/queues/q", object{"exclusive": true})
	o.as10("guest", "guest").manager().want(400, "DELETE", "/queues/q", nil)
	s := c.sender("/queues/q")
	s.send("1", "2")
	equal(t, "count", m.want(200, "GET", "/queues/q", nil).(object)["message_count"], any(uint64(2)))
	equal(t, "purged", m.want(200, "DELETE", "/queues/q/messages", nil), any(object{"message_count": uint64(2)}))
	s.send("3")
	equal(t, "deleted", m.want(200, "DELETE", "/queues/q", nil), any(object{"message_count": uint64(1)}))
	equal(t, "it is there", o.guest().hasQueue("q"), false)
}

func TestAMQP10ManagesExchangesAndBindings(t *testing.T) {
	t.Parallel()
	o := operate(t)
	old, m := o.guest(), o.as10("guest", "guest").manager()
	m.want(204, "PUT", "/exchanges/x", object{"type": "headers"})
	m.want(204, "PUT", "/exchanges/y", object{})
	m.want(409, "PUT", "/exchanges/x", object{"type": "topic"})
	m.want(400, "PUT", "/exchanges/z", object{"type": "unknown"})
	m.want(403, "PUT", "/exchanges/amq.mine", object{})
	m.want(403, "DELETE", "/exchanges/amq.topic", nil)
	m.want(201, "PUT", "/queues/q", object{})
	bind := func(status int, from, kind, to string, args object) {
		t.Helper()
		m.want(status, "POST", "/bindings", object{"source": from, "destination_" + kind: to, "binding_key": "a b;", "arguments": args})
	}
	bind(204, "y", "exchange", "x", object{})
	bind(204, "x", "queue", "q", object{"x-match": "all"})
	bind(400, "x", "queue", "missing", object{})
	bind(403, "", "queue", "q", object{})
	old.publish("y", "a b;", "bound")

	listed := m.want(200, "GET", "/bindings?src=x&dstq=q&key=a+b%3B", nil).([]any)
	equal(t, "bindings", len(listed), 1)
	binding := listed[0].(object)
	equal(t, "binding", []any{binding["source"], binding["destination_queue"], binding["binding_key"], binding["arguments"]}, []any{"x", "q", "a b;", object{"x-match": "all"}})
	m.want(204, "DELETE", "/bindings/src=x;dstq=q;key=a%20b%3B;args=", nil)
	old.publish("y", "a b;", "still bound")
	m.want(204, "DELETE", binding["location"].(string), nil)
	old.publish("y", "a b;", "unbound")
	old.drain("q", "bound", "still bound")
	m.want(204, "DELETE", "/exchanges/x", nil)
	equal(t, "it is there", old.hasExchange("x"), false)
}

func TestAMQP10ManagementNeedsTheRightsThat091Does(t *testing.T) {
	t.Parallel()
	o := operate(t)
	check(t, o.guest().declareQueue("q", flags{}, nil))
	binding := object{"source": "amq.direct", "destination_queue": "q", "binding_key": "k", "arguments": object{}}
	cannotConfigure, cannotWrite, cannotRead := o.addUser(rights{"", ".*", ".*"}), o.addUser(rights{".*", "", ".*"}), o.addUser(rights{".*", ".*", ""})
	for _, test := range []struct {
		user, method, uri string
		body              any
	}{
		{cannotConfigure, "PUT", "/queues/new", object{}},
		{cannotConfigure, "DELETE", "/queues/q", nil},
		{cannotConfigure, "PUT", "/exchanges/new", object{}},
		{cannotConfigure, "DELETE", "/exchanges/new", nil},
		{cannotWrite, "PUT", "/queues/new", object{"arguments": object{"x-dead-letter-exchange": "amq.direct"}}},
		{cannotWrite, "POST", "/bindings", binding},
		{cannotRead, "POST", "/bindings", binding},
		{cannotRead, "DELETE", "/bindings/src=amq.direct;dstq=q;key=k;args=", nil},
		{cannotRead, "DELETE", "/queues/q/messages", nil},
	} {
		equal(t, test.method+" "+test.uri, conditionOf(errorOf(o.as10(test.user, password).manager().try(test.method, test.uri, test.body))), "amqp:unauthorized-access")
	}
}

func TestAMQP10SaysWhichNodesHaveAQueue(t *testing.T) {
	sites := startSites(t, 2)
	home, other := sites[0].operator().as10("guest", "guest").manager(), sites[1].operator().as10("guest", "guest").manager()
	home.want(201, "PUT", "/queues/classic", object{})
	eventually(t, "the other node has it", func() bool { return sites[1].connect().hasQueue("classic") }, true)
	shown := other.want(200, "GET", "/queues/classic", nil).(object)
	equal(t, "a classic queue", []any{shown["leader"], shown["replicas"]}, []any{sites[0].Name, []string{sites[0].Name}})
	shown = other.want(201, "PUT", "/queues/quorum", object{"arguments": object{"x-queue-type": "quorum"}}).(object)
	equal(t, "a quorum queue", slices.Sorted(slices.Values(shown["replicas"].([]string))), []string{sites[0].Name, sites[1].Name})
}
