package links

import (
	"fmt"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus/test/clustertest"
)

func TestEachLinkOfAClusterRunsOnOneNodeAndMovesOffOneThatHasGone(t *testing.T) {
	onlyLepus(t)
	const shovels = 8
	nodes, there := clustertest.Start(t, 3, settings{"cluster.link_timeout": "1000"}), newLepus(t)
	here, quorum := siteOf(t, nodes[0].Broker), amqp.Table{"x-queue-type": "quorum"}
	here.exchange("fed", "fanout")
	check(t, here.QueueBind(here.queue("to", quorum), "", "fed", false, nil))
	here.follow(there, object{})
	for i := range shovels {
		here.set("shovel", fmt.Sprint(i), object{"src-uri": there.uri(), "src-queue": there.queue(fmt.Sprint(i), nil), "dest-uri": "amqp://", "dest-queue": "to"})
	}
	there.awaitBindings("fed", 1)
	sent := 0
	flow := func() {
		for i := range shovels {
			there.awaitConsumers(fmt.Sprint(i), 1)
			there.send("", fmt.Sprint(i), numbered(sent+1, sent+10)...)
			sent += 10
		}
		there.send("fed", "", numbered(sent+1, sent+10)...)
		sent += 10
	}
	flow()
	var runner any
	eventually(t, "the links", func() int {
		all := append(here.list("federation-links"), here.list("shovels")...)
		if len(all) > 0 {
			runner = all[0]["node"]
		}
		return len(all)
	}, shovels+1)

	gone := slices.IndexFunc(nodes, func(n *clustertest.Node) bool { return n.Name == runner })
	nodes[gone].Stop()
	here = siteOf(t, nodes[(gone+1)%3].Broker)
	flow()
	expectAll(t, here.consume("to"), sent)
	eventually(t, "the links", func() int { return len(here.list("federation-links")) + len(here.list("shovels")) }, shovels+1)
}
