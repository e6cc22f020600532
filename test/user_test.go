package test

import (
	"crypto/md5"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/tls"
	"encoding/base64"
	"hash"
	"io"
	"net"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	wire "github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/netio/certs/certstest"
)

func hashed(h hash.Hash, password string) string {
	const salt = "\x90\x8d\xc6\x0a"
	h.Write([]byte(salt + password))
	return base64.StdEncoding.EncodeToString(h.Sum([]byte(salt)))
}

func TestPasswordHashesOfEachAlgorithm(t *testing.T) {
	t.Parallel()
	o := operate(t)
	for algorithm, h := range map[string]hash.Hash{"sha256": sha256.New(), "sha512": sha512.New(), "md5": md5.New()} {
		stored := hashed(h, "pässword")
		user := o.create("users", object{"password_hash": stored, "hashing_algorithm": "rabbit_password_hashing_" + algorithm, "tags": ""})
		o.grant(user, everything)
		for attempt, want := range map[string]bool{"pässword": true, "password": false, "": false, stored: false} {
			equal(t, algorithm+" admits "+attempt, o.admits(user, attempt), want)
		}
	}
}

func TestAUserWithNoPasswordOrABlankOneIsRefused(t *testing.T) {
	t.Parallel()
	o := operate(t)
	for _, stored := range []string{"", hashed(sha256.New(), "")} {
		user := o.create("users", object{"password_hash": stored, "tags": ""})
		o.grant(user, everything)
		equal(t, "a blank password is admitted", o.admits(user, ""), false)
		equal(t, "some password is admitted", o.admits(user, password), false)
	}
}

func TestANewPasswordSparesOpenConnections(t *testing.T) {
	t.Parallel()
	o := operate(t)
	user := o.addUser(everything)
	c := o.as(user)
	o.put(object{"password": "another", "tags": ""}, "users", user)
	equal(t, "the old and the new are admitted", []bool{o.admits(user, password), o.admits(user, "another")}, []bool{false, true})
	c.publish("amq.direct", "key", "1")
}

// enter logs in and asks for the virtual host. It returns the refusal, or silence if it is let in.
func (o *operator) enter(user string) reply {
	o.t.Helper()
	r := rawOver(o.t, o.dial())
	defer r.socket.Close()
	r.greet()
	r.call(0, wire.ConnectionTune, startOK(nil, "PLAIN", "\x00"+user+"\x00"+password))
	r.send(tuneOK(usualTuning), openVhost(o.vhost))
	if method, args := r.next().method(); method != wire.ConnectionOpenOK {
		return readReply(args)
	}
	return silence
}

func TestAVHostAdmitsOnlyThoseWithAPermission(t *testing.T) {
	t.Parallel()
	o := operate(t)
	user := o.addUser(rights{}, "administrator")
	equal(t, "with empty patterns", o.enter(user), silence)
	o.delete("permissions", o.vhost, user)
	equal(t, "with none", o.enter(user), replyf(530, "NOT_ALLOWED - access to vhost '%s' refused for user '%s'", o.vhost, user))
}

func TestDeletingAUserOrAVHostClosesItsConnections(t *testing.T) {
	t.Parallel()
	o := operate(t)
	elsewhere := *o
	elsewhere.addVHost()
	user := o.addUser(everything)
	gone, bystander, outsider := []*client{o.as(user), o.as(user), o.as(user)}, o.guest(), elsewhere.guest()
	ending := func(c *client) reply {
		closed := receive(t, "a closing", c.closed)
		return reply{closed.Code, closed.Reason}
	}

	o.delete("users", user)
	for _, c := range gone {
		equal(t, "ending", ending(c), replyf(320, "CONNECTION_FORCED - user '%s' is deleted", user))
	}
	equal(t, "the user is admitted", o.admits(user, password), false)
	bystander.publish("amq.direct", "key", "1")

	o.delete("vhosts", o.vhost)
	// RabbitMQ sometimes hangs up without a reason.
	if got := ending(bystander); !isRabbitMQ {
		equal(t, "ending", got, replyf(320, "CONNECTION_FORCED - vhost '%s' is deleted", o.vhost))
	}
	outsider.publish("amq.direct", "key", "1")
}

func TestConnectionLimits(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]func(t *testing.T) (*operator, string, reply){
		"vhost": func(t *testing.T) (*operator, string, reply) {
			o := operate(t)
			user := o.addUser(everything)
			o.put(object{"value": 2}, "vhost-limits", o.vhost, "max-connections")
			return o, user, replyf(530, "NOT_ALLOWED - access to vhost '%s' refused for user '%s': connection limit (2) is reached", o.vhost, user)
		},
		"user": func(t *testing.T) (*operator, string, reply) {
			o := operate(t)
			user := o.addUser(everything)
			o.put(object{"value": 2}, "user-limits", user, "max-connections")
			return o, user, replyf(530, "NOT_ALLOWED - connection refused for user '%s': user connection limit (2) is reached", user)
		},
		"node": func(t *testing.T) (*operator, string, reply) {
			o := operateOwn(t, "", settings{"connection_max": "2"})
			return o, o.addUser(everything), reply{530, "NOT_ALLOWED - connection refused: node connection limit (2) is reached"}
		},
	} {
		run(t, name, func(t *testing.T) {
			o, user, want := limit(t)
			o.as(user)
			second := o.as(user)
			// RabbitMQ counts connections some time after they open.
			eventually(t, "a third", func() reply { return o.enter(user) }, want)
			check(t, second.socket.Close())
			eventually(t, "after one is lost", func() reply { return o.enter(user) }, silence)
		})
	}
}

func TestAUsersChannelLimitSpansConnections(t *testing.T) {
	t.Parallel()
	o := operate(t)
	user := o.addUser(everything)
	o.put(object{"value": 3}, "user-limits", user, "max-channels")
	first, second := o.as(user), o.as(user)
	first.sibling()
	_, err := second.conn.Channel()
	if isRabbitMQ {
		equal(t, "code", second.refusal(err).code, 530) // Its text has the node's name in place of the user's.
		return
	}
	second.refused(err, replyf(530, "NOT_ALLOWED - number of channels opened for user '%s' has reached the maximum allowed user limit of (3)", user))
	// Channels come back with their connection, after an error, and when closed.
	third := first.sibling()
	third.refused(errorOf(third.inspect("missing")), replyf(404, "NOT_FOUND - no queue 'missing' in vhost '%s'", o.vhost))
	first.sibling()
}

func TestAVHostsQueueLimit(t *testing.T) {
	t.Parallel()
	o := operate(t)
	c, durable := o.furnish("direct"), flags{durable: true}
	o.put(object{"value": 1}, "vhost-limits", o.vhost, "max-queues")
	check(t, c.declareQueue("q", durable, nil))
	c.refused(c.declareQueue("r", durable, nil), replyf(406, "PRECONDITION_FAILED - cannot declare queue 'r': queue limit in vhost '%s' (1) is reached", o.vhost))
	c = c.sibling()
	check(t, errorOf(c.QueueDelete("q", false, false, false)))
	check(t, c.declareQueue("r", durable, nil))
}

// from returns a socket to a broker with proxy_protocol, which takes the client to be at that address.
func (o *operator) from(address string) net.Conn {
	o.t.Helper()
	socket := o.dial()
	check(o.t, errorOf(io.WriteString(socket, "PROXY TCP4 "+address+" 127.0.0.1 1 2\r\n")))
	return socket
}

func TestLoopbackUsers(t *testing.T) {
	t.Parallel()
	for setting, want := range map[[2]string][]string{
		{"loopback_users.nobody", "true"}: {"ann"},
		{"loopback_users.ann", "true"}:    nil,
		{"loopback_users.guest", "false"}: {"ann", "guest"},
		{"loopback_users", "none"}:        {"ann", "guest"},
	} {
		run(t, setting[0], func(t *testing.T) {
			o := operateOwn(t, "", settings{"proxy_protocol": "true", setting[0]: setting[1]})
			o.put(object{"password": "ann", "tags": ""}, "users", "ann")
			o.grant("ann", everything)
			for _, user := range []string{"ann", "guest"} {
				equal(t, user+" from here", admitted(t, o.from("127.0.0.1"), o.configFor(user, user)), true)
				equal(t, user+" from afar", admitted(t, o.from("192.0.2.1"), o.configFor(user, user)), slices.Contains(want, user))
			}
		})
	}
}

func TestExternalLogsInByAVerifiedCertificate(t *testing.T) {
	t.Parallel()
	for _, verify := range []string{"verify_peer", "verify_none"} {
		run(t, verify, func(t *testing.T) {
			root := certstest.Root(t)
			server := root.Issue("server")
			o := operateOwn(t, "", settings{
				"listeners.ssl.1": "127.0.0.1:0", "ssl_options.verify": verify, "ssl_options.fail_if_no_peer_cert": "false",
				"ssl_options.certfile": server.CertFile(), "ssl_options.keyfile": server.KeyFile(), "ssl_options.cacertfile": root.CertFile(),
				"auth_mechanisms.1": "EXTERNAL", "auth_mechanisms.2": "PLAIN", "ssl_cert_login_from": "common_name",
			})
			user := o.create("users", object{"password_hash": "", "tags": ""})
			o.grant(user, rights{})
			addrs := slices.DeleteFunc(o.broker.Addrs(), func(a net.Addr) bool { return a.String() == o.address })
			showing := func(id *certstest.Identity) net.Conn {
				return tls.Client(dialAddress(t, "tcp", addrs[0].String()), root.Client(id))
			}
			external := amqp.Config{Vhost: o.vhost, SASL: []amqp.Authentication{&amqp.ExternalAuth{}}}

			_, err := open(t, o.dial(), external)
			equal(t, "without TLS", err, error(amqp.ErrSASL))
			equal(t, "no certificate", admitted(t, showing(nil), external), false)
			equal(t, "an unknown name", admitted(t, showing(root.Issue("unknown")), external), false)
			equal(t, "the user's", admitted(t, showing(root.Issue(user)), external), verify == "verify_peer")
			if verify == "verify_peer" {
				c := connectOver(t, showing(root.Issue(user)), external)
				c.refused(errorOf(c.QueuePurge("q", false)), o.refusal(user, need{"read", "queue", "q"}))
			}
		})
	}
}

func TestFailedLoginsAreSlowedByAddressAndUser(t *testing.T) {
	t.Parallel()
	o := operateOwn(t, "", settings{"proxy_protocol": "true", "handshake_timeout": "3600000"})
	user, other := o.addUser(everything), o.addUser(everything)
	// Guesses are sent without waiting, in waves, until the line of those being slowed is full.
	for wave := 0; !o.log.has("too many logins from that address have failed"); wave++ {
		if wave == 5 {
			t.Fatal("no guess was turned away")
		}
		var guesses []*raw
		for range 25 {
			r := rawOver(t, o.from("192.0.2.1"))
			r.greet()
			guesses = append(guesses, r)
		}
		for _, r := range guesses {
			r.send(startOK(nil, "PLAIN", "\x00"+user+"\x00not-"+password))
		}
		for _, r := range guesses {
			r.expectHangUp()
		}
	}
	equal(t, "another user there", admitted(t, o.from("192.0.2.1"), o.configFor(other, password)), true)
	equal(t, "the user elsewhere", admitted(t, o.from("192.0.2.2"), o.configFor(user, password)), true)
	equal(t, "the user there, in turn", admitted(t, o.from("192.0.2.1"), o.configFor(user, password)), true)
	equal(t, "a password is in the log", o.log.has(password), false)
}

func TestUsersPermissionsLimitsAndPoliciesSurviveARestart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	o := operateOwn(t, dir, nil)
	o.furnish("topic").bind("q", "x", "#")
	user, deleted := o.addUser(rights{write: "^x$"}, "impersonator"), o.addUser(everything)
	o.limitKeys(user, "^{username}$", "")
	o.put(object{"value": 1}, "user-limits", user, "max-connections")
	o.put(object{"pattern": "^q$", "definition": object{"max-length": 2}}, "policies", o.vhost, "short")
	o.delete("users", deleted)
	check(t, o.broker.Close())
	o.start(dir, settings{"tuning.cores": "3"})

	equal(t, "a deleted user is admitted", o.admits(deleted, password), false)
	c := o.as(user)
	equal(t, "code for a second connection", o.enter(user).code, 530)
	c.publishMessages("x", user, amqp.Publishing{UserId: "another"})
	c.publish("x", user, "1", "2")
	o.guest().drain("q", "1", "2")
	c.refused(c.try("y", user, amqp.Publishing{}), o.refusal(user, need{"write", "exchange", "y"}))
	c = c.sibling()
	c.refused(c.try("x", "other", amqp.Publishing{}), o.keyRefusal(user, "write", "other"))
}
