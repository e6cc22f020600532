package amqp091

import (
	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
)

// A transaction holds back a channel's publishes and acknowledgements. Messages
// are routed as they come, as in RabbitMQ.
type transaction struct {
	publishes []heldPublish
	queues    []*meta.Queue // those of all the publishes, end to end
	bytes     int
	outcomes  []heldOutcome
	// stagedUpTo is a tag up to which every receipt has an outcome here.
	stagedUpTo uint64
}

type heldPublish struct {
	message  message.Ref
	queues   int
	returned bool
}

type heldOutcome struct {
	tag     uint64
	outcome queue.Outcome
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
	if ch.uncommittedBytes += bytes; ch.uncommittedBytes > ch.MostUnfinishedBytes() {
		return exceptionf(wire091.PreconditionFailed, "the connection's transactions hold more than %d bytes", ch.MostUnfinishedBytes())
	}
	return nil
}

// stage gives an outcome to the receipt at a position or, if multiple, to all up to it that have none.
func (ch *channel) stage(position int, multiple bool, outcome queue.Outcome) {
	tx, from := ch.tx, position
	if multiple {
		from = ch.unacked.After(tx.stagedUpTo)
		tx.stagedUpTo = max(tx.stagedUpTo, ch.unacked.At(position).Tag)
	}
	for i := from; i <= position; i++ {
		if r := ch.unacked.At(i); r.From != nil && !r.Staged {
			r.Staged, tx.outcomes = true, append(tx.outcomes, heldOutcome{r.Tag, outcome})
		}
	}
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
		for _, o := range tx.outcomes {
			position, _ := ch.unacked.Find(o.tag)
			r := ch.unacked.Take(position)
			if ch.settle(r, o.outcome); r.Logged {
				r.From.SyncAtCommit()
			}
		}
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
	for _, o := range ch.tx.outcomes {
		position, _ := ch.unacked.Find(o.tag)
		ch.unacked.At(position).Staged = false
	}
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
