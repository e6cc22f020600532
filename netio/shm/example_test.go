package shm_test

import (
	"fmt"
	"log"
	"log/slog"
	"net"
	"os"
	"path/filepath"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus"
	"github.com/lepusmq/lepus/netio/shm"
)

func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	dir, err := os.MkdirTemp("", "lepus")
	check(err)
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "amqp.shm")
	broker, err := lepus.Start(lepus.Config{
		Settings: map[string]string{"listeners.tcp": "none", "listeners.shm.local": path},
		Logger:   slog.New(slog.DiscardHandler),
	})
	check(err)
	defer broker.Close()

	// The URL still gives the user, the password and the virtual host.
	conn, err := amqp.DialConfig("amqp://guest:guest@localhost/", amqp.Config{
		Dial: func(_, _ string) (net.Conn, error) { return shm.Dial(path) },
	})
	check(err)
	defer conn.Close()

	channel, err := conn.Channel()
	check(err)
	_, err = channel.QueueDeclare("greetings", true, false, false, false, nil)
	check(err)
	deliveries, err := channel.Consume("greetings", "", true, false, false, false, nil)
	check(err)
	check(channel.Publish("", "greetings", false, false, amqp.Publishing{Body: []byte("hello")}))
	fmt.Printf("%s\n", (<-deliveries).Body)
	// Output: hello
}
