package meta

import (
	"encoding/json"
	"slices"
	"strconv"
)

// Quotas are what a node's settings allow. The node that issues a command holds it to them, so in
// a cluster commands that are under way together can pass a limit.
type Quotas struct {
	// Counts may have MaxVHosts, MaxAllExchanges and MaxAllQueues.
	Counts Limits
	// Parameters are by component.
	Parameters       Limits
	ClosedQueueTypes []string
	// DeniedFeatures are deprecated ones.
	DeniedFeatures []string
	// Provisions are in order.
	Provisions []Provision
}

// The limits on all virtual hosts together.
const (
	MaxVHosts       = "vhost_max"
	MaxAllExchanges = "cluster_exchange_limit"
	MaxAllQueues    = "cluster_queue_limit"
)

// A Provision is what each new virtual host gets whose name matches a pattern. Of those with no policy and no user, only the first counts.
type Provision struct {
	VHosts string
	// Policy is an operator policy without its virtual host and definition, or nil.
	Policy *Policy
	// Values are that definition, or else the virtual host's limits.
	Values map[string]int64
	// User, unless it is nil, is added if it does not exist, and gets the Permission.
	User       *User
	Permission Permission
}

// admit refuses a command that would make one thing too many. The caller holds the lock.
func (s *State) admit(command Command) error {
	quotas := &s.Quotas
	within := func(limits Limits, name, what, made string, each func(*VHost) int) error {
		if _, set := limits[name]; !set {
			return nil
		}
		total := 0
		for _, v := range s.vhosts.All() {
			total += each(v)
		}
		if limit, reached := limits.Reached(name, int64(total)); reached {
			return Errorf(PreconditionFailed, "cannot create %s '%s': %s limit of %d is reached", what, made, what, limit)
		}
		return nil
	}
	switch c := command.(type) {
	case Policy:
		return quotas.permitPolicy(&c)
	case AddVHost:
		return s.admit(VHostSpec{Name: c.Name})
	case VHostSpec:
		if s.VHost(c.Name) == nil {
			return within(quotas.Counts, MaxVHosts, "vhost", c.Name, func(*VHost) int { return 1 })
		}
	case DeclareExchange:
		if v := s.VHost(c.VHost); v != nil && !has(v.exchanges.GetString(c.Name)) {
			return within(quotas.Counts, MaxAllExchanges, "exchange", c.Name, func(v *VHost) int { return v.exchanges.Len() })
		}
	case DeclareQueue:
		v := s.VHost(c.VHost)
		if v == nil || c.Reply || has(v.queues.GetString(c.Name)) {
			return nil
		}
		if err := quotas.permitQueue(&c); err != nil {
			return err
		}
		if c.Durable = c.Durable && c.Owner == 0; len(quotas.ClosedQueueTypes) > 0 {
			if kind := stringArgument(withQueueType(c.Args, s.defaultType(v, &c)), "x-queue-type"); slices.Contains(quotas.ClosedQueueTypes, kind) {
				return Errorf(PreconditionFailed, "cannot declare queue '%s': queues of type '%s' are not enabled", c.Name, kind)
			}
		}
		return within(quotas.Counts, MaxAllQueues, "queue", c.Name, func(v *VHost) int { return v.queues.Len() - s.replies[v] })
	case Parameter:
		if v := s.VHost(c.VHost); v != nil && !has(v.parameters.GetString(parameterKey(c.Component, c.Name))) {
			return within(quotas.Parameters, c.Component, c.Component, c.Name, func(v *VHost) (count int) {
				for _, p := range v.parameters.All() {
					if p.Component == c.Component {
						count++
					}
				}
				return count
			})
		}
	}
	return nil
}

func has[T any](_ T, found bool) bool { return found }

// Provide returns commands with the provisions of each virtual host that they make.
func (s *State) Provide(commands []Command) []Command {
	if len(s.Quotas.Provisions) == 0 {
		return commands
	}
	var all []Command
	made, added := map[string]bool{}, map[string]bool{}
	isNew := func(user string) (absent bool) {
		absent, added[user] = !added[user] && s.User(user) == nil, true
		return absent
	}
	for _, command := range commands {
		spec, is := command.(VHostSpec)
		if c, adds := command.(AddVHost); adds {
			spec, is = VHostSpec{Name: c.Name}, true
		} else if c, puts := command.(PutUser); puts {
			added[c.Name] = true
		}
		if !is || made[spec.Name] || s.VHost(spec.Name) != nil {
			all = append(all, command)
			continue
		}
		made[spec.Name] = true
		all = append(all, provide(spec, isNew, slices.DeleteFunc(slices.Clone(s.Quotas.Provisions), func(p Provision) bool {
			pattern, _ := compile(p.VHosts) // [Quotas.Check] has seen to it
			return !pattern.matches(spec.Name)
		}))...)
	}
	return all
}

func provide(spec VHostSpec, isNew func(user string) bool, provisions []Provision) []Command {
	var rest []Command
	for _, p := range provisions {
		if p.User != nil {
			if isNew(p.User.Name) {
				rest = append(rest, PutUser{*p.User})
			}
			p.Permission.VHost, p.Permission.User = spec.Name, p.User.Name
			rest = append(rest, p.Permission)
			continue
		}
		if p.Policy == nil {
			if len(spec.Limits) == 0 {
				spec.Limits = p.Values
			}
			continue
		}
		policy := *p.Policy
		policy.VHost, policy.Operator, policy.Definition = spec.Name, true, map[string]json.RawMessage{}
		for key, value := range p.Values {
			policy.Definition[key] = strconv.AppendInt(nil, value, 10)
		}
		rest = append(rest, policy)
	}
	return append([]Command{spec}, rest...)
}

// Check returns what is wrong with the first provision that would be refused.
func (q *Quotas) Check() error {
	for _, p := range q.Provisions {
		if _, err := compile(p.VHosts); err != nil {
			return err
		}
		stage := New(1).Rehearsal()
		for _, c := range provide(VHostSpec{Name: "/"}, func(string) bool { return true }, []Provision{p}) {
			if _, err := stage.Apply(c); err != nil {
				return err
			}
		}
	}
	return nil
}
