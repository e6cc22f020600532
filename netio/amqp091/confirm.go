package amqp091

import "github.com/lepusmq/lepus/codec/wire091"

func (ch *channel) selectConfirms(_ wire091.Method, args *wire091.Reader) error {
	noWait := args.Bits().Has(0)
	if err := args.Done(); err != nil {
		return err
	}
	if ch.tx != nil {
		return exceptionf(wire091.PreconditionFailed, "cannot switch from tx to confirm mode")
	}
	ch.confirms = true
	if ch.ensurePublisher().Confirm(ch.wantEndTurn); !noWait {
		ch.send(ch.reply(wire091.ConfirmSelectOK))
	}
	return nil
}

// sendConfirms tells the client of all that has been answered, in a frame for each run of acks or nacks.
func (ch *channel) sendConfirms() {
	for ch.confirms && !ch.closing {
		count, last, taken := ch.publisher.Next()
		if count == 0 {
			return
		}
		ch.traffic.Confirmed += count
		method := wire091.BasicAck
		if !taken {
			method = wire091.BasicNack
		}
		ch.send(ch.reply(method).LongLong(last).Bit(count > 1))
	}
}
