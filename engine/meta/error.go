package meta

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/lepusmq/lepus/codec/field"
)

// A Refusal is the kind of an [Error], which each protocol has a code for.
type Refusal int

// The refusals.
const (
	NotFound Refusal = iota
	AccessRefused
	Locked
	PreconditionFailed
	NotImplemented
	// Exhausted is a request that would take more than there is.
	Exhausted
	// Failed is the fault of the broker or its disk.
	Failed
)

// An Error is the broker's answer to a request that it will not carry out.
// Its text is RabbitMQ's where RabbitMQ has one, since clients match on it.
type Error struct {
	Refusal Refusal
	Text    string
}

func (e *Error) Error() string { return e.Text }

// Errorf returns an [*Error].
func Errorf(refusal Refusal, format string, args ...any) error {
	return &Error{refusal, fmt.Sprintf(format, args...)}
}

// Refused reports whether err is a refusal of that kind.
func Refused(err error, refusal Refusal) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Refusal == refusal
}

func (v *VHost) describe(kind, name string) string {
	return fmt.Sprintf("%s '%s' in vhost '%s'", kind, name, v.Name)
}

func (v *VHost) notFound(kind, name string) error {
	return Errorf(NotFound, "no %s", v.describe(kind, name))
}

// A comparison finds the first way in which a redeclaration differs from what exists.
type comparison struct {
	of  fmt.Stringer
	err error
}

func (c *comparison) differ(name, received, current string) {
	if c.err == nil {
		c.err = Errorf(PreconditionFailed, "inequivalent arg '%s' for %s: received %s but current is %s", name, c.of, received, current)
	}
}

func (c *comparison) field(name string, received, current any) {
	if received != current {
		c.differ(name, fmt.Sprintf("'%v'", received), fmt.Sprintf("'%v'", current))
	}
}

// argument compares values, not their encodings: integers of any width are alike.
func (c *comparison) argument(name string, received, current field.Table) {
	a, hasA := received.Get(name)
	b, hasB := current.Get(name)
	switch {
	case !hasA && !hasB:
	case !hasB:
		c.differ(name, typed(a), "none")
	case !hasA:
		c.differ(name, "none", typed(b))
	default:
		_, aIsInt := a.Int()
		_, bIsInt := b.Int()
		if plain(a) != plain(b) || a.Kind != b.Kind && (!aIsInt || !bIsInt) {
			c.differ(name, "'"+plain(a)+"'", "'"+plain(b)+"'")
		}
	}
}

func typed(v field.Value) string { return fmt.Sprintf("the value '%s' of type '%s'", plain(v), v.Kind) }

func plain(v field.Value) string {
	if n, ok := v.Int(); ok {
		return strconv.FormatInt(n, 10)
	}
	if f, ok := v.Float(); ok {
		return strconv.FormatFloat(f, 'g', -1, 64)
	}
	switch v.Kind {
	case field.KindString, field.KindBytes:
		return string(v.Data)
	case field.KindBool:
		return strconv.FormatBool(v.IsTrue())
	case field.KindVoid:
		return "undefined"
	default:
		return fmt.Sprintf("%x", v.Data)
	}
}
