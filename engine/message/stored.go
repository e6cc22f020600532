package message

import "encoding/binary"

// Stored is a message as files have it:
//
//	+-------+----------+-----+------------+-----------------+-----------+---------+
//	| flags | priority | TTL | route size | properties size | body size | content |
//	+-------+----------+-----+------------+-----------------+-----------+---------+
//	    1        1     '--------------- unsigned varints ---------------'
//
// The content is the route with its blind keys, the properties and the body.
// The flags that are not named here are zero.
type Stored struct {
	Traits
	past                    Past
	route, properties, Body []byte
}

// The flags are the marks, and above them the past.
const storedPastShift = 2

// AppendTo appends the stored form of a message.
func (m Ref) AppendTo(b []byte) []byte {
	h := m.header()
	flags := byte(h.past)<<storedPastShift | byte(h.marks)
	b = binary.AppendUvarint(append(b, flags, h.priority), uint64(h.ttl))
	b = binary.AppendUvarint(b, uint64(h.routeSize))
	b = binary.AppendUvarint(b, uint64(h.propertiesSize))
	b = binary.AppendUvarint(b, uint64(h.bodySize))
	return append(b, m.bytes(0, m.Size()-headerSize)...)
}

// AppendBareStart appends the stored form of a message that is only a body, up to that body.
func AppendBareStart(b []byte, bodySize int) []byte {
	const routeSize = 2 // an exchange and a key with no names
	return append(binary.AppendUvarint(append(b, 0, 0, 0, routeSize, 0), uint64(bodySize)), 0, 0)
}

// Decode points s at the message that b starts with, and returns its size, or zero if there is none.
func (s *Stored) Decode(b []byte) (size int) {
	if len(b) < 2 || Past(b[0]>>storedPastShift) > Died|Rekeyed|Restored {
		return 0
	}
	var numbers [4]uint64
	at := 2
	for i := range numbers {
		number, n := binary.Uvarint(b[at:])
		if n <= 0 || i > 0 && number > uint64(MaxSize) {
			return 0
		}
		numbers[i], at = number, at+n
	}
	properties := at + int(numbers[1])
	body := properties + int(numbers[2])
	size = body + int(numbers[3])
	if size > len(b) || numbers[1] > MaxRouteSize || !isRoute(b[at:properties]) {
		return 0
	}
	s.Traits = Traits{int64(numbers[0]), marks(b[0])&hasTTL != 0, marks(b[0])&isPersistent != 0, b[1]}
	s.past = Past(b[0] >> storedPastShift)
	s.route, s.properties, s.Body = b[at:properties], b[properties:body], b[body:size]
	return size
}

// isRoute reports whether b is an exchange, a key and any more keys, each behind its size.
func isRoute(b []byte) bool {
	names := 0
	for ; len(b) > 0 && int(b[0]) < len(b); names++ {
		b = b[1+int(b[0]):]
	}
	return len(b) == 0 && names >= 2
}

// Load returns a stored message, with one reference.
func (h *Heap) Load(s *Stored) (Ref, error) {
	m, err := h.New(s.route, s.properties, len(s.Body))
	if err == nil {
		m.SetTraits(s.Traits)
		m.SetPast(s.past)
		copy(m.Body(), s.Body)
	}
	return m, err
}
