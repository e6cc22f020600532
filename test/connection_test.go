package test

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus/codec/field"
	wire "github.com/lepusmq/lepus/codec/wire091"
)

func TestBrokerOffersVersionMechanismsAndLimits(t *testing.T) {
	t.Parallel()
	start := rawOver(t, dial(t)).greet()
	equal(t, "version", []byte{start.Octet(), start.Octet()}, []byte{0, 9})
	start.Table()
	mechanisms := strings.Fields(string(start.LongStr()))
	if !slices.Contains(mechanisms, "PLAIN") || !slices.Contains(mechanisms, "AMQPLAIN") {
		t.Errorf("mechanisms %q lack PLAIN or AMQPLAIN", mechanisms)
	}
	equal(t, "locales", string(start.LongStr()), "en_US")
	check(t, start.Done())
	equal(t, "offer", rawOver(t, dial(t)).logIn(nil), tuning{channelMax: 2047, frameMax: 131072, heartbeat: 60})
}

func TestServerPropertiesAnnounceWhatClientsLookFor(t *testing.T) {
	t.Parallel()
	properties := connect(t).conn.Properties
	for _, name := range []string{"product", "version", "platform", "cluster_name"} {
		if text, _ := properties[name].(string); text == "" {
			t.Errorf("%s is %#v, want a string", name, properties[name])
		}
	}
	announced, _ := properties["capabilities"].(amqp.Table)
	for _, name := range []string{
		"publisher_confirms", "exchange_exchange_bindings", "basic.nack", "consumer_cancel_notify",
		"connection.blocked", "authentication_failure_close", "per_consumer_qos", "direct_reply_to",
	} {
		if announced[name] != true {
			t.Errorf("capability %s is %#v, want true", name, announced[name])
		}
	}
}

// kombu takes basic.qos to mean what it does in RabbitMQ only for this product, from version 3.3.
func TestKombuRecognisesRabbitMQsPrefetchSemantics(t *testing.T) {
	t.Parallel()
	properties, version := connect(t).conn.Properties, make([]int, 2)
	equal(t, "product", properties["product"], "RabbitMQ")
	check(t, errorOf(fmt.Sscanf(fmt.Sprint(properties["version"]), "%d.%d", &version[0], &version[1])))
	if slices.Compare(version, []int{3, 3}) < 0 {
		t.Errorf("version %v, want 3.3 or later", properties["version"])
	}
}

func TestPlainAndAMQPlainLogIn(t *testing.T) {
	t.Parallel()
	uri := brokerURI(t)
	for _, auth := range []amqp.Authentication{uri.PlainAuth(), uri.AMQPlainAuth()} {
		run(t, auth.Mechanism(), func(t *testing.T) {
			connectOver(t, dial(t), amqp.Config{SASL: []amqp.Authentication{auth}}).queue()
		})
	}
}

func TestBadLoginEndsTheConnection(t *testing.T) {
	t.Parallel()
	user := brokerURI(t).Username
	refusal := func(mechanism string) reply {
		return replyf(403, "ACCESS_REFUSED - Login was refused using authentication mechanism %s. For details see the broker logfile.", mechanism)
	}
	wantsReason := capabilities("authentication_failure_close")
	table := field.Table{}.With("LOGIN", field.String(user)).With("PASSWORD", field.String("wrong"))
	for name, test := range map[string]struct {
		login []byte
		want  reply
	}{
		"wrong password":        {startOK(wantsReason, "PLAIN", "\x00"+user+"\x00wrong"), refusal("PLAIN")},
		"empty password":        {startOK(wantsReason, "PLAIN", "\x00"+user+"\x00"), refusal("PLAIN")},
		"unknown user":          {startOK(wantsReason, "PLAIN", "\x00nobody\x00guest"), refusal("PLAIN")},
		"wrong AMQPLAIN":        {startOK(wantsReason, "AMQPLAIN", string(table)), refusal("AMQPLAIN")},
		"client wants no cause": {startOK(nil, "PLAIN", "\x00"+user+"\x00wrong"), silence},
	} {
		run(t, name, func(t *testing.T) {
			r := rawOver(t, dial(t))
			r.greet()
			r.send(test.login)
			equal(t, "ending", r.ending(), test.want)
		})
	}
}

// RabbitMQ hangs up in silence on most of these. A reason is welcome, a next step is not.
func TestBrokenHandshakeGetsNoFurther(t *testing.T) {
	t.Parallel()
	for name, frames := range map[string][]byte{
		"unknown mechanism":     startOK(nil, "NO-SUCH", plainLogin(t)),
		"PLAIN without a NUL":   startOK(nil, "PLAIN", "guest"),
		"AMQPLAIN not a table":  startOK(nil, "AMQPLAIN", "guest"),
		"tune-ok before login":  tuneOK(usualTuning),
		"open before login":     openVhost("/"),
		"channel before login":  openChannel(1),
		"publish before login":  messageFrames(1, "q", "body"),
		"huge frame":            wire.AppendFrameStart(nil, wire.FrameMethod, 0, 1<<30),
		"start-ok with no args": bare(0, wire.ConnectionStartOK),
	} {
		run(t, name, func(t *testing.T) {
			r := rawOver(t, dial(t))
			r.greet()
			r.send(frames)
			if got := r.ending(); got != silence && got.code < 400 {
				t.Errorf("ending: got %v, want an error", got)
			}
		})
	}
}

func TestUnknownVhostIsRefused(t *testing.T) {
	t.Parallel()
	r := rawOver(t, dial(t))
	r.logIn(nil)
	r.send(tuneOK(usualTuning), openVhost("no-such-vhost"))
	equal(t, "ending", r.ending(), reply{530, "NOT_ALLOWED - vhost no-such-vhost not found"})
}

func TestTuneOKIsHeldToTheOffer(t *testing.T) {
	t.Parallel()
	const accepted, refused = true, false
	forOldClients := departure[bool]{lepus: accepted, rabbitMQ: refused}.want()
	for name, test := range map[string]struct {
		tune tuning
		want bool
	}{
		"lower limits":         {tuning{1, 8192, 0}, accepted},
		"longer heartbeat":     {tuning{2047, 131072, 600}, accepted},
		"frame_max 4096":       {tuning{2047, 4096, 0}, forOldClients},
		"frame_max 0":          {tuning{2047, 0, 0}, forOldClients},
		"channel_max 0":        {tuning{0, 131072, 0}, forOldClients},
		"frame_max too low":    {tuning{2047, 4095, 0}, refused},
		"frame_max too high":   {tuning{2047, 131073, 0}, refused},
		"channel_max too high": {tuning{2048, 131072, 0}, refused},
	} {
		run(t, name, func(t *testing.T) {
			if test.want == accepted {
				connectTuned(t, test.tune).roundTrip(1)
				return
			}
			r := rawOver(t, dial(t))
			r.logIn(nil)
			r.send(tuneOK(test.tune))
			if got := r.ending(); got != silence && got.code != 530 {
				t.Errorf("ending: got %v, want 530 or a hang-up", got)
			}
		})
	}
}

func TestBadProtocolHeaderIsAnsweredWithAGoodOne(t *testing.T) {
	t.Parallel()
	notAMQP := departure[string]{lepus: wire.ProtocolHeader, rabbitMQ: "AMQP\x03\x01\x00\x00"}.want()
	for header, want := range map[string]string{
		"AMQP\x00\x00\x09\x02": wire.ProtocolHeader,
		"AMQP\x07\x07\x07\x07": notAMQP,
		"GET / HT":             notAMQP,
	} {
		r := rawOver(t, dial(t))
		r.send([]byte(header))
		check(t, r.socket.SetReadDeadline(time.Now().Add(patience)))
		answer, err := io.ReadAll(r.in)
		if !isHangUp(err) {
			check(t, err)
		}
		sameBytes(t, "answer", answer, []byte(want))
	}
}

func TestHandshakeMayArriveInOnePiece(t *testing.T) {
	t.Parallel()
	r := rawOver(t, dial(t))
	r.send([]byte(wire.ProtocolHeader), startOK(nil, "PLAIN", plainLogin(t)), tuneOK(usualTuning),
		openVhost(brokerURI(t).Vhost), openChannel(1))
	for _, method := range []wire.Method{wire.ConnectionStart, wire.ConnectionTune, wire.ConnectionOpenOK} {
		r.expect(0, method)
	}
	r.expect(1, wire.ChannelOpenOK)
}

func TestConnectionCloseIsAnsweredAndEndsItsConsumers(t *testing.T) {
	t.Parallel()
	queue, r, c := newQueue(t), connectRaw(t), connect(t)
	r.call(1, wire.BasicConsumeOK, consumeFrame(1, queue, "tag", noAck))
	r.call(0, wire.ConnectionCloseOK, closeConnection())
	eventually(t, "consumers", func() int { return c.counts(queue).Consumers }, 0)
}

// The end of the silent connection is this test's clock: the two others are older, and outlive it.
func TestHeartbeatsKeepAConnectionAndSilenceEndsIt(t *testing.T) {
	t.Parallel()
	everySecond := usualTuning
	everySecond.heartbeat = 1
	without, beating, silent := connectRaw(t), connectTuned(t, everySecond), connectTuned(t, everySecond)
	check(t, silent.socket.SetReadDeadline(time.Now().Add(patience)))
	hungUp := make(chan error, 1)
	go func() { hungUp <- errorOf(io.Copy(io.Discard, silent.in)) }()

	beat := func() {
		beating.send(heartbeat)
		equal(t, "frame to an idle client", beating.next(), frame{wire.FrameHeartbeat, 0, []byte{}})
	}
	for beat(); len(hungUp) == 0; {
		beat()
	}
	if err := <-hungUp; err != nil && !isHangUp(err) {
		t.Fatalf("the silent connection was not closed: %v", err)
	}
	beat()
	beat()
	without.roundTrip(1)
}
