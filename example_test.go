package lepus_test

import (
	"fmt"
	"log"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus"
)

func ExampleStart() {
	broker, err := lepus.Start(lepus.Config{Settings: map[string]string{
		"listeners.tcp.1":   "127.0.0.1:0",
		"log.console.level": "error",
	}})
	check(err)
	defer broker.Close()

	conn, err := amqp.Dial(broker.URL())
	check(err)
	defer conn.Close()
	ch, err := conn.Channel()
	check(err)

	queue, err := ch.QueueDeclare("greetings", true, false, false, false, nil)
	check(err)
	check(ch.Publish("", queue.Name, false, false, amqp.Publishing{Body: []byte("hello")}))
	deliveries, err := ch.Consume(queue.Name, "", true, false, false, false, nil)
	check(err)
	fmt.Printf("%s\n", (<-deliveries).Body)
	// Output: hello
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
