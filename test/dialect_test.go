package test

import (
	"fmt"
	"testing"

	"github.com/lepusmq/lepus/codec/field"
	wire "github.com/lepusmq/lepus/codec/wire091"
)

// The numbers that AMQP 0-8 has for connection.close and close-ok.
const close08, closeOK08 wire.Method = 10<<16 | 60, 10<<16 | 61

// connectWith opens a connection that starts with a protocol header, and returns the broker's version and properties.
func connectWith(t *testing.T, header string) (r *raw, version string, properties field.Table) {
	t.Helper()
	r = rawOver(t, dial(t))
	start := r.call(0, wire.ConnectionStart, []byte(header))
	version, properties = fmt.Sprint(start.Octet(), "-", start.Octet()), start.Table()
	r.call(0, wire.ConnectionTune, startOK(capabilities("connection.blocked"), "PLAIN", plainLogin(t)))
	r.call(0, wire.ConnectionOpenOK, tuneOK(usualTuning), openVhost(brokerURI(t).Vhost))
	return r, version, properties
}

func TestAMQP09IsServedAs091(t *testing.T) {
	t.Parallel()
	r, version, _ := connectWith(t, "AMQP\x01\x01\x00\x09")
	equal(t, "version", version, "0-9")
	r.call(1, wire.ChannelOpenOK, openChannel(1))
	r.call(1, wire.BasicConsumeOK, consumeFrame(1, newQueue(t, "old"), "tag", noAck))
	_, body := r.delivery()
	equal(t, "body", string(body), "old")
	r.call(0, wire.ConnectionCloseOK, closeConnection())
}

func TestAMQP08HasItsOwnCloseAndFewerFields(t *testing.T) {
	t.Parallel()
	if isRabbitMQ {
		t.Skip("RabbitMQ 4 has no 0-8")
	}
	for _, header := range []string{"AMQP\x01\x01\x08\x00", "AMQP\x01\x01\x09\x01"} {
		r, version, properties := connectWith(t, header)
		equal(t, "version", version, "8-0")
		for name, v := range properties.All() {
			equal(t, "the type of "+string(name), v.Kind, field.KindString)
		}
		check(t, r.call(1, wire.ChannelOpenOK, openChannel(1)).Done())
		withoutArguments := ticketed(1, wire.BasicConsume).ShortStr(newQueue(t, "older")).ShortStr("a").Bits(false, noAck).End()
		for _, consume := range [][]byte{withoutArguments, consumeFrame(1, newQueue(t, "older"), "b", noAck)} {
			r.call(1, wire.BasicConsumeOK, consume)
			_, body := r.delivery()
			equal(t, "body", string(body), "older")
		}
		r.call(0, closeOK08, begin(0, close08).Short(200).ShortStr("").Long(0).End())

		r, _, _ = connectWith(t, header)
		equal(t, "refusal", readReply(r.call(0, close08, qos(1))), reply{504, "CHANNEL_ERROR - expected 'channel.open'"})
		r.send(bare(0, closeOK08))
		r.expectHangUp()
	}
}
