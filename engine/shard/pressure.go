package shard

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
)

// Back-pressure comes in two steps. A queue that cannot keep up stalls the
// sessions that publish to it, and nobody else. If memory or the disk runs out
// all the same, an alarm blocks every session that publishes.

// accountingBytes is how far a shard's memory may drift from what the group knows of it.
const accountingBytes = 64 << 10

// The reasons for an alarm, in RabbitMQ's words where it has them.
const (
	// LowOnMemory is the one that is not about the disk.
	LowOnMemory   = "low on memory"
	lowOnDisk     = "low on disk"
	storageFailed = "storage has failed"
)

type usage struct {
	used, mapped int
	copied       int64
}

// A gauge sums up the memory of all shards.
type gauge struct {
	used, mapped  atomic.Int64
	overhead      atomic.Int64
	copied        atomic.Int64 // see [Shard.CopiedBytes]; the overhead includes it
	heldByBlocked atomic.Int64
	diskLow       atomic.Bool

	mu       sync.Mutex // held to change what follows
	pressure atomic.Uint32
	alarm    atomic.Pointer[string]
}

// Report tells the group, from any goroutine, how much memory the process takes
// beside messages and whether free disk space is below its limit. It also takes
// note of the store's trouble.
func (g *Group) Report(overheadBytes int64, diskLow bool) {
	g.gauge.overhead.Store(overheadBytes)
	g.gauge.diskLow.Store(diskLow)
	g.assess()
}

// Memory returns the bytes that count against the watermark, and the watermark.
func (g *Group) Memory() (used, watermark int64) {
	return g.gauge.mapped.Load() + g.gauge.overhead.Load(), g.watermark.Load()
}

// OverheadBytes returns what the process last took beside messages.
func (g *Group) OverheadBytes() int64 { return g.gauge.overhead.Load() }

// CopiedBytes returns the memory, beyond its usual buffers, that the store has or is about to have for
// what it has yet to write, on all shards.
func (s *Shard) CopiedBytes() int64 { return s.group.gauge.copied.Load() }

// SetWatermark moves the watermark, from any goroutine.
func (g *Group) SetWatermark(bytes int64) {
	g.watermark.Store(bytes)
	for _, s := range g.shards {
		s.Post(func() { s.queues.SetHeldBytes(g.heldBytes()) })
	}
	g.assess()
}

// allHeldBytes is the memory for unsettled deliveries, and heldBytes a shard's share of it.
func (g *Group) allHeldBytes() int64 { return max(g.watermark.Load()/4, g.BudgetBytes) }
func (g *Group) heldBytes() int      { return int(g.allHeldBytes()) / g.Shards }

// Alarm returns why publishers are blocked, or nothing.
func (g *Group) Alarm() string {
	if reason := g.gauge.alarm.Load(); reason != nil {
		return *reason
	}
	return ""
}

func (g *Group) measure() (pressure queue.Pressure, alarm string) {
	pressure, alarm = g.measureOwn()
	return pressure, cmp.Or(alarm, g.neighboursAlarm())
}

func (g *Group) measureOwn() (pressure queue.Pressure, alarm string) {
	switch used := g.gauge.used.Load(); {
	case used > 2*g.allHeldBytes():
		pressure = queue.Crammed
	case used > g.BudgetBytes+g.BudgetBytes/4:
		pressure = queue.Overrun
	case used > g.BudgetBytes:
		pressure = queue.OverBudget
	}
	switch {
	case g.Store.Failure() != nil:
		return pressure, storageFailed
	case g.gauge.diskLow.Load() || g.Store.Trouble() != nil:
		return pressure, lowOnDisk
	case g.gauge.mapped.Load()+g.gauge.overhead.Load() >= g.watermark.Load():
		return max(pressure, queue.OverBudget), LowOnMemory
	}
	return pressure, ""
}

// assess gives every shard a turn if pressure or the alarm has changed.
func (g *Group) assess() {
	g.shareAlarm(0)
	if pressure, alarm := g.measure(); uint32(pressure) == g.gauge.pressure.Load() && alarm == g.Alarm() {
		return
	}
	g.gauge.mu.Lock()
	defer g.gauge.mu.Unlock()
	pressure, alarm := g.measure()
	g.gauge.pressure.Store(uint32(pressure))
	switch before := g.Alarm(); alarm {
	case before:
	case "":
		g.gauge.alarm.Store(nil)
		g.Log.Info("publishers are no longer blocked", "cause", before)
	default:
		reason := alarm
		g.gauge.alarm.Store(&reason)
		g.Log.Warn("publishers are blocked", "cause", alarm)
	}
	for _, s := range g.shards {
		s.Post(func() {})
	}
}

// account tells the group of the shard's memory, and the queues of the group's.
func (s *Shard) account() {
	g, now := s.group, usage{s.heap.Used() + s.queues.EntryBytes(), s.heap.Mapped(), s.disk.OversizeBytes()}
	if more := now.copied - s.reported.copied; more != 0 {
		s.reported.copied = now.copied
		if g.gauge.copied.Add(more); more < 0 && g.OnFewerCopies != nil {
			g.OnFewerCopies()
		}
	}
	if drift := now.used - s.reported.used; drift >= accountingBytes || drift <= -accountingBytes || now.mapped != s.reported.mapped {
		g.gauge.used.Add(int64(drift))
		g.gauge.mapped.Add(int64(now.mapped - s.reported.mapped))
		s.reported = now
		g.assess()
	}
	if s.queues.SetPressure(queue.Pressure(g.gauge.pressure.Load())); now.mapped == 0 {
		return
	}
	// Spans that have emptied are kept for a while, unless they are what brings the alarm near.
	interval := trimInterval
	if used, watermark := g.Memory(); used > watermark/4*3 && int64(now.mapped-now.used) > watermark/16 {
		interval = tightTrimInterval
	}
	s.By(&s.trim, s.Now()+int64(interval))
}

func (h *host) IsDiskLow(q *queue.Queue) bool {
	alarms := h.group.Neighbours()
	return h.group.gauge.diskLow.Load() ||
		slices.ContainsFunc(q.Owner.(*meta.Queue).Placement().Members, func(node link.NodeID) bool { return alarms[node] == lowOnDisk })
}

// A stall is why a session has been told to wait.
type stall struct {
	shard   int
	queue   *meta.Queue
	logged  bool
	gateway *gateway // if that is what the messages wait in
}

// holds reports whether the stall's cause is still there. The forwarder of
// letters waits only for the disk: it is what queues that are behind wait for.
func (t stall) holds(se *Session) bool {
	if t.gateway != nil {
		return t.gateway.stalls(se)
	}
	contents := &t.queue.Contents
	return contents.DiskIsBehind(t.logged) || !se.forwards && contents.IsBehind()
}

// checkPace stalls a session whose message has found its queue behind.
func (s *Shard) checkPace(se *Session, t stall) {
	if !t.holds(se) {
		return
	}
	if _, stalled := s.stalls[se]; !stalled {
		if s.stalls == nil {
			s.stalls = map[*Session]stall{}
		}
		s.stalls[se] = t
		s.send(t.shard, &command{op: opStall, party: se})
	}
}

// easePressure lets go of the sessions that need wait no longer.
func (s *Shard) easePressure() {
	if len(s.stalls)+len(s.blocked)+len(s.watchers) == 0 {
		return
	}
	alarmed := s.group.Alarm() != ""
	if alarmed != s.alarmed {
		s.alarmed = alarmed
		for _, notify := range s.watchers {
			notify(alarmed)
		}
	}
	for se, t := range s.stalls {
		// An alarm stops a client at its next publish, tells it why, and lets its acks through.
		if alarmed && !se.forwards || !t.holds(se) {
			delete(s.stalls, se)
			s.send(t.shard, &command{op: opResume, party: se})
		}
	}
	if !alarmed {
		for se := range s.blocked {
			se.unblock()
		}
	}
}

// harmlessBytes of transactions are never what keeps an alarm on, as when an operator has set the watermark to zero.
const harmlessBytes = 1 << 20

// MayPublish reports whether the session may start a message. If not, it is blocked
// until the alarm is over, unless it holds bytes of transactions that would keep
// the alarm from ever ending. It must then give those up.
func (se *Session) MayPublish(heldBytes int) bool {
	return se.shard.group.gauge.alarm.Load() == nil || !se.block(int64(heldBytes))
}

func (se *Session) block(heldBytes int64) bool {
	s, g := se.shard, se.shard.group
	reason := g.Alarm()
	if reason == "" {
		return false
	}
	if held := g.gauge.heldByBlocked.Add(heldBytes); heldBytes > 0 && reason == LowOnMemory && held > max(g.watermark.Load()/4, harmlessBytes) {
		g.gauge.heldByBlocked.Add(-heldBytes)
		return true
	}
	se.heldBytes = heldBytes
	if s.blocked == nil {
		s.blocked = map[*Session]struct{}{}
	}
	s.blocked[se], se.blocked = struct{}{}, true
	se.waits++
	se.client.Blocked(reason)
	return true
}

// WatchAlarm reports whether there is an alarm, and has notify called whenever that
// changes. It is for a protocol that can hold back publishers without pausing its input.
func (se *Session) WatchAlarm(notify func(alarmed bool)) bool {
	s := se.shard
	if len(s.watchers) == 0 {
		s.watchers, s.alarmed = map[*Session]func(bool){}, s.group.Alarm() != ""
	}
	s.watchers[se] = notify
	return s.alarmed
}

// IgnoreAlarm undoes [Session.WatchAlarm], which a session does before it changes shards.
func (se *Session) IgnoreAlarm() { delete(se.shard.watchers, se) }

// IsBlocked reports whether the session waits for an alarm to end.
func (se *Session) IsBlocked() bool { return se.blocked }

func (se *Session) unblock() {
	if !se.blocked {
		return
	}
	delete(se.shard.blocked, se)
	se.shard.group.gauge.heldByBlocked.Add(-se.heldBytes)
	if se.blocked = false; !se.closed {
		se.client.Blocked("")
	}
	se.stopWaiting()
}

// UnfinishedBytes returns the most that one client may hold in messages that have
// reached no queue yet, and so can be neither paged out nor consumed.
func (se *Session) UnfinishedBytes() int { return int(min(se.shard.group.watermark.Load()/4, 1<<30)) }
