package test

import (
	"cmp"
	"errors"
	"log"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"go.uber.org/goleak"

	"github.com/lepusmq/lepus"
	wire "github.com/lepusmq/lepus/codec/wire091"
)

// sharedPath is where [dial] connects through shared memory, if it does.
var sharedPath string

func TestMain(m *testing.M) {
	if isExternal {
		m.Run()
		return
	}
	dataDir, err := os.MkdirTemp("", "lepus")
	if err != nil {
		log.Fatal(err)
	}
	listeners := everyProtocol(nil)
	if os.Getenv("LEPUS_TEST_SHM") != "" {
		sharedPath = filepath.Join(dataDir, "shm")
		listeners["listeners.shm.1"] = sharedPath
	}
	broker, err := startLepus(dataDir, listeners)
	if err != nil {
		log.Fatal(err)
	}
	brokerURL = broker.URL()
	for name := range addresses {
		for _, addr := range broker.AddrsOf(name) {
			addresses[name] = addr.String()
		}
	}
	passed := m.Run() == 0
	if err := errors.Join(broker.Close(), os.RemoveAll(dataDir)); err != nil {
		log.Fatal(err)
	}
	// The clock that times patterns stops by itself, a second after the last match.
	if err := goleak.Find(goleak.IgnoreAnyFunction("github.com/dlclark/regexp2/v2.runClock")); passed && err != nil {
		log.Fatal(err)
	}
}

type settings = map[string]string

// everyProtocol adds to settings a listener on a free port for each protocol in [addresses].
func everyProtocol(overrides settings) settings {
	all := settings{
		"mqtt.listeners.tcp.1": "127.0.0.1:0", "web_mqtt.tcp.ip": "127.0.0.1", "web_mqtt.tcp.port": "0",
		"stomp.listeners.tcp.1": "127.0.0.1:0", "web_stomp.tcp.ip": "127.0.0.1", "web_stomp.tcp.port": "0",
	}
	maps.Copy(all, overrides)
	return all
}

func startLepus(dataDir string, overrides settings) (*lepus.Broker, error) {
	return lepus.Start(brokerConfig(dataDir, overrides))
}

func brokerConfig(dataDir string, overrides settings) lepus.Config {
	all := settings{
		"listeners.tcp.1": "127.0.0.1:0",
		"tuning.cores":    cmp.Or(os.Getenv("LEPUS_TEST_CORES"), "2"),
		"tuning.steering": "hash",
	}
	maps.Copy(all, overrides)
	return lepus.Config{DataDir: dataDir, Settings: all, Logger: slog.New(slog.DiscardHandler)}
}

// An ownBroker serves one test that needs other settings, or stops it.
type ownBroker struct {
	*lepus.Broker
	t *testing.T
}

// startOwnBroker starts a broker that keeps nothing on disk.
func startOwnBroker(t *testing.T, overrides settings) ownBroker {
	t.Helper()
	return startOwnBrokerIn(t, "", overrides)
}

func startOwnBrokerIn(t *testing.T, dataDir string, overrides settings) ownBroker {
	t.Helper()
	if isExternal {
		t.Skip("needs a broker of its own")
	}
	broker, err := startLepus(dataDir, overrides)
	check(t, err)
	t.Cleanup(func() { check(t, broker.Close()) })
	return ownBroker{broker, t}
}

func (b ownBroker) dial(network string) net.Conn {
	b.t.Helper()
	addrs := b.Addrs()
	i := slices.IndexFunc(addrs, func(a net.Addr) bool { return a.Network() == network })
	if i < 0 {
		b.t.Fatalf("no %s listener among %v", network, addrs)
	}
	return dialAddress(b.t, network, addrs[i].String())
}

func (b ownBroker) connect(network string) *client {
	b.t.Helper()
	return connectOver(b.t, b.dial(network), amqp.Config{})
}

func TestUnixAndTCPClientsShareQueues(t *testing.T) {
	t.Parallel()
	// The test's own directory has too long a name for a socket on some machines.
	dir, err := os.MkdirTemp("", "lepus")
	check(t, err)
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
	broker := startOwnBroker(t, settings{"listeners.unix.1": filepath.Join(dir, "amqp")})
	local, remote := broker.connect("unix"), broker.connect("tcp")
	there, back := local.queue(), remote.queue()
	local.publish("", there, "there")
	remote.consume(there, noAck).expect("there")
	remote.publish("", back, "back")
	local.consume(back, noAck).expect("back")
}

func TestGuestLogsInOverIPv6Loopback(t *testing.T) {
	t.Parallel()
	probe, err := net.Listen("tcp6", "[::1]:0")
	if err != nil {
		t.Skipf("this machine has no IPv6 loopback: %v", err)
	}
	check(t, probe.Close())
	c := startOwnBroker(t, settings{"listeners.tcp.1": "[::1]:0"}).connect("tcp")
	equal(t, "address", c.socket.RemoteAddr().(*net.TCPAddr).IP, net.IPv6loopback)
	queue := c.queue()
	c.publish("", queue, "over IPv6")
	c.drain(queue, "over IPv6")
}

func TestOnlyUnfinishedHandshakesTimeOut(t *testing.T) {
	t.Parallel()
	broker := startOwnBroker(t, settings{"handshake_timeout": "2000"})
	connected := func() *raw { return rawOver(t, broker.dial("tcp")) }
	finished := connected()
	finished.handshake(usualTuning, nil)
	mute, greeted, tuned := connected(), connected(), connected()
	greeted.greet()
	tuned.logIn(nil)
	tuned.send(tuneOK(usualTuning))
	for _, r := range []*raw{mute, greeted, tuned} {
		equal(t, "ending", r.ending(), silence)
	}
	finished.roundTrip(1)
}

func TestShutdownTellsEveryClientWhy(t *testing.T) {
	t.Parallel()
	broker := startOwnBroker(t, nil)
	clients := make([]*client, 8)
	for i := range clients {
		c := broker.connect("tcp")
		queue := c.queue()
		c.publish("", queue, "unacknowledged")
		c.get(queue)
		clients[i] = c
	}
	// Neither of these will answer, and neither may hold up the shutdown.
	deaf, halfOpen := rawOver(t, broker.dial("tcp")), rawOver(t, broker.dial("tcp"))
	deaf.handshake(usualTuning, nil)
	halfOpen.greet()

	stopped := make(chan error, 1)
	go func() { stopped <- broker.Close() }()
	check(t, receive(t, "the end of Close", stopped))
	want := reply{320, "CONNECTION_FORCED - broker forced connection closure with reason 'shutdown'"}
	for _, c := range clients {
		closed := receive(t, "connection.close", c.closed)
		equal(t, "reply", reply{closed.Code, closed.Reason}, want)
	}
	equal(t, "ending", deaf.ending(), want)
	halfOpen.ending()
}

func TestConfiguredLimitsAreOfferedAndEnforced(t *testing.T) {
	t.Parallel()
	broker := startOwnBroker(t, settings{
		"frame_max": "8192", "channel_max": "5", "heartbeat": "70", "max_message_size": "100", "consumer_max_per_channel": "2",
	})
	equal(t, "offer", rawOver(t, broker.dial("tcp")).logIn(nil), tuning{channelMax: 5, frameMax: 8192, heartbeat: 70})

	c := broker.connect("tcp")
	queue := c.queue()
	c.publish("", queue, string(randomBytes(100)))
	c.refused(c.Publish("", queue, false, false, amqp.Publishing{Body: randomBytes(101)}),
		precondition("message size 101 is larger than configured max size 100"))
	c = c.sibling()
	c.consume(queue, noAck)
	c.consume(queue, noAck)
	c.refused(queueUses["consume"](c, queue), reply{530, "NOT_ALLOWED - reached maximum (2) of consumers per channel"})
}

func TestConfiguredUserAndVhostReplaceTheDefaults(t *testing.T) {
	t.Parallel()
	broker := startOwnBroker(t, settings{"default_user": "app", "default_pass": "secret", "default_vhost": "shop"})
	attempt := func(login string) *raw {
		r := rawOver(t, broker.dial("tcp"))
		r.greet()
		r.send(startOK(capabilities("authentication_failure_close"), "PLAIN", login))
		return r
	}
	equal(t, "reply code for guest", attempt("\x00guest\x00guest").ending().code, 403)

	lost, home := attempt("\x00app\x00secret"), attempt("\x00app\x00secret")
	lost.expect(0, wire.ConnectionTune)
	lost.send(tuneOK(usualTuning), openVhost("/"))
	equal(t, "ending", lost.ending(), reply{530, "NOT_ALLOWED - vhost / not found"})
	home.expect(0, wire.ConnectionTune)
	home.call(0, wire.ConnectionOpenOK, tuneOK(usualTuning), openVhost("shop"))
	home.call(1, wire.ChannelOpenOK, openChannel(1))
	equal(t, "reply", readReply(home.call(1, wire.ChannelClose, getFrame(1, "q"))), reply{404, "NOT_FOUND - no queue 'q' in vhost 'shop'"})
}
