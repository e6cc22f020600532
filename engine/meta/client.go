package meta

import "encoding/json"

// A Client is what is kept of a client from one of its connections to the next.
// As a command, it sets that. It never changes afterwards.
type Client struct {
	VHost string `json:"vhost"`
	ID    string `json:"id"`
	// Queues are those that it holds, which need not exist. One is deleted when its last holder lets go.
	Queues []string `json:"queues"`
	// Marks are those of the messages that it may publish again.
	Marks []uint64 `json:"marks,omitempty"`
	// State is its protocol's own.
	State json.RawMessage `json:"state"`
	// Most is how many clients the virtual host may have, if this is a new one.
	Most int `json:"-" cbor:"most"`
}

// Client returns the client with that identifier, or nil.
func (v *VHost) Client(id string) *Client {
	c, _ := v.clients.GetString(id)
	return c
}

// ClientCount returns how many clients are kept.
func (v *VHost) ClientCount() int { return v.clients.Len() }

// Clients returns all, in order of identifier.
func (v *VHost) Clients() []*Client { return sortedValues(&v.clients) }

func (c Client) apply(s *State) error {
	v, err := s.existingVHost(c.VHost)
	if err != nil {
		return err
	}
	old := v.Client(c.ID)
	if old == nil && !s.restoring && v.clients.Len() >= c.Most {
		return Errorf(Exhausted, "vhost '%s' keeps the sessions of %d clients, which is its limit", v.Name, c.Most)
	}
	for _, name := range c.Queues {
		v.holders[name]++
	}
	if v.marks.count(c.Marks, 1); old != nil {
		s.letGo(v, old)
	}
	v.clients.Set(c.ID, &c)
	s.put(document{"client", c.VHost, c.ID, ""}, c)
	return nil
}

func (s *State) letGo(v *VHost, c *Client) {
	v.marks.count(c.Marks, -1)
	for _, name := range c.Queues {
		if v.holders[name]--; v.holders[name] > 0 {
			continue
		}
		delete(v.holders, name)
		if q, exists := v.FindQueue(name); exists && q.Owner == 0 && !s.restoring {
			s.endQueue(q)
		}
	}
}

// DeleteClient removes a client, if there is one, and the queues that it alone holds.
type DeleteClient struct{ VHost, ID string }

func (c DeleteClient) apply(s *State) error {
	v, err := s.existingVHost(c.VHost)
	if err != nil {
		return err
	}
	if old := v.Client(c.ID); old != nil {
		s.letGo(v, old)
		v.clients.Delete(c.ID)
		s.remove(document{"client", c.VHost, c.ID, ""})
	}
	return nil
}
