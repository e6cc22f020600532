package httpapi

import (
	"cmp"
	"net/http"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/netio/access"
	"github.com/lepusmq/lepus/netio/definitions"
)

// declaredName returns the name in the path as AMQP would take it.
func (c *call) declaredName() (string, error) {
	name := meta.CleanName(c.arg("name"))
	if name == "" {
		return "", badRequest("the name is empty")
	}
	return name, definitions.CheckShort("the name", name)
}

func (c *call) missing(kind string) error {
	if c.r.Method == http.MethodPost {
		return &problem{http.StatusNotFound, "not_found", kind + "_not_found"}
	}
	return errNotFound
}

// onQueue serves a route whose path names a queue.
func onQueue(serve func(*call, *meta.Queue) (any, error)) func(*call) (any, error) {
	return func(c *call) (any, error) {
		if q, exists := c.vhost.FindQueue(c.arg("name")); exists {
			return serve(c, q)
		}
		return nil, c.missing("queue")
	}
}

// permitOn checks a right to a queue, and that it is not exclusive.
func (c *call) permitOn(q *meta.Queue, right meta.Right) error {
	if err := c.permit(access.OnQueue(c.vhost.Name, q.Name, right)); err != nil {
		return err
	}
	_, err := c.vhost.Queue(q.Name, c.asker())
	return err
}

func showGovernance(o object, g meta.Governance) object {
	var policy, operatorPolicy any
	var definition any = object{}
	if g.Policy != nil {
		policy = g.Policy.Name
	}
	if g.OperatorPolicy != nil {
		operatorPolicy = g.OperatorPolicy.Name
	}
	if g != (meta.Governance{}) {
		definition = g.Definition()
	}
	return append(o, member{"policy", policy}, member{"operator_policy", operatorPolicy}, member{"effective_policy_definition", definition})
}

func (c *call) showQueue(o object, q queueInfo) object {
	stats, behaviour, state := &q.stats.Stats, q.Behaviour(), "running"
	switch p := q.Placement(); {
	case stats.Damage != nil:
		state = "damaged"
	case q.stats.Served:
	case p.Replicated && 2*len(c.online(q.Queue)) <= len(p.Members):
		state = "minority"
	default:
		state = "down"
	}
	o = append(o, object{
		{"name", q.Name}, {"vhost", q.VHost().Name}, {"type", q.Type()}, {"state", state},
		{"durable", q.Durable}, {"auto_delete", q.AutoDelete}, {"exclusive", q.Owner != 0}, {"arguments", table(q.Args)},
		{"consumers", stats.Consumers}, {"memory", stats.MemoryBytes}, {"message_bytes", stats.ReadyBytes + stats.UnacknowledgedBytes},
		{"message_bytes_ready", stats.ReadyBytes}, {"message_bytes_unacknowledged", stats.UnacknowledgedBytes},
		{"messages_ram", stats.Ready + stats.Unacknowledged - stats.PagedOut}, {"messages_paged_out", stats.PagedOut},
		{"messages_persistent", stats.Persistent}, {"consumer_capacity", stats.Capacity}, {"consumer_utilisation", stats.Capacity},
	}...)
	if stats.IdleSince != 0 {
		o = append(o, member{"idle_since", time.Unix(0, stats.IdleSince).UTC().Format("2006-01-02T15:04:05.000-07:00")})
	}
	o = c.showPlace(o, q, q.Kind != queue.Classic)
	if q.Kind == queue.Quorum && behaviour.DeliveryLimit == queue.None {
		o = append(o, member{"delivery_limit", "unlimited"})
	} else if q.Kind == queue.Quorum {
		o = append(o, member{"delivery_limit", behaviour.DeliveryLimit})
	}
	o = showGovernance(o, behaviour.Governance)
	o = c.rates.show(o, readLengths(stats.Ready, stats.Unacknowledged), q.Queue)
	return c.rates.showTraffic(o, readQueueTraffic(stats), q.Queue)
}

// users are the connections and consumers that details of queues refer to.
type users struct {
	connections map[meta.Owner]connection
	consumers   map[*meta.Queue][]consumer
}

// queueUsers looks at all connections: as in RabbitMQ, whoever may see a queue sees who uses it.
func (c *call) queueUsers() (u users, err error) {
	census, err := c.census()
	if err != nil {
		return u, err
	}
	connections := connectionsOf(&census)
	consumers, err := c.consumersOf(everyChannelOf(connections))
	u = users{map[meta.Owner]connection{}, map[*meta.Queue][]consumer{}}
	for _, conn := range connections {
		u.connections[conn.ID] = conn
	}
	for _, one := range consumers {
		u.consumers[one.queue] = append(u.consumers[one.queue], one)
	}
	return u, err
}

func (c *call) showQueueInDetail(o object, q queueInfo, u users) object {
	var exclusive, single string
	for _, one := range u.consumers[q.Queue] {
		if one.Exclusive {
			exclusive = one.Tag
		} else if one.activity == singleActive {
			single = one.Tag
		}
	}
	o = append(c.showQueue(o, q), member{"exclusive_consumer_tag", orNull(exclusive)}, member{"single_active_consumer_tag", orNull(single)})
	if owner, ok := u.connections[q.Owner]; ok {
		o = append(o, member{"owner_pid_details", owner.brief()})
	}
	return o
}

func (c *call) listQueues() (any, error) {
	queues, err := c.inspect(c.enteredVHosts())
	if err != nil {
		return nil, err
	}
	return list(c, queues, c.showQueue)
}

func (c *call) listQueuesInDetail() (any, error) {
	queues, err := c.inspect(c.enteredVHosts())
	u, usersErr := c.queueUsers()
	if err = cmp.Or(err, usersErr); err != nil {
		return nil, err
	}
	return list(c, queues, func(o object, q queueInfo) object { return c.showQueueInDetail(o, q, u) })
}

func (c *call) getQueue(q *meta.Queue) (any, error) {
	infos, err := c.inspectQueues(q)
	var u users
	if err == nil && (infos[0].stats.Consumers > 0 || q.Owner != 0) {
		u, err = c.queueUsers()
	}
	if err != nil {
		return nil, err
	}
	return append(c.showQueueInDetail(nil, infos[0], u), object{
		{"consumer_details", objectsOf(u.consumers[q], c.showConsumer)}, {"incoming", []object{}}, {"deliveries", []object{}},
	}...), nil
}

func (c *call) putQueue() (any, error) {
	var body struct {
		Durable    definitions.Flag
		AutoDelete definitions.Flag `json:"auto_delete"`
		Exclusive  definitions.Flag
		Arguments  definitions.Table
		Node       string
	}
	name, err := c.declaredName()
	switch err = cmp.Or(err, c.decode(&body)); {
	case err != nil:
		return nil, err
	case bool(body.Exclusive):
		return nil, badRequest("an exclusive queue needs a connection to own it")
	case body.Node != "" && body.Node != c.Settings.NodeName && c.otherNode(body.Node) == nil:
		return nil, badRequest("Node %s could not be contacted", body.Node)
	}
	declare := meta.DeclareQueue{VHost: c.vhost.Name, Near: meta.Anywhere, QueueSpec: meta.QueueSpec{
		Name: name, Durable: bool(body.Durable), AutoDelete: bool(body.AutoDelete), Args: field.Table(body.Arguments),
	}}
	_, existed := c.vhost.FindQueue(name)
	if home := c.state.MemberNamed(body.Node); home != nil {
		declare.Home = home.ID
	}
	return putStatus(existed), c.change(declare)
}

func (c *call) deleteQueue(q *meta.Queue) (any, error) {
	if err := c.permitOn(q, meta.Configure); err != nil {
		return nil, err
	}
	_, err := c.Engine.DeleteQueue(q, c.isSet("if-unused"), c.isSet("if-empty"))
	return noContent, err
}

func (c *call) purgeQueue(q *meta.Queue) (any, error) {
	if err := c.permitOn(q, meta.Read); err != nil {
		return nil, err
	}
	_, err := c.Engine.PurgeQueue(q)
	return noContent, err
}
