package bridge

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/lepusmq/lepus/codec/wire091"
)

var (
	errMalformed   = errors.New("the broker sent a frame that is not well formed")
	errLargeHeader = errors.New("a message's properties are larger than both frame_max and max_message_size")
)

func (r *remote) readFrameStart() (kind wire091.FrameType, size int, err error) {
	start, err := r.reader.Peek(wire091.FrameStartSize)
	if err != nil {
		return 0, 0, err
	}
	kind, _, size = wire091.FrameStart(start)
	switch {
	case kind != wire091.FrameHeartbeat && (kind < wire091.FrameMethod || kind > wire091.FrameBody):
		return 0, 0, errForeign
	case size <= max(r.frameMax, r.mostBody):
		_, err = r.reader.Discard(wire091.FrameStartSize)
		return kind, size, err
	case kind == wire091.FrameHeader: // RabbitMQ sends one whole, whatever the frame_max
		_, err = r.reader.Discard(wire091.FrameStartSize + size + 1)
		return kind, size, cmp.Or(err, errLargeHeader)
	}
	return 0, 0, fmt.Errorf("the broker sent a frame of %d bytes", size)
}

func (r *remote) readPayload(payload []byte) error {
	if _, err := io.ReadFull(r.reader, payload); err != nil {
		return err
	}
	last, err := r.reader.ReadByte()
	if err == nil && last != wire091.FrameEnd {
		return errMalformed
	}
	return err
}

// readFrame returns a payload that is valid until the next.
func (r *remote) readFrame() (wire091.FrameType, []byte, error) {
	kind, size, err := r.readFrameStart()
	if err != nil {
		return 0, nil, err
	}
	r.frame = slices.Grow(r.frame[:0], size)[:size]
	return kind, r.frame, r.readPayload(r.frame)
}

// listen reads until the connection ends. It waits while the link takes no deliveries, which is what holds back the source.
func (r *remote) listen() error {
	for {
		kind, payload, err := r.readFrame()
		method, args := wire091.ReadMethod(payload)
		switch delivers := method == wire091.BasicDeliver || method == wire091.BasicGetOK; {
		case err != nil || kind == wire091.FrameHeartbeat:
		case r.isHeldUp && (delivers || kind != wire091.FrameMethod):
		case kind != wire091.FrameMethod:
			return errMalformed
		case delivers:
			err = r.readDelivery(method, &args)
		default:
			r.handOver()
			err = r.hear(method, &args)
		}
		if errors.Is(err, errLargeHeader) {
			r.holdUp(err)
		} else if err != nil {
			return err
		}
		if r.arriving != nil && (r.arriving.isFull() || r.reader.Buffered() == 0) {
			r.handOver()
		}
	}
}

func (r *remote) readDelivery(method wire091.Method, args *wire091.Reader) error {
	if r.arriving == nil {
		r.arriving = newBatch()
	}
	b := r.arriving
	if method == wire091.BasicDeliver {
		args.ShortStr() // the consumer's tag
	}
	args.LongLong() // the delivery's, which counts from 1
	m := Message{Redelivered: args.Bits().Has(0), Exchange: b.keep(args.ShortStr()), Key: b.keep(args.ShortStr())}
	if method == wire091.BasicGetOK {
		args.Long() // how many are left
	}
	if args.Done() != nil {
		return errMalformed
	}
	kind, payload, err := r.readFrame()
	for err == nil && kind == wire091.FrameHeartbeat {
		kind, payload, err = r.readFrame()
	}
	if err != nil {
		return err
	}
	_, size, properties, err := wire091.ReadHeader(payload)
	if kind != wire091.FrameHeader || err != nil {
		return errMalformed
	} else if err := r.properties.Decode(properties); err != nil {
		r.holdUp(fmt.Errorf("a message's properties cannot be read: %w", err))
		return nil
	} else if size > uint64(r.mostBody) {
		r.holdUp(tooLarge(size, r.mostBody))
		return nil
	}
	m.Properties, m.Body = b.keep(properties), b.reserve(int(size))
	for unfilled := m.Body; len(unfilled) > 0; {
		kind, size, err := r.readFrameStart()
		if err != nil {
			return err
		} else if size > len(unfilled) || kind != wire091.FrameBody && (kind != wire091.FrameHeartbeat || size > 0) {
			return errMalformed
		} else if err := r.readPayload(unfilled[:size]); err != nil {
			return err
		}
		unfilled = unfilled[size:]
	}
	b.messages = append(b.messages, m)
	return nil
}

var (
	errCancelled = errors.New("the queue was deleted, or its node is down")
	errNoQueue   = errors.New("the queue no longer exists")
)

// hear acts on any method but a delivery. An error ends the connection.
func (r *remote) hear(method wire091.Method, args *wire091.Reader) error {
	switch method {
	case wire091.BasicAck, wire091.BasicNack:
		r.answer(answer{args.LongLong(), args.Bits().Has(0), method == wire091.BasicAck})
	case wire091.ConnectionBlocked, wire091.ConnectionUnblocked:
		r.blocked.Store(method == wire091.ConnectionBlocked)
	case wire091.BasicGetEmpty:
	case wire091.BasicReturn: // which precedes its confirm
		return errNoQueue
	case wire091.BasicCancel:
		return errCancelled
	case wire091.ConnectionClose:
		return r.acceptClose(0, wire091.ConnectionCloseOK, args)
	case wire091.ConnectionCloseOK:
		return errClosed
	case wire091.ChannelClose:
		refusal := r.acceptClose(channel, wire091.ChannelCloseOK, args)
		if r.committed.Load() || !r.expecting.Swap(false) {
			r.fail(refusal)
			return refusal
		}
		r.replies <- reply{refusal: refusal}
	default:
		if !r.expecting.Swap(false) {
			return fmt.Errorf("the broker sent %s unasked", method)
		}
		r.replies <- reply{payload: slices.Clone(r.frame)}
	}
	return nil
}
