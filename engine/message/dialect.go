package message

import "github.com/lepusmq/lepus/codec/field"

// A Dialect reads and rewrites the properties of messages, for the features of
// the engine that need more than their [Traits].
type Dialect interface {
	// Headers returns the application's headers.
	Headers(properties []byte) field.Table
	// AppendProperty appends the correlation_id, message_id or timestamp, if there is one.
	AppendProperty(dst, properties []byte, name string) []byte
	// Rewrite appends the properties with other headers, and without their TTL unless keepTTL.
	Rewrite(dst, properties []byte, headers field.Table, keepTTL bool) []byte
}
