package bench

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strconv"

	"github.com/lepusmq/lepus/codec/field"
)

// A topology is the exchange and the queues of one run.
type topology struct {
	exchange string // random, so that runs can share a broker
	kind     string
	queues   int
	durable  bool
	feature  feature
}

// Where messages are dead-lettered, they are published to the live queue and end in the dead one.
const (
	deadQueue, deadKey = 0, "dead"
	liveQueue, liveKey = 1, "0"
)

func newTopology(w Workload) topology {
	f := w.feature()
	t := topology{"bench-" + rand.Text()[:6], cmp.Or(f.exchange, w.Exchange), w.Queues, w.Persistent, f}
	if f.death != "" {
		t.queues = 2
	}
	return t
}

func (t topology) queueArgs(i int) field.Table {
	switch {
	case t.feature.death == "":
		return t.feature.queueArgs
	case i == deadQueue:
		return nil
	}
	return slices.Clone(t.feature.queueArgs).
		With("x-dead-letter-exchange", field.String(t.exchange)).With("x-dead-letter-routing-key", field.String(deadKey))
}

func (t topology) queue(i int) string { return t.exchange + "-" + strconv.Itoa(i) }

// hop names the i-th exchange on a message's way. The last is the one to which the queues are bound.
func (t topology) hop(i int) string {
	if i == 0 {
		return t.exchange
	}
	return t.exchange + "-hop-" + strconv.Itoa(i)
}
