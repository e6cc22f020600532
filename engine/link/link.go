// Package link is the engine's view of the other nodes of a cluster. netio/peer
// carries it over TLS, and tests over a simulated network.
package link

// A NodeID names a member for as long as it is one, and is never used again. Zero is none.
type NodeID uint64

// A Topic is one ordered stream between two nodes. Topics do not hold each other up.
type Topic uint8

// The topics.
const (
	Metadata    Topic = iota // the Raft group of the metadata
	Replication              // the Raft groups of queues
	Snapshots                // the contents of queues, for replicas that are far behind
	Queues                   // publishes, deliveries and requests for queues on another node
	Management               // what one node's operators ask of another
	Topics
)

// A Network reaches the other members. Any goroutine may call it, and no call waits.
//
// While a link is up, each topic's payloads arrive whole, once and in order. When it
// goes down, some last ones are lost, and both ends are told before it is up again.
// A link that is silent in either direction goes down within a second. A node may
// send to itself, over a link that is always up.
type Network interface {
	Self() NodeID
	// Send takes over the payload, and drops it if the link is down.
	Send(to NodeID, topic Topic, payload []byte)
	// Backlog returns the bytes that wait to be written. Senders keep that bounded.
	Backlog(to NodeID, topic Topic) int
	// Serve sets a topic's receiver, before any link is up.
	Serve(topic Topic, r Receiver)
}

// A Receiver gets a topic's news of each peer in order, on a goroutine of the network. It must not wait.
type Receiver interface {
	// Receive takes over the payload.
	Receive(from NodeID, payload []byte)
	Linked(peer NodeID, up bool)
}
