package loop

// In a fan-out, many connections have nearly the same output. Each is written in its turn
// from one buffer, which is touched up for it. Only what the kernel leaves is copied.

// A Lender has a connection's whole output.
type Lender interface {
	// Lend returns the output that has been promised. It stays as it is until the loop calls any handler again.
	Lend() []byte
}

// MayPromise reports whether there is no output but what has been promised.
func (c *Conn) MayPromise() bool { return c.output.own == nil && c.output.shared == 0 }

// Promise adds so many bytes to those that the connection's lender has. It is asked
// for them all together, before there is other output and before the turn ends.
func (c *Conn) Promise(size int, from Lender) {
	c.output.lender, c.output.promised = from, c.output.promised+size
	c.WantFlush()
	c.flushIfLarge()
}

// borrow makes what has been promised the output's own bytes, until [output.giveBack].
func (o *output) borrow() {
	if o.promised > 0 {
		o.own, o.borrowed, o.lender, o.promised = o.lender.Lend(), true, nil, 0
	}
}

// giveBack copies what is borrowed and unwritten.
func (o *output) giveBack(l *loop) {
	if o.borrowed {
		o.grow(l, 0, 0)
	}
}

// redeem copies what has been promised.
func (o *output) redeem(l *loop) {
	o.borrow()
	o.giveBack(l)
}

// dropOwn lets go of the buffer.
func (o *output) dropOwn(l *loop) {
	if !o.borrowed {
		l.buffers.put(o.own)
	}
	o.own, o.borrowed = nil, false
}
