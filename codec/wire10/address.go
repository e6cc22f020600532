package wire10

import "github.com/lepusmq/lepus/codec/percent"

// The starts of RabbitMQ's addresses, in which names are percent-encoded.
const (
	QueuePrefix    = "/queues/"
	ExchangePrefix = "/exchanges/"
)

// AppendQueueAddress appends the address of a queue.
func AppendQueueAddress(b, name []byte) []byte {
	return percent.AppendEncoded(append(b, QueuePrefix...), name)
}
