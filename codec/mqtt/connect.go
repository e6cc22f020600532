package mqtt

// A Connect is the packet that opens a connection.
type Connect struct {
	Version    Version
	CleanStart bool
	// KeepAlive is in seconds.
	KeepAlive  uint16
	Properties Properties
	ClientID   []byte
	// Will is nil if there is none, and so are User and Password.
	Will           *Will
	User, Password []byte
}

// A Will is what the broker publishes for a client that has gone without a word.
type Will struct {
	QoS            uint8
	Retain         bool
	Properties     Properties
	Topic, Payload []byte
}

// The flags of a CONNECT.
const (
	reservedFlag   = 1 << 0
	cleanStartFlag = 1 << 1
	willFlag       = 1 << 2
	willQoSShift   = 3
	willRetainFlag = 1 << 5
	passwordFlag   = 1 << 6
	userFlag       = 1 << 7
)

// bridgeBit, in the protocol level, is how Mosquitto's bridges announce themselves.
const bridgeBit = 0x80

func (v Version) protocolName() string {
	if v == V31 {
		return "MQIsdp"
	}
	return "MQTT"
}

// ReadConnect reads the body of a CONNECT. Even with an error it gives the version, if that is a known one.
func ReadConnect(body []byte) (c Connect, err error) {
	r := reader{rest: body}
	name, level := string(r.binary()), Version(r.byte()&^bridgeBit)
	switch {
	case r.err != nil || name != V31.protocolName() && name != V5.protocolName():
		return c, Errorf(MalformedPacket, "the protocol is not MQTT")
	case level < V31 || level > V5 || name != level.protocolName():
		return c, Errorf(UnsupportedVersion, "protocol %s has no level %d", name, level)
	}
	flags := r.byte()
	c.Version, c.CleanStart, c.KeepAlive = level, flags&cleanStartFlag != 0, uint16(r.number(2))
	c.Properties, c.ClientID = r.properties(level, inConnect), r.text()
	will := Will{QoS: flags >> willQoSShift & 3, Retain: flags&willRetainFlag != 0}
	if flags&willFlag != 0 {
		will.Properties, will.Topic, will.Payload, c.Will = r.properties(level, inWill), r.text(), r.binary(), &will
	}
	// MQTT 3.1 lets the packet end before the credentials that its flags announce.
	if flags&userFlag != 0 && (level > V31 || len(r.rest) > 0) {
		c.User = r.text()
	}
	if flags&passwordFlag != 0 && (level > V31 || len(r.rest) > 0) {
		c.Password = r.binary()
	}
	switch {
	case r.done() != nil:
		return c, r.done()
	case level > V31 && (flags&reservedFlag != 0 || c.Will == nil && (will.QoS > 0 || will.Retain)), will.QoS > 2:
		return c, Errorf(MalformedPacket, "CONNECT has the flags %08b", flags)
	case c.Will != nil && !IsTopic(will.Topic):
		return c, Errorf(TopicNameInvalid, "the will's topic is empty or has a wildcard")
	}
	return c, nil
}

func flagIf(set bool, flag byte) byte {
	if set {
		return flag
	}
	return 0
}

// AppendTo appends the packet.
func (c *Connect) AppendTo(b []byte) []byte {
	flags := flagIf(c.CleanStart, cleanStartFlag) | flagIf(c.User != nil, userFlag) | flagIf(c.Password != nil, passwordFlag)
	if c.Will != nil {
		flags |= willFlag | c.Will.QoS<<willQoSShift | flagIf(c.Will.Retain, willRetainFlag)
	}
	body := be.AppendUint16(append(appendString(nil, c.Version.protocolName()), byte(c.Version), flags), c.KeepAlive)
	body = appendString(appendProperties(body, c.Version, c.Properties), c.ClientID)
	if w := c.Will; w != nil {
		body = appendString(appendString(appendProperties(body, c.Version, w.Properties), w.Topic), w.Payload)
	}
	for _, credential := range [][]byte{c.User, c.Password} {
		if credential != nil {
			body = appendString(body, credential)
		}
	}
	return appendPacket(b, TypeConnect, body)
}

// AppendConnAck appends the answer to a CONNECT.
func AppendConnAck(b []byte, v Version, sessionPresent bool, reason Reason, ps Properties) []byte {
	body := []byte{flagIf(sessionPresent && v > V31, 1), byte(reason)}
	if v < V5 {
		body[1] = reason.returnCode()
	}
	return appendPacket(b, TypeConnAck, appendProperties(body, v, ps))
}

// ReadDisconnect reads the body of a DISCONNECT.
func ReadDisconnect(v Version, body []byte) (Reason, Properties, error) {
	r := reader{rest: body}
	reason, ps := r.outcome(v, inDisconnect)
	return reason, ps, r.done()
}

// outcome reads a reason and properties, each of which may be left out.
func (r *reader) outcome(v Version, place places) (reason Reason, ps Properties) {
	if v == V5 && len(r.rest) > 0 {
		if reason = Reason(r.byte()); len(r.rest) > 0 {
			ps = r.properties(v, place)
		}
	}
	return reason, ps
}

// AppendDisconnect appends a DISCONNECT.
func AppendDisconnect(b []byte, v Version, reason Reason, ps Properties) []byte {
	if v < V5 {
		return appendPacket(b, TypeDisconnect, nil)
	}
	return appendPacket(b, TypeDisconnect, appendProperties([]byte{byte(reason)}, v, ps))
}
