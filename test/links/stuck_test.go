package links

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// The queue's limit removes the message at the link's second try, and would those behind it if they were tried too.
func TestALinkTriesAMessageThatItCannotTakeByItselfAndGoesOnOnceThatHasGone(t *testing.T) {
	t.Parallel()
	here, there := newLepus(t, settings{"max_message_size": "2000"}), newOther(t)
	body := amqp.Publishing{Body: make([]byte, 300_000)}
	cases := map[string]struct {
		protocol string
		message  amqp.Publishing
	}{
		"body": {"amqp091", body}, "body10": {"amqp10", body}, "frame10": {"amqp10", amqp.Publishing{Body: make([]byte, 3000)}},
		"header": {"amqp091", amqp.Publishing{Headers: amqp.Table{"ballast": strings.Repeat("x", 20_000)}}},
	}
	if !there.isRabbitMQ {
		delete(cases, "header") // lepus keeps to a consumer's frame_max
	}
	there.queue("dead", nil)
	for name, c := range cases {
		there.queue(name, amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 1, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
		there.send("", name, slices.Concat(numbered(1, 300), []amqp.Publishing{c.message}, numbered(301, 303))...)
		value := joined(there.at("src", c.protocol, name), here.at("dest", "", here.queue(name, nil)))
		if name == "header" {
			value["src-uri"] = there.uri() + "?frame_max=8192"
		}
		here.set("shovel", name, value)
	}
	for name := range cases {
		expect(t, here.consume(name), 1, 303)
	}
	there.awaitReady("dead", len(cases))
	for _, l := range here.list("shovels/V") {
		if last, _ := l["last_error"].(string); !strings.Contains(last, "max_message_size") {
			t.Errorf("the last error of %s is %q", l["name"], last)
		}
	}
}

func TestALinkGoesOnOnceTheQueueOfAMessageThatItCannotTakeIsShorter(t *testing.T) {
	t.Parallel()
	here, there := newLepus(t, settings{"max_message_size": "2000"}), newOther(t)
	there.send("", there.queue("from", nil), append([]amqp.Publishing{{Body: make([]byte, 3000)}}, numbered(1, 1000)...)...)
	// The delay is too long for any try by the clock.
	here.shovel(joined(there.at("src", "amqp091", "from"), here.at("dest", "", here.queue("to", nil)), object{"reconnect-delay": 600}))
	here.awaitError("shovels/V", "a message has 3000 bytes, and this broker's max_message_size is 2000")
	equal(t, "whether it will try again", here.link("shovels/V")["retrying"], any(true))
	there.awaitReady("from", 1001)
	removed := 0
	eventually(t, "whether it has gone on", func() bool {
		_, got, err := there.Get("from", true)
		if check(t, err); got {
			removed++
		}
		return here.inspect("to").Messages > 0
	}, true)
	here.awaitReady("to", 1001-removed)
}

func TestALinkGoesOnOnceItsDestinationTakesLargerMessages(t *testing.T) {
	onlyLepus(t)
	here, small := newLepus(t), start(t, configOf(t, settings{"max_message_size": "2000"}))
	there := siteOf(t, small)
	here.send("", here.queue("from", nil), append([]amqp.Publishing{{Body: make([]byte, 3000)}}, numbered(1, 3)...)...)
	here.shovel(joined(here.at("src", "", "from"), there.at("dest", "amqp091", "to")))
	here.awaitError("shovels/V", "message size 3000 is larger than configured max size 2000")
	check(t, small.Close())
	there = newLepus(t, settings{"listeners.tcp.default": there.address})
	deliveries := there.consume(there.queue("to", nil))
	equal(t, "the size of the first", len(receive(t, deliveries).Body), 3000)
	expect(t, deliveries, 1, 3)
}

func TestASourcesTimeoutsDoNotUseUpTheDeliveryLimitOfWhatIsRefused(t *testing.T) {
	onlyLepus(t)
	for _, protocol := range []string{"amqp091", "amqp10"} {
		here := newLepus(t)
		here.must("PUT", "policies/V/hasty", object{"pattern": "^from$", "definition": object{"consumer-timeout": 20}})
		here.send("", here.queue("from", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 2}), numbered(1, 1)...)
		here.must("PUT", "policies/V/full", object{"pattern": "^to$", "definition": object{"max-length": 0, "overflow": "reject-publish"}})
		here.shovel(joined(here.at("src", protocol, "from"), here.at("dest", "", here.queue("to", nil))))
		// Three rounds of a refusal and a timeout would have dropped it.
		eventually(t, "whether it has failed often", func() bool {
			failures, _ := here.link("shovels/V")["failures"].(float64)
			return failures > 6
		}, true)
		here.awaitReady("from", 1)
		here.must("DELETE", "policies/V/hasty", nil)
		here.must("DELETE", "policies/V/full", nil)
		here.awaitReady("from", 0)
		expect(t, here.consume("to"), 1, 1)
	}
}

func TestAChangeOfAnUpstreamSparesWhatABrokenConnectionStillHolds(t *testing.T) {
	here, there := fromLepus(t)
	here.exchange("fed", "fanout")
	here.bound("q", "fed", "")
	// A client stands in for that connection.
	queue := here.queueAt(there)
	there.send("", there.queue(queue, nil), numbered(1, 3)...)
	broken := there.channel()
	held, err := broken.Consume(queue, "", false, false, false, false, nil)
	check(t, err)
	expect(t, held, 1, 3)
	here.follow(there, object{"expires": 600_000})
	here.awaitRunning("federation-links/V")
	check(t, broken.Close())
	expectAll(t, here.consume("q"), 3)
}

const expires = 4000

// outlast returns once a queue that is unused from now on would have expired.
func outlast(t *testing.T, s *site) {
	s.queue("witness", amqp.Table{"x-expires": expires + 100})
	eventually(t, "whether an unused queue has expired", func() bool {
		status, _ := s.request("GET", "queues/V/witness", nil)
		return status == http.StatusNotFound
	}, true)
}

func TestAnUpstreamsQueueDoesNotExpireWhileTheDestinationRefuses(t *testing.T) {
	// One delivery leaves the link reading, so it hears of each timeout.
	outlastRefusals(t, 20, 1, func(here, _ *site) {
		eventually(t, "whether it has failed often", func() bool {
			failures, _ := here.link("federation-links/V")["failures"].(float64)
			return failures > 6
		}, true)
	})
}

func TestAnUpstreamsQueueDoesNotExpireBehindUnreadDeliveries(t *testing.T) {
	outlastRefusals(t, 500, 10, func(here, there *site) {
		eventually(t, "its consumers", func() int { return there.inspect(here.queueAt(there)).Consumers }, 0)
	})
}

// outlastRefusals has a federated exchange refuse some messages, from before timedOut returns until a queue would have expired.
func outlastRefusals(t *testing.T, timeout, count int, timedOut func(here, there *site)) {
	onlyLepus(t)
	here, there := newLepus(t), newOther(t)
	here.exchange("fed", "fanout")
	here.bound("q", "fed", "")
	there.must("PUT", "policies/V/hasty", object{"pattern": "^federation", "apply-to": "queues", "definition": object{"consumer-timeout": timeout}})
	here.must("PUT", "policies/V/full", object{"pattern": "^q$", "definition": object{"max-length": 0, "overflow": "reject-publish"}})
	here.follow(there, object{"expires": expires})
	here.awaitRunning("federation-links/V")
	for _, m := range numbered(1, count) {
		there.send("fed", "", m)
	}
	timedOut(here, there)
	outlast(t, there)
	there.must("DELETE", "policies/V/hasty", nil)
	here.must("DELETE", "policies/V/full", nil)
	expectAll(t, here.consume("q"), count)
}

func TestAShovelsQueueDoesNotExpireWhileTheDestinationIsDown(t *testing.T) {
	t.Parallel()
	here, absent := newOther(t), start(t, configOf(t, nil))
	runner, there := newLepus(t), siteOf(t, absent)
	check(t, absent.Close())
	here.exchange("from", "fanout")
	runner.shovel(joined(object{"src-uri": here.uri(), "src-exchange": "from", "src-queue-args": object{"x-expires": expires}}, there.at("dest", "amqp091", "to")))
	runner.awaitError("shovels/V", "refused")
	here.send("from", "", numbered(1, 3)...)
	outlast(t, here)
	there = newLepus(t, settings{"listeners.tcp.default": there.address})
	expect(t, there.consume(there.queue("to", nil)), 1, 3)
}

func TestAShovelsQueueDoesNotExpireOnceTheDestinationHasGone(t *testing.T) {
	onlyLepus(t)
	here, leaving := newOther(t), start(t, configOf(t, nil))
	runner, there := newLepus(t), siteOf(t, leaving)
	here.exchange("from", "fanout")
	here.must("PUT", "policies/V/hasty", object{"pattern": "^shovel", "apply-to": "queues", "definition": object{"consumer-timeout": 500}})
	runner.shovel(joined(object{"src-uri": here.uri(), "src-exchange": "from", "src-queue-args": object{"x-expires": expires}}, there.at("dest", "amqp091", "to")))
	runner.awaitRunning("shovels/V")
	check(t, leaving.Close())
	runner.awaitError("shovels/V", "refused")
	for _, m := range numbered(1, 10) {
		here.send("from", "", m)
	}
	tap, _ := here.list("queues/V")[0]["name"].(string)
	eventually(t, "its consumers", func() int { return here.inspect(tap).Consumers }, 0)
	here.send("from", "", numbered(11, 20)...)
	outlast(t, here)
	here.must("DELETE", "policies/V/hasty", nil)
	there = newLepus(t, settings{"listeners.tcp.default": there.address})
	expectAll(t, there.consume(there.queue("to", nil)), 20)
}

func TestAStandInDoesNotExpireWhileItsLinkIsStuck(t *testing.T) {
	t.Parallel()
	here, there := newLepus(t, settings{"max_message_size": "2000"}), newOther(t)
	here.exchange("fed", "fanout")
	here.bound("q", "fed", "")
	queue := there.queue(here.queueAt(there), nil)
	there.send("", queue, amqp.Publishing{Body: make([]byte, 3000)})
	here.follow(there, object{"expires": expires, "reconnect-delay": 600})
	here.awaitError("federation-links/V", "max_message_size")
	there.send("fed", "", numbered(1, 3)...)
	outlast(t, there)
	_, err := there.QueuePurge(queue, false)
	check(t, err)
	expect(t, here.consume("q"), 1, 3)
}

func TestAQuorumQueueDoesNotExpireWhileTheDestinationIsDown(t *testing.T) {
	t.Parallel()
	here, absent := newOther(t), start(t, configOf(t, nil))
	runner, there := newLepus(t), siteOf(t, absent)
	check(t, absent.Close())
	here.exchange("a+b/c", "fanout")
	// One delivery that came back would be dropped.
	args := object{"x-expires": expires, "x-queue-type": "quorum", "x-delivery-limit": 0}
	runner.shovel(joined(object{"src-uri": here.uri(), "src-exchange": "a+b/c", "src-queue-args": args}, there.at("dest", "amqp091", "to")))
	runner.awaitError("shovels/V", "refused")
	here.send("a+b/c", "", numbered(1, 3)...)
	// RabbitMQ looks at a quorum queue's lease only now and then.
	here.queue("slow witness", amqp.Table{"x-expires": 2 * expires, "x-queue-type": "quorum"})
	here.ownQueues(2)
	here.ownQueues(1)
	there = newLepus(t, settings{"listeners.tcp.default": there.address})
	expect(t, there.consume(there.queue("to", nil)), 1, 3)
}
