package amqp091

import (
	"errors"

	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/front"
)

type channel struct {
	*connection
	number  uint16
	closing bool // it has let go of everything, and awaits or owes close-ok
	listed  bool // in connection.pending

	nextName  string // for a server-named queue, kept while a back end is asked about it
	lastQueue string // what an empty queue name stands for

	restoresTo string // see [RestoreExchange]

	incoming  incoming
	publisher *shard.Publisher // made with the first publish
	confirms  bool
	tx        *transaction // nil unless transactional

	consumers                map[string]*consumer
	replies                  *consumer // the direct reply-to consumer, if there is one
	prefetch, globalPrefetch int
	limit                    *queue.SharedLimit // global prefetch; made with the first consumer
	limitFreed               bool
	lastTag                  uint64
	traffic                  shard.Traffic
	unacked                  front.Unacked
}

func (c *connection) openChannel(number uint16, method wire091.Method, args *wire091.Reader) error {
	switch {
	case c.phase != running:
		return exceptionf(wire091.UnexpectedFrame, "%s on channel %d before connection.open", method, number)
	case method == wire091.ChannelCloseOK:
		// Both sides closed the channel at once.
		return nil
	case len(c.channels) >= c.channelMax:
		return exceptionf(wire091.NotAllowed, "number of channels opened (%d) has reached the negotiated channel_max (%d)", len(c.channels), c.channelMax)
	case method != wire091.ChannelOpen:
		return exceptionf(wire091.ChannelError, "expected 'channel.open'")
	}
	args.ShortStr()
	if err := args.Done(); err != nil {
		return err
	}
	if err := c.OpenChannel(); err != nil {
		return exceptionf(wire091.NotAllowed, "%s", err)
	}
	ch := &channel{connection: c, number: number, prefetch: c.Settings.Quotas.Prefetch}
	ch.unacked.Start(&c.Client, ch.takeBack)
	c.channels[number] = ch
	w := c.begin(number, wire091.ChannelOpenOK)
	if !c.dialect.early {
		w = w.LongStr("")
	}
	c.send(w)
	return nil
}

func (ch *channel) method(method wire091.Method, args *wire091.Reader) error {
	if ch.closing {
		ch.whileClosing(method)
		return nil
	}
	if ch.incoming.stage != awaitingMethod {
		return ch.incoming.unexpected()
	}
	// The answer to a request comes after the confirms that are already due.
	ch.sendConfirms()
	handler := requests[method]
	switch {
	case handler != nil:
		return handler(ch, method, args)
	case !method.Known():
		return unknownMethod(method)
	default:
		return exceptionf(wire091.CommandInvalid, "unimplemented method")
	}
}

// requests has the handler of every method off the message path. One that answers
// later reports its errors to [channel.check] itself.
var requests = map[wire091.Method]func(*channel, wire091.Method, *wire091.Reader) error{
	wire091.ChannelOpen:       (*channel).reopen,
	wire091.ChannelClose:      (*channel).close,
	wire091.ChannelFlow:       (*channel).flow,
	wire091.AccessRequest:     (*channel).requestAccess,
	wire091.ExchangeDeclare:   (*channel).declareExchange,
	wire091.ExchangeDelete:    (*channel).deleteExchange,
	wire091.ExchangeBind:      (*channel).bind,
	wire091.ExchangeUnbind:    (*channel).bind,
	wire091.QueueDeclare:      (*channel).declareQueue,
	wire091.QueueBind:         (*channel).bind,
	wire091.QueueUnbind:       (*channel).bind,
	wire091.QueuePurge:        (*channel).emptyQueue,
	wire091.QueueDelete:       (*channel).emptyQueue,
	wire091.BasicQos:          (*channel).qos,
	wire091.BasicConsume:      (*channel).consume,
	wire091.BasicCancel:       (*channel).cancel,
	wire091.BasicCancelOK:     (*channel).cancelOK,
	wire091.BasicGet:          (*channel).get,
	wire091.BasicRecover:      (*channel).recover,
	wire091.BasicRecoverAsync: (*channel).recover,
	wire091.ConfirmSelect:     (*channel).selectConfirms,
	wire091.TxSelect:          (*channel).transact,
	wire091.TxCommit:          (*channel).transact,
	wire091.TxRollback:        (*channel).transact,
}

func (ch *channel) reply(m wire091.Method) wire091.Writer { return ch.begin(ch.number, m) }

// check closes the channel, or the connection, if a method failed. It reports whether all is well.
func (ch *channel) check(cause wire091.Method, err error) bool {
	if err != nil && !errors.Is(err, front.ErrAsking) {
		ch.refuse(cause, asException(err))
	}
	return err == nil
}

func (ch *channel) refuse(cause wire091.Method, e *exception) {
	if e.code.EndsConnection() {
		ch.fail(cause, e)
		return
	}
	// Clients ask whether something exists by being refused, so that is no news.
	if e.code != wire091.NotFound || cause != wire091.QueueDeclare && cause != wire091.ExchangeDeclare {
		ch.Warn("closing a channel", e)
	}
	ch.WhenAnswered(func() bool { return !ch.confirms || ch.publisher.Pending() == 0 }, front.AnswerTime, func() {
		if !ch.closing {
			ch.sendConfirms()
			ch.release()
			ch.sendClose(ch.number, wire091.ChannelClose, e, cause)
		}
	})
}

// release lets go of all that the channel holds. Nothing is sent on it afterwards but close and close-ok.
func (ch *channel) release() {
	ch.closing = true
	ch.Session.Retire(&ch.traffic)
	ch.dropIncoming()
	if ch.abandonConsumers(); ch.tx != nil {
		ch.rollBack()
	}
	ch.unacked.Stop()
	ch.settleAll(queue.Requeued)
}

func (ch *channel) whileClosing(method wire091.Method) {
	switch method {
	case wire091.ChannelClose:
		ch.send(ch.reply(wire091.ChannelCloseOK))
	case wire091.ChannelCloseOK:
		ch.remove()
	default:
	}
}

func (ch *channel) remove() {
	ch.CloseChannel()
	delete(ch.channels, ch.number)
	ch.recent = nil
}

func (ch *channel) close(_ wire091.Method, args *wire091.Reader) error {
	if err := readClose(args); err != nil {
		return err
	}
	ch.release()
	ch.Session.WhenQuiet(func() {
		ch.remove()
		ch.send(ch.reply(wire091.ChannelCloseOK))
	})
	return nil
}

// wantEndTurn has endTurn called before the next flush.
func (ch *channel) wantEndTurn() {
	if !ch.listed {
		ch.listed, ch.pending = true, append(ch.pending, ch)
		ch.Conn.WantFlush()
	}
}

// endTurn does once for a batch what need not be done for each message.
func (ch *channel) endTurn() {
	ch.listed = false
	if ch.sendConfirms(); ch.limitFreed {
		ch.limitFreed = false
		ch.nudgeConsumers()
	}
}

func (ch *channel) reopen(wire091.Method, *wire091.Reader) error {
	return exceptionf(wire091.ChannelError, "second 'channel.open' seen")
}

func (ch *channel) flow(_ wire091.Method, args *wire091.Reader) error {
	active := args.Bits().Has(0)
	if err := args.Done(); err != nil {
		return err
	}
	if !active {
		return exceptionf(wire091.NotImplemented, "active=false")
	}
	ch.send(ch.reply(wire091.ChannelFlowOK).Bits(true))
	return nil
}

// requestAccess gives the ticket that old clients ask for, and that nothing checks.
func (ch *channel) requestAccess(_ wire091.Method, args *wire091.Reader) error {
	args.ShortStr()
	args.Bits()
	if err := args.Done(); err != nil {
		return err
	}
	ch.send(ch.reply(wire091.AccessRequestOK).Short(1))
	return nil
}
