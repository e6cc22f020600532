package mqtt

// A Publish is all of a PUBLISH but its payload, so that a large one can be
// received and sent in parts.
type Publish struct {
	// Topic may be empty, if the properties have an alias.
	Topic       []byte
	Properties  Properties
	ID          uint16
	QoS         uint8
	Retain, Dup bool
}

var (
	errQoS   = Errorf(MalformedPacket, "PUBLISH has QoS 3")
	errTopic = Errorf(TopicNameInvalid, "a topic has a wildcard or a null character, or is not UTF-8")
)

// Read reads the start of a body, and returns where the payload starts. If too
// little is there, the error is [ErrTruncated].
func (p *Publish) Read(v Version, flags byte, body []byte) (payloadAt int, err error) {
	p.QoS, p.Retain, p.Dup = flags>>qosShift&3, flags&retainFlag != 0, flags&dupFlag != 0
	if p.QoS > 2 {
		return 0, errQoS
	}
	r := reader{rest: body}
	if p.Topic, p.ID = r.binary(), 0; p.QoS > 0 {
		p.ID = r.id()
	}
	// The topic is checked last, and so once, however many pieces the packet comes in.
	if p.Properties = r.properties(v, inPublish); r.err == nil && len(p.Topic) > 0 && !IsTopic(p.Topic) {
		return 0, errTopic
	}
	return len(body) - len(r.rest), r.err
}

func (p *Publish) bodySize(v Version, payloadSize int) int {
	size := 2 + len(p.Topic) + payloadSize
	if p.QoS > 0 {
		size += 2
	}
	if v == V5 {
		size += varintSize(len(p.Properties)) + len(p.Properties)
	}
	return size
}

// Size returns the size of the whole packet.
func (p *Publish) Size(v Version, payloadSize int) int {
	size := p.bodySize(v, payloadSize)
	return 1 + varintSize(size) + size
}

// AppendTo appends the packet, up to its payload.
func (p *Publish) AppendTo(b []byte, v Version, payloadSize int) []byte {
	b = append(b, byte(TypePublish)<<4|p.QoS<<qosShift|flagIf(p.Retain, retainFlag)|flagIf(p.Dup, dupFlag))
	if b = appendString(appendVarint(b, p.bodySize(v, payloadSize)), p.Topic); p.QoS > 0 {
		b = be.AppendUint16(b, p.ID)
	}
	return appendProperties(b, v, p.Properties)
}

// MaxAckSize is the most that [AppendAck] appends.
const MaxAckSize = 5

// ReadAck reads the body of a PUBACK, PUBREC, PUBREL or PUBCOMP.
func ReadAck(v Version, body []byte) (id uint16, reason Reason, err error) {
	if len(body) == 2 && be.Uint16(body) != 0 {
		return be.Uint16(body), Success, nil
	}
	r := reader{rest: body}
	id = r.id()
	reason, _ = r.outcome(v, inAnswer)
	return id, reason, r.done()
}

// AppendAck appends one of those. Before version 5 it has no reason.
func AppendAck(b []byte, v Version, t Type, id uint16, reason Reason) []byte {
	if v < V5 || reason == Success {
		return append(b, byte(t)<<4|t.flags(), 2, byte(id>>8), byte(id))
	}
	return append(b, byte(t)<<4|t.flags(), 3, byte(id>>8), byte(id), byte(reason))
}
