package links

import (
	"strings"
	"testing"
)

// ownQueues waits until the site has that many queues, and returns their names.
func (s *site) ownQueues(want int) (names []string) {
	s.t.Helper()
	eventually(s.t, "the queues", func() int {
		names = nil
		for _, q := range s.list("queues/V") {
			names = append(names, q["name"].(string))
		}
		return len(names)
	}, want)
	return names
}

func TestAShovelThatMayNotNameItsQueueMissesNothingWhileItIsAway(t *testing.T) {
	t.Parallel()
	config := configOf(t)
	config.DataDir = t.TempDir()
	b, there := start(t, config), newOther(t).neighbour()
	here, user := siteOf(t, b), there.vhost
	there.must("PUT", "vhosts/V", object{"default_queue_type": "quorum"})
	there.addUser(user, `^amq\.`, "")
	t.Cleanup(func() { there.request("DELETE", "users/"+user, nil) })
	here.shovel(object{
		"src-uri": strings.Replace(there.uri(), "guest:guest", user+":"+user, 1), "src-exchange": "amq.fanout",
		"dest-uri": "amqp://", "dest-queue": here.queue("to", nil),
	})
	there.awaitBindings("amq.fanout", 1)

	// A queue that has gone is made again.
	first := there.ownQueues(1)[0]
	there.must("DELETE", "queues/V/"+first, nil)
	there.awaitBindings("amq.fanout", 1)
	second := there.ownQueues(1)[0]
	equal(t, "whether the source has named a new queue", strings.HasPrefix(second, "amq.gen-") && second != first, true)

	check(t, b.Close())
	there.awaitConsumers(second, 0)
	there.send("amq.fanout", "", numbered(1, 5)...)
	there.addUser(user, ".*", "")
	here = siteOf(t, start(t, config))
	expect(t, here.consume("to"), 1, 5)
	equal(t, "the queues", there.ownQueues(1), []string{second})

	here.must("DELETE", "parameters/shovel/V/s", nil)
	there.ownQueues(0)
}
