package lepus

import "testing"

// A stop ends the consumer at once, and then waits a second for a client that does not answer.
func TestNoQueueExpiresWhileAStopWaitsForAClient(t *testing.T) {
	t.Parallel()
	b, guest := overHTTP(t, overTCP(map[string]string{}))
	_, ch := (&rig{b, t.Context()}).channel(t)
	must(t, declareDurable(ch, "q"))
	_, err := ch.Consume("q", "", false, false, false, false, nil)
	must(t, err)
	guest.expect(201, "PUT", "/api/policies/%2F/brief", `{"pattern":"q","definition":{"expires":50}}`)
	connect(t, b)
	must(t, b.Close())
	if len(b.engine.State.DurableQueues()) != 1 {
		t.Error("the queue has expired")
	}
}
