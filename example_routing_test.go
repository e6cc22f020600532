package lepus_test

import (
	"fmt"
	"log/slog"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus"
)

// open starts a broker, and returns a channel to it and a function that ends both.
func open() (*amqp.Channel, func()) {
	broker, err := lepus.Start(lepus.Config{Settings: map[string]string{"listeners.tcp.1": "127.0.0.1:0"}, Logger: slog.New(slog.DiscardHandler)})
	check(err)
	conn, err := amqp.Dial(broker.URL())
	check(err)
	ch, err := conn.Channel()
	check(err)
	return ch, func() {
		check(conn.Close())
		check(broker.Close())
	}
}

func declare(ch *amqp.Channel, queue string, args amqp.Table) string {
	_, err := ch.QueueDeclare(queue, true, false, false, false, args)
	check(err)
	return queue
}

// take returns the bodies that a queue has.
func take(ch *amqp.Channel, queue string) (bodies []string) {
	for {
		d, ok, err := ch.Get(queue, true)
		if check(err); !ok {
			return bodies
		}
		bodies = append(bodies, string(d.Body))
	}
}

// A direct exchange routes to the bindings whose key is the message's.
func Example_directExchange() {
	ch, stop := open()
	defer stop()
	check(ch.QueueBind(declare(ch, "pager", nil), "error", "amq.direct", false, nil))
	for _, level := range []string{"info", "error"} {
		check(ch.Publish("amq.direct", level, false, false, amqp.Publishing{Body: []byte(level)}))
	}
	fmt.Println(take(ch, "pager"))
	// Output: [error]
}

// A fanout exchange gives every bound queue the message, whatever its key.
func Example_fanoutExchange() {
	ch, stop := open()
	defer stop()
	check(ch.QueueBind(declare(ch, "billing", nil), "", "amq.fanout", false, nil))
	check(ch.QueueBind(declare(ch, "shipping", nil), "", "amq.fanout", false, nil))
	check(ch.Publish("amq.fanout", "any", false, false, amqp.Publishing{Body: []byte("order")}))
	fmt.Println(take(ch, "billing"), take(ch, "shipping"))
	// Output: [order] [order]
}

// In a topic exchange's bindings, * stands for one word and # for any number.
func Example_topicExchange() {
	ch, stop := open()
	defer stop()
	check(ch.QueueBind(declare(ch, "prices", nil), "*.price", "amq.topic", false, nil))
	check(ch.QueueBind(declare(ch, "gold", nil), "gold.#", "amq.topic", false, nil))
	for _, key := range []string{"gold.price", "tin.price", "gold.trade.large"} {
		check(ch.Publish("amq.topic", key, false, false, amqp.Publishing{Body: []byte(key)}))
	}
	fmt.Println(take(ch, "prices"))
	fmt.Println(take(ch, "gold"))
	// Output:
	// [gold.price tin.price]
	// [gold.price gold.trade.large]
}

// A headers exchange compares headers with a binding's arguments: all of them, or any.
func Example_headersExchange() {
	ch, stop := open()
	defer stop()
	for _, mode := range []string{"all", "any"} {
		check(ch.QueueBind(declare(ch, mode, nil), "", "amq.headers", false, amqp.Table{"x-match": mode, "kind": "report", "format": "pdf"}))
	}
	for _, format := range []string{"pdf", "csv"} {
		check(ch.Publish("amq.headers", "", false, false, amqp.Publishing{Headers: amqp.Table{"kind": "report", "format": format}, Body: []byte(format)}))
	}
	fmt.Println(take(ch, "all"), take(ch, "any"))
	// Output: [pdf] [pdf csv]
}

// A consistent-hash exchange sends all the messages of one key to one queue. A binding's key is its weight.
func Example_consistentHashExchange() {
	ch, stop := open()
	defer stop()
	check(ch.ExchangeDeclare("accounts", "x-consistent-hash", true, false, false, false, nil))
	check(ch.QueueBind(declare(ch, "left", nil), "1", "accounts", false, nil))
	check(ch.QueueBind(declare(ch, "right", nil), "1", "accounts", false, nil))
	for _, step := range []string{"open", "pay", "close"} {
		check(ch.Publish("accounts", "account-7", false, false, amqp.Publishing{Body: []byte(step)}))
	}
	for _, queue := range []string{"left", "right"} {
		if bodies := take(ch, queue); len(bodies) > 0 {
			fmt.Println(bodies)
		}
	}
	// Output: [open pay close]
}

// A delay exchange routes a message when the milliseconds in its x-delay header have passed.
func Example_delayExchange() {
	ch, stop := open()
	defer stop()
	check(ch.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
	check(ch.QueueBind(declare(ch, "reminders", nil), "", "later", false, nil))
	for body, ms := range map[string]int{"tomorrow": 86_400_000, "in a moment": 10} {
		check(ch.Publish("later", "", false, false, amqp.Publishing{Headers: amqp.Table{"x-delay": ms}, Body: []byte(body)}))
	}
	deliveries, err := ch.Consume("reminders", "", true, false, false, false, nil)
	check(err)
	fmt.Printf("%s\n", (<-deliveries).Body)
	// Output: in a moment
}
