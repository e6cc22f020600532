package mqtt

// RetainHandling says when a subscription is sent the retained messages.
type RetainHandling uint8

// The ways.
const (
	SendRetained RetainHandling = iota
	SendRetainedIfNew
	SendNoRetained
)

// Options are how a subscriber wants its messages.
type Options struct {
	// ID is zero for none. A packet has one for all its subscriptions.
	ID                         uint32
	QoS                        uint8
	NoLocal, RetainAsPublished bool
	RetainHandling             RetainHandling
}

// A Subscription is a filter, which may be shared and has not been checked, with its options.
type Subscription struct {
	Filter string
	Options
}

// The bits of the options, after those of the QoS.
const (
	noLocalFlag           = 1 << 2
	retainAsPublishedFlag = 1 << 3
	retainHandlingShift   = 4
)

// ReadSubscribe reads the body of a SUBSCRIBE or, with no options, of an UNSUBSCRIBE.
func ReadSubscribe(v Version, t Type, body []byte) (id uint16, subscriptions []Subscription, err error) {
	r := reader{rest: body}
	id = r.id()
	identifier := r.properties(v, 1<<t).Number(SubscriptionID, 0)
	for len(r.rest) > 0 {
		s := Subscription{Filter: string(r.text())}
		if t == TypeSubscribe {
			bits := r.byte()
			s.Options = Options{identifier, bits & 3, bits&noLocalFlag != 0, bits&retainAsPublishedFlag != 0, RetainHandling(bits >> retainHandlingShift)}
			if s.QoS > 2 || s.RetainHandling > SendNoRetained || v < V5 && bits > 2 {
				r.fail(Errorf(MalformedPacket, "a subscription has the options %08b", bits))
			}
		}
		subscriptions = append(subscriptions, s)
	}
	if len(subscriptions) == 0 {
		r.fail(Errorf(ProtocolError, "%s has no filter", t))
	}
	return id, subscriptions, r.err
}

// AppendSubscribe appends a SUBSCRIBE or an UNSUBSCRIBE, with the identifier of the first subscription.
func AppendSubscribe(b []byte, v Version, t Type, id uint16, subscriptions ...Subscription) []byte {
	var ps Properties
	if identifier := subscriptions[0].ID; identifier != 0 {
		ps = ps.WithNumber(SubscriptionID, identifier)
	}
	body := appendProperties(be.AppendUint16(nil, id), v, ps)
	for _, s := range subscriptions {
		if body = appendString(body, s.Filter); t == TypeSubscribe {
			body = append(body, s.QoS|flagIf(s.NoLocal, noLocalFlag)|flagIf(s.RetainAsPublished, retainAsPublishedFlag)|byte(s.RetainHandling)<<retainHandlingShift)
		}
	}
	return appendPacket(b, t, body)
}

// AppendSubAck appends a SUBACK or an UNSUBACK, with as much of the reasons as the version has room for.
func AppendSubAck(b []byte, v Version, t Type, id uint16, reasons []Reason) []byte {
	body := appendProperties(be.AppendUint16(nil, id), v, nil)
	for _, reason := range reasons {
		if v == V5 {
			body = append(body, byte(reason))
		} else if t == TypeSubAck {
			body = append(body, byte(min(reason, UnspecifiedError)))
		}
	}
	return appendPacket(b, t, body)
}
