package links

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus/test/clustertest"
)

func TestEachLinkOfAClusterRunsOnOneNodeAndMovesOffOneThatHasGone(t *testing.T) {
	onlyLepus(t)
	const shovels, links = 6, 9
	nodes, there := clustertest.Start(t, 3, settings{"cluster.link_timeout": "2000"}), newLepus(t)
	here, quorum := siteOf(t, nodes[0].Broker), amqp.Table{"x-queue-type": "quorum"}
	here.exchange("fed", "fanout")
	check(t, here.QueueBind(here.queue("to", quorum), "", "fed", false, nil))
	siteOf(t, nodes[1].Broker).queue("fedq", quorum)
	here.follow(there, object{})
	there.await("queues/V/fedq", true)
	// The federated queue's consumer is a shovel, which outlives a node as a client would not.
	here.set("shovel", "consumer", object{"src-uri": "amqp://", "src-queue": "fedq", "dest-uri": "amqp://", "dest-queue": "to"})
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
		there.send("", "fedq", numbered(sent+11, sent+20)...)
		sent += 20
		there.awaitReady("fedq", 0)
	}
	flow()
	var fetcher object
	eventually(t, "the links", func() int {
		if fetcher = here.link("federation-links?queue=fedq"); fetcher == nil {
			return 0
		}
		return len(here.list("federation-links")) + len(here.list("shovels"))
	}, links)

	gone := slices.IndexFunc(nodes, func(n *clustertest.Node) bool { return n.Name == fetcher["node"] })
	here = siteOf(t, nodes[(gone+1)%3].Broker)
	eventually(t, "the answer to a restart through another node", func() int {
		status, _ := here.request("DELETE", fmt.Sprintf("federation-links/vhost/V/%s/%s/restart", fetcher["id"], fetcher["node"]), nil)
		return status
	}, http.StatusNoContent)
	nodes[gone].Stop()
	flow()
	expectAll(t, here.consume("to"), sent)
	eventually(t, "the links", func() int { return len(here.list("federation-links")) + len(here.list("shovels")) }, links)
}
