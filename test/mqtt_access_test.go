package test

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/lepusmq/lepus/netio/certs/certstest"
)

func TestMQTTRefusedLogins(t *testing.T) {
	t.Parallel()
	h := openLepusHub(t) // RabbitMQ gives the same reasons, after three seconds each
	outsider := h.create("users", object{"password": password, "tags": ""})
	for name, c := range map[string]struct {
		change func(*mqttConnect)
		reason byte
	}{
		"a wrong password":  {func(p *mqttConnect) { p.Password = []byte("wrong") }, 0x86},
		"no password":       {func(p *mqttConnect) { p.PasswordFlag = false }, 0x86},
		"an unknown vhost":  {func(p *mqttConnect) { p.Username = "nowhere:guest" }, 0x86},
		"no permission":     {asUser(outsider), 0x87},
		"an unknown method": {func(p *mqttConnect) { p.Properties.AuthMethod = "SCRAM-SHA-1" }, 0x8c},
	} {
		equal(t, "reason for "+name, h.attempt("d", c.change).connack.ReasonCode, c.reason)
	}
	h.put(object{"value": 0}, "vhost-limits", h.vhost, "max-connections")
	equal(t, "reason at the limit", h.attempt("d").connack.ReasonCode, 0x97)
}

// connectionOf returns what the HTTP API says of a client's connection, once it has one.
func (h *hub) connectionOf(id string) (found object) {
	h.t.Helper()
	eventually(h.t, id+" is listed", func() bool {
		var all []object
		_, answer := h.request(http.MethodGet, nil, "connections")
		check(h.t, json.Unmarshal([]byte(answer), &all))
		for _, conn := range all {
			if properties, _ := conn["client_properties"].(object); properties["client_id"] == id {
				found = conn
			}
		}
		return found != nil
	}, true)
	return found
}

func TestMQTTChoosesAVHost(t *testing.T) {
	t.Parallel()
	h := openOwnHub(t, "", nil)
	plain := func(p *mqttConnect) { p.Username = "guest" }
	vhostOf := func(id string, changes ...func(*mqttConnect)) any {
		h.device(id, changes...)
		return h.connectionOf(id)["vhost"]
	}
	equal(t, "by default", vhostOf("1", plain), "/")
	equal(t, "with no credentials", vhostOf("2", withoutCredentials), "/")
	_, port, _ := net.SplitHostPort(h.addressOf("mqtt"))
	h.put(object{"value": object{port: h.vhost}}, "global-parameters", "mqtt_port_to_vhost_mapping")
	equal(t, "by port", vhostOf("3", plain), any(h.vhost))
	equal(t, "by name, before the port", vhostOf("4", func(p *mqttConnect) { p.Username = "/:guest" }), "/")
}

func TestMQTTSettings(t *testing.T) {
	t.Parallel()
	h := openOwnHub(t, "", settings{
		"default_vhost": "plant", "mqtt.vhost": "plant", "mqtt.ignore_colons_in_username": "true", "mqtt.allow_anonymous": "false",
		"mqtt.exchange": "things", "mqtt.sparkplug": "true", "mqtt.prefetch": "1", "mqtt.max_session_expiry_interval_seconds": "60",
		"mqtt.max_packet_size_authenticated": "100", "mqtt.max_packet_size_unauthenticated": "50", "mqtt.topic_alias_maximum": "0",
	})
	h.vhost = "plant"
	plain := func(p *mqttConnect) { p.Username = "guest" }
	equal(t, "reason with a colon", h.attempt("d").connack.ReasonCode, 0x86)
	equal(t, "reason with no credentials", h.attempt("d", withoutCredentials).connack.ReasonCode, 0x86)
	tooLong := h.dialDevice()
	tooLong.send(h.connectPacket(strings.Repeat("d", 30), plain))
	equal(t, "reason for a large CONNECT", tooLong.ending(), noReason)

	c := h.guest()
	check(t, c.declareExchange("things", "topic", flags{durable: true}, nil))
	d := h.device("d", plain, kept).subscribe("spBv1.0/+", 1)
	offer := d.connack.Properties
	equal(t, "offer", fmt.Sprint(*offer.SessionExpiryInterval, *offer.MaximumPacketSize, *offer.TopicAliasMaximum), "60 100 0")
	queue := c.queue()
	c.bind(queue, "things", "spBv1___0.*")
	h.device("p", plain).publish("spBv1.0/a", 1, "1", "2")
	equal(t, "routing key", c.get(queue).RoutingKey, "spBv1___0.a")
	first := d.delivery()
	d.quiet()
	d.send(&packets.Puback{PacketID: first.PacketID})
	c.publish("things", "spBv1___0.b", "3")
	d.expect("spBv1.0/a 2", "spBv1.0/b 3")
	d.send(&mqttPublish{Topic: "t", Payload: randomBytes(100)})
	equal(t, "reason for a large PUBLISH", d.ending(), 0x95)
}

func TestMQTTClientThatNeverConnectsIsDropped(t *testing.T) {
	t.Parallel()
	h := openOwnHub(t, "", settings{"mqtt.login_timeout": "50", "handshake_timeout": "3600000"})
	equal(t, "reason", h.dialDevice().ending(), noReason)
}

func TestMQTTNeedsPermissions(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	for name, r := range map[string]rights{
		"configure": {"", ".*", ".*"}, "write": {".*", "^amq", ".*"}, "read of the exchange": {".*", ".*", "^mqtt-"}, "read of the queue": {".*", ".*", "^amq"},
	} {
		d := h.anyDevice(asUser(h.addUser(r)))
		equal(t, "reasons without "+name, d.subscribeWith(0, mqttFilter{Topic: "t", QoS: 1}), []byte{0x87})
		d.ending()
	}
	reader := h.anyDevice(asUser(h.addUser(rights{"^mqtt-subscription-", "^mqtt-subscription-", ".*"}))).subscribe("t", 1)
	reader.send(&mqttPublish{Topic: "t", QoS: 1, PacketID: 1})
	equal(t, "reason for a publish", reader.ending(), departure[int]{0x87, noReason}.want())

	h.device("d", kept).subscribe("t", 1).leave()
	stranger := asUser(h.addUser(rights{}))
	equal(t, "reason for resuming another's session", h.attempt("d", kept, stranger).connack.ReasonCode, 0x87)
	equal(t, "reason for ending it", h.attempt("d", stranger).connack.ReasonCode, 0x87)
	equal(t, "present", h.device("d", kept).connack.SessionPresent, true)
}

func (h *hub) addUserOfOwnTopics() func(*mqttConnect) {
	user := h.addUser(everything)
	h.put(object{"exchange": "amq.topic", "write": `^own\.{client_id}\.`, "read": `^own\.{client_id}\.`}, "topic-permissions", h.vhost, user)
	return asUser(user)
}

func TestMQTTTopicPermissionsKnowTheClientIdentifier(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	user, watcher := h.addUserOfOwnTopics(), h.anyDevice().subscribe("own/#", 1)
	d := h.device("a", user, withWill("own/b/will", 0)).subscribe("own/a/in/#", 1)
	d.publish("own/a/out", 1, "allowed")
	d.send(&mqttPublish{Topic: "own/b/out", QoS: 1, PacketID: 9})
	d.ending()
	equal(t, "reasons", h.device("b", user, withWill("own/b/will2", 0)).subscribeWith(0, mqttFilter{Topic: "own/a/#"}), []byte{0x87})
	watcher.expect("own/a/out allowed", "own/b/will2 gone")
}

func TestMQTTMayStayConnectedAfterARefusal(t *testing.T) {
	t.Parallel()
	h := openOwnHub(t, "", settings{"mqtt.disconnect_on_unauthorized": "false"})
	user := h.addUserOfOwnTopics()
	equal(t, "reasons with a wildcard for an identifier", h.device("*", user).subscribeWith(0, mqttFilter{Topic: "own/+/in"}), []byte{0x87})
	d := h.device("a|own", user)
	equal(t, "reasons", d.subscribeWith(0, mqttFilter{Topic: "own/b/#"}, mqttFilter{Topic: "own/a|own/in"}), []byte{0x87, 0})
	for qos, want := range []byte{0, 0x87, 0x87} {
		equal(t, "reason", d.offer(mqttPublish{Topic: "own/b/x", QoS: byte(qos), Retain: true, Payload: []byte("x")}), want)
	}
	equal(t, "retained", h.retained("#"), nil)
}

func TestMQTTTellsTheHTTPBackEndItsClientIdentifier(t *testing.T) {
	t.Parallel()
	o, directory := operateWithDirectory(t, everyProtocol(settings{"mqtt.login_timeout": "3600000"}))
	h := &hub{operator: o}
	d := h.device("d7", asUser("ann"), kept, withWill("wills", 0))
	equal(t, "reasons", d.subscribeWith(0, mqttFilter{Topic: "a", QoS: 1}, mqttFilter{Topic: "b"}), []byte{1, 0})
	d.send(&mqttPublish{Topic: "a", Payload: []byte("x")})
	d.expect("a x")
	questions := directory.questions()
	equal(t, "login", questions[0], "GET /user client_id=d7&password="+password+"&username=ann&vhost="+h.vhost)
	for _, question := range questions {
		equal(t, question+" names the client", strings.Contains(question, "client_id=d7"), true)
	}
	equal(t, "reasons", d.subscribeWith(0, mqttFilter{Topic: "secret"}), []byte{0x87})
}

func TestMQTTLogsInByACertificate(t *testing.T) {
	t.Parallel()
	root := certstest.Root(t)
	server := root.Issue("server")
	h := openOwnHub(t, "", settings{
		"mqtt.listeners.ssl.1": "127.0.0.1:0", "ssl_options.verify": "verify_peer", "ssl_options.fail_if_no_peer_cert": "false",
		"ssl_options.certfile": server.CertFile(), "ssl_options.keyfile": server.KeyFile(), "ssl_options.cacertfile": root.CertFile(),
		"ssl_cert_login_from": "common_name", "mqtt.ssl_cert_login": "true", "mqtt.ssl_cert_client_id_from": "distinguished_name", "mqtt.allow_anonymous": "false",
	})
	user := h.addUser(everything)
	h.put(object{"value": object{user: h.vhost}}, "global-parameters", "mqtt_default_vhosts")
	reason := func(identity *certstest.Identity, id string) byte {
		socket := tls.Client(dialAddress(t, "tcp", h.broker.AddrsOf("mqtt/ssl")[0].String()), root.Client(identity))
		return (&device{t: t, socket: socket}).open(h.connectPacket(id, withoutCredentials)).connack.ReasonCode
	}
	equal(t, "with no certificate", reason(nil, "d"), 0x86)
	equal(t, "with an unknown name", reason(root.Issue("unknown"), "CN=unknown"), 0x86)
	equal(t, "with another identifier", reason(root.Issue(user), "d"), 0x85)
	equal(t, "with its own", reason(root.Issue(user), "CN="+user), 0)
	conn := h.connectionOf("CN=" + user)
	equal(t, "connection", fmt.Sprintln(conn["user"], conn["vhost"], conn["ssl"]), fmt.Sprintln(user, h.vhost, true))
}

func TestMQTTConnectionIsListedAndClosed(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	id := h.vhost + "-client"
	d := h.device(id, func(p *mqttConnect) { p.KeepAlive, p.Properties.User = 600, []packets.User{{Key: "model", Value: "T"}} }).subscribe("t", 1)
	conn := h.connectionOf(id)
	equal(t, "connection", fmt.Sprintln(conn["protocol"], conn["user"], conn["timeout"], conn["client_properties"].(object)["user_property"]), "MQTT 5-0 guest 600 map[model:T]\n")
	_, channels := h.request(http.MethodGet, nil, "vhosts", h.vhost, "channels")
	equal(t, "channels", strings.TrimSpace(channels), "[]")
	h.delete("connections", url.PathEscape(conn["name"].(string)))
	equal(t, "reason", d.ending(), departure[int]{0x98, noReason}.want())
}
