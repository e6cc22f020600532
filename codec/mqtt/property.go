package mqtt

import "iter"

// A PropertyID names one of MQTT 5's properties.
type PropertyID uint8

// The properties.
const (
	PayloadFormat            PropertyID = 0x01
	MessageExpiry            PropertyID = 0x02
	ContentType              PropertyID = 0x03
	ResponseTopic            PropertyID = 0x08
	CorrelationData          PropertyID = 0x09
	SubscriptionID           PropertyID = 0x0b
	SessionExpiry            PropertyID = 0x11
	AssignedClientID         PropertyID = 0x12
	ServerKeepAlive          PropertyID = 0x13
	AuthMethod               PropertyID = 0x15
	AuthData                 PropertyID = 0x16
	RequestProblemInfo       PropertyID = 0x17
	WillDelay                PropertyID = 0x18
	RequestResponseInfo      PropertyID = 0x19
	ResponseInfo             PropertyID = 0x1a
	ServerReference          PropertyID = 0x1c
	ReasonString             PropertyID = 0x1f
	ReceiveMaximum           PropertyID = 0x21
	TopicAliasMaximum        PropertyID = 0x22
	TopicAlias               PropertyID = 0x23
	MaximumQoS               PropertyID = 0x24
	RetainAvailable          PropertyID = 0x25
	UserProperty             PropertyID = 0x26
	MaximumPacketSize        PropertyID = 0x27
	WildcardsAvailable       PropertyID = 0x28
	SubscriptionIDsAvailable PropertyID = 0x29
	SharingAvailable         PropertyID = 0x2a
)

// A shape is how a value is encoded. The first three are also its size.
type shape uint8

const (
	flagShape  shape = 1
	shortShape shape = 2
	longShape  shape = 4

	varintShape shape = iota + 2
	textShape
	topicShape
	binaryShape
	pairShape
)

// places is a set of types of packet. A will has the place of the reserved type.
type places uint16

const (
	inWill       places = 1
	inConnect    places = 1 << TypeConnect
	inConnAck    places = 1 << TypeConnAck
	inPublish    places = 1 << TypePublish
	inSubscribe  places = 1 << TypeSubscribe
	inDisconnect places = 1 << TypeDisconnect
	inAuth       places = 1 << TypeAuth
	inMessage           = inPublish | inWill
	inAnswer     places = 1<<TypePubAck | 1<<TypePubRec | 1<<TypePubRel | 1<<TypePubComp | 1<<TypeSubAck | 1<<TypeUnsubAck
)

// propertyRules are those of the specification's section 2.2.2.2.
var propertyRules = [256]struct {
	shape   shape
	notZero bool
	places  places
}{
	PayloadFormat:            {flagShape, false, inMessage},
	MessageExpiry:            {longShape, false, inMessage},
	ContentType:              {textShape, false, inMessage},
	ResponseTopic:            {topicShape, false, inMessage},
	CorrelationData:          {binaryShape, false, inMessage},
	SubscriptionID:           {varintShape, true, inPublish | inSubscribe},
	SessionExpiry:            {longShape, false, inConnect | inConnAck | inDisconnect},
	AssignedClientID:         {textShape, false, inConnAck},
	ServerKeepAlive:          {shortShape, false, inConnAck},
	AuthMethod:               {textShape, false, inConnect | inConnAck | inAuth},
	AuthData:                 {binaryShape, false, inConnect | inConnAck | inAuth},
	RequestProblemInfo:       {flagShape, false, inConnect},
	WillDelay:                {longShape, false, inWill},
	RequestResponseInfo:      {flagShape, false, inConnect},
	ResponseInfo:             {textShape, false, inConnAck},
	ServerReference:          {textShape, false, inConnAck | inDisconnect},
	ReasonString:             {textShape, false, inConnAck | inAnswer | inDisconnect | inAuth},
	ReceiveMaximum:           {shortShape, true, inConnect | inConnAck},
	TopicAliasMaximum:        {shortShape, false, inConnect | inConnAck},
	TopicAlias:               {shortShape, false, inPublish}, // zero has a reason code of its own
	MaximumQoS:               {flagShape, false, inConnAck},
	RetainAvailable:          {flagShape, false, inConnAck},
	UserProperty:             {pairShape, false, ^places(0)},
	MaximumPacketSize:        {longShape, true, inConnect | inConnAck},
	WildcardsAvailable:       {flagShape, false, inConnAck},
	SubscriptionIDsAvailable: {flagShape, false, inConnAck},
	SharingAvailable:         {flagShape, false, inConnAck},
}

// A Property is a number, or else data. Only a user property has a name.
type Property struct {
	ID         PropertyID
	Number     uint32
	Name, Data []byte
}

// Properties are encoded properties, without the size that precedes them on the wire.
type Properties []byte

func (r *reader) property() (p Property) {
	p.ID = PropertyID(r.byte())
	switch shape := propertyRules[p.ID].shape; shape {
	case flagShape, shortShape, longShape:
		p.Number = r.number(int(shape))
	case varintShape:
		p.Number = uint32(r.varint())
	case pairShape:
		p.Name, p.Data = r.binary(), r.binary()
	case textShape, topicShape, binaryShape:
		p.Data = r.binary()
	default:
		r.fail(Errorf(MalformedPacket, "unknown property %#02x", uint8(p.ID)))
	}
	return p
}

// properties reads and checks those of a packet, which has none before version 5.
func (r *reader) properties(v Version, place places) Properties {
	if v < V5 {
		return nil
	}
	all := r.take(r.varint())
	var seen uint64
	for each := (reader{rest: all}); len(each.rest) > 0 && r.err == nil; {
		p := each.property()
		switch rule := propertyRules[p.ID]; {
		case each.err != nil:
			r.fail(each.err)
		case rule.places&place == 0:
			r.fail(Errorf(MalformedPacket, "property %#02x does not belong in this packet", uint8(p.ID)))
		case seen&(1<<p.ID) != 0 && p.ID != UserProperty && (p.ID != SubscriptionID || place != inPublish):
			r.fail(Errorf(ProtocolError, "property %#02x is given twice", uint8(p.ID)))
		case rule.notZero && p.Number == 0, rule.shape == flagShape && p.Number > 1:
			r.fail(Errorf(ProtocolError, "property %#02x cannot be %d", uint8(p.ID), p.Number))
		case rule.shape != binaryShape && (!IsText(p.Name) || !IsText(p.Data)):
			r.fail(errText)
		case rule.shape == topicShape && !IsTopic(p.Data):
			r.fail(Errorf(ProtocolError, "the response topic is empty or has a wildcard"))
		}
		seen |= 1 << p.ID
	}
	return all
}

func appendProperties(b []byte, v Version, ps Properties) []byte {
	if v < V5 {
		return b
	}
	return append(appendVarint(b, len(ps)), ps...)
}

// All yields the properties in their encoded order.
func (ps Properties) All() iter.Seq[Property] {
	return func(yield func(Property) bool) {
		for r := (reader{rest: ps}); len(r.rest) > 0; {
			if !yield(r.property()) {
				return
			}
		}
	}
}

// Get returns the first property of that kind.
func (ps Properties) Get(id PropertyID) (Property, bool) {
	for p := range ps.All() {
		if p.ID == id {
			return p, true
		}
	}
	return Property{}, false
}

// Number returns the value of a property or, if it is absent, the fallback.
func (ps Properties) Number(id PropertyID, fallback uint32) uint32 {
	if p, given := ps.Get(id); given {
		return p.Number
	}
	return fallback
}

// With appends a property, as append does. Its value must fit its kind.
func (ps Properties) With(p Property) Properties {
	ps = append(ps, byte(p.ID))
	switch propertyRules[p.ID].shape {
	case flagShape:
		return append(ps, byte(p.Number))
	case shortShape:
		return be.AppendUint16(ps, uint16(p.Number))
	case longShape:
		return be.AppendUint32(ps, p.Number)
	case varintShape:
		return appendVarint(ps, int(p.Number))
	case pairShape:
		return appendString(appendString(ps, p.Name), p.Data)
	default:
		return appendString(ps, p.Data)
	}
}

// WithNumber is [Properties.With] for a number.
func (ps Properties) WithNumber(id PropertyID, n uint32) Properties {
	return ps.With(Property{ID: id, Number: n})
}
