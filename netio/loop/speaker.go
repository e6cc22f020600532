package loop

// A speaker is the socket that the poller has reported last. While no other has had input, a
// spinning loop reads it between polls, so that its next request is one system call nearer its answer.
type speaker struct {
	conn  *Conn
	alone bool // it was also the one before, or that one has left
}

// heard notes that the poller has reported a connection.
func (s *speaker) heard(c *Conn) { s.conn, s.alone = c, s.conn == c || s.conn == nil }

// forget lets go of a connection that leaves the loop.
func (s *speaker) forget(c *Conn) {
	if s.conn == c {
		*s = speaker{}
	}
}

// isAwaited leaves out shared memory, whose empty rings a read would take for the end.
func (s *speaker) isAwaited() bool { return s.alone && !s.conn.paused && s.conn.shared == nil }

// listen reads the speaker, and reports whether it had said anything.
func (s *speaker) listen() (worked bool) {
	c := s.conn
	before := c.readBytes
	c.loop.hurried = true
	c.read()
	return c.readBytes != before
}
