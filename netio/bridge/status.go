package bridge

import "time"

// A Kind is a kind of link.
type Kind string

// The kinds.
const (
	DynamicShovel     Kind = "dynamic"
	StaticShovel      Kind = "static"
	FederatedExchange Kind = "exchange"
	FederatedQueue    Kind = "queue"
)

// IsShovel reports whether it is either kind of shovel.
func (k Kind) IsShovel() bool { return k == DynamicShovel || k == StaticShovel }

// A State is how a link is doing.
type State string

// The states.
const (
	Starting State = "starting"
	Running  State = "running"
	// Failed is a link that will try again.
	Failed State = "failed"
	// Ended is one that will not, until it is restarted.
	Ended State = "ended"
)

// A Side is a link's source or destination. Only what its definition has is set.
type Side struct {
	// URI is that of the last connection, without a user or a password.
	URI      string
	Protocol string
	// Queue and Exchange are, for a federation link's source, the upstream's.
	Queue, Exchange, Key, Address string
}

// A Status is a link at one moment.
type Status struct {
	// ID is the same on every node, and is safe in a URL.
	ID   string
	Kind Kind
	// Name is that of the shovel, or of what is federated. A static shovel has no virtual host.
	VHost, Name           string
	Upstream, ConsumerTag string
	Node                  string
	From, To              Side
	Protection
	// Connection is the name of its last connection to a destination in this broker.
	Connection string

	State State
	// Started is when it began to count on its node, and Since when it came into its state.
	Started, Since time.Time
	// Blocked says that it runs, and its destination has an alarm or refuses messages.
	Blocked bool
	// Error is the last, which stays when the link runs again.
	Error    string
	FailedAt time.Time
	Failures int64

	// Forwarded counts since the link was started on its node. Pending messages have yet to be
	// acknowledged to the source. Remaining is how many a shovel has yet to move, or -1.
	Forwarded, Pending, Remaining int64
}
