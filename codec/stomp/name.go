package stomp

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

// candidates has the names by their size and first letter, so that few are ever compared.
var candidates = func() (table [256][]Name) {
	for n := Other + 1; n < nameCount; n++ {
		place := &table[placeOf([]byte(names[n]))]
		*place = append(*place, n)
	}
	return table
}()

func placeOf(name []byte) byte { return byte(len(name))<<4 ^ name[0] }

func nameOf(name []byte) Name {
	if len(name) > 0 {
		for _, n := range candidates[placeOf(name)] {
			if names[n] == string(name) {
				return n
			}
		}
	}
	return Other
}
