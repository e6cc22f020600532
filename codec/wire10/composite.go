package wire10

import (
	"cmp"
	"fmt"
	"math"
)

// A Descriptor says what a described value is. Zero is one that is unknown, or none.
type Descriptor uint8

// The descriptors that lepus knows.
const (
	OpenFrame Descriptor = 0x10 + iota
	BeginFrame
	AttachFrame
	FlowFrame
	TransferFrame
	DispositionFrame
	DetachFrame
	EndFrame
	CloseFrame

	ErrorList     Descriptor = 0x1d
	Received      Descriptor = 0x23
	Accepted      Descriptor = 0x24
	Rejected      Descriptor = 0x25
	Released      Descriptor = 0x26
	Modified      Descriptor = 0x27
	Source        Descriptor = 0x28
	Target        Descriptor = 0x29
	DeleteOnClose Descriptor = 0x2b
	Coordinator   Descriptor = 0x30

	SASLMechanisms Descriptor = 0x40
	SASLInit       Descriptor = 0x41
	SASLChallenge  Descriptor = 0x42
	SASLResponse   Descriptor = 0x43
	SASLOutcome    Descriptor = 0x44
)

// The sections of a message, in their order.
const (
	HeaderSection Descriptor = 0x70 + iota
	DeliveryAnnotationsSection
	AnnotationsSection
	PropertiesSection
	ApplicationSection
	DataSection
	SequenceSection
	ValueSection
	FooterSection
)

var descriptorNames = map[Descriptor]string{
	OpenFrame: "open:list", BeginFrame: "begin:list", AttachFrame: "attach:list", FlowFrame: "flow:list", TransferFrame: "transfer:list",
	DispositionFrame: "disposition:list", DetachFrame: "detach:list", EndFrame: "end:list", CloseFrame: "close:list",
	ErrorList: "error:list", Received: "received:list", Accepted: "accepted:list", Rejected: "rejected:list", Released: "released:list",
	Modified: "modified:list", Source: "source:list", Target: "target:list", DeleteOnClose: "delete-on-close:list", Coordinator: "coordinator:list",
	SASLMechanisms: "sasl-mechanisms:list", SASLInit: "sasl-init:list", SASLChallenge: "sasl-challenge:list",
	SASLResponse: "sasl-response:list", SASLOutcome: "sasl-outcome:list",
	HeaderSection: "header:list", DeliveryAnnotationsSection: "delivery-annotations:map", AnnotationsSection: "message-annotations:map",
	PropertiesSection: "properties:list", ApplicationSection: "application-properties:map", DataSection: "data:binary",
	SequenceSection: "amqp-sequence:list", ValueSection: "amqp-value:*", FooterSection: "footer:map",
}

// String returns the symbol that may stand for the descriptor's number.
func (d Descriptor) String() string { return "amqp:" + cmp.Or(descriptorNames[d], "unknown") }

var namedDescriptors = func() map[string]Descriptor {
	named := map[string]Descriptor{}
	for d := range descriptorNames {
		named[d.String()] = d
	}
	return named
}()

func descriptorOf(v Value) Descriptor {
	if v.Type() == Symbol {
		return namedDescriptors[string(v.Data)]
	}
	if n, _ := v.Unsigned(); n <= math.MaxUint8 {
		return Descriptor(n)
	}
	return 0
}

// cutSection splits a described value off b. Its descriptor is zero if there is no such value.
func cutSection(b []byte) (d Descriptor, v Value, rest []byte) {
	switch {
	case len(b) < 3 || b[0] != codeDescribed:
		return 0, Value{}, nil
	case b[1] == codeSmallUlong:
		d, b = Descriptor(b[2]), b[3:]
	default:
		v, b, _ = Cut(b[1:])
		d = descriptorOf(v)
	}
	v, rest, ok := Cut(b)
	if !ok {
		return 0, Value{}, nil
	}
	return d, v, rest
}

// Fields reads the fields of a composite value in their order. Those beyond its end are null.
type Fields struct {
	rest []byte
	// Err is the first fault that reading has met.
	Err        error
	left, read int
	Descriptor Descriptor
}

// Open starts on a composite value. Null gives no descriptor, and only null fields.
func (f *Fields) Open(v Value) {
	if *f = (Fields{}); v.Type() != Null {
		descriptor, list := v.Undescribe()
		f.open(descriptorOf(descriptor), list)
	}
}

func (f *Fields) open(d Descriptor, list Value) {
	var ok bool
	f.left, f.rest, ok = list.contents()
	if f.Descriptor, f.read, f.Err = d, 0, nil; d == 0 || !ok || list.Type() != List {
		f.left, f.Err = 0, ErrMalformed
	}
}

func (f *Fields) fail(what string) {
	if f.Err == nil {
		f.Err = fmt.Errorf("field %d of %s %s", f.read, f.Descriptor, what)
	}
}

// next returns the next field, which is not checked inside.
func (f *Fields) next() (v Value) {
	if f.read++; f.left == 0 {
		return Value{}
	}
	f.left--
	v, rest, ok := Cut(f.rest)
	if f.rest = rest; !ok {
		f.fail("is malformed")
	}
	return v
}

// Skip passes over n fields.
func (f *Fields) Skip(n int) {
	for ; n > 0 && f.left > 0; n-- {
		f.next()
	}
	f.read += n
}

// Any returns the next field, which has passed [Check], or else null.
func (f *Fields) Any() Value {
	v := f.next()
	if v.Type() < List {
		return v
	}
	if err := Check(v); err != nil {
		f.fail("is bad: " + err.Error())
		return Value{}
	}
	return v
}

// Of is Any for a field that must be null or of one type.
func (f *Fields) Of(t Type) Value {
	v := f.Any()
	if got := v.Type(); got != t && got != Null {
		f.fail("has the wrong type")
		return Value{}
	}
	return v
}

// Bool returns a boolean, which is false if it is null.
func (f *Fields) Bool() bool { return f.Of(Boolean).IsTrue() }

// Optional returns an unsigned integer of 32 bits at most, unless the field is null.
func (f *Fields) Optional() (n uint32, present bool) {
	v := f.next()
	if t := v.Type(); t >= Ubyte && t <= Uint {
		return uint32(unsigned(v.Data)), true
	} else if t != Null {
		f.fail("has the wrong type")
	}
	return 0, false
}

// Or is Optional for a field with a default.
func (f *Fields) Or(absent uint32) uint32 {
	if n, present := f.Optional(); present {
		return n
	}
	return absent
}

// Uint is Optional for a field that is mandatory.
func (f *Fields) Uint() uint32 {
	n, present := f.Optional()
	if !present {
		f.fail("is missing")
	}
	return n
}
