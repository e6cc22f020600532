package wire091

// The methods in this file make up nearly all traffic, so each is decoded or
// encoded in one call, not field by field.

// ReadPublish decodes the arguments of basic.publish. The route is the exchange
// and the routing key as they are encoded.
func ReadPublish(args []byte) (route []byte, bits Bits, err error) {
	const routeAt = 2
	if len(args) <= routeAt {
		return nil, 0, ErrTruncated
	}
	keyAt := routeAt + 1 + int(args[routeAt])
	if len(args) <= keyAt {
		return nil, 0, ErrTruncated
	}
	bitsAt := keyAt + 1 + int(args[keyAt])
	if len(args) != bitsAt+1 {
		return nil, 0, wrongSize(len(args), bitsAt+1)
	}
	return args[routeAt:bitsAt:bitsAt], Bits(args[bitsAt]), nil
}

// ReadSettle decodes the arguments of basic.ack, basic.nack or basic.reject.
func ReadSettle(args []byte) (tag uint64, bits Bits, err error) {
	if len(args) != 9 {
		return 0, 0, wrongSize(len(args), 9)
	}
	return be.Uint64(args), Bits(args[8]), nil
}

func wrongSize(size, want int) error {
	if size < want {
		return ErrTruncated
	}
	return ErrTrailing
}

// A DeliverStart is what all of a consumer's basic.deliver frames begin with.
type DeliverStart []byte

// NewDeliverStart encodes it.
func NewDeliverStart(channel uint16, consumerTag string) DeliverStart {
	return Begin(nil, channel, BasicDeliver).ShortStr(consumerTag).buf
}

// Size returns the size of a frame with that route.
func (start DeliverStart) Size(route []byte) int { return len(start) + 9 + len(route) + 1 }

// Append appends a basic.deliver frame to a buffer that has room for it.
func (start DeliverStart) Append(b []byte, tag uint64, redelivered bool, route []byte) []byte {
	end := len(b) + start.Size(route)
	frame := b[len(b):end]
	copy(frame, start)
	be.PutUint32(frame[3:], uint32(len(frame)-FrameOverhead))
	rest := frame[len(start):]
	be.PutUint64(rest, tag)
	if rest[8] = 0; redelivered {
		rest[8] = 1
	}
	rest[len(rest)-1] = FrameEnd
	copy(rest[9:], route)
	return b[:end]
}
