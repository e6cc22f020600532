package loop

import (
	"cmp"
	"errors"
	"math/bits"
	"slices"
	"time"
)

// Each connection's buffers are bounded, and so are those of a loop's connections together. Once they
// have a quarter of its share the loop is tight, and reads and delivers only a little to each. Past
// its share it closes connections: first those that have not logged in, then those that are longest idle.

const (
	// tightBytes is that little.
	tightBytes = 16 << 10
	// handshakeBytes is about the most that a TLS handshake takes, and sealingBytes what is left after it.
	handshakeBytes, sealingBytes = 128 << 10, 16 << 10
)

var errShed = errors.New("the buffers of all connections together have too much memory")

// Admit says that the client has logged in.
func (c *Conn) Admit() { c.admitted = true }

// weigh brings the loop's count up to date with the connection's buffers.
func (c *Conn) weigh() {
	bytes := cap(c.kept) + cap(c.output.own)
	if c.records != nil {
		if bytes += cap(c.records.sealed.own); !c.admitted {
			bytes += sealingBytes
		}
	}
	if c.web != nil {
		bytes += cap(c.web.framed.own)
	}
	if c.closed {
		bytes = 0
	}
	c.loop.heldBytes += bytes - c.heldBytes
	c.heldBytes, c.weighedAt = bytes, c.loop.shard.Now()
}

func (l *loop) isTight() bool { return l.heldBytes > l.mostHeldBytes/4 }

// shed may end any connection, so none may be in the midst of a call.
func (l *loop) shed() {
	var holders []*Conn
	for _, s := range l.sources {
		if c, ok := s.(*Conn); ok && c.heldBytes > 0 {
			holders = append(holders, c)
		}
	}
	slices.SortFunc(holders, func(a, b *Conn) int {
		if a.admitted == b.admitted {
			return cmp.Compare(a.weighedAt, b.weighedAt)
		} else if a.admitted {
			return 1
		}
		return -1
	})
	closed := 0
	for ; closed < len(holders) && l.heldBytes > l.mostHeldBytes/8*7; closed++ {
		holders[closed].finish(errShed)
	}
	const what = "connections are closed"
	if l.mayWarn(what) {
		l.group.log.Warn(what, "count", closed, "cause", errShed)
	}
}

// A bufferPool lends buffers to the connections that have something in flight,
// so that the idle ones need none. It keeps at most pooledBytes.
type bufferPool struct {
	bySize [bits.UintSize][][]byte // by the logarithm of their capacity, rounded down
	bytes  int
	wanted uint // has a bit for each size that was asked for since the last trim
}

const (
	pooledBytes    = 8 << 20
	smallestBuffer = 512
	// A pool of more than restingBytes is trimmed that often.
	restingBytes, trimInterval = 64 << 10, 5 * time.Second
)

func (p *bufferPool) get(capacity int) []byte {
	class := bits.Len(uint(max(capacity, smallestBuffer) - 1))
	spare := p.bySize[class]
	p.wanted |= 1 << class
	if len(spare) == 0 {
		return make([]byte, 0, 1<<class)
	}
	b := spare[len(spare)-1]
	spare[len(spare)-1] = nil
	p.bySize[class], p.bytes = spare[:len(spare)-1], p.bytes-cap(b)
	return b
}

func (p *bufferPool) put(b []byte) {
	if cap(b) < smallestBuffer || cap(b) > pooledBytes {
		return
	}
	if p.bytes+cap(b) > pooledBytes {
		// Start afresh, or sizes that are no longer wanted would keep out those that are.
		*p = bufferPool{}
	}
	class := bits.Len(uint(cap(b))) - 1
	p.bySize[class], p.bytes = append(p.bySize[class], b[:0]), p.bytes+cap(b)
}

// trim drops the sizes that nobody has wanted lately.
func (p *bufferPool) trim() {
	for class, spare := range p.bySize {
		if p.wanted&(1<<class) == 0 {
			for _, b := range spare {
				p.bytes -= cap(b)
			}
			p.bySize[class] = nil
		}
	}
	p.wanted = 0
}

// tendBuffers is called between the calls to connections.
func (l *loop) tendBuffers() {
	if l.heldBytes > l.mostHeldBytes {
		l.shed()
	}
	if l.buffers.bytes > restingBytes && !l.trimming.Pending() {
		l.shard.After(&l.trimming, trimInterval)
	}
}
