package bench

import (
	"bytes"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
)

// An amendment is a change that the broker must make to one property of a subscription's messages.
type amendment struct {
	property wire091.Property
	// valid judges that property of the subscription's n-th delivery.
	valid func(sent, got field.Table, n uint64) bool
	// passed has the header frame that was last found valid in each lane, to
	// save judging it again. It is nil if no two deliveries are alike.
	passed [][]byte
	count  uint64
	// These are fields so that they are not allocated for each message.
	sent, got wire091.Properties
	encoded   []byte
}

// accepts compares the payloads of two header frames.
func (a *amendment) accepts(lane uint64, sent, got []byte) bool {
	n := a.count
	if a.count++; a.passed != nil && len(got) > 0 && bytes.Equal(got, a.passed[lane]) {
		return true
	}
	_, _, sentProperties, _ := wire091.ReadHeader(sent)
	_, _, gotProperties, err := wire091.ReadHeader(got)
	if err != nil || !bytes.HasPrefix(got, sent[:len(sent)-len(sentProperties)]) ||
		a.sent.Decode(sentProperties) != nil || a.got.Decode(gotProperties) != nil {
		return false
	}
	before, _ := a.sent.Get(a.property)
	after, present := a.got.Get(a.property)
	if !a.valid(before, after, n) {
		return false
	} else if a.sent.Clear(a.property); present {
		a.sent.Set(a.property, after)
	}
	if a.encoded = a.sent.AppendTo(a.encoded[:0]); !bytes.Equal(a.encoded, gotProperties) {
		return false
	}
	if a.passed != nil {
		a.passed[lane] = append(a.passed[lane][:0], got...)
	}
	return true
}

// onlyNumber returns the value of a table's one entry, if that is an integer of that name.
func onlyNumber(t field.Table, want string) (int64, bool) {
	if len(t) == 0 {
		return 0, false
	}
	name, v, rest := t.Next()
	n, ok := v.Int()
	return n, ok && string(name) == want && len(rest) == 0
}

// numbered expects a stream's offsets.
func numbered() *amendment {
	return &amendment{property: wire091.Headers, valid: func(_, got field.Table, n uint64) bool {
		offset, ok := onlyNumber(got, "x-stream-offset")
		return ok && offset == int64(n)
	}}
}

// negatedDelay expects x-delay with its sign changed.
func negatedDelay(lanes uint64) *amendment {
	return &amendment{property: wire091.Headers, passed: make([][]byte, lanes), valid: func(sent, got field.Table, _ uint64) bool {
		asked, _ := onlyNumber(sent, "x-delay")
		delay, ok := onlyNumber(got, "x-delay")
		return ok && delay == -asked
	}}
}

// diedOnce expects the record of one death, of a message that was published with that exchange and key.
func diedOnce(reason, queue, exchange, key string) *amendment {
	is := func(t field.Table, name, want string) bool {
		v, _ := t.Get(name)
		return v.Kind == field.KindString && string(v.Data) == want
	}
	names := func(t field.Table, reasonName, queueName, exchangeName string) bool {
		return is(t, reasonName, reason) && is(t, queueName, queue) && is(t, exchangeName, exchange)
	}
	keys := field.Array(field.String(key))
	return &amendment{property: wire091.Headers, passed: make([][]byte, 1), valid: func(_, got field.Table, _ uint64) bool {
		deaths, _ := got.Get("x-death")
		var death field.Table
		for element := range deaths.Elements() {
			if death != nil || element.Kind != field.KindTable {
				return false
			}
			death = element.Table()
		}
		count, _ := death.Get("count")
		times, _ := count.Int()
		at, _ := death.Get("time")
		route, _ := death.Get("routing-keys")
		return times == 1 && at.Kind == field.KindTimestamp && bytes.Equal(route.Data, keys.Data) &&
			names(death, "reason", "queue", "exchange") &&
			names(got, "x-first-death-reason", "x-first-death-queue", "x-first-death-exchange") &&
			names(got, "x-last-death-reason", "x-last-death-queue", "x-last-death-exchange")
	}}
}
