package httpapi

import (
	"maps"
	"time"

	"github.com/lepusmq/lepus/engine/meta"
)

const sampleInterval = 5 * time.Second

// While no client does anything, the sampler passes over the queues once for each
// queuesPerRest of them, so that an idle broker costs the same however many it has.
// What only expiry or an operator changes then reaches the history that much later.
const queuesPerRest = 1500

// A sampler makes the server's histories. One goroutine at a time uses it.
type sampler struct {
	*Server
	// clients are the totals, without those of queues, at the latest sample.
	clients totals
	// rests is how many more samples may pass over the queues.
	rests int
}

func (s *sampler) run() {
	ticker := time.NewTicker(sampleInterval)
	defer ticker.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
		}
		if s.sample() != nil { // the engine has stopped
			return
		}
	}
}

func (s *sampler) sample() error {
	vhosts := s.Engine.State.VHosts()
	now, err := s.surveyClients(vhosts, allNodes)
	if err != nil {
		return err
	}
	// The monotonic clock keeps the points in order when the wall clock is set back.
	r := s.latest.Load().record(s.started.UnixMilli() + time.Since(s.started).Milliseconds())
	if clients := now.total(); clients == s.clients && s.rests > 0 {
		s.rests--
		maps.Copy(r.next.series, r.before.series)
	} else {
		if err := s.addQueues(now, vhosts); err != nil {
			return err
		}
		if r.addTopology(now, vhosts); r.changed == 0 {
			s.rests = len(now.queues) / queuesPerRest
		} else {
			s.rests = 0
		}
		s.clients = clients
	}
	connections := now.everyConnection()
	for i := range connections {
		c := &connections[i]
		r.add(c.ID, readOctets(c), basicRetention)
		for j := range c.Channels {
			r.add(channelKey{c.ID, c.Channels[j].Number}, readTraffic(&c.Channels[j].Traffic), basicRetention)
		}
	}
	r.changed = 0 // no crowd shortens the node's past
	r.add(nil, s.readResources(), globalRetention)
	r.add(nil, readChurn(&now.Census), globalRetention)
	for i, core := range now.cores {
		r.add(i, read(coreLoad, uint64(core.cpuTime), core.throughput.Received, core.throughput.Delivered), crowdedRetention)
	}
	s.latest.Store(r.next)
	return nil
}

func (r *recorder) addTopology(now *survey, vhosts []*meta.VHost) {
	for _, v := range vhosts {
		sum := now.vhosts[v.Name]
		r.add(v, readLengths(sum.ready, sum.unacknowledged), globalRetention)
		r.add(v, readTraffic(&sum.Traffic), globalRetention)
	}
	for _, q := range now.queues {
		r.add(q.Queue, readLengths(q.stats.Ready, q.stats.Unacknowledged), basicRetention)
		r.add(q.Queue, readQueueTraffic(&q.stats.Stats), basicRetention)
	}
	for _, v := range vhosts {
		for _, x := range v.Exchanges() {
			r.add(x, readExchangeTraffic(x), basicRetention)
		}
	}
}
