package meta

import (
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/ring"
	"github.com/lepusmq/lepus/engine/route"
)

const (
	reservedPrefix    = "amq."
	alternateArgument = "alternate-exchange"

	delayedKind         = "x-delayed-message"
	delayedTypeArgument = "x-delayed-type"

	hashKind             = "x-consistent-hash"
	hashHeaderArgument   = "hash-header"
	hashPropertyArgument = "hash-property"
)

var errDefaultExchange = Errorf(AccessRefused, "operation not permitted on the default exchange")

// An ExchangeSpec is an exchange as it was declared.
type ExchangeSpec struct {
	Name, Kind                    string
	Durable, AutoDelete, Internal bool
	Args                          field.Table
}

// An Exchange routes messages. Its exported fields never change.
type Exchange struct {
	node
	ExchangeSpec
	vhost                    *VHost
	table                    route.Table[*node]
	key                      uint64 // zero if it is predeclared
	routing                  string // the kind of its table
	governed                 atomic.Pointer[governed]
	hashHeader, hashProperty string
	delay                    *Queue      // where a delay exchange's messages wait
	downstream               *Downstream // of an exchange of [UpstreamKind]
	watchers                 []*bindingWatcher
	deleted                  atomic.Bool
	bindings                 map[bindingKey]*binding // those that it is the source of

	_ ring.Pad
	// Published counts the messages that clients have sent to it, and Routed those of
	// them that reached a queue. Publishers add to them in batches.
	Published, Routed atomic.Uint64
}

type governed struct {
	Governance
	alternate string
}

func (x *Exchange) govern() {
	g := &governed{}
	if x.Name != "" {
		g.Governance = x.vhost.govern(x.Name, exchanges)
	}
	alternate, given := x.Args.Get(alternateArgument)
	if !given {
		alternate, _ = g.value(alternateArgument)
	}
	g.alternate = string(alternate.Data)
	x.governed.Store(g)
}

// Governance returns the policies that apply to the exchange.
func (x *Exchange) Governance() Governance { return x.governed.Load().Governance }

func (x *Exchange) alternateExchange() (alternate *Exchange) {
	if name := x.governed.Load().alternate; name != "" {
		alternate, _ = x.vhost.exchanges.GetString(name)
	}
	return alternate
}

// VHost returns the exchange's virtual host.
func (x *Exchange) VHost() *VHost { return x.vhost }

// IsTopic reports whether topic permissions apply to the exchange.
func (x *Exchange) IsTopic() bool { return x.routing == "topic" }

// Delay returns the queue where a delay exchange's messages wait, or nil.
func (x *Exchange) Delay() *Queue { return x.delay }

func (x *Exchange) String() string { return x.vhost.describe("exchange", x.Name) }

// Deleted reports whether the exchange is gone, so that a publisher can keep
// one instead of looking it up for each message.
func (x *Exchange) Deleted() bool { return x.deleted.Load() }

// Exchange returns the exchange of that name.
func (v *VHost) Exchange(name []byte) (*Exchange, error) {
	if x, ok := v.exchanges.Get(name); ok {
		return x, nil
	}
	return nil, v.notFound("exchange", string(name))
}

// FindExchange returns the exchange of that name, if there is one.
func (v *VHost) FindExchange(name string) (*Exchange, bool) { return v.exchanges.GetString(name) }

// CheckExchange reports whether a client could have declared an exchange of that name, and did.
func (v *VHost) CheckExchange(name string) error {
	if name == "" {
		return errDefaultExchange
	}
	_, err := v.Exchange([]byte(name))
	return err
}

// DeclareExchange makes an exchange, or checks that the one of that name is equivalent.
type DeclareExchange struct {
	VHost string
	ExchangeSpec
	// Near is the shard that a delay exchange's messages are best kept on.
	Near int
	// IfAbsent leaves an exchange that exists as it is, equivalent or not.
	IfAbsent bool
}

func (c DeclareExchange) apply(s *State) error {
	v, err := s.existingVHost(c.VHost)
	if err != nil {
		return err
	}
	routing := c.Kind
	switch c.Kind {
	case delayedKind:
		routing = stringArgument(c.Args, delayedTypeArgument)
	case UpstreamKind:
		routing = "fanout"
	}
	table, known := route.New[*node](routing)
	if !known && c.Kind != delayedKind {
		return Errorf(PreconditionFailed, "unknown exchange type '%s'", c.Kind)
	}
	if c.Name == "" {
		return errDefaultExchange
	}
	if x, exists := v.exchanges.GetString(c.Name); exists {
		if c.IfAbsent {
			return nil
		}
		s.effects.Durable = x.Durable && x.key != 0
		return x.checkEquivalent(c.ExchangeSpec)
	}
	if err := checkUnreserved("exchange", c.Name); err != nil {
		return err
	}
	if alternate, ok := c.Args.Get(alternateArgument); ok && alternate.Kind != field.KindString {
		return Errorf(PreconditionFailed, "invalid type '%s' for arg '%s' in %s", alternate.Kind, alternateArgument, v.describe("exchange", c.Name))
	}
	if !known {
		return Errorf(PreconditionFailed, "Invalid argument, '%s' must be an existing exchange type", delayedTypeArgument)
	}
	if routing == hashKind {
		if err := checkHashArguments(c.Args); err != nil {
			return err
		}
	}
	x := s.newExchange(v, c.ExchangeSpec, routing, table)
	if c.Kind == UpstreamKind {
		if x.downstream, err = downstreamOf(c.Args); err != nil {
			return err
		}
	}
	s.keepExchange(x, c)
	v.exchanges.Set(c.Name, x)
	s.relinkIf(x.Governance())
	return nil
}

// keepExchange gives a new exchange its key, its record and any queue of its own.
func (s *State) keepExchange(x *Exchange, c DeclareExchange) {
	if x.key = s.newKey(); s.keeps(c.Durable) {
		s.keep(x.key, c)
	}
	if c.Kind == delayedKind {
		config := queue.Plain
		config.Kind = queue.Delay
		x.delay = s.newQueue(x.vhost, x.key, QueueSpec{Name: c.Name, Durable: c.Durable}, &Behaviour{Config: config}, s.place(c.Near))
		x.delay.Feeds = x
		s.settle(x.delay)
	}
}

// renewExchange puts a like exchange, with the same bindings, in the place of one whose delayed
// messages are lost. Its queue has a new key, so nothing that any node has of the old one can count.
func (s *State) renewExchange(old *Exchange) {
	v := old.vhost
	table, _ := route.New[*node](old.routing)
	x := s.newExchange(v, old.ExchangeSpec, old.routing, table)
	s.keepExchange(x, DeclareExchange{VHost: v.Name, ExchangeSpec: old.ExchangeSpec, Near: Anywhere})
	bindings := slices.AppendSeq(old.copyInbound(), maps.Values(old.bindings))
	slices.SortFunc(bindings, byAge)
	for _, b := range slices.Compact(bindings) {
		source, destination, c := b.source, b.Target, Bind{b.spec()}
		if source == old {
			source = x
		}
		if destination == &old.node {
			destination = &x.node
		}
		s.addBinding(source, c.keyTo(destination), c)
	}
	v.exchanges.Set(x.Name, x)
	s.endExchange(old)
}

func stringArgument(args field.Table, name string) string {
	if v, ok := args.Get(name); ok && v.Kind == field.KindString {
		return string(v.Data)
	}
	return ""
}

func checkHashArguments(args field.Table) error {
	header, hasHeader := args.Get(hashHeaderArgument)
	property, hasProperty := args.Get(hashPropertyArgument)
	switch {
	case hasHeader && hasProperty:
		return Errorf(PreconditionFailed, "hash-header and hash-property are mutually exclusive")
	case hasHeader && header.Kind != field.KindString:
		return Errorf(PreconditionFailed, "invalid type '%s' for arg '%s'", header.Kind, hashHeaderArgument)
	case hasProperty && !slices.Contains([]string{"correlation_id", "message_id", "timestamp"}, plain(property)):
		return Errorf(PreconditionFailed, "Unsupported property: %s", plain(property))
	}
	return nil
}

// IsReserved reports whether only the broker may declare something of that name.
func IsReserved(name string) bool { return strings.HasPrefix(name, reservedPrefix) }

// CleanName drops line ends from the name of a queue or an exchange, as RabbitMQ does.
var CleanName = strings.NewReplacer("\r", "", "\n", "").Replace

func checkUnreserved(kind, name string) error {
	if IsReserved(name) {
		return Errorf(AccessRefused, "%s name '%s' contains reserved prefix 'amq.*'", kind, name)
	}
	return nil
}

func (x *Exchange) checkEquivalent(spec ExchangeSpec) error {
	c := comparison{of: x}
	c.field("type", spec.Kind, x.Kind)
	c.field("durable", spec.Durable, x.Durable)
	c.field("auto_delete", spec.AutoDelete, x.AutoDelete)
	c.field("internal", spec.Internal, x.Internal)
	c.argument(alternateArgument, spec.Args, x.Args)
	switch x.Kind {
	case delayedKind:
		c.argument(delayedTypeArgument, spec.Args, x.Args)
	case UpstreamKind:
		c.argument(MaxHopsArgument, spec.Args, x.Args)
	}
	return c.err
}

func (s *State) newExchange(v *VHost, spec ExchangeSpec, routing string, table route.Table[*node]) *Exchange {
	x := &Exchange{ExchangeSpec: spec, vhost: v, table: table, routing: routing}
	x.govern()
	if s.initNode(&x.node, nil, x); routing == hashKind {
		x.hashHeader, x.hashProperty = stringArgument(spec.Args, hashHeaderArgument), stringArgument(spec.Args, hashPropertyArgument)
	}
	return x
}

// DeleteExchange removes an exchange, if it exists, with the bindings from and to it.
type DeleteExchange struct {
	VHost, Name string
	IfUnused    bool
}

func (c DeleteExchange) apply(s *State) error {
	v, err := s.existingVHost(c.VHost)
	if err != nil {
		return err
	}
	if c.Name == "" {
		return errDefaultExchange
	}
	if IsReserved(c.Name) {
		return Errorf(AccessRefused, "deletion of system %s not allowed", v.describe("exchange", c.Name))
	}
	x, exists := v.exchanges.GetString(c.Name)
	if !exists {
		return nil
	}
	if c.IfUnused && len(x.bindings) > 0 {
		return Errorf(PreconditionFailed, "%s in use", x)
	}
	s.removeExchange(x)
	return nil
}

func (s *State) removeExchange(x *Exchange) {
	x.vhost.exchanges.Delete(x.Name)
	s.endExchange(x)
}

// endExchange leaves the routing table as it is, for the collector to take whole.
func (s *State) endExchange(x *Exchange) {
	x.deleted.Store(true)
	s.relinkIf(x.Governance())
	for _, b := range x.bindings {
		s.forgetBinding(b)
	}
	x.bindings = nil
	if s.unbindAll(&x.node); s.keeps(x.Durable) && x.key != 0 {
		s.drop(x.key)
	}
	if x.delay != nil {
		s.forgetQueue(x.delay)
		s.effects.Ended = append(s.effects.Ended, x.delay)
	}
}
