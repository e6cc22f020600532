package meta

import (
	"slices"
	"sync/atomic"

	"github.com/lepusmq/lepus/engine/route"
)

// A VHost is a namespace of exchanges and queues.
type VHost struct {
	Name      string
	spec      atomic.Pointer[VHostSpec]
	exchanges route.Map[*Exchange]
	queues    route.Map[*Queue]

	permissions      route.Map[*Permission]
	topicPermissions route.Map[[]*TopicPermission] // by user
	parameters       route.Map[*Parameter]
	policies         atomic.Pointer[[]*Policy] // highest priority first

	clients  route.Map[*Client]
	holders  map[string]int // how many clients hold each queue
	retained retainedSet
	marks    markSet
}

// A VHostSpec is what can be said of a virtual host. As a command, it makes one or changes it.
type VHostSpec struct {
	Name        string   `json:"name"`
	Description string   `json:"description"`
	Tags        []string `json:"tags"`
	// DefaultQueueType is empty for the broker's.
	DefaultQueueType string `json:"default_queue_type"`
	// Limits may have MaxConnections and MaxQueues.
	Limits Limits `json:"limits"`
	// Protected refuses its deletion.
	Protected bool `json:"protected"`
}

// Spec returns what has been said of the virtual host, which never changes.
func (v *VHost) Spec() *VHostSpec { return v.spec.Load() }

// VHost returns the virtual host of that name, or nil.
func (s *State) VHost(name string) *VHost {
	v, _ := s.vhosts.GetString(name)
	return v
}

// VHosts returns all, in order of name.
func (s *State) VHosts() []*VHost { return sortedValues(&s.vhosts) }

// Exchanges returns all, in order of name.
func (v *VHost) Exchanges() []*Exchange { return sortedValues(&v.exchanges) }

// Queues returns those that clients have declared, in order of name.
func (v *VHost) Queues() []*Queue {
	return slices.DeleteFunc(sortedValues(&v.queues), func(q *Queue) bool { return q.Reply })
}

// QueueCount returns how many there are, with those for direct reply-to.
func (v *VHost) QueueCount() int { return v.queues.Len() }

// AppendQueues appends what [VHost.Queues] returns in no order, which costs much less.
func (v *VHost) AppendQueues(queues []*Queue) []*Queue {
	queues = slices.Grow(queues, v.queues.Len())
	for _, q := range v.queues.All() {
		if !q.Reply {
			queues = append(queues, q)
		}
	}
	return queues
}

// FindQueue returns the queue of that name, whoever owns it.
func (v *VHost) FindQueue(name string) (*Queue, bool) {
	if q, ok := v.queues.GetString(name); ok && !q.Reply {
		return q, true
	}
	return nil, false
}

func (s *State) existingVHost(name string) (*VHost, error) {
	if v := s.VHost(name); v != nil {
		return v, nil
	}
	return nil, Errorf(NotFound, "no vhost '%s'", name)
}

// AddVHost makes a virtual host, unless it exists.
type AddVHost struct{ Name string }

func (c AddVHost) apply(s *State) error {
	if s.VHost(c.Name) != nil {
		return nil
	}
	return VHostSpec{Name: c.Name}.apply(s)
}

var predeclared = []ExchangeSpec{
	{Name: "", Kind: "direct"},
	{Name: "amq.direct", Kind: "direct"},
	{Name: "amq.fanout", Kind: "fanout"},
	{Name: "amq.topic", Kind: "topic"},
	{Name: "amq.headers", Kind: "headers"},
	{Name: "amq.match", Kind: "headers"},
	{Name: "amq.rabbitmq.trace", Kind: "topic", Internal: true},
}

func (c VHostSpec) apply(s *State) error {
	if err := checkName("vhost", c.Name); err != nil {
		return err
	}
	if c.DefaultQueueType != "" && !slices.Contains(kindNames, c.DefaultQueueType) {
		return Errorf(PreconditionFailed, "unsupported queue type '%s'", c.DefaultQueueType)
	}
	if err := c.Limits.check(MaxConnections, MaxQueues); err != nil {
		return err
	}
	v := s.VHost(c.Name)
	if v == nil {
		v = s.newVHost(c.Name)
	}
	v.spec.Store(&c)
	s.vhosts.Set(c.Name, v)
	s.put(document{kind: "vhost", vhost: c.Name}, c)
	return nil
}

func blankVHost(name string) *VHost {
	v := &VHost{Name: name, holders: map[string]int{}}
	v.retained.init()
	v.spec.Store(&VHostSpec{Name: name})
	v.policies.Store(new([]*Policy))
	return v
}

func (s *State) newVHost(name string) *VHost {
	v := blankVHost(name)
	for _, spec := range predeclared {
		spec.Durable = true
		table, _ := route.New[*node](spec.Kind)
		v.exchanges.Set(spec.Name, s.newExchange(v, spec, spec.Kind, table))
	}
	return v
}

// DeleteVHost removes a virtual host with all that is in it, and ends its connections.
type DeleteVHost struct{ Name string }

func (c DeleteVHost) apply(s *State) error {
	v, err := s.existingVHost(c.Name)
	if err != nil {
		return err
	}
	if v.Spec().Protected && !s.restoring {
		return Errorf(PreconditionFailed, "vhost '%s' is protected from deletion", c.Name)
	}
	s.vhosts.Delete(c.Name)
	for _, x := range v.Exchanges() {
		if !x.Deleted() {
			s.removeExchange(x)
		}
	}
	for _, q := range sortedValues(&v.queues) {
		s.endQueue(q)
	}
	for _, p := range v.Permissions() {
		s.revoke(v, p.User)
	}
	for d := range s.documents {
		if d.vhost == c.Name {
			s.remove(d)
		}
	}
	s.dropAllRetained(v)
	s.effects.DeletedVHost = v
	s.relink()
	return nil
}
