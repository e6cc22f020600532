package amqp091

import (
	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/front"
)

// A transaction holds back a channel's publishes and acknowledgements. Messages
// are routed as they come, as in RabbitMQ.
type transaction struct {
	publishes []heldPublish
	queues    []*meta.Queue // those of all the publishes, end to end
	bytes     int
	outcomes  []front.Staged
}

type heldPublish struct {
	message  message.Ref
	queues   int
	returned bool
}

// heldPublishBytes is what a transaction takes for a message, and for each of its queues.
const heldPublishBytes = 24

func (ch *channel) transact(method wire091.Method, args *wire091.Reader) error {
	switch err := args.Done(); {
	case err != nil:
		return err
	case method == wire091.TxSelect && ch.confirms:
		return exceptionf(wire091.PreconditionFailed, "cannot switch from confirm to tx mode")
	case method == wire091.TxSelect:
		if ch.tx == nil {
			ch.tx = new(transaction)
		}
	case ch.tx == nil:
		return exceptionf(wire091.PreconditionFailed, "channel is not transactional")
	case method == wire091.TxRollback:
		ch.rollBack()
	default:
		ch.commit()
		return nil
	}
	ch.send(ch.reply(method + 1))
	return nil
}

func (ch *channel) holdPublish(m message.Ref, queues []*meta.Queue, returned bool) error {
	tx, bytes := ch.tx, m.Size()+heldPublishBytes*(1+len(queues))
	tx.publishes, tx.queues = append(tx.publishes, heldPublish{m, len(queues), returned}), append(tx.queues, queues...)
	tx.bytes += bytes
	ch.uncommittedBytes += bytes
	return ch.CheckUncommitted(ch.uncommittedBytes)
}

func (ch *channel) commit() {
	tx := ch.tx
	ch.ensurePublisher().Commit(func() {
		queues := tx.queues
		for _, p := range tx.publishes {
			if p.returned {
				ch.sendReturn(p.message)
			}
			ch.publisher.Publish(p.message, queues[:p.queues])
			queues = queues[p.queues:]
		}
		front.Commit(tx.outcomes, ch.settle)
		ch.endTransaction()
	}, func(taken bool, err error) {
		if err == nil && !taken {
			err = exceptionf(wire091.PreconditionFailed, "partial tx completion")
		}
		ch.answer(wire091.TxCommit, wire091.TxCommitOK, false)(err)
	})
}

func (ch *channel) rollBack() {
	for _, p := range ch.tx.publishes {
		ch.Shard.Release(p.message)
	}
	front.RollBack(ch.tx.outcomes, ch.settle)
	ch.endTransaction()
}

// keptPublishes is the largest transaction whose room is kept for the next.
const keptPublishes = 4096

func (ch *channel) endTransaction() {
	tx := ch.tx
	ch.uncommittedBytes -= tx.bytes
	clear(tx.queues)
	if *tx = (transaction{publishes: tx.publishes[:0], queues: tx.queues[:0], outcomes: tx.outcomes[:0]}); cap(tx.queues)+cap(tx.publishes)+cap(tx.outcomes) > 3*keptPublishes {
		*tx = transaction{}
	}
}
