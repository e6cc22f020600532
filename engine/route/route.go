// Package route holds the tables that match a message to an exchange's bindings.
//
// A change costs about the size of its binding, and is visible on return. The
// caller lets one writer in at a time. Each match sees one whole version of a
// table, and takes no lock unless several changes overtake it, or one that moves other bindings.
package route

import (
	"fmt"
	"math"

	"github.com/lepusmq/lepus/codec/field"
)

// A Binding leads the messages that it matches to a target.
type Binding[T any] struct {
	ID     uint64 // unique, increasing and never reused
	Key    string
	Args   field.Table // checked, and never changed afterwards
	Target T
}

// A Table holds the bindings of one exchange.
type Table[T any] interface {
	// Add adds a binding that is not in the table and has passed [CheckBinding].
	Add(Binding[T])
	// Remove removes a binding that is in the table, given as it was added.
	Remove(Binding[T])
	// Match appends the target of each matching binding to dst, once for each
	// binding and in no promised order. The headers must be checked. It
	// allocates only while dst and s are still growing, or for a key of over 256 words.
	//
	// A consistent hash matches one binding. Its key is whatever the exchange
	// hashes, which may be a header or a property.
	Match(dst []T, key []byte, headers field.Table, s *Scratch[T]) []T
}

// New returns an empty table for an exchange type, if there is such a type.
func New[T any](kind string) (Table[T], bool) {
	switch kind {
	case "direct":
		return new(direct[T]), true
	case "fanout":
		return new(fanout[T]), true
	case "topic":
		return new(topic[T]), true
	case "headers":
		return new(headers[T]), true
	case "x-consistent-hash":
		return new(consistentHash[T]), true
	default:
		return nil, false
	}
}

// CheckBinding reports whether an exchange type accepts a binding's key and
// arguments. The error's text is RabbitMQ's.
func CheckBinding(kind, key string, args field.Table) (err error) {
	if len(key) > math.MaxUint8 {
		return fmt.Errorf("a binding key is longer than %d bytes", math.MaxUint8)
	}
	switch kind {
	case "headers":
		_, err = parseMatchMode(args)
	case "x-consistent-hash":
		_, err = parseWeight(key)
	}
	return err
}
