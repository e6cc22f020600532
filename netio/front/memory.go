package front

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/lepusmq/lepus/engine/clock"
	"github.com/lepusmq/lepus/engine/shard"
)

// What a connection or a channel counts for, with room for what it gathers as it is used.
const (
	connectionBytes, tlsBytes = 4 << 10, 28 << 10
	channelBytes              = 1 << 10
)

// unclaimedBytes of unfinished messages need no claim. Only the alarm bounds those.
const unclaimedBytes = 64 << 10

// errStalled ends a client that others wait for, and that has sent less than unclaimedBytes in a handshake_timeout.
var errStalled = errors.New("the client has stalled in the midst of a large message, and others need its memory")

// Memory bounds what all the clients of a broker hold together, where each alone is within its limits. An
// alarm cannot do that: neither a connection nor half a message can be paged out or consumed to end it.
type Memory struct {
	mostOpenBytes, mostClaimedBytes int64

	openBytes atomic.Int64 // for connections and channels

	mu           sync.Mutex
	claims       []*claim // oldest first
	claimedBytes int64
	waiting      int // of the claims
}

// NewMemory returns that of a broker which may use so many bytes in all.
func NewMemory(totalBytes int64) *Memory {
	return &Memory{mostOpenBytes: totalBytes / 3, mostClaimedBytes: totalBytes / 8}
}

func (m *Memory) open(what string, bytes int64) error {
	if m.openBytes.Add(bytes) > m.mostOpenBytes {
		m.openBytes.Add(-bytes)
		return fmt.Errorf("the broker has too little memory for another %s", what)
	}
	return nil
}

func (c *Client) connectionBytes() int64 {
	if c.Conn.TLS() != nil {
		return connectionBytes + tlsBytes
	}
	return connectionBytes
}

// A claim is the room that a client has for its unfinished messages.
type claim struct {
	// These are under the lock. The client waits while it wants more than it has.
	bytes, wanted int64
	granted       func()
	engine        interface{ CopiedBytes() int64 } // any shard will do

	// These are the loop's.
	held, waited bool
	watch        clock.Timer
	readAtWatch  int
}

// Receive lets the client have that many bytes of unfinished messages, or returns [ErrAsking]
// while it waits its turn. A finished message takes room until the store has written its copies. The oldest
// claim waits only for that, and no other passes it meanwhile, so some message can always be finished.
func (c *Client) Receive(bytes int) error {
	if bytes <= unclaimedBytes {
		return nil
	}
	return c.claimRoom(int64(bytes))
}

func (c *Client) claimRoom(bytes int64) error {
	if c.claim == nil {
		c.claim = &claim{engine: c.Shard}
		c.claim.watch.Fire = c.watchClaim
	}
	m, claim := c.Memory, c.claim
	// An alarm that has begun meanwhile stops a message that has not.
	if claim.waited && !c.Session.MayPublish(0) {
		return ErrAsking
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	isNew := !claim.held
	if isNew {
		m.claims, claim.held, claim.readAtWatch = append(m.claims, claim), true, c.Conn.Read()
		c.Shard.After(&claim.watch, c.Settings.HandshakeTimeout)
	}
	if claim.wanted, claim.waited = max(bytes, claim.bytes), false; m.grant(claim) {
		return nil
	}
	m.waiting++
	claim.granted, claim.waited, c.permits.asking = c.resumeOn(c.Shard), isNew, func() {}
	return ErrAsking
}

func (c *Client) resumeOn(s *shard.Shard) func() {
	return func() {
		s.Post(func() {
			c.permits.asking, c.claim.readAtWatch = nil, -unclaimedBytes // it has not had its time yet
			c.Conn.Resume()
		})
	}
}

func (m *Memory) grant(c *claim) bool {
	more, copied := c.wanted-c.bytes, c.engine.CopiedBytes()
	may := m.claimedBytes+copied+more <= m.mostClaimedBytes
	if oldest := m.claims[0]; c == oldest {
		may = may || copied == 0
	} else if oldest.granted != nil { // or new copies could keep it waiting for ever
		may = false
	}
	if more > 0 && !may {
		return false
	}
	c.bytes, m.claimedBytes = c.wanted, m.claimedBytes+more
	return true
}

// Received says that only that many bytes of unfinished messages are left.
func (c *Client) Received(left int) {
	if c.claim != nil && c.claim.held {
		c.shrinkClaim(int64(left))
	}
}

func (c *Client) shrinkClaim(left int64) {
	m, own := c.Memory, c.claim
	m.mu.Lock()
	defer m.mu.Unlock()
	// One that waits is let go. If it still has its frame, it asks again.
	m.wake(own)
	if left <= unclaimedBytes {
		m.claims, own.held, own.waited, left = slices.DeleteFunc(m.claims, func(other *claim) bool { return other == own }), false, false, 0
		c.Shard.Stop(&own.watch)
	}
	left = min(left, own.bytes)
	own.bytes, own.wanted, m.claimedBytes = left, left, m.claimedBytes-own.bytes+left
	if m.waiting > 0 {
		// A message that has just been finished is copied in this turn.
		s := c.Shard
		s.Post(func() { s.Post(m.Reconsider) })
	}
}

// Reconsider lets those that wait have what room there now is.
func (m *Memory) Reconsider() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := 0; m.waiting > 0 && i < len(m.claims); i++ {
		if other := m.claims[i]; other.granted != nil && m.grant(other) {
			m.wake(other)
		}
	}
}

func (m *Memory) wake(c *claim) {
	if c.granted != nil {
		c.granted()
		c.granted, m.waiting = nil, m.waiting-1
	}
}

func (c *Client) watchClaim() {
	m, claim := c.Memory, c.claim
	m.mu.Lock()
	contended := m.waiting > 0
	m.mu.Unlock()
	switch read := c.Conn.Read(); {
	case c.isOwedAnswer():
		claim.readAtWatch = -unclaimedBytes
	case contended && read-claim.readAtWatch < unclaimedBytes:
		c.connection.Drop(errStalled)
		return
	default:
		claim.readAtWatch = read
	}
	c.Shard.After(&claim.watch, c.Settings.HandshakeTimeout)
}
