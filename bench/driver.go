package bench

import "context"

// A scheme is a protocol over a transport, as the start of a URL names it.
type scheme struct {
	port   uint16 // the default
	secure bool
	// connect opens a transport, on the CPU that the connection is to come from.
	connect func(context.Context, *dialer) (transport, error)
	// drive returns the driver for one run, or an [unsupported].
	drive func(*run) (driver, error)
}

var schemes = map[string]scheme{
	"amqp":   {port: 5672, connect: connectTCP, drive: driveAMQP},
	"amqps":  {port: 5671, connect: connectTCP, drive: driveAMQP, secure: true},
	"amqp10": {port: 5672, connect: connectTCP, drive: driveAMQP10},
	"shm":    {connect: connectShared, drive: driveAMQP},
	"http":   {port: 15672, connect: connectTCP, drive: driveHTTP},
	"relay":  {port: 5670, connect: connectTCP, drive: driveRelay},
	"mqtt":   {port: 1883, connect: connectTCP, drive: driveMQTT},
	"mqtts":  {port: 8883, connect: connectTCP, drive: driveMQTT, secure: true},
	"nats":   {port: 4222, connect: connectTCP, drive: driveNATS},
	"stomp":  {port: 61613, connect: connectTCP, drive: driveSTOMP},
}

// A driver speaks one protocol for one run. Pacing, windows, timing and checking are the same for all.
//
// The methods that take a link, consumer or publisher get it with nothing said yet, and wait
// for the broker's answers with [link.until]. From then on the loop reads and flushes it.
type driver interface {
	// declared calls use while the run's topology and routing are in place, and removes them however that ends.
	declared(ctx context.Context, use func() error) error
	// encode appends a publish. It is called within use, and the body's first [idSize] bytes must stay together.
	encode(b []byte, m message) []byte
	// parts finds in a publish where its body starts, and what [checker.check] must be given for its
	// delivery. A route or header that holds the [serialMark] must be a slice of the publish.
	parts(publish []byte) (route, header []byte, bodyAt int)

	// greet logs in, for the workloads that only connect.
	greet(context.Context, *link) (client, error)
	// consume logs in, and returns once the consumer's subscriptions are in place.
	consume(context.Context, *consumer) (client, error)
	// publish logs in, and returns once the publisher may send.
	publish(context.Context, *publisher) (client, error)
}

// A client is a driver's side of one link.
type client interface {
	// parse handles all that is whole in the link's input, and appends any answers to its output.
	// Deliveries go to [checker.check], and confirms to [publisher.confirm].
	parse() error
	// leave appends a request whose answer follows all else that the broker will send. On that answer, parse sets link.shut.
	leave()
	// close ends the connection in good order: after it is shut, or straight after greet.
	close(context.Context) error
}

// A message is what a driver encodes.
type message struct {
	route
	class int // for a feature that marks messages
	body  []byte
}

// An unsupported says why a target cannot run a workload. That is a result, not a failure.
type unsupported string

func (u unsupported) Error() string { return string(u) }

// plainFlow returns an [unsupported] if the workload asks for more than connections, or messages through queues.
func (w Workload) plainFlow() error {
	if w.Kind != Deliveries && w.Kind != Connections && w.Kind != Idle || w.Feature != "" {
		return unsupported("it needs an AMQP 0-9-1 broker")
	}
	return nil
}
