package mqtt

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"github.com/lepusmq/lepus/engine/clock"
	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
)

// In a cluster each node has its own seats. Whoever takes one then asks the other nodes about theirs.

const (
	// leavingTime bounds the wait for a connection on another node to save its session and go.
	leavingTime, leavingPoll = 5 * time.Second, time.Millisecond
	// askAgain is the least time until a keeper that was left unsure has another try.
	askAgain = 2 * time.Second
	// goneTime is how long a node is down before its connections count as ended, as for its exclusive queues. It is looked for that often meanwhile.
	goneTime, lookouts = 3 * time.Second, 6

	clearSeat   shard.Procedure[seatName, bool]       = "mqtt takeover"
	inspectSeat shard.Procedure[seatName, seatReport] = "mqtt seat"
)

type seatName struct{ VHost, ID string }

type seatReport struct {
	Connected, Reviewed bool
	Record              []byte
}

func (s *server) answerOthers() {
	clearSeat.Handle(s.engine, func(name seatName) (bool, error) {
		key := clientKey{name.VHost, name.ID}
		evicted := s.seats.line(key)
		for _, c := range evicted {
			s.seats.evict(c, errTakenOver)
		}
		remains := func(c *connection) bool { return slices.Contains(evicted, c) }
		for deadline := time.Now().Add(leavingTime); slices.ContainsFunc(s.seats.line(key), remains) && time.Now().Before(deadline); {
			time.Sleep(leavingPoll)
		}
		return true, nil
	})
	inspectSeat.Handle(s.engine, func(name seatName) (seatReport, error) {
		line := s.seats.line(clientKey{name.VHost, name.ID})
		connected := slices.ContainsFunc(line, func(c *connection) bool { return c != nil })
		return seatReport{connected, len(line) > 0, recordText(s.engine.State.VHost(name.VHost), name.ID)}, nil
	})
}

func (s *seats) line(key clientKey) []*connection {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.lines[key])
}

func recordText(v *meta.VHost, id string) []byte {
	if v != nil {
		if client := v.Client(id); client != nil {
			return client.State
		}
	}
	return nil
}

// clearSeatsElsewhere is a step, after which no node that this one reaches has a connection with the
// client's identifier. If two take it at the same moment on different nodes, both may have to go.
func (c *connection) clearSeatsElsewhere() error {
	if len(c.engine.Neighbours()) == 0 {
		return nil
	}
	c.awaitingSeat = true
	here, engine, name := c.Shard, c.engine, seatName{c.seat.vhost, c.seat.id}
	go func() {
		clearSeat.CallAll(engine, name)
		here.Post(func() {
			if c.awaitingSeat = false; c.phase != finished {
				c.Conn.Resume()
			}
		})
	}()
	return nil
}

// A rumour is what other nodes say of a session.
type rumour uint8

const (
	unattended rumour = iota
	occupied
	// unsure is for when a node is reviewing the session too or has another record of
	// it, when the one that had its connection is silent, or when there is no majority.
	unsure
)

// askAround finds out whether a keeper may take a session to have no connection, and its record to be current.
func (k *keeper) askAround(v *meta.VHost, key clientKey, then func(rumour)) {
	st := k.station
	if len(st.engine.State.Members()) <= 1 || v.Client(key.id) == nil {
		then(unattended)
		return
	}
	go func() {
		reports := inspectSeat.CallAll(st.engine, seatName{key.vhost, key.id})
		st.shard.Post(func() {
			heard := unattended
			if r, _ := readRecord(v, key.id); !k.hasMajority() {
				heard = unsure
			} else if r != nil && r.Left == 0 && r.Node != st.engine.State.Self && !k.isGone(r.Node) {
				if _, answered := reports[r.Node]; !answered {
					heard = unsure
				}
			}
			for _, report := range reports {
				if report.Connected {
					then(occupied)
					return
				} else if report.Reviewed || !bytes.Equal(report.Record, recordText(v, key.id)) {
					heard = unsure
				}
			}
			then(heard)
		})
	}()
}

// An outlook is which nodes a keeper has found its own to be linked to.
type outlook struct {
	timer   clock.Timer
	linked  []link.NodeID
	since   int64
	settled bool // they have stayed the same for goneTime
}

func (k *keeper) hasMajority() bool {
	engine := k.station.engine
	return 2*(len(engine.Neighbours())+1) > len(engine.State.Members())
}

func (k *keeper) isGone(node link.NodeID) bool {
	return k.outlook.settled && !slices.Contains(k.outlook.linked, node) && !k.station.engine.Reaches(node)
}

// lookOut has the first of the nodes that are left take on the sessions of those that are gone.
func (k *keeper) lookOut() {
	st, o := k.station, &k.outlook
	st.shard.After(&o.timer, goneTime/lookouts)
	if linked := slices.Sorted(maps.Keys(st.engine.Neighbours())); o.since == 0 || !slices.Equal(linked, o.linked) {
		o.linked, o.since, o.settled = linked, st.shard.Now(), false
	}
	if o.settled || st.shard.Now()-o.since < int64(goneTime) {
		return
	}
	if o.settled = true; len(o.linked) == 0 || st.engine.State.Self < o.linked[0] {
		k.reviewAll(k.sessions(), func(key clientKey) bool {
			v := st.shard.State().VHost(key.vhost)
			if v == nil {
				return false
			}
			r, _ := readRecord(v, key.id)
			return r != nil && !st.engine.Reaches(r.Node)
		})
	}
}
