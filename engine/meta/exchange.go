package meta

import (
	"strings"
	"sync/atomic"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/route"
)

const (
	reservedPrefix    = "amq."
	alternateArgument = "alternate-exchange"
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
	vhost     *VHost
	table     route.Table[*node]
	alternate string
	deleted   atomic.Bool
	bindings  map[bindingKey]*binding // those that it is the source of
}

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
}

func (c DeclareExchange) apply(s *State) error {
	v, err := s.existingVHost(c.VHost)
	if err != nil {
		return err
	}
	table, known := route.New[*node](c.Kind)
	if !known {
		return Errorf(PreconditionFailed, "unknown exchange type '%s'", c.Kind)
	}
	if c.Name == "" {
		return errDefaultExchange
	}
	if x, exists := v.exchanges.GetString(c.Name); exists {
		return x.checkEquivalent(c.ExchangeSpec)
	}
	if err := checkUnreserved("exchange", c.Name); err != nil {
		return err
	}
	if alternate, ok := c.Args.Get(alternateArgument); ok && alternate.Kind != field.KindString {
		return Errorf(PreconditionFailed, "invalid type '%s' for arg '%s' in %s", alternate.Kind, alternateArgument, v.describe("exchange", c.Name))
	}
	s.addExchange(v, c.ExchangeSpec, table)
	return nil
}

func checkUnreserved(kind, name string) error {
	if strings.HasPrefix(name, reservedPrefix) {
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
	return c.err
}

func (s *State) addExchange(v *VHost, spec ExchangeSpec, table route.Table[*node]) {
	alternate, _ := spec.Args.Get(alternateArgument)
	x := &Exchange{ExchangeSpec: spec, vhost: v, table: table, alternate: string(alternate.Data)}
	x.node = node{id: s.newID(), exchange: x}
	v.exchanges.Set(spec.Name, x)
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
	if strings.HasPrefix(c.Name, reservedPrefix) {
		return Errorf(AccessRefused, "deletion of system %s not allowed", v.describe("exchange", c.Name))
	}
	x, exists := v.exchanges.GetString(c.Name)
	if !exists {
		return nil
	}
	if c.IfUnused && len(x.bindings) > 0 {
		return Errorf(PreconditionFailed, "%s in use", x)
	}
	x.remove()
	return nil
}

// remove leaves the routing table as it is, for the collector to take whole.
func (x *Exchange) remove() {
	x.deleted.Store(true)
	x.vhost.exchanges.Delete(x.Name)
	for _, b := range x.bindings {
		b.Target.forget(b)
	}
	x.bindings = nil
	x.unbindAll()
}
