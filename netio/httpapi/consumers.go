package httpapi

import (
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
)

type consumer struct {
	*shard.ConsumerInfo
	channel  channel
	queue    *meta.Queue
	activity string
}

// The activities of a consumer.
const (
	up           = "up"
	singleActive = "single_active"
	waiting      = "waiting"
)

func (c *call) consumersOf(channels []channel) (consumers []consumer, err error) {
	var contested []*meta.Queue
	var contenders []int
	for _, ch := range channels {
		v := c.state.VHost(ch.connection.VHost)
		for i := 0; i < len(ch.Consumers) && v != nil; i++ {
			q, exists := v.FindQueue(ch.Consumers[i].Queue)
			if !exists {
				continue
			}
			if q.Behaviour().SingleActiveConsumer {
				contested, contenders = append(contested, q), append(contenders, len(consumers))
			}
			consumers = append(consumers, consumer{&ch.Consumers[i], ch, q, up})
		}
	}
	stats, err := c.Engine.Figures(contested)
	for i := range stats {
		one := &consumers[contenders[i]]
		if one.activity = waiting; one.Handle == stats[i].Active {
			one.activity = singleActive
		}
	}
	return consumers, err
}

func (c *call) showConsumer(o object, one consumer) object {
	conn := one.channel.connection
	return append(o, object{
		{"consumer_tag", one.Tag}, {"queue", object{{"name", one.Queue}, {"vhost", conn.VHost}}},
		{"ack_required", !one.NoAck}, {"exclusive", one.Exclusive}, {"prefetch_count", one.Prefetch}, {"arguments", table(one.Args)},
		{"active", one.activity != waiting}, {"activity_status", one.activity}, {"consumer_timeout", one.AckTimeout.Milliseconds()},
		{"channel_details", object{
			{"name", one.channel.name()}, {"number", one.channel.Number}, {"connection_name", conn.name}, {"user", conn.User},
			{"node", c.nodeName(conn.ID.Node())}, {"peer_host", conn.peer.host}, {"peer_port", conn.peer.port},
		}},
	}...)
}

func (c *call) listConsumers() (any, error) {
	connections, err := c.connections()
	if err != nil {
		return nil, err
	}
	consumers, err := c.consumersOf(everyChannelOf(connections))
	if err != nil {
		return nil, err
	}
	return list(c, consumers, c.showConsumer)
}
