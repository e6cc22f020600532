package front

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
)

// persistentMode is the delivery mode of a message that is to survive a restart.
const persistentMode = 2

// ReadTraits returns the traits of a message with the properties of AMQP 0-9-1.
func ReadTraits(properties *wire091.Properties) (traits message.Traits, err error) {
	if mode, ok := properties.Get(wire091.DeliveryMode); ok {
		traits.Persistent = mode[0] == persistentMode
	}
	if priority, ok := properties.Get(wire091.Priority); ok {
		traits.Priority = priority[0]
	}
	if text, ok := properties.Get(wire091.Expiration); ok {
		traits.HasTTL = true
		traits.TTL, err = parseExpiration(text)
	}
	return traits, err
}

func parseExpiration(text []byte) (ms int64, err error) {
	ms, err = strconv.ParseInt(string(text), 10, 64)
	if err == nil && ms >= 0 && ms <= meta.LongestTTL {
		return ms, nil
	}
	problem := "no_integer"
	switch unsigned := bytes.TrimLeft(text, "+-"); {
	case errors.Is(err, strconv.ErrRange) || ms > meta.LongestTTL:
		problem = fmt.Sprintf("{value_too_large,%s}", text)
	case ms < 0:
		problem = fmt.Sprintf("{value_negative,%d}", ms)
	case len(unsigned) > 0 && '0' <= unsigned[0] && unsigned[0] <= '9':
		problem = fmt.Sprintf("{leftover_string,%q}", bytes.TrimLeft(unsigned, "0123456789"))
	}
	return 0, meta.Errorf(meta.PreconditionFailed, "invalid expiration '%s': %s", text, problem)
}
