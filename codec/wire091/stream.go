package wire091

// The methods in this file make up nearly all traffic, so each is decoded or
// encoded in one call, not field by field.

// ReadPublish decodes the arguments of basic.publish. The route is the exchange
// and the routing key as they are encoded.
func ReadPublish(args []byte) (route []byte, bits Bits, err error) {
	const routeAt = 2
	if len(args) <= routeAt {
		return nil, 0, errTruncated
	}
	keyAt := routeAt + 1 + int(args[routeAt])
	if len(args) <= keyAt {
		return nil, 0, errTruncated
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
		return errTruncated
	}
	return errTrailing
}
