package bridge

import (
	"context"
	"errors"
	"math"
	"time"

	deque "github.com/lepusmq/lepus/engine/ring"
)

const (
	// windowBytes is how much a link holds before it takes no more from its source.
	windowBytes = 8 << 20
	// messageBytes is what a message counts for beside its content.
	messageBytes = 128

	// After a refusal, a link waits for a time that doubles until a message is taken.
	shortestPause = 5 * time.Millisecond
	longestPause  = time.Second
)

// An ackMode says when the source may forget a message.
type ackMode string

const (
	onConfirm ackMode = "on-confirm"
	onPublish ackMode = "on-publish"
	noAck     ackMode = "no-ack"
)

type fate uint8

const (
	unsent fate = iota
	inFlight
	finished // it was forwarded, or is not to be
)

var (
	errFinished = errors.New("it has moved all that it was to move")
	errRefusing = errors.New("the destination refuses messages, as a full queue does")
)

// A forwarder moves the messages of one connection to a source, over any number of connections to a destination.
//
// It keeps a message until the destination has it, and sends again what was refused or never
// answered. So it gives nothing back, which would count against a delivery limit. It then sends one
// message, and more as those are confirmed, so that one which can never be taken doubles no others.
type forwarder struct {
	*link
	source end

	window  deque.Deque[*Message] // unsettled, in the order of their numbers
	bytes   int
	next    int    // none before this position is unsent
	settled uint64 // the number before the window's first
	wanted  int64  // how many more it may admit
	impasse error  // why the message after the window cannot be taken

	// These start afresh with each destination.
	destination end
	flight      deque.Deque[*Message] // by number; nil once answered
	landed      uint64                // the number before the flight's first
	unanswered  int
	allowance   int  // the most that may be unanswered
	refused     bool // so it sends nothing until all are answered and it has paused
	pause       time.Duration

	run     []*Message
	answers []answer
}

// pump forwards until either end fails, the link has finished or is stuck, or it is to stop and nothing is in flight.
func (f *forwarder) pump(stop context.Context, destination end) {
	f.destination, f.flight, f.landed, f.unanswered, f.refused, f.pause = destination, deque.Deque[*Message]{}, 0, 0, false, 0
	if f.allowance = math.MaxInt32; f.window.Len() > 0 {
		f.rewind()
	}
	from, to, stopping := f.source.state(), destination.state(), stop.Done()
	var paused <-chan time.Time
	for {
		if err := f.send(stop); err != nil {
			to.fail(err)
		}
		f.hear()
		if err := f.settle(); err != nil {
			from.fail(err)
		}
		switch {
		case f.left == 0 || f.stuck() != nil || f.isFreed() || from.Err() != nil || to.Err() != nil || stop.Err() != nil && f.unanswered == 0:
			return
		case f.refused && f.unanswered == 0 && paused == nil:
			f.pause = min(max(2*f.pause, shortestPause), longestPause)
			paused = time.After(f.pause)
		case f.maySend(stop):
			continue
		}
		arrivals := from.arrivals
		if f.bytes >= windowBytes || f.next < f.window.Len() || f.refused || f.wanted == 0 || stop.Err() != nil {
			arrivals = nil
		}
		select {
		case b := <-arrivals:
			f.admit(b)
		case f.impasse = <-from.impasse:
			if f.acks == noAck { // the source has forgotten the message, so it will not come again
				from.fail(f.impasse)
				f.impasse = nil
			}
		case <-paused:
			paused, f.refused = nil, false
			f.rewind()
		case <-stopping:
			stopping = nil
		case <-to.answered:
		case <-to.Done():
		case <-from.Done():
		}
	}
}

// stuck returns the fault of a message that cannot be taken, once all before it are settled.
func (f *forwarder) stuck() error {
	if f.window.Len() > 0 {
		return nil
	}
	return f.source.state().blame(f.impasse)
}

// isFreed reports whether the one message of a wary source has crossed.
func (f *forwarder) isFreed() bool { return f.settled > 0 && f.source.state().isWary }

// rewind starts again from the oldest message that has not been taken.
func (f *forwarder) rewind() {
	for i := range f.window.Len() {
		if m := *f.window.At(i); m.fate == inFlight {
			m.fate = unsent
		}
	}
	f.next, f.allowance = 0, 1
}

func (f *forwarder) admit(b *batch) {
	b.messages = b.messages[:min(int64(len(b.messages)), f.wanted)]
	for i := range b.messages {
		m := &b.messages[i]
		if f.window.Push(m); !f.task.address(m, b) {
			m.fate = finished
		}
	}
	b.messages[len(b.messages)-1].ends = b
	f.wanted -= int64(len(b.messages))
	f.bytes += b.weight()
	f.pending.Store(int64(f.window.Len()))
}

func (b *batch) weight() int { return b.bytes + messageBytes*len(b.messages) }

func (f *forwarder) maySend(stop context.Context) bool {
	return f.next < f.window.Len() && f.unanswered < f.allowance && !f.refused && stop.Err() == nil
}

// send sends up to a batch's worth.
func (f *forwarder) send(stop context.Context) error {
	if !f.maySend(stop) {
		return nil
	}
	run, bytes := f.run[:0], 0
	for ; f.next < f.window.Len() && len(run) < min(f.allowance-f.unanswered, batchMessages) && bytes < batchBytes; f.next++ {
		if m := *f.window.At(f.next); m.fate == unsent {
			m.fate, run, bytes = inFlight, append(run, m), bytes+len(m.Body)
		}
	}
	if f.run = run; len(run) == 0 {
		return nil
	}
	defer clear(run)
	if f.acks == onConfirm {
		for _, m := range run {
			f.flight.Push(m)
		}
		f.unanswered += len(run)
		return f.destination.send(run)
	}
	err := f.destination.send(run)
	if err == nil {
		for _, m := range run {
			m.fate = finished
		}
		f.took(len(run))
	}
	return err
}

func (f *forwarder) took(count int) {
	f.forwarded.Add(int64(count))
	f.allowance = min(f.allowance+count, math.MaxInt32)
	if !f.refused {
		f.pause = 0
	}
}

// hear takes up the destination's answers.
func (f *forwarder) hear() {
	f.answers = f.destination.state().takeAnswers(f.answers)
	taken := 0
	for _, a := range f.answers {
		first, last := f.landed+1, min(a.number, f.landed+uint64(f.flight.Len()))
		if !a.multiple {
			first = max(first, a.number)
		}
		for number := first; number <= last; number++ {
			place := f.flight.At(int(number - f.landed - 1))
			if *place == nil {
				continue
			}
			if f.unanswered--; a.taken {
				(*place).fate = finished
				taken++
			} else {
				f.refused = true
			}
			*place = nil
		}
		for f.flight.Len() > 0 && *f.flight.At(0) == nil {
			f.flight.Pop()
			f.landed++
		}
	}
	if taken > 0 {
		f.took(taken)
	}
	if len(f.answers) > 0 {
		f.noteRefusing(f.destination.state(), f.refused)
	}
}

// settle lets the source forget the oldest messages, as far as they are finished.
func (f *forwarder) settle() error {
	n := 0
	for n < f.window.Len() && (*f.window.At(n)).fate == finished {
		n++
	}
	if n == 0 {
		return nil
	}
	f.task.settling(*f.window.At(n - 1))
	for range n {
		if b := f.window.Pop().ends; b != nil {
			f.bytes -= b.weight()
			b.release()
		}
	}
	f.next, f.settled = max(f.next-n, 0), f.settled+uint64(n)
	f.pending.Store(int64(f.window.Len()))
	if f.acks != noAck {
		if err := f.source.settle(f.settled); err != nil {
			return err
		}
	}
	f.link.settled += int64(n)
	if f.left > 0 {
		f.left -= int64(n)
		f.remaining.Store(f.left)
	}
	return nil
}
