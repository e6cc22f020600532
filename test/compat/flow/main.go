// Flow sends numbered messages through a queue with amqp091-go, checks them, and prints the rate.
//
//	flow URL COUNT
package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"log"
	"os"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func body(n int) []byte {
	b := make([]byte, 200)
	binary.BigEndian.PutUint64(b, uint64(n))
	return b
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: flow URL COUNT")
	}
	url, count := os.Args[1], must(strconv.Atoi(os.Args[2]))
	sending, receiving := must(amqp.Dial(url)), must(amqp.Dial(url))
	out, in := must(sending.Channel()), must(receiving.Channel())
	check(in.Qos(300, 0, false))
	queue := must(in.QueueDeclare("", false, false, true, false, nil)).Name
	deliveries := must(in.Consume(queue, "", false, false, false, false, nil))

	// Closing the connection ends the wait for a message that never comes.
	time.AfterFunc(5*time.Minute, func() { check(receiving.Close()) })
	start := time.Now()
	go func() {
		for n := range count {
			check(out.Publish("", queue, false, false, amqp.Publishing{Body: body(n)}))
		}
	}()
	for n := range count {
		d := <-deliveries
		if !bytes.Equal(d.Body, body(n)) {
			log.Fatalf("message %d is lost or changed", n)
		}
		check(d.Ack(false))
	}
	fmt.Printf("receiving rate avg: %.0f msg/s\n", float64(count)/time.Since(start).Seconds())
	check(sending.Close())
	check(receiving.Close())
}
