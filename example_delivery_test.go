package lepus_test

import (
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"
)

// A message that is rejected, expires or overflows goes on to its queue's dead-letter exchange, with the reason.
func Example_deadLettering() {
	ch, stop := open()
	defer stop()
	declare(ch, "jobs", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": declare(ch, "failed", nil)})
	check(ch.Publish("", "jobs", false, false, amqp.Publishing{Body: []byte("resize")}))
	job, _, err := ch.Get("jobs", false)
	check(err)
	check(job.Reject(false))

	failed, err := ch.Consume("failed", "", true, false, false, false, nil)
	check(err)
	d := <-failed
	fmt.Printf("%s was %s in %s\n", d.Body, d.Headers["x-first-death-reason"], d.Headers["x-first-death-queue"])
	// Output: resize was rejected in jobs
}

// A confirm for a persistent message in a durable queue says that it is synced. A full queue can refuse one.
func Example_confirms() {
	ch, stop := open()
	defer stop()
	declare(ch, "payments", amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	check(ch.Confirm(false))
	for _, body := range []string{"first", "second"} {
		confirm, err := ch.PublishWithDeferredConfirm("", "payments", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(body)})
		check(err)
		fmt.Println(body, confirm.Wait())
	}
	// Output:
	// first true
	// second false
}
