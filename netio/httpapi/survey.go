package httpapi

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
)

// A survey is the broker at about one moment.
type survey struct {
	shard.Census // of this node
	scope        scope
	elsewhere    []shard.ConnectionInfo
	queues       []queueInfo // in no order
	vhosts       map[string]*totals
	cores        []coreInfo
}

// A scope says whose connections and queues a survey has. The cores are always this node's.
type scope bool

const (
	thisNode scope = false
	allNodes scope = true
)

// noCore is the core of what is on another node.
const noCore = -1

// A queueInfo is a queue with its figures.
type queueInfo struct {
	*meta.Queue
	stats *shard.Figures
}

// totals are those of a virtual host, a core, or several.
type totals struct {
	shard.Traffic
	ready, unacknowledged                    int
	connections, channels, consumers, queues int
}

func (t *totals) add(other *totals) {
	t.Add(&other.Traffic)
	t.ready += other.ready
	t.unacknowledged += other.unacknowledged
	t.connections += other.connections
	t.channels += other.channels
	t.consumers += other.consumers
	t.queues += other.queues
}

type coreInfo struct {
	totals
	// cpuTime is what the core's thread has used.
	cpuTime      time.Duration
	throughput   shard.Throughput
	messageBytes int
}

// inspect returns the queues of some virtual hosts, in order, with their figures.
func (s *Server) inspect(vhosts []*meta.VHost) ([]queueInfo, error) {
	var queues []*meta.Queue
	for _, v := range vhosts {
		queues = append(queues, v.Queues()...)
	}
	return s.inspectQueues(queues...)
}

func (s *Server) inspectQueues(queues ...*meta.Queue) ([]queueInfo, error) {
	return describeQueues(queues, s.Engine.Figures)
}

func describeQueues(queues []*meta.Queue, measure func([]*meta.Queue) ([]shard.Figures, error)) ([]queueInfo, error) {
	stats, err := measure(queues)
	if err != nil {
		return nil, err
	}
	infos := make([]queueInfo, len(queues))
	for i, q := range queues {
		infos[i] = queueInfo{q, &stats[i]}
	}
	return infos, nil
}

// survey looks at every connection, and at the queues of some virtual hosts. Its totals are of those alone.
func (s *Server) survey(vhosts []*meta.VHost, of scope) (*survey, error) {
	now, err := s.surveyClients(vhosts, of)
	if err != nil {
		return nil, err
	}
	return now, s.addQueues(now, vhosts)
}

func (s *Server) addQueues(now *survey, vhosts []*meta.VHost) (err error) {
	var queues []*meta.Queue
	for _, v := range vhosts {
		queues = v.AppendQueues(queues)
	}
	if now.scope == allNodes {
		now.queues, err = s.inspectQueues(queues...)
	} else {
		now.queues, err = describeQueues(slices.DeleteFunc(queues, func(q *meta.Queue) bool { return !s.Engine.Serves(q) }), s.Engine.OwnFigures)
	}
	for _, q := range now.queues {
		core := q.Shard
		if !s.Engine.Serves(q.Queue) {
			core = noCore
		}
		now.count(q.VHost().Name, core, &totals{queues: 1, ready: q.stats.Ready, unacknowledged: q.stats.Unacknowledged, consumers: q.stats.Consumers})
	}
	return err
}

// surveyClients is a survey without the queues.
func (s *Server) surveyClients(vhosts []*meta.VHost, of scope) (_ *survey, err error) {
	now := &survey{scope: of, vhosts: map[string]*totals{}, cores: make([]coreInfo, s.Engine.Shards)}
	if now.Census, err = s.Engine.Census(); err != nil {
		return nil, err
	}
	for _, v := range vhosts {
		now.vhosts[v.Name] = new(totals)
	}
	now.countClients(&now.Census, func(core int) int { return core })
	if of == allNodes {
		for _, other := range s.Engine.OtherCensuses() {
			now.countClients(&other, func(int) int { return noCore })
			now.elsewhere = append(now.elsewhere, other.Connections...)
		}
	}
	for core := range now.cores {
		var used unix.Timespec
		// Every Linux has this clock, so reading it cannot fail.
		if err := s.Engine.Do(core, func() { _ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &used) }); err != nil {
			return nil, err
		}
		now.cores[core].cpuTime, now.cores[core].throughput = time.Duration(used.Nano()), now.Throughputs[core]
		now.cores[core].messageBytes = now.MessageBytes[core]
	}
	return now, nil
}

func (s *survey) countClients(census *shard.Census, coreOf func(shard int) int) {
	for core, retired := range census.Retired {
		for source, traffic := range retired {
			s.count(source.VHost, coreOf(core), &totals{Traffic: traffic})
		}
	}
	for i := range census.Connections {
		connection := &census.Connections[i]
		own := totals{connections: 1, channels: connection.ChannelCount()}
		for j := range connection.Channels {
			own.Add(&connection.Channels[j].Traffic)
		}
		s.count(connection.VHost, coreOf(connection.Shard), &own)
	}
}

func (s *survey) everyConnection() []shard.ConnectionInfo {
	return append(slices.Clip(s.Connections), s.elsewhere...)
}

func (s *survey) count(vhost string, core int, part *totals) {
	if sum := s.vhosts[vhost]; sum != nil {
		if sum.add(part); core != noCore {
			s.cores[core].add(part)
		}
	}
}

func (s *survey) total() (sum totals) {
	for _, part := range s.vhosts {
		sum.add(part)
	}
	return sum
}
