package queue

import "github.com/lepusmq/lepus/engine/store"

const (
	loadsAtOnce = 8
	// leastLoadedBytes keeps reads efficient in little memory.
	leastLoadedBytes = 4 << 20
)

// loadedBytes bounds what a core's loads under way bring, and again what its cursors have read ahead.
func (c *Core) loadedBytes() int { return max(c.memory.HeldBytes/2, leastLoadedBytes) }

type awaitedLoad struct {
	bytes int // a guess, since a message comes whole
	start func()
}

// load asks the store for items when it is the load's turn, if it is still
// wanted then. Either way it calls then.
func (q *Queue) load(load *store.Load, wanted func() bool, then func()) {
	c, bytes := q.core, max(load.Bytes, int(q.bodyBytes)/max(q.count, 1))
	c.awaitingLoad.Push(awaitedLoad{bytes, func() {
		if !wanted() {
			then()
			return
		}
		c.loads, c.loadingBytes = c.loads+1, c.loadingBytes+bytes
		c.disk.Load(load, func() {
			c.loads, c.loadingBytes = c.loads-1, c.loadingBytes-bytes
			then()
			c.startLoads()
		})
	}})
	c.startLoads()
}

func (c *Core) startLoads() {
	for c.awaitingLoad.Len() > 0 {
		if c.loads == loadsAtOnce || c.loads > 0 && c.loadingBytes+c.awaitingLoad.At(0).bytes > c.loadedBytes() {
			return
		}
		c.awaitingLoad.Pop().start()
	}
}

func (c *Core) entryOf(item *store.Item) (Entry, error) {
	m, err := c.host.Load(&item.Message)
	if err != nil {
		return Entry{}, err
	}
	e := Entry{Message: m, Size: uint32(m.Size()), BodySize: uint32(len(m.Body())), Home: uint8(m.Home())}
	if e.seq, e.time = item.Seq, item.Time; item.Durable {
		e.Flags = Persistent
	}
	return e, nil
}
