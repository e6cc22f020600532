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
	if len(b) == 0 || b[0] != codeDescribed {
		return 0, Value{}, nil
	}
	return cutDescription(b[1:])
}

// cutDescription is cutSection after the first byte.
func cutDescription(b []byte) (d Descriptor, v Value, rest []byte) {
	if len(b) > 1 && b[0] == codeSmallUlong {
		d, b = Descriptor(b[1]), b[2:]
	} else {
		v, b, _ = Cut(b)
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
	data []byte
	// Err is the first fault that reading has met.
	Err             error
	at, read, count int
	Descriptor      Descriptor
}

// Open starts on a composite value. Null gives no descriptor, and only null fields.
func (f *Fields) Open(v Value) {
	if v.Type() == Null {
		*f = Fields{}
		return
	}
	var d Descriptor
	if v.Type() == Described {
		d, v, _ = cutDescription(v.Data)
	}
	f.open(d, v)
}

func (f *Fields) open(d Descriptor, list Value) {
	f.data, f.Err, f.at, f.read, f.count, f.Descriptor = list.Data, nil, 0, 0, 0, d
	switch code, b := list.format(), list.Data; {
	case d != 0 && code == codeList8 && len(b) >= 1:
		f.at, f.count = 1, int(b[0])
	case d != 0 && code == codeList8+wider && len(b) >= 4:
		f.at, f.count = 4, int(be.Uint32(b))
	case d == 0 || code != codeList0:
		f.Err = errMalformed
	}
}

func (f *Fields) fail(what string) {
	if f.count = 0; f.Err == nil {
		f.Err = fmt.Errorf("field %d of %s %s", f.read, f.Descriptor, what)
	}
}

// more reports whether any field is left.
func (f *Fields) more() bool { return f.read < f.count }

// peek returns the format code of the next field. It is an invalid one if the field is missing.
func (f *Fields) peek() byte {
	if f.read >= f.count {
		return codeNull
	} else if f.at >= len(f.data) {
		return 0xff
	}
	return f.data[f.at]
}

// pass moves beyond a field of that size.
func (f *Fields) pass(size int) { f.at, f.read = f.at+size, f.read+1 }

// next returns the next field, which is not checked inside.
func (f *Fields) next() Value {
	if f.read++; f.read > f.count {
		return Value{}
	}
	v, rest, ok := Cut(f.data[f.at:])
	if f.at = len(f.data) - len(rest); !ok {
		f.fail("is malformed")
	}
	return v
}

// Skip passes over n fields.
func (f *Fields) Skip(n int) {
	for range n {
		f.next()
	}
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
func (f *Fields) Bool() bool {
	if code := f.peek(); code >= codeNull && code <= codeFalse {
		f.pass(1)
		return code == codeTrue
	}
	return f.Of(Boolean).IsTrue()
}

// Binary returns the bytes of a binary, or nil if it is null.
func (f *Fields) Binary() []byte {
	if start := f.at + 2; f.peek() == codeBinary8 && start <= len(f.data) {
		if end := start + int(f.data[start-1]); end <= len(f.data) {
			f.pass(end - f.at)
			return f.data[start:end:end]
		}
	}
	return f.Of(Binary).Data
}

// Optional returns an unsigned integer of 32 bits at most, unless the field is null.
func (f *Fields) Optional() (n uint32, present bool) {
	switch code, at := f.peek(), f.at; {
	case code == codeUint && at+5 <= len(f.data):
		f.pass(5)
		return be.Uint32(f.data[at+1:]), true
	case code == codeUint0 || code == codeNull:
		f.pass(1)
		return 0, code == codeUint0
	case (code == codeSmallUint || code == fixedCodes[Ubyte]) && at+2 <= len(f.data):
		f.pass(2)
		return uint32(f.data[at+1]), true
	default:
		return uint32(unsigned(f.Of(Ushort).Data)), f.Err == nil
	}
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
