package stomp

import "bytes"

// A Name is that of a header which means something to the broker.
type Name uint8

// Those up to Destination are not among a message's own headers in AMQP. Those
// from Destination to Ack are the broker's to write in a MESSAGE.
const (
	Other Name = iota
	ContentType
	ContentEncoding
	CorrelationID
	ReplyTo
	Expiration
	AMQPMessageID
	Type
	UserID
	AppID
	Persistent
	Priority
	Timestamp
	Destination
	ContentLength
	MessageID
	Subscription
	Redelivered
	Ack
	Receipt
	Transaction
	ID
	Requeue
	AcceptVersion
	Host
	Login
	Passcode
	HeartBeat
	Durable
	AutoDelete
	Exclusive
	PrefetchCount
	QueueName
	CC
	BCC
	nameCount
)

var names = [nameCount]string{
	ContentType: "content-type", ContentEncoding: "content-encoding", CorrelationID: "correlation-id", ReplyTo: "reply-to", Expiration: "expiration",
	AMQPMessageID: "amqp-message-id", Type: "type", UserID: "user-id", AppID: "app-id", Persistent: "persistent",
	Priority: "priority", Timestamp: "timestamp", Destination: "destination", ContentLength: "content-length", MessageID: "message-id",
	Subscription: "subscription", Redelivered: "redelivered", Ack: "ack", Receipt: "receipt", Transaction: "transaction",
	ID: "id", Requeue: "requeue", AcceptVersion: "accept-version", Host: "host", Login: "login",
	Passcode: "passcode", HeartBeat: "heart-beat", Durable: "durable", AutoDelete: "auto-delete", Exclusive: "exclusive",
	PrefetchCount: "prefetch-count", QueueName: "x-queue-name", CC: "CC", BCC: "BCC",
}

func (n Name) String() string { return names[n] }

// byInitial has the names by their first letters.
var byInitial = func() (table [256][]Name) {
	for n := nameCount - 1; n > Other; n-- {
		table[names[n][0]] = append(table[names[n][0]], n)
	}
	return table
}()

// cutName returns the size of the name that a line, which is not empty, has before its colon, or -1 if it has no colon.
func cutName(line []byte) (size int, known Name) {
	for _, n := range byInitial[line[0]] {
		if name := names[n]; len(line) > len(name) && line[len(name)] == ':' && string(line[:len(name)]) == name {
			return len(name), n
		}
	}
	return bytes.IndexByte(line, ':'), Other
}

func nameOf(text []byte) Name {
	if len(text) > 0 {
		for _, n := range byInitial[text[0]] {
			if names[n] == string(text) {
				return n
			}
		}
	}
	return Other
}
