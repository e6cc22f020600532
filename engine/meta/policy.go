package meta

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/queue"
)

// A Policy gives arguments to the queues or exchanges whose names it matches.
// Each has at most one policy and one operator policy, those of the highest
// priority. As a command, it sets that.
type Policy struct {
	VHost      string                     `json:"vhost"`
	Name       string                     `json:"name"`
	Operator   bool                       `json:"operator"`
	Pattern    string                     `json:"pattern"`
	ApplyTo    string                     `json:"apply-to"`
	Priority   int64                      `json:"priority"`
	Definition map[string]json.RawMessage `json:"definition"`

	pattern   pattern
	args      field.Table // the definition, as arguments
	upstreams *Upstreams
	kinds     kinds // the queue types that it applies to
}

// Exchanges are one more kind, beside the types of queue.
const exchanges kinds = 1 << 7

var policyTargets = map[string]kinds{
	"all": anyKind | exchanges, "exchanges": exchanges, "queues": anyKind,
	"classic_queues": classic, "quorum_queues": quorum, "streams": stream,
}

// A precedence says who wins between an argument and a policy.
type precedence uint8

const (
	notInPolicies precedence = iota
	argumentWins
	// smallerWins also lets operator policies have the key.
	smallerWins
	// quorumPolicyWins is argumentWins, except on quorum queues. Operator policies may have the key.
	quorumPolicyWins
)

// keptKeys are stored, and are no part of a queue's [Behaviour].
var keptKeys = map[string]kinds{
	"ha-mode": classic, "ha-params": classic, "ha-sync-mode": classic, "ha-sync-batch-size": classic,
	"ha-promote-on-shutdown": classic, "ha-promote-on-failure": classic,
	groupSizeKey: quorum, "stream-filter-size-bytes": anyKind,
	UpstreamKey: anyKind, UpstreamSetKey: anyKind, UpstreamPatternKey: anyKind,
}

// idleKeys change nothing. Each has the value that asks for what lepus does anyway, and the reason.
var idleKeys = []struct{ key, unless, reason string }{
	{"ha-promote-on-failure", "when-synced", "only a member that has every confirmed message can lead"},
	{"ha-promote-on-shutdown", "when-synced", "only a member that has every confirmed message can lead"},
	{"ha-sync-batch-size", "", "a member catches up 1 MiB at a time"},
	{"ha-sync-mode", "automatic", "a member always catches up by itself, while the queue goes on serving"},
	{"stream-filter-size-bytes", "", "a stream's filter is exact"},
}

// EachIdleKey visits the keys of the definition that ask for what lepus does not do.
func (c *Policy) EachIdleKey(visit func(key, reason string)) {
	for _, k := range idleKeys {
		if value := c.Definition[k.key]; value != nil && (k.unless == "" || plain(valueOf(value)) != k.unless) {
			visit(k.key, k.reason)
		}
	}
}

// policyArgument returns the argument that a key of a policy stands for.
func policyArgument(key string) (queueArgument, bool) {
	if key == alternateArgument {
		return queueArgument{name: key, kinds: anyKind, policy: argumentWins, check: shortString}, true
	}
	i := slices.IndexFunc(queueArguments, func(a queueArgument) bool { return a.name == "x-"+key && a.policy != notInPolicies })
	if i < 0 {
		return queueArgument{}, false
	}
	return queueArguments[i], true
}

func (c *Policy) readDefinition() (err error) {
	if len(c.Definition) == 0 {
		return Errorf(PreconditionFailed, "no policy provided")
	}
	if size := c.Definition[groupSizeKey]; size != nil && number(valueOf(size)) < 1 {
		return Errorf(PreconditionFailed, "%s is not a valid qq target count value", size)
	}
	for _, key := range slices.Sorted(maps.Keys(c.Definition)) {
		if supported, kept := keptKeys[key]; kept && (!c.Operator || !strings.HasPrefix(key, "federation")) {
			c.kinds &= supported | exchanges
			continue
		}
		argument, known := policyArgument(key)
		if !known || c.Operator && argument.policy == argumentWins && key != "queue-version" {
			return Errorf(PreconditionFailed, "%s is not a recognised policy setting", key)
		}
		v := valueOf(c.Definition[key])
		// A policy's dead-letter key may go with an exchange that an argument names.
		if argument.check(v, field.Table{}.With(deadLetterArgument, v)) != "" {
			return Errorf(PreconditionFailed, "%s is not a valid value for %s", c.Definition[key], key)
		}
		// A policy with a key that a queue's type lacks passes that queue by.
		c.args, c.kinds = c.args.With(argument.name, v), c.kinds&(argument.kinds|exchanges)
	}
	c.upstreams, err = upstreamsOf(c.Definition)
	return err
}

// valueOf returns a JSON integer or string as a field, and anything else as void.
func valueOf(raw json.RawMessage) field.Value {
	var n int64
	var text string
	switch {
	case bytes.Equal(raw, []byte("null")):
	case json.Unmarshal(raw, &n) == nil:
		return field.Int(n)
	case json.Unmarshal(raw, &text) == nil:
		return field.String(text)
	}
	return field.Value{Kind: field.KindVoid}
}

// Policies returns the policies and operator policies, highest priority first.
func (v *VHost) Policies() []*Policy { return *v.policies.Load() }

func policyDocument(vhost, name string, operator bool) document {
	if operator {
		return document{"policy", vhost, name, "operator"}
	}
	return document{"policy", vhost, name, ""}
}

func (v *VHost) policiesWithout(name string, operator bool) (rest []*Policy, left *Policy) {
	for _, p := range v.Policies() {
		if p.Name == name && p.Operator == operator {
			left = p
		} else {
			rest = append(rest, p)
		}
	}
	return rest, left
}

func (c Policy) apply(s *State) error {
	v, err := s.existingVHost(c.VHost)
	if err != nil {
		return err
	}
	c.ApplyTo, c.args = cmp.Or(c.ApplyTo, "all"), nil
	if c.kinds = policyTargets[c.ApplyTo]; c.kinds == 0 {
		return Errorf(PreconditionFailed, "apply-to '%s' unrecognised; should be one of %q", c.ApplyTo, slices.Sorted(maps.Keys(policyTargets)))
	}
	c.pattern, err = compile(c.Pattern)
	if err = cmp.Or(checkName("policy", c.Name), err, c.readDefinition()); err != nil {
		return err
	}
	rest, old := v.policiesWithout(c.Name, c.Operator)
	if old != nil && old.Pattern == c.Pattern && old.ApplyTo == c.ApplyTo && old.Priority == c.Priority &&
		maps.EqualFunc(old.Definition, c.Definition, func(a, b json.RawMessage) bool { return bytes.Equal(a, b) }) {
		s.effects.Durable = true
		return nil
	}
	matched, err := c.namesIn(v, !s.restoring && !s.Clustered())
	if err != nil {
		return err
	}
	s.put(policyDocument(c.VHost, c.Name, c.Operator), c)
	s.setPolicies(v, append(rest, &c), old, matched)
	return nil
}

// policyTime is how long one policy's pattern may keep all other commands waiting.
const policyTime = 2 * time.Second

// namesIn returns the names of the queues and exchanges that the pattern matches.
func (c *Policy) namesIn(v *VHost, timed bool) (matched map[string]bool, err error) {
	matched = map[string]bool{}
	deadline := time.Now().Add(policyTime)
	try := func(name string) bool {
		if c.pattern.matches(name) {
			matched[name] = true
		}
		if timed && time.Now().After(deadline) {
			err = Errorf(PreconditionFailed, "the pattern of policy '%s' takes too long to match", c.Name)
		}
		return err == nil
	}
	for name := range v.exchanges.All() {
		if !try(name) {
			return nil, err
		}
	}
	for name := range v.queues.All() {
		if !try(name) {
			return nil, err
		}
	}
	return matched, nil
}

// DeletePolicy removes a policy.
type DeletePolicy struct {
	VHost, Name string
	Operator    bool
}

func (c DeletePolicy) apply(s *State) error {
	v, err := s.existingVHost(c.VHost)
	if err != nil {
		return err
	}
	rest, old := v.policiesWithout(c.Name, c.Operator)
	if old == nil {
		return Errorf(NotFound, "no policy '%s' in vhost '%s'", c.Name, c.VHost)
	}
	s.remove(policyDocument(c.VHost, c.Name, c.Operator))
	s.setPolicies(v, rest, old, nil)
	return nil
}

// setPolicies looks again only at what the old policy governed and the new one matches.
func (s *State) setPolicies(v *VHost, policies []*Policy, old *Policy, matched map[string]bool) {
	affects := func(name string, g Governance) bool {
		return matched[name] || old != nil && (g.Policy == old || g.OperatorPolicy == old)
	}
	slices.SortFunc(policies, func(a, b *Policy) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Name, b.Name))
	})
	v.policies.Store(&policies)
	defer s.relink()
	s.misplaced = true
	for _, x := range v.exchanges.All() {
		if affects(x.Name, x.Governance()) {
			x.govern()
		}
	}
	for _, q := range v.queues.All() {
		before := q.Behaviour()
		if !affects(q.Name, before.Governance) {
			continue
		}
		if governance := v.govern(q.Name, 1<<q.Kind); governance != before.Governance && !q.Reply {
			b := behaviourOf(q.Kind, q.Args, governance)
			if q.behaviour.Store(b); s.restoring && s.coming == nil {
				q.Contents.Config = q.Config() // no shard has it yet
			} else if b.Config != before.Config {
				s.effects.Changed = append(s.effects.Changed, q)
			}
		}
	}
}

// A Governance is the policies that apply to a queue or an exchange. Either may be nil.
type Governance struct{ Policy, OperatorPolicy *Policy }

func (v *VHost) govern(name string, kind kinds) (g Governance) {
	for _, p := range v.Policies() {
		place := &g.Policy
		if p.Operator {
			place = &g.OperatorPolicy
		}
		if *place == nil && p.kinds&kind != 0 && p.pattern.matches(name) {
			*place = p
		}
	}
	return g
}

// Definition returns the two definitions merged.
func (g Governance) Definition() map[string]json.RawMessage {
	merged := map[string]json.RawMessage{}
	if g.Policy != nil {
		maps.Copy(merged, g.Policy.Definition)
	}
	if g.OperatorPolicy != nil {
		for key, value := range g.OperatorPolicy.Definition {
			if own, ok := merged[key]; !ok || !isTighter(valueOf(own), valueOf(value)) {
				merged[key] = value
			}
		}
	}
	return merged
}

// isTighter reports whether a is a smaller limit than b. A negative one is none.
func isTighter(a, b field.Value) bool {
	x, aIsInt := a.Int()
	y, bIsInt := b.Int()
	return aIsInt && bIsInt && uint64(x) < uint64(y)
}

// value returns what the policies say of an argument.
func (g Governance) value(name string) (v field.Value, given bool) {
	if g.Policy != nil {
		v, given = g.Policy.args.Get(name)
	}
	if g.OperatorPolicy != nil {
		if imposed, ok := g.OperatorPolicy.args.Get(name); ok && !isTighter(v, imposed) {
			return imposed, true
		}
	}
	return v, given
}

// resolve returns the value that counts for an argument of a queue.
func (g Governance) resolve(a *queueArgument, kind queue.Kind, args field.Table) (field.Value, bool) {
	own, hasOwn := args.Get(a.name)
	policy, hasPolicy := g.value(a.name)
	if hasPolicy && (!hasOwn || a.policy == smallerWins && isTighter(policy, own) || a.policy == quorumPolicyWins && kind == queue.Quorum) {
		return policy, true
	}
	return own, hasOwn
}
