package test

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/lepusmq/lepus/netio/certs/certstest"
)

func TestSTOMPNeedsTheRightsThatAMQPDoes(t *testing.T) {
	t.Parallel()
	o := operateEveryProtocol(t)
	o.furnish("topic")
	for frame, n := range map[string]need{
		"SEND\ndestination:/exchange/x/k":                      {"write", "exchange", "x"},
		"SEND\ndestination:/amq/queue/q":                       {"write", "exchange", "amq.default"},
		"SEND\ndestination:/queue/q":                           {"configure", "queue", "q"},
		"SUBSCRIBE\ndestination:/amq/queue/q":                  {"read", "queue", "q"},
		"SUBSCRIBE\ndestination:/exchange/x/k\nx-queue-name:n": {"read", "exchange", "x"},
	} {
		allBut := map[string]string{"configure": ".*", "write": ".*", "read": ".*", n.right: "^(?!" + n.name + "$)"}
		user := o.addUser(rights{allBut["configure"], allBut["write"], allBut["read"]})
		c := o.stompAs(user)
		c.write(frame, "", "id:s")
		c.ended("access_refused", o.refusal(user, n).text)
	}
	user := o.addUser(everything)
	o.limitKeys(user, "^open", "^open")
	for command, right := range map[string]string{"SEND": "write", "SUBSCRIBE": "read"} {
		c := o.stompAs(user)
		c.call(command, "", "id:a", "destination:/exchange/x/open")
		c.write(command, "", "id:b", "destination:/exchange/x/shut")
		c.ended("access_refused", o.keyRefusal(user, right, "shut").text)
	}
}

func TestSTOMPWaitsForABackEnd(t *testing.T) {
	t.Parallel()
	o, _ := operateWithDirectory(t, everyProtocol(nil))
	c := o.dialSTOMP()
	c.writeText(stompText("CONNECT", "", "login:ann", "passcode:"+password, "host:"+o.vhost) +
		stompText("SUBSCRIBE", "", "destination:/topic/#") + stompText("SEND", "1", "destination:/topic/a", "reply-to:/temp-queue/r") +
		stompText("SEND", "2", "destination:/queue/q") + stompText("SEND", "3", "destination:/topic/b"))
	c.await("CONNECTED")
	c.expect("1", "3")
	c.write("SEND", "4", "destination:/topic/secret")
	equal(t, "error", c.refusal().message, "access_refused")
	o.guest().drain("q", "2")
}

func TestSTOMPSettings(t *testing.T) {
	t.Parallel()
	broker := startOwnBroker(t, everyProtocol(settings{
		"default_user": "ann", "default_pass": password, "default_vhost": "v",
		"stomp.default_user": "ann", "stomp.default_pass": password, "stomp.default_vhost": "v",
		"stomp.implicit_connect": "true", "stomp.default_topic_exchange": "amq.direct", "stomp.default_nack_requeue": "false",
		"stomp.hide_server_info": "true", "stomp.max_frame_size": "1000",
	}))
	c := broker.dialSTOMP()
	c.subscribe("s", "/topic/*", "ack:client", "prefetch-count:1")
	c.send("/topic/a", "no match")
	c.send("/topic/*", "1", "2")
	first := c.expect("1")[0].headers
	equal(t, "destination", first["destination"], "/exchange/amq.direct/*")
	c.call("NACK", "", "message-id:"+first["message-id"])
	c.expect("2")

	for _, frame := range []string{"content-length:1000\n\n", "\n" + strings.Repeat("x", 1000)} {
		c = broker.dialSTOMP()
		c.write("CONNECT", "")
		equal(t, "server", c.await("CONNECTED").headers["server"], "")
		c.writeText("SEND\ndestination:/topic/a\n" + frame)
		c.ended("Frame too large", "a frame has more than the 1000 bytes of stomp.max_frame_size")
	}

	// A web page can post this to the port.
	c = broker.dialSTOMP()
	c.writeText("POST / HTTP/1.1\r\nHost: localhost\r\n\r\n\x00" + stompText("CONNECT", ""))
	c.ended("Illegal command", "You must log in using CONNECT first")
}

func TestSTOMPTimeouts(t *testing.T) {
	t.Parallel()
	startOwnBroker(t, everyProtocol(settings{"stomp.login_timeout": "1"})).dialSTOMP().await("closed")

	broker := startOwnBroker(t, everyProtocol(settings{"consumer_timeout": "20"}))
	c := broker.dialSTOMP().logIn()
	c.send("/queue/q", "kept too long")
	c.subscribe("s", "/queue/q", "ack:client")
	c.expect("kept too long")
	equal(t, "error", c.refusal().message, "precondition_failed")
	broker.connect("tcp").consume("q", noAck).expect("kept too long*")
}

// The first connection's timers, if any were left, come due before the second's.
func TestSTOMPAckTimeoutGivesBackMoreThanATurnCan(t *testing.T) {
	t.Parallel()
	const count = 3000
	broker := startOwnBroker(t, everyProtocol(settings{"consumer_timeout": "50"}))
	c := broker.dialSTOMP().logIn()
	c.writeText(strings.Repeat(stompText("SEND", "", "destination:/queue/q"), count))
	c.disconnect()
	for range 2 {
		c = broker.dialSTOMP().logIn()
		c.subscribe("s", "/queue/q", "ack:client")
		equal(t, "error", c.refusal().message, "precondition_failed")
	}
	broker.connect("tcp").awaitReady("q", count)
}

func TestSTOMPLogsInByACertificate(t *testing.T) {
	t.Parallel()
	root := certstest.Root(t)
	server := root.Issue("server")
	o := operateOwn(t, "", settings{
		"stomp.listeners.ssl.1": "127.0.0.1:0", "stomp.ssl_cert_login": "true", "ssl_cert_login_from": "common_name", "ssl_options.verify": "verify_peer",
		"ssl_options.certfile": server.CertFile(), "ssl_options.keyfile": server.KeyFile(), "ssl_options.cacertfile": root.CertFile(),
	})
	equal(t, "plain listeners", len(o.broker.AddrsOf("stomp")), 0)
	showing := func(name string) *stompClient {
		return stompOver(t, tls.Client(dialAddress(t, "tcp", o.addressOf("stomp/ssl")), root.Client(root.Issue(name))))
	}
	user := o.addUser(everything)
	showing(user).logIn("host:"+o.vhost).call("SEND", "", "destination:/topic/a", "user-id:"+user)
	showing("unknown").logIn("login:guest", "passcode:guest")
	c := showing("unknown")
	c.write("CONNECT", "")
	c.ended("Bad CONNECT", "Access refused for user 'unknown'")
}

func (o *operator) list(path ...string) (items []object) {
	o.t.Helper()
	_, answer := o.request(http.MethodGet, nil, path...)
	check(o.t, json.Unmarshal([]byte(answer), &items))
	return items
}

func TestSTOMPConnectionsAreListedAndCanBeClosed(t *testing.T) {
	t.Parallel()
	o := operateOwn(t, "", everyProtocol(nil))
	user := o.addUser(everything)
	c := o.stompAs(user)
	c.subscribe("s", "/topic/a", "ack:client", "prefetch-count:7")
	c.send("/topic/a", "1")
	c.expect("1")
	show := func(path string, keys ...string) func() string {
		return func() (text string) {
			for _, item := range o.list(path) {
				for _, key := range keys {
					text += fmt.Sprint(item[key], ";")
				}
			}
			return text
		}
	}
	eventually(t, "connections", show("connections", "protocol", "user", "channels"), "STOMP 1.2;"+user+";1;")
	eventually(t, "channels", show("channels", "messages_unacknowledged"), "1;")
	eventually(t, "consumers", show("consumers", "consumer_tag", "prefetch_count"), "T_s;7;")
	o.delete("connections", "username", user)
	c.ended("connection_forced", "CONNECTION_FORCED - Closed via management plugin")
	eventually(t, "queues", show("queues", "name"), "")
}
