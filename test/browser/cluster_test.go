//go:build browser

package browser

import (
	"fmt"
	"testing"

	"github.com/lepusmq/lepus/test/clustertest"
)

func TestAClusterShowsItsNodesAndAQueuesMembers(t *testing.T) {
	nodes := clustertest.Start(t, 3)
	first := broker{nodes[0].Broker, t}
	first.define(object{"queues": []object{{"name": "orders", "durable": true, "arguments": object{"x-queue-type": "quorum"}}}})
	first.publish("orders", "one")
	p := broker{nodes[1].Broker, t}.console().logIn("guest", "guest")
	says := func(pattern string) {
		t.Helper()
		p.expect(fmt.Sprintf("/%s/s.test(document.querySelector('main').innerText)", pattern))
	}

	says(`n0@test, up .*n1@test, up .*n2@test, up `)
	p.open("queues")
	says(`Node.*orders.*n\d@test`)
	p.open("queues/%2F/orders")
	says(`n\d@test: leader`)
	says(`(n\d@test: (leader|follower)(?!,).*){3}`)

	nodes[2].Stop()
	says(`n2@test: unreachable`)
	says(`n[01]@test: leader`)
	first.publish("orders", "two")
	says(`n2@test: unreachable, \d+ entr(y|ies) behind`)
	p.see(ready, "2")
	p.open("")
	p.see("[role=alert] p", "n2@test cannot be reached.")
}
