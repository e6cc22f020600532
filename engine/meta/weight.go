package meta

import (
	"slices"

	"github.com/lepusmq/lepus/codec/field"
)

// The weights of the commands that clients issue. A command that will be refused weighs one.

const (
	declarationWeight = 2
	// A binding's arguments have a condition in about that many bytes, and a pattern a word.
	bindingBytes = 16
	// A pattern makes about that many steps in the time of one weight.
	patternSteps = 256
)

func (s *State) policyWeight(vhost, name string) (weight int) {
	if v := s.VHost(vhost); v != nil {
		for _, p := range v.Policies() {
			weight += p.pattern.steps(name)
		}
	}
	return weight / patternSteps
}

func declarationOf(s *State, vhost, name string, args field.Table) int {
	return declarationWeight + len(args)/(16*bindingBytes) + s.policyWeight(vhost, name)
}

func (c DeclareQueue) weight(s *State) int    { return declarationOf(s, c.VHost, c.Name, c.Args) }
func (c DeclareExchange) weight(s *State) int { return declarationOf(s, c.VHost, c.Name, c.Args) }

func (x *Exchange) bindingWeight(key string, args field.Table) int {
	if x.routing == hashKind {
		return tooHeavy // a change visits every bucket
	}
	return 1 + (len(key)/2+len(args))/bindingBytes
}

func (c Bind) weight(s *State) int {
	source, _, err := c.ends(s)
	if err != nil {
		return 1
	}
	return source.bindingWeight(c.Key, c.Args)
}

func (c Unbind) weight(s *State) int {
	source, _, err := c.ends(s)
	if err != nil {
		return 1
	}
	return source.unbindingWeight(c.Key, c.Args, 0)
}

// unbindingWeight adds to sum what removing a binding may come to, if it is an auto-delete exchange's last.
func (x *Exchange) unbindingWeight(key string, args field.Table, sum int) int {
	if sum += x.bindingWeight(key, args); x.AutoDelete {
		return x.inboundWeight(sum)
	}
	return sum
}

// inboundWeight stops once the sum is too heavy, which also ends a cycle of exchanges.
func (n *node) inboundWeight(sum int) int {
	for i := 0; i < n.inbound.Len() && sum < tooHeavy; i++ {
		b := *n.inbound.At(i)
		sum = b.source.unbindingWeight(b.Key, b.Args, sum)
	}
	return sum
}

func (c DeleteQueue) weight(s *State) int {
	if v := s.VHost(c.VHost); v != nil {
		if q, exists := v.queues.GetString(c.Name); exists {
			return q.inboundWeight(declarationWeight)
		}
	}
	return 1
}

func (c DeleteExchange) weight(s *State) int {
	if v := s.VHost(c.VHost); v != nil {
		if x, exists := v.exchanges.GetString(c.Name); exists {
			return x.inboundWeight(declarationWeight + len(x.bindings))
		}
	}
	return 1
}

func (c ListOwned) weight(s *State) int { return 1 + len(s.owned[c.Owner])/64 }

func (c ListBindings) weight(*State) int { return 1 + c.To.inbound.Len()/8 }

// recordBytes of a record are copied in the time of one weight.
const recordBytes = 4 << 10

func (c Retain) weight(*State) int { return 1 + int(c.size())/recordBytes }

func (c Client) weight(s *State) int {
	return DeleteClient{c.VHost, c.ID}.weightKeeping(s, c.Queues) + (len(c.State)+len(c.ID))/(recordBytes/8) + len(c.Queues)/8
}

func (c DeleteClient) weight(s *State) int { return c.weightKeeping(s, nil) }

func (c DeleteClient) weightKeeping(s *State, kept []string) int {
	sum, v := declarationWeight, s.VHost(c.VHost)
	if v == nil || v.Client(c.ID) == nil {
		return sum
	}
	held := v.Client(c.ID).Queues
	if len(held) > mostWeight {
		return tooHeavy
	}
	for _, name := range held {
		if !slices.Contains(kept, name) {
			sum += DeleteQueue{VHost: c.VHost, Name: name}.weight(s)
		}
	}
	return sum
}
