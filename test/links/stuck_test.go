package links

import (
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestALinkEndsAtAMessageThatItCannotTakeAndGivesItBackOnce(t *testing.T) {
	t.Parallel()
	here, there := newLepus(t, settings{"max_message_size": "2000"}), newOther(t)
	body := amqp.Publishing{Body: make([]byte, 300_000)}
	for name, c := range map[string]struct {
		protocol string
		message  amqp.Publishing
	}{
		"body": {"amqp091", body}, "body10": {"amqp10", body}, "frame10": {"amqp10", amqp.Publishing{Body: make([]byte, 3000)}},
		"header": {"amqp091", amqp.Publishing{Headers: amqp.Table{"ballast": strings.Repeat("x", 20_000)}}},
	} {
		if name == "header" && !there.isRabbitMQ {
			continue // lepus keeps to a consumer's frame_max
		}
		there.queue(name, amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 1})
		there.send("", name, slices.Concat(numbered(1, 300), []amqp.Publishing{c.message}, numbered(301, 303))...)
		value := joined(there.at("src", c.protocol, name), here.at("dest", "", here.queue(name, nil)))
		if name == "header" {
			value["src-uri"] = there.uri() + "?frame_max=8192"
		}
		here.shovel(value)
		eventually(t, "whether it has ended at "+name, func() [2]any {
			l := here.link("shovels/V")
			return [2]any{l["src_queue"] == name || l["src_address"] == "/queues/"+name, l["retrying"]}
		}, [2]any{true, false})
		here.awaitError("shovels/V", "max_message_size")
		there.awaitReady(name, 4)
		equal(t, "the messages moved", here.inspect(name).Messages, 300)

		_, _, err := there.Get(name, true)
		check(t, err)
		here.must("DELETE", "shovels/vhost/V/s/restart", nil)
		expect(t, here.consume(name), 1, 303)
	}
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
	queue := "federation: fed -> " + here.clusterName()
	if here.vhost != there.vhost {
		queue += ":" + here.vhost + ":fed"
	}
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
