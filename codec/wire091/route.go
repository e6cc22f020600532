package wire091

// A route is an exchange and a routing key as basic.publish has them: two short
// strings. Every message is kept with one, whichever protocol it came by.

// AppendRoute appends one. Each part has at most 255 bytes.
func AppendRoute[X, K string | []byte](b []byte, exchange X, key K) []byte {
	b = append(append(b, byte(len(exchange))), exchange...)
	return append(append(b, byte(len(key))), key...)
}

// SplitRoute returns the two parts of one.
func SplitRoute(route []byte) (exchange, key []byte) {
	return route[1 : 1+int(route[0])], route[2+int(route[0]):]
}
