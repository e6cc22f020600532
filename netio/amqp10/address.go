package amqp10

import (
	"bytes"
	"math"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/codec/percent"
	"github.com/lepusmq/lepus/codec/wire10"
	"github.com/lepusmq/lepus/engine/meta"
)

const managementAddress = "/management"

func isCurrentAddress(address []byte) bool {
	return bytes.HasPrefix(address, []byte(wire10.QueuePrefix)) || bytes.HasPrefix(address, []byte(wire10.ExchangePrefix))
}

// appendRoute appends what /exchanges/x, /exchanges/x/key or /queues/q stands for, as [message.Ref.Route] has it.
func appendRoute(b, address []byte) (_ []byte, ok bool) {
	var exchange []byte
	key, isQueue := bytes.CutPrefix(address, []byte(wire10.QueuePrefix))
	if ok = isQueue && len(key) > 0; !isQueue {
		key, ok = bytes.CutPrefix(address, []byte(wire10.ExchangePrefix))
		exchange, key, _ = bytes.Cut(key, []byte("/"))
		ok = ok && len(exchange) > 0 && string(exchange) != "amq.default" && bytes.IndexByte(key, '/') < 0
	}
	for _, quoted := range [...][]byte{exchange, key} {
		var unquoted bool
		at := len(b)
		b, unquoted = percent.AppendDecoded(append(b, 0), quoted)
		b[at], ok = byte(len(b)-at-1), ok && unquoted && len(b)-at-1 <= math.MaxUint8
	}
	return b, ok
}

// An oldAddress is one in the forms that RabbitMQ had before 4.0.
type oldAddress struct {
	// With the default exchange, the key is a queue. A target without a key takes each message's subject.
	exchange, key string
	declares      bool // the queue is made if it does not exist
}

func parseOldAddress(address string) (a oldAddress, ok bool) {
	parts := strings.Split(address, "/")
	for i, part := range parts {
		if parts[i] = strings.ReplaceAll(part, "%2F", "/"); len(parts[i]) > math.MaxUint8 {
			return a, false
		}
	}
	last := parts[len(parts)-1]
	switch n := len(parts); {
	case n == 1, n == 3 && strings.HasPrefix(address, "/queue/"):
		return oldAddress{key: meta.CleanName(last), declares: true}, meta.CleanName(last) != ""
	case address == "/queue":
		return a, true
	case n == 4 && strings.HasPrefix(address, "/amq/queue/"):
		return oldAddress{key: last}, last != ""
	case n == 3 && strings.HasPrefix(address, "/topic/"):
		return oldAddress{exchange: "amq.topic", key: last}, last != ""
	case n == 3 && strings.HasPrefix(address, "/exchange/"):
		return oldAddress{exchange: last}, last != ""
	case n == 4 && strings.HasPrefix(address, "/exchange/"):
		return oldAddress{exchange: parts[2], key: last}, parts[2] != ""
	default:
		return a, false
	}
}

func badAddress(address string) error {
	return failf(ofLink, wire10.InvalidField, "Attach refused: bad address '%s'", address)
}

// refusesOldAddresses reports whether the settings allow only the current forms.
func (c *connection) refusesOldAddresses() bool {
	return slices.Contains(c.Settings.Quotas.DeniedFeatures, "amqp_address_v1")
}

func oldAddressRefused(address string) error {
	return failf(ofLink, wire10.InvalidField, "Attach refused: '%s' is of version 1, and deprecated_features.permit.amqp_address_v1 is false", address)
}
