package bridge

import (
	"errors"
	"fmt"
	"time"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/wire10"
	deque "github.com/lepusmq/lepus/engine/ring"
)

// starvedTime is how long a destination gives no credit before it counts as blocked.
const starvedTime = time.Second

// An outlet10 is the part of a 1.0 end that serves as a destination. A message's id is its number less one.
type outlet10 struct {
	// The sender's.
	sending   sending
	outbound  convert.Converter
	head, out []byte

	// eased rings when the sender, which waits for credit or for an answer, should look again.
	eased chan struct{}

	// The end's lock guards these.
	mostBytes      uint64 // of a message, or zero
	window, credit int64  // how many frames and messages may yet be sent
	outstanding    deque.Deque[bool]
	landed         uint64 // the number before the first that may be outstanding
}

func (r *remote10) beginSending(s sending) error {
	a := wire10.Attach{SendMode: wire10.SendSettled}
	if r.sending = s; s.confirms {
		a.SendMode = wire10.SendUnsettled
	}
	return r.attach(&a, s.address, wire10.Value{})
}

func (r *remote10) send(messages []*Message) error {
	r.sending.overlay.tick()
	for _, m := range messages {
		head, body, tail := r.outbound.To10(&convert.Delivery{Exchange: m.Exchange, Key: m.Key, Properties: m.Properties, Body: m.Body, Redelivered: m.Redelivered})
		if !r.sending.overlay.isEmpty() {
			r.head = r.sending.overlay.apply(r.head[:0], head)
			head = r.head
		}
		if err := r.transfer([3][]byte{head, body, tail}); err != nil {
			return err
		}
	}
	return r.flush()
}

// transfer appends the frames of a message, as far as the broker allows them, and waits for the rest.
func (r *remote10) transfer(parts [3][]byte) error {
	size := len(parts[0]) + len(parts[1]) + len(parts[2])
	if r.mostBytes > 0 && uint64(size) > r.mostBytes {
		return r.refuse(fmt.Errorf("a message has %d bytes, and the broker takes %d", size, r.mostBytes))
	}
	for left := size; left > 0; {
		id, allowed := r.spend(left == size)
		if !allowed {
			if err := r.awaitEase(); err != nil {
				return err
			}
			continue
		}
		room := min(left, r.mostPayload)
		left -= room
		r.out = wire10.AppendTransfer(r.out, 0, 0, id, !r.sending.confirms, left > 0, room)
		for i, part := range parts {
			n := min(room, len(part))
			r.out, parts[i], room = append(r.out, part[:n]...), part[n:], room-n
		}
		if len(r.out) >= batchBytes {
			if err := r.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

// spend takes a place in the window and, for the first frame of a message, a credit. It returns the message's id.
func (r *remote10) spend(first bool) (id uint32, allowed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.window <= 0 || first && r.credit <= 0 {
		return 0, false
	}
	if r.window, r.flow.NextOutgoingID = r.window-1, r.flow.NextOutgoingID+1; first {
		if r.credit, r.flow.DeliveryCount = r.credit-1, r.flow.DeliveryCount+1; r.sending.confirms {
			r.outstanding.Push(true)
		}
	}
	return r.flow.DeliveryCount - 1, true
}

func (r *remote10) flush() error {
	out := r.out
	if r.out = out[:0]; len(out) == 0 {
		return nil
	}
	return r.write(out)
}

func (r *remote10) awaitEase() error {
	if err := r.flush(); err != nil {
		return err
	}
	starved := time.After(starvedTime)
	for {
		select {
		case <-starved:
			r.blocked.Store(true)
		case <-r.eased:
			r.blocked.Store(false)
			return nil
		case <-r.Done():
			return r.cause()
		}
	}
}

// refuse returns the fault of a message once those before it are answered, or each try would double them.
func (r *remote10) refuse(fault error) error {
	for err := r.flush(); err == nil; err = r.awaitEase() {
		r.mu.Lock()
		waits := r.outstanding.Len() > 0
		if r.mu.Unlock(); !waits {
			return fault
		}
	}
	return r.cause()
}

func (r *remote10) hearFlow(f *wire10.Fields) error {
	var told wire10.Flow
	if told.Decode(f) != nil {
		return errMalformed
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	// What was on its way when the broker spoke is not in its counts.
	r.window = int64(told.IncomingWindow) - int64(r.flow.NextOutgoingID-told.NextIncomingID)
	if told.HasHandle && !r.receives {
		r.credit = int64(told.Credit) - int64(r.flow.DeliveryCount-told.DeliveryCount)
	}
	if told.HasHandle && told.Credit == 0 && r.flow.Echo {
		ring(r.halted)
	}
	// A sender's state could overtake its transfers, which tell the same.
	if ring(r.eased); told.Echo && r.receives {
		r.owesFlow = true
		ring(r.bell)
	}
	return nil
}

// hearDisposition passes outcomes on. Any but accepted is a refusal, as is a settlement with none.
func (r *remote10) hearDisposition(f *wire10.Fields) error {
	var d wire10.Disposition
	var outcome wire10.Fields
	if d.Decode(f) != nil {
		return errMalformed
	}
	outcome.Open(d.State)
	if !d.IsReceiver || !d.Settled && (outcome.Descriptor < wire10.Accepted || outcome.Descriptor > wire10.Modified) {
		return nil
	}
	taken := outcome.Descriptor == wire10.Accepted
	if !taken {
		r.refusal.Store(new(refusalOf10(&outcome)))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	from := int64(int32(d.First - uint32(r.landed)))
	to := min(from+int64(d.Last-d.First)+1, int64(r.outstanding.Len()))
	for i := max(from, 0); i < to; i++ {
		place := r.outstanding.At(int(i))
		if *place && from > 0 {
			r.answer(answer{r.landed + uint64(i) + 1, false, taken})
		}
		*place = false
	}
	if from <= 0 && to > 0 {
		r.answer(answer{r.landed + uint64(to), true, taken})
	}
	for ; r.outstanding.Len() > 0 && !*r.outstanding.At(0); r.landed++ {
		r.outstanding.Pop()
	}
	if ring(r.eased); !d.Settled {
		r.owed.Disposition(0, &wire10.Disposition{First: d.First, Last: d.Last, Settled: true})
		ring(r.bell)
	}
	return r.checkOwed()
}

var errReleasing = errors.New("the destination gives messages back, as it does when they reach no queue")

func refusalOf10(outcome *wire10.Fields) error {
	if outcome.Descriptor == wire10.Rejected {
		return reasonOf(outcome, errRefusing.Error())
	}
	return errReleasing
}
