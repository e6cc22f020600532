package stomp

import (
	"bytes"
	"cmp"

	"github.com/lepusmq/lepus/codec/stomp"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/netio/front"
)

// A transaction holds back messages and acknowledgements. Its messages are routed when it commits.
type transaction struct {
	sends    []heldSend
	outcomes []front.Staged
	bytes    int
}

type heldSend struct {
	message message.Ref
	outlet  front.Outlet
	receipt []byte
}

// heldBytes is what a transaction takes for itself, and for each message.
const heldBytes = 128

// transactionOf returns the transaction that the frame names, or nil if it names none.
func (c *connection) transactionOf() (*transaction, error) {
	name, ok := c.head.Get(stomp.Transaction)
	if !ok {
		return nil, nil
	}
	if tx := c.transactions[string(name)]; tx != nil {
		return tx, nil
	}
	return nil, stomp.Errorf("Bad transaction", "Invalid transaction identifier: %q\n", name)
}

// readTransaction is transactionOf for a frame that must name one.
func (c *connection) readTransaction() (name string, tx *transaction, err error) {
	if !c.head.Has(stomp.Transaction) {
		return "", nil, stomp.Errorf("Missing transaction", "%q must include a 'transaction' header\n", c.head.Command)
	}
	tx, err = c.transactionOf()
	return c.head.Text(stomp.Transaction, ""), tx, err
}

func (c *connection) begin() error {
	name, tx, err := c.readTransaction()
	switch {
	case !c.head.Has(stomp.Transaction):
		return err
	case tx != nil:
		return stomp.Errorf("Bad transaction", "Transaction %q has begun already\n", name)
	case c.transactions == nil:
		c.transactions = map[string]*transaction{}
	}
	tx = new(transaction)
	c.transactions[name] = tx
	if err = c.charge(tx, len(name)); err == nil {
		c.answer(c.receiptID(), false)
	}
	return err
}

func (c *connection) charge(tx *transaction, bytes int) error {
	tx.bytes += bytes + heldBytes
	c.heldBytes += bytes + heldBytes
	return c.CheckUncommitted(c.heldBytes)
}

func (c *connection) hold(tx *transaction, m message.Ref) error {
	in := &c.incoming
	tx.sends = append(tx.sends, heldSend{m, in.outlet.Fork(), bytes.Clone(in.receipt)})
	return c.charge(tx, m.Size()+len(in.receipt))
}

func (c *connection) commit() error {
	name, tx, err := c.readTransaction()
	if err == nil {
		c.forget(name)
		c.commitNow(tx, bytes.Clone(c.receiptID()))
	}
	return err
}

func (c *connection) forget(name string) *transaction {
	tx := c.transactions[name]
	delete(c.transactions, name)
	c.heldBytes -= tx.bytes
	return tx
}

// commitNow carries out a transaction, and gives its receipts once all of it that is logged is durable.
func (c *connection) commitNow(tx *transaction, receipt []byte) {
	p := &c.publishing
	if p.committer == nil {
		p.committer = c.Session.NewPublisher()
	}
	var unrouted error
	p.committer.Commit(func() {
		for _, send := range tx.sends {
			if queues, err := c.route(&send.outlet, send.message); err != nil {
				unrouted = cmp.Or(unrouted, err)
			} else {
				send.outlet.Tally()
				p.committer.Publish(send.message, queues)
			}
		}
		front.Commit(tx.outcomes, c.settle)
	}, func(taken bool, err error) {
		if err = cmp.Or(unrouted, err); err != nil {
			c.fail(err, receipt)
			return
		}
		for _, send := range tx.sends {
			c.answer(send.receipt, !taken)
		}
		c.answer(receipt, !taken)
	})
}

func (c *connection) abort() error {
	name, _, err := c.readTransaction()
	if err == nil {
		c.rollBack(name)
		c.answer(c.receiptID(), false)
	}
	return err
}

func (c *connection) rollBack(name string) {
	tx := c.forget(name)
	for _, send := range tx.sends {
		c.Shard.Release(send.message)
	}
	front.RollBack(tx.outcomes, c.settle)
}
