package mqtt

import (
	"log/slog"
	"math"
	"math/rand/v2"

	"github.com/lepusmq/lepus/engine/clock"
	"github.com/lepusmq/lepus/engine/meta"
)

// reviewsInTurn is how many sessions the keeper looks at between two turns of its loop.
const reviewsInTurn = 128

// The keeper publishes the delayed wills of sessions that have no connection, and ends those that expire. It works on one loop.
type keeper struct {
	station *station
	log     *slog.Logger
	timers  map[clientKey]*clock.Timer
	outlook outlook
}

func (k *keeper) start(st *station, log *slog.Logger) {
	k.station, k.log, k.timers = st, log, map[clientKey]*clock.Timer{}
	keys := k.sessions()
	st.shard.Post(func() {
		if st.engine.State.Clustered() {
			k.outlook.timer.Fire = k.lookOut
			k.lookOut()
		}
		k.reviewAll(keys, func(clientKey) bool { return true })
	})
}

func (k *keeper) sessions() (keys []clientKey) {
	for _, v := range k.station.shard.State().VHosts() {
		for _, client := range v.Clients() {
			keys = append(keys, clientKey{v.Name, client.ID})
		}
	}
	return keys
}

func (k *keeper) reviewAll(keys []clientKey, wanted func(clientKey) bool) {
	var next func()
	next = func() {
		n := min(len(keys), reviewsInTurn)
		for _, key := range keys[:n] {
			if wanted(key) {
				k.review(key)
			}
		}
		if keys = keys[n:]; len(keys) > 0 {
			k.station.shard.Post(next)
		}
	}
	next()
}

// watch tells the keeper, from any goroutine, that a connection has left a session's seat.
func (k *keeper) watch(key clientKey) { k.station.shard.Post(func() { k.review(key) }) }

func (k *keeper) review(key clientKey) {
	st := k.station
	if timer := k.timers[key]; timer != nil {
		st.shard.Stop(timer)
		delete(k.timers, key)
	}
	v := st.shard.State().VHost(key.vhost)
	if v == nil || !st.seats.join(key, nil) {
		return
	}
	k.askAround(v, key, func(heard rumour) {
		if heard == unattended {
			k.reviewSeated(v, key)
			return
		}
		// The keeper of a node that has the client's connection hears when that ends.
		if st.seats.leave(key, nil); heard == unsure {
			k.reviewAgain(key)
		}
	})
}

func (k *keeper) reviewAgain(key clientKey) {
	k.reviewAt(key, k.station.shard.Now()+int64(askAgain+rand.N(askAgain)))
}

func (k *keeper) reviewAt(key clientKey, due int64) {
	if k.timers[key] == nil {
		k.timers[key] = &clock.Timer{Fire: func() { k.review(key) }}
	}
	k.station.shard.By(k.timers[key], due)
}

func (k *keeper) reviewSeated(v *meta.VHost, key clientKey) {
	st := k.station
	se := st.shard.OpenUnattended(v)
	st.review(se, key, false, func(r *record, err error) {
		se.Close(func() {})
		if st.seats.leave(key, nil); err != nil {
			k.log.Warn("cannot review an MQTT session", "vhost", key.vhost, "error", err)
			if meta.Refused(err, meta.Failed) && st.engine.State.Clustered() {
				k.reviewAgain(key)
			}
		} else if r != nil && r.due() != math.MaxInt64 {
			k.reviewAt(key, r.due())
		}
	})
}
