package links

import (
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// federate has whatever is named fed... follow all upstreams.
func (s *site) federate() {
	s.t.Helper()
	s.must("PUT", "policies/V/federate", object{"pattern": "^fed", "definition": object{"federation-upstream-set": "all"}})
}

func (s *site) upstream() string { return "of-" + strings.Trim(s.vhost, "/") }

// follow has a name for the upstream that no other site has, since RabbitMQ restarts all links of that name.
func (s *site) follow(upstream *site, more object) {
	s.t.Helper()
	more["uri"] = upstream.uri()
	s.set("federation-upstream", s.upstream(), more)
	s.federate()
}

// queueAt returns the name of the queue that the link of the exchange fed keeps at an upstream.
func (s *site) queueAt(upstream *site) string {
	if s.vhost == upstream.vhost {
		return "federation: fed -> " + s.clusterName()
	}
	return "federation: fed -> " + s.clusterName() + ":" + s.vhost + ":fed"
}

func TestOnlyWhatIsBoundDownstreamCrosses(t *testing.T) {
	eachWay(t, func(t *testing.T, here, there *site) {
		here.exchange("fed", "topic")
		deliveries := here.consume(here.bound("q", "fed", "a.*"))
		here.follow(there, object{"message-ttl": 600_000})
		there.awaitBindings("fed", 1)
		there.send("fed", "b.b", numbered(0, 0)...)
		there.send("fed", "a.a", amqp.Publishing{Body: []byte("1"), UserId: "guest", Headers: amqp.Table{"own": "kept"}})
		d := expect(t, deliveries, 1, 1)
		equal(t, "the message", []any{d.Exchange, d.RoutingKey, d.UserId, d.Headers}, []any{"fed", "a.a", "", amqp.Table{"own": "kept", "x-received-from": []any{amqp.Table{
			"uri": there.shown(), "exchange": "fed", "redelivered": false, "cluster-name": there.clusterName(), "vhost": there.vhost,
		}}}})

		// Two bindings of one key are one upstream, until both have gone.
		here.bound("other", "fed", "a.*", "b.*")
		there.awaitBindings("fed", 2)
		check(t, here.QueueBind("q", "b.*", "fed", false, nil))
		check(t, here.QueueUnbind("q", "a.*", "fed", nil))
		_, err := here.QueueDelete("other", false, false, false)
		check(t, err)
		there.awaitBindings("fed", 1)
		there.send("fed", "b.b", numbered(2, 1200)...)
		expect(t, deliveries, 2, 1200)

		queue := "queues/V/" + url.PathEscape(here.queueAt(there))
		equal(t, "whether the upstream has the queue", there.has(queue), true)
		here.must("DELETE", "policies/V/federate", nil)
		there.await(queue, false)
		there.awaitBindings("fed", 0)
	})
}

func TestTwoWayFederationHasNoLoops(t *testing.T) {
	for _, hops := range []int{1, 5} {
		t.Run("", func(t *testing.T) {
			a, b := fromLepus(t)
			var deliveries []<-chan amqp.Delivery
			for s, other := range map[*site]*site{a: b, b: a} {
				s.exchange("fed", "fanout")
				deliveries = append(deliveries, s.consume(s.bound("q", "fed", "")))
				s.follow(other, object{"max-hops": hops})
			}
			a.awaitBindings("fed", 2)
			b.awaitBindings("fed", 2)
			// An echo of one round would come before the next.
			for round, s := range []*site{a, b, a, b} {
				s.send("fed", "", numbered(10*round, 10*round+9)...)
				expect(t, deliveries[0], 10*round, 10*round+9)
				expect(t, deliveries[1], 10*round, 10*round+9)
			}
			a.awaitBindings("fed", 2)
			b.awaitBindings("fed", 2)
		})
	}
}

func TestBindingsAndMessagesGoAsFarAsMaxHops(t *testing.T) {
	eachWay(t, func(t *testing.T, here, there *site) {
		// A ring of three, in which each follows the next.
		ring := []*site{here, there, here.neighbour()}
		var deliveries []<-chan amqp.Delivery
		for i, s := range ring {
			s.exchange("fed", "direct")
			deliveries = append(deliveries, s.consume(s.bound("q", "fed", "k")))
			s.follow(ring[(i+1)%3], object{"max-hops": 2})
		}
		for _, s := range ring {
			s.awaitBindings("fed", 3) // its own, and one from each of the others
		}
		for n, s := range append(ring, ring...) {
			s.send("fed", "k", numbered(n, n)...)
			for i := range ring {
				way, _ := expect(t, deliveries[i], n, n).Headers["x-received-from"].([]any)
				equal(t, "the hops", len(way), (n-i+3)%3)
			}
		}
	})
}

func TestHeadersExchangesFederateUnderAnotherNameAndFromALocalUpstream(t *testing.T) {
	eachWay(t, func(t *testing.T, here, there *site) {
		near := here.neighbour()
		here.exchange("fed", "headers")
		check(t, here.QueueBind(here.queue("q", nil), "", "fed", false, amqp.Table{"x-match": "all", "colour": "red"}))
		here.set("federation-upstream", "far", object{"uri": there.uri(), "trust-user-id": true})
		here.set("federation-upstream", "near", object{"uri": near.local(), "exchange": "theirs", "ack-mode": "no-ack"})
		here.set("federation-upstream", "unused", object{"uri": there.uri(), "exchange": "unused"})
		here.must("PUT", "parameters/federation-upstream-set/V/both", object{"value": []object{{"upstream": "far", "exchange": "theirs"}, {"upstream": "near"}}})
		here.must("PUT", "policies/V/p", object{"pattern": "^fed", "definition": object{"federation-upstream-set": "both"}})
		deliveries := here.consume("q")
		for upstream, user := range map[*site]string{there: "guest", near: ""} {
			upstream.awaitBindings("theirs", 1)
			for _, colour := range []string{"blue", "red"} {
				upstream.send("theirs", "", amqp.Publishing{Body: []byte(colour), UserId: "guest", Headers: amqp.Table{"colour": colour}})
			}
			d := receive(t, deliveries)
			equal(t, "the message", []string{string(d.Body), d.Exchange, d.UserId}, []string{"red", "fed", user})
		}
		equal(t, "whether an upstream outside the set is used", there.has("exchanges/V/unused"), false)
		here.must("PUT", "policies/V/p", object{"pattern": "^fed", "definition": object{"federation-upstream-pattern": "^un"}})
		there.awaitBindings("unused", 1)
		there.awaitBindings("theirs", 0)
	})
}

func TestAFederatedQueuePullsOnlyForIdleConsumers(t *testing.T) {
	eachWay(t, func(t *testing.T, here, there *site) {
		there.bound("fed", "amq.direct", "key")
		there.send("amq.direct", "key", amqp.Publishing{Body: []byte("1"), Headers: amqp.Table{"CC": []any{"other"}}})
		there.send("", "fed", numbered(2, 300)...)
		here.queue("fed", nil)
		here.follow(there, object{"prefetch-count": 5})
		here.awaitRunning("federation-links/V")
		equal(t, "what is upstream", there.inspect("fed"), amqp.Queue{Name: "fed", Messages: 300})

		consumer := here.channel()
		check(t, consumer.Qos(1, 0, false))
		deliveries, err := consumer.Consume("fed", "c", false, false, false, false, nil)
		check(t, err)
		d := expect(t, deliveries, 1, 1)
		equal(t, "the headers", d.Headers, amqp.Table{
			"x-original-exchange": "amq.direct", "x-original-routing-key": "key", "x-original-cc": []any{"other"},
			"x-received-from": []any{amqp.Table{"uri": there.shown(), "queue": "fed", "redelivered": false, "visit-count": int64(1)}},
		})
		there.awaitConsumers("fed", 0) // since the one here is busy
		if left := there.inspect("fed").Messages; left < 290 && !here.isRabbitMQ {
			t.Errorf("%d are left upstream", left)
		}
		check(t, consumer.Close())
		expectAll(t, here.consume("fed"), 300)
	})
}

func TestQueuesThatFederateEachOtherFollowTheConsumer(t *testing.T) {
	a, b := fromLepus(t)
	for s, other := range map[*site]*site{a: b, b: a} {
		s.queue("fed", nil)
		s.follow(other, object{})
	}
	for s, other := range map[*site]*site{a: b, b: a} {
		consumer := s.channel()
		deliveries, err := consumer.Consume("fed", "", true, false, false, false, nil)
		check(t, err)
		other.awaitConsumers("fed", 1)
		other.send("", "fed", numbered(1, 50)...)
		expect(t, deliveries, 1, 50)
		check(t, consumer.Close())
		other.awaitConsumers("fed", 0)
		s.awaitConsumers("fed", 0)
	}
}

// RabbitMQ deletes the upstream's queue whenever its link stops in good order.
func TestMessagesWaitUpstreamThroughARestartAndAChange(t *testing.T) {
	t.Parallel()
	there, config := newOther(t), configOf(t)
	config.DataDir = t.TempDir()
	b := start(t, config)
	here := siteOf(t, b)
	here.exchange("fed", "direct")
	here.bound("q", "fed", "kept", "dropped")
	here.follow(there, object{})
	there.awaitBindings("fed", 2)
	here.awaitRunning("federation-links/V")
	here.set("federation-upstream", here.upstream(), object{"uri": "amqp://nobody@" + there.address + "/" + url.PathEscape(there.vhost)})
	here.awaitError("federation-links/V", "ACCESS_REFUSED")
	check(t, here.QueueUnbind("q", "dropped", "fed", nil))
	there.send("fed", "kept", numbered(1, 10)...)
	check(t, b.Close())
	here = siteOf(t, start(t, config))
	here.follow(there, object{"expires": 600_000})
	expect(t, here.consume("q"), 1, 10)
	there.awaitBindings("fed", 1)
}

func TestAnUpstreamExchangeNeedsItsHops(t *testing.T) {
	eachWay(t, func(t *testing.T, here, _ *site) {
		err := here.ExchangeDeclare("x", "x-federation-upstream", false, false, false, false, nil)
		equal[error](t, "the refusal", err, &amqp.Error{Code: 406, Reason: "PRECONDITION_FAILED - Argument x-max-hops missing", Server: true, Recover: true})
	})
}

func TestNothingIsMissedWhileTheUpstreamQueueIsReplaced(t *testing.T) {
	here, there := fromLepus(t)
	here.exchange("fed", "fanout")
	deliveries := here.consume(here.bound("q", "fed", ""))
	here.follow(there, object{})
	there.awaitBindings("fed", 1)
	stop, sent, publisher := make(chan struct{}), make(chan int, 1), there.channel()
	go func() {
		for n := 1; ; n++ {
			confirm, err := publisher.PublishWithDeferredConfirm("fed", "", false, false, amqp.Publishing{Body: []byte(strconv.Itoa(n))})
			if err == nil && confirm.Wait() {
				select {
				case <-stop:
				case <-time.After(200 * time.Microsecond):
					continue
				}
			}
			sent <- n
			return
		}
	}()
	here.follow(there, object{"message-ttl": 600_000})
	queue := "queues/V/" + url.PathEscape(here.queueAt(there))
	eventually(t, "whether the queue is new, and its stand-in gone", func() bool {
		_, answer := there.request("GET", queue, nil)
		return strings.Contains(string(answer), `"x-message-ttl":600000`) && len(there.list("queues/V")) == 1
	}, true)
	close(stop)
	expectAll(t, deliveries, receive(t, sent))
}

func TestALinkLeavesAloneTheQueueOfAnExchangeWithALongerName(t *testing.T) {
	here, there := fromLepus(t)
	there.exchange("common", "fanout")
	here.follow(there, object{"exchange": "common"})
	var deliveries []<-chan amqp.Delivery
	for i, name := range []string{"fed A", "fed"} {
		here.exchange(name, "fanout")
		deliveries = append(deliveries, here.consume(here.bound("of "+strconv.Itoa(i), name, "")))
		there.awaitBindings("common", i+1)
	}
	there.send("common", "", numbered(1, 10)...)
	for _, d := range deliveries {
		expect(t, d, 1, 10)
	}
}
