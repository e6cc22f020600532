package bridge

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/meta"
)

// The components of the parameters that links are made from.
const (
	ShovelComponent      = "shovel"
	upstreamComponent    = "federation-upstream"
	upstreamSetComponent = "federation-upstream-set"
)

// An upstream is a broker that exchanges and queues are federated from.
type upstream struct {
	name      string
	version   string // differs if anything else does
	declarers []meta.Declarer
	course    course // without a task

	exchange, queue string // in place of the downstream's names
	consumerTag     string
	prefetch        int
	maxHops         int64
	queueArgs       field.Table // of the queue behind an exchange's link
	trustsUserID    bool
	keepsResources  bool
}

func readUpstream(k *keys, vhost, name string) *upstream {
	u := &upstream{name: name, version: string(k.table)}
	u.course = course{
		from: side{Side: Side{Protocol: amqp091Protocol}, role: "upstream", endpoints: k.endpoints("uri", vhost)},
		to:   side{role: "downstream", endpoints: []*endpoint{{shown: "amqp://", vhost: vhost}}},
		acks: k.ackMode(), delay: max(k.delay(), promptDelay),
	}
	u.exchange, u.queue = k.name("exchange"), k.name("queue")
	u.consumerTag = cmp.Or(k.name("consumer-tag"), shortened("federation-link-"+name))
	u.prefetch = int(k.number(usualPrefetch, math.MaxUint16, "prefetch-count"))
	u.maxHops = k.number(1, math.MaxInt16, "max-hops")
	for _, key := range []string{"expires", "message-ttl"} {
		if ms := k.number(-1, meta.LongestTTL, key); ms >= 0 {
			u.queueArgs = u.queueArgs.With("x-"+key, field.Int(ms))
		}
	}
	u.queueArgs = u.queueArgs.With(purposeArgument, field.String("federation")).With("x-queue-type", field.String(k.choice("queue-type", "classic", "quorum")))
	u.trustsUserID = k.flag(false, "trust-user-id")
	u.keepsResources = k.choice("resource-cleanup-mode", "default", "never") == "never"
	// Bindings are always sent without a wait for each, on the link's one channel.
	k.flag(false, "bind-nowait")
	k.choice("channel-use-mode", "multiple", "single")
	return u
}

// membersOf returns the keys of each member of an upstream set.
func membersOf(text []byte) (members []*keys, err error) {
	set, err := field.FromJSON(text)
	if err != nil || set.Kind != field.KindArray {
		return nil, cmp.Or(err, errors.New("the value must be a list"))
	}
	for member := range set.Elements() {
		k := &keys{table: member.Table()}
		k.require("upstream")
		members = append(members, k)
	}
	return members, nil
}

// upstreams are those of a virtual host, with its sets.
type upstreams struct {
	vhost      string
	named      []*meta.Parameter
	sets       map[string]*meta.Parameter
	forChoices map[*meta.Upstreams][]*upstream
}

// chosen returns those that a policy names. One that does not exist is left out, as it may yet be declared.
func (all *upstreams) chosen(choice *meta.Upstreams) (chosen []*upstream) {
	if chosen, known := all.forChoices[choice]; known {
		return chosen
	}
	add := func(p *meta.Parameter, overrides field.Table, declarers ...meta.Declarer) {
		k := keysOf(p.Value)
		k.table = append(slices.Clone(overrides), k.table...)
		if u := readUpstream(k, all.vhost, p.Name); k.err == nil {
			u.declarers = append(declarers, p.By)
			chosen = append(chosen, u)
		}
	}
	isSet := choice.Key == meta.UpstreamSetKey
	if set := all.sets[choice.Value]; isSet && set != nil && choice.Value != "all" {
		members, _ := membersOf(set.Value) // it was checked
		for _, member := range members {
			if i := slices.IndexFunc(all.named, func(p *meta.Parameter) bool { return p.Name == member.name("upstream") }); i >= 0 {
				add(all.named[i], member.table, set.By)
			}
		}
	}
	for _, p := range all.named {
		if isSet && choice.Value == "all" || choice.Key == meta.UpstreamKey && p.Name == choice.Value ||
			choice.Key == meta.UpstreamPatternKey && choice.Matches(p.Name) {
			add(p, nil)
		}
	}
	all.forChoices[choice] = chosen
	return chosen
}

// hop returns what a link adds to a message's way, but for what differs between messages.
func hop(source end, kind Kind, name string) field.Table {
	return field.Table{}.With("uri", field.String(source.state().endpoint.shown)).With(string(kind), field.String(name))
}
