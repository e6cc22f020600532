package test

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestUnbuiltFeaturesAreRefusedNeverIgnored(t *testing.T) {
	t.Parallel()
	features := map[string]func(c *client) error{
		"tx.select": func(c *client) error { return c.Tx() },
		"consumer priority": func(c *client) error {
			return errorOf(c.Consume(c.queue(), "", noAck, false, false, false, amqp.Table{"x-priority": 5}))
		},
	}
	for _, args := range []amqp.Table{
		{"x-message-ttl": 1000}, {"x-expires": 60_000},
		{"x-max-length": 10}, {"x-max-length-bytes": 1000}, {"x-overflow": "reject-publish"},
		{"x-dead-letter-exchange": "dead"}, {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"},
		{"x-max-priority": 5}, {"x-queue-mode": "lazy"}, {"x-single-active-consumer": true},
		{"x-queue-type": "quorum"}, {"x-queue-type": "stream"},
	} {
		features[fmt.Sprint(args)] = func(c *client) error { return c.declareQueue(newName(c.t), flags{durable: true}, args) }
	}
	for name, use := range features {
		run(t, name, func(t *testing.T) {
			c := connect(t)
			err := use(c)
			if accepted := (departure[bool]{lepus: false, rabbitMQ: true}); accepted.want() {
				check(t, err)
			} else {
				equal(t, "reply code", c.refusal(err).code, 540)
			}
		})
	}
}

func TestCommitAndRollbackNeedATransaction(t *testing.T) {
	t.Parallel()
	for _, end := range []func(*client) error{(*client).TxCommit, (*client).TxRollback} {
		c := connect(t)
		c.refused(end(c), precondition("channel is not transactional"))
	}
}
