package meta

// Clients declare what they need each time that they connect, and it is nearly always
// there. A cluster need not log such a command, if it finds that still so at the right moment.

// A declaration is a command that changes nothing if its object exists, though it may be refused.
type declaration interface {
	exists(s *State) bool
}

func (c DeclareQueue) exists(s *State) (exists bool) {
	if v := s.VHost(c.VHost); v != nil {
		_, exists = v.queues.GetString(c.Name)
	}
	return exists
}

func (c DeclareExchange) exists(s *State) (exists bool) {
	if v := s.VHost(c.VHost); v != nil {
		_, exists = v.exchanges.GetString(c.Name)
	}
	return exists
}

func (c Bind) exists(s *State) bool {
	source, destination, err := c.ends(s)
	return err == nil && source.bindings[c.keyTo(destination)] != nil
}

func (s *State) isRedeclared(c Command) bool {
	d, declares := c.(declaration)
	return declares && d.exists(s)
}

// Redeclares reports whether the entry declares what its origin had when it made it.
func (e *Entry) Redeclares() bool { return e.redeclares }

// Redeclare answers such an entry from this node's state, if that still has the object.
func (s *State) Redeclare(e *Entry) (exists bool, refusal error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if exists = s.isRedeclared(e.Command); exists {
		_, refusal = s.applyLocked(e.Command)
	}
	return exists, refusal
}
