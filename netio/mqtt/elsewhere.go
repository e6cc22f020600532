package mqtt

import (
	"bytes"
	"slices"
	"time"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
)

// In a cluster each node has its own seats. Whoever takes one then asks the other nodes about theirs.

const (
	// leavingTime bounds the wait for a connection on another node to save its session and go.
	leavingTime, leavingPoll = 5 * time.Second, time.Millisecond
	// askAgain is the least time until a keeper that was left unsure has another try.
	askAgain = 2 * time.Second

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
	// unsure is for when a node is silent, is reviewing the session too, or has another record of it.
	unsure
)

// askAround finds out whether a keeper may take a session to have no connection, and its record to be current.
func (st *station) askAround(v *meta.VHost, key clientKey, then func(rumour)) {
	others := len(st.engine.State.Members()) - 1
	if others <= 0 || v.Client(key.id) == nil {
		then(unattended)
		return
	}
	go func() {
		reports := inspectSeat.CallAll(st.engine, seatName{key.vhost, key.id})
		st.shard.Post(func() {
			heard := unattended
			if len(reports) < others {
				heard = unsure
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
