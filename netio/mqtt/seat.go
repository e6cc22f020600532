package mqtt

import (
	"slices"
	"sync"

	"github.com/lepusmq/lepus/codec/mqtt"
)

// A clientKey names a session.
type clientKey struct{ vhost, id string }

// seats give a session to one connection at a time, on whichever loops they are.
type seats struct {
	mu sync.Mutex
	// lines has the holder of each seat, and then those that wait for it. Nil stands for the keeper.
	lines map[clientKey][]*connection
}

var errTakenOver = mqtt.Errorf(mqtt.SessionTakenOver, "another connection has taken over the client identifier")

// join reports whether the seat was free. If not, its holder is told to leave.
func (s *seats) join(key clientKey, c *connection) (seated bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	line := s.lines[key]
	if s.lines == nil {
		s.lines = map[clientKey][]*connection{}
	}
	if len(line) > 0 && c == nil {
		return false
	}
	if s.lines[key] = append(line, c); len(line) == 1 {
		line[0].evict(errTakenOver)
	}
	return len(line) == 0
}

// leave gives the seat, if c has it, to the next in line.
func (s *seats) leave(key clientKey, c *connection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	line := s.lines[key]
	at := slices.Index(line, c)
	if line = slices.Delete(line, at, at+1); len(line) == 0 {
		delete(s.lines, key)
		return
	}
	if s.lines[key] = line; at > 0 {
		return
	}
	next := line[0]
	next.Shard.Post(func() {
		next.awaitingSeat = false
		next.Conn.Resume()
	})
	if len(line) > 1 {
		next.evict(errTakenOver)
	}
}

// evict has the connection fail on its own loop, in a later turn. The caller holds the lock.
func (c *connection) evict(cause error) {
	if c == nil || c.eviction != nil {
		return
	}
	if c.eviction = cause; !c.travelling {
		c.Shard.Post(func() { c.fail(cause) })
	}
}

func (s *seats) evict(c *connection, cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c.evict(cause)
}

// depart takes a connection off its loop, unless it has been evicted.
func (s *seats) depart(c *connection) bool {
	s.mu.Lock()
	stays := c.eviction != nil
	c.travelling = !stays
	s.mu.Unlock()
	if stays || c.Client.Depart() {
		return !stays
	}
	s.settle(c)
	return false
}

// settle ends a journey, and carries out an eviction that came during it.
func (s *seats) settle(c *connection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	cause := c.eviction
	if c.travelling, c.eviction = false, nil; cause != nil {
		c.evict(cause)
	}
}

// takeSeat is a step, after which no other connection has the client's identifier.
func (c *connection) takeSeat() error {
	c.seat = clientKey{c.VHost(), c.ClientID}
	c.awaitingSeat = !c.seats.join(c.seat, c)
	return nil
}
