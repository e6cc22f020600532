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
	here.shovel(object{
		"src-uri": there.restricted(), "src-exchange": "amq.fanout",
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

// restricted returns the URI of a user who may declare only queues that the broker names.
func (s *site) restricted() string {
	user := s.vhost
	s.addUser(user, `^amq\.`, "")
	s.t.Cleanup(func() { s.request("DELETE", "users/"+user, nil) })
	return strings.Replace(s.uri(), "guest:guest", user+":"+user, 1)
}

func TestAShovelFindsItsUnnamedQueueAtTheSourcesNewAddress(t *testing.T) {
	t.Parallel()
	here, there := newLepus(t), newOther(t).neighbour()
	uri, old := there.restricted(), newCable(t, there.address)
	keys := object{
		"src-uri": strings.Replace(uri, there.address, old.Addr().String(), 1), "src-exchange": "amq.fanout",
		"dest-uri": "amqp://", "dest-queue": here.queue("to", nil),
	}
	here.shovel(keys)
	there.awaitBindings("amq.fanout", 1)
	queue := there.ownQueues(1)[0]
	there.awaitConsumers(queue, 1)
	check(t, old.Close())
	old.cut()
	there.awaitConsumers(queue, 0)
	there.send("amq.fanout", "", numbered(1, 5)...)
	keys["src-uri"] = uri
	here.shovel(keys)
	expect(t, here.consume("to"), 1, 5)
	here.must("DELETE", "parameters/shovel/V/s", nil)
	there.ownQueues(0)
}
