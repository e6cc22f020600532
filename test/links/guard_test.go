package links

import (
	"bytes"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus/netio/certs/certstest"
)

func TestALocalEndHasThePermissionsOfWhoeverDeclaredIt(t *testing.T) {
	onlyLepus(t)
	here := newLepus(t)
	elsewhere := here.neighbour()
	here.addUser("ann", "^(to|amq.default)$", "policymaker")
	here.send("", here.queue("from", nil), numbered(1, 3)...)
	value := object{"src-uri": elsewhere.local(), "src-queue": "from", "dest-uri": "amqp://", "dest-queue": "to", "reconnect-delay": 0.1}
	status, _ := here.request("PUT", "parameters/shovel/V/s", object{"value": value}, "ann")
	equal(t, "the answer about another virtual host", status, 400)

	// Naming a user in the URI gains nothing.
	value["src-uri"] = "amqp://guest@"
	here.set("shovel", "s", value, "ann")
	here.awaitError("shovels", "read access to queue 'from' in vhost '/' refused for user 'ann'")
	here.addUser("ann", ".*", "policymaker")
	deliveries := here.consume("to")
	expect(t, deliveries, 1, 3)
	here.awaitSettled("shovels")

	here.addUser("ann", "^from$", "policymaker")
	here.send("", "from", numbered(4, 6)...)
	here.awaitError("shovels", "write access to exchange 'amq.default' in vhost '/' refused for user 'ann'")
	here.must("DELETE", "users/ann", nil)
	here.awaitError("shovels", "user 'ann', who declared it, no longer exists")
	here.shovel(value)
	expect(t, deliveries, 4, 6)
}

func TestAFederatedExchangeIsFedWithThePermissionsOfItsUpstreamsDeclarer(t *testing.T) {
	onlyLepus(t)
	here, there := newLepus(t), newLepus(t)
	here.addUser("bob", "^$", "policymaker")
	here.exchange("fed", "fanout")
	here.bound("q", "fed", "")
	here.set("federation-upstream", "up", object{"uri": there.uri()}, "bob")
	here.federate()
	there.awaitBindings("fed", 1)
	there.send("fed", "", numbered(1, 3)...)
	here.awaitError("federation-links", "write access to exchange 'fed'")
	here.addUser("bob", "^fed$", "policymaker")
	expect(t, here.consume("q"), 1, 3)
}

func TestALinkChecksTheCertificateAndCanLogInByItsOwn(t *testing.T) {
	onlyLepus(t)
	root := certstest.Root(t)
	server, client := root.Issue("server"), root.Issue("guest")
	b := start(t, configOf(t, settings{
		"listeners.ssl.1": "127.0.0.1:0", "ssl_options.certfile": server.CertFile(), "ssl_options.keyfile": server.KeyFile(),
		"ssl_options.cacertfile": root.CertFile(), "ssl_options.verify": "verify_peer", "ssl_options.fail_if_no_peer_cert": "false",
		"auth_mechanisms.1": "PLAIN", "auth_mechanisms.2": "EXTERNAL", "ssl_cert_login_from": "common_name",
	}))
	here, there, address := newLepus(t), siteOf(t, b), b.AddrsOf("amqp/ssl")[0].String()
	trusting := "?cacertfile=" + root.CertFile()
	deliveries := there.consume(there.queue("to", nil))
	for _, c := range []struct{ uri, fault string }{
		{"amqps://" + address, "unknown authority"},
		{"amqps://" + address + trusting + "&server_name_indication=other.example", "other.example"},
		{"amqps://" + address + "?cacertfile=/dev/zero", "not a file of certificates"},
		{"amqps://guest:hush@" + address + trusting, "ACCESS_REFUSED"},
		{"amqps://" + there.address + trusting, "TLS handshake"},
		{"amqp://" + strings.TrimPrefix(there.api, "http://") + "?connection_timeout=50", "did not finish the handshake"},
		{"amqps://" + address + trusting, ""},
		{"amqps://" + address + "?verify=verify_none", ""},
		{"amqps://nobody:hush@" + address + trusting + "&auth_mechanism=external&certfile=" + client.CertFile() + "&keyfile=" + client.KeyFile(), ""},
	} {
		value := object{"src-uri": "amqp://", "src-queue": here.queue("from", nil), "dest-uri": c.uri, "dest-queue": "to", "src-delete-after": 1}
		if here.shovel(value); c.fault != "" {
			here.awaitError("shovels", c.fault)
			equal(t, "whether a password shows", bytes.Contains(here.must("GET", "shovels", nil), []byte("hush")), false)
			continue
		}
		here.send("", "from", numbered(1, 1)...)
		expect(t, deliveries, 1, 1)
		here.await("parameters/shovel/V/s", false)
	}

	over10 := func(uri string) {
		here.shovel(joined(here.at("src", "", "from"), there.at("dest", "amqp10", "to"), object{"dest-uri": uri}))
	}
	over10("amqps://guest:guest@" + address)
	here.awaitError("shovels", "unknown authority")
	over10("amqps://" + address + trusting + "&sasl=external&certfile=" + client.CertFile() + "&keyfile=" + client.KeyFile())
	here.send("", "from", numbered(1, 3)...)
	expect(t, deliveries, 1, 3)
}

func TestAStalledDestinationLeavesTheBacklogAtTheSource(t *testing.T) {
	onlyLepus(t)
	const count = 200
	large := numbered(1, count)
	for i := range large {
		large[i].Headers = amqp.Table{"ballast": strings.Repeat("x", 100_000)}
	}
	here, there := newLepus(t), newLepus(t, settings{"disk_free_limit.absolute": "1000000GB"})
	here.send("", here.queue("from", nil), large...)
	there.queue("to", nil)
	for _, protocol := range []string{"amqp091", "amqp10"} {
		here.shovel(joined(here.at("src", "", "from"), there.at("dest", protocol, "to"), object{"dest-protocol": protocol, "src-prefetch-count": 0}))
		eventually(t, "the shovel", func() [2]any {
			l := here.link("shovels")
			return [2]any{l["dest_protocol"], l["state"]}
		}, [2]any{protocol, "blocked"})
		// Whenever it is looked at, it holds no more than its window and what is on its way to that.
		for range 50 {
			if ready := here.inspect("from").Messages; ready < count-125 {
				t.Fatalf("only %d are left", ready)
			}
		}
	}
	here.shovel(object{"src-uri": "amqp://", "src-queue": "from", "dest-uri": "amqp://", "dest-queue": here.queue("to", nil)})
	expect(t, here.consume("to"), 1, count)
}
