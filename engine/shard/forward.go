package shard

import (
	"slices"
	"time"

	"github.com/lepusmq/lepus/engine/clock"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/ring"
)

const (
	forwardTurnBytes = 1 << 20
	// retryInterval is how often such a letter is tried again.
	retryInterval = time.Second
)

// A forwarder routes on the letters of a shard's queues: dead messages, and
// delayed ones that are due. It publishes as a client would, with confirms for
// what must not be lost, and is held back as one would be.
type forwarder struct {
	shard        *Shard
	session      *Session
	plain        *Publisher
	confirmed    *Publisher
	pending      ring.Deque[queue.Letter] // await their confirms
	unbuilt      []queue.Letter           // there was no memory for them, or no way to their queues
	retry        clock.Timer
	lastExchange *meta.Exchange
	running      bool
	draft        draft
}

func (f *forwarder) init(s *Shard) {
	f.shard, f.session = s, s.Open(nil, silent{})
	f.session.forwards = true
	f.plain, f.confirmed = f.session.NewPublisher(), f.session.NewPublisher()
	f.confirmed.Confirm(f.settle)
	f.retry.Fire = func() {
		letters := f.unbuilt
		f.unbuilt = nil
		for _, letter := range letters {
			f.forward(letter)
		}
	}
}

func (f *forwarder) busy() bool { return f.shard.queues.HasLetters() && !f.session.Waiting() }

func (f *forwarder) run() {
	// Publishing can answer a get, whose client may ask for something at once.
	if f.running {
		return
	}
	f.running = true
	for budget := forwardTurnBytes; budget > 0 && f.busy(); {
		letter, _ := f.shard.queues.NextLetter()
		budget -= letter.Size
		f.forward(letter)
	}
	f.shard.takeIn()
	f.running = false
}

func (f *forwarder) forward(letter queue.Letter) {
	if letter.IsVoid() {
		letter.Done()
		return
	}
	q, old := letter.Queue.Owner.(*meta.Queue), letter.Message
	x, b, traits := q.Feeds, q.Behaviour(), old.Traits()
	if b.DeadLetter {
		if x = f.lastExchange; x == nil || x.VHost() != q.VHost() || x.Name != b.DeadLetters.Exchange || x.Deleted() {
			x, _ = q.VHost().FindExchange(b.DeadLetters.Exchange)
			f.lastExchange = x
		}
		traits.TTL, traits.HasTTL = 0, false
	}
	if x == nil || x.Deleted() {
		f.finish(letter, false)
		return
	}
	f.draft.write(f.shard, q, b, letter.Reason, old)
	queues, _ := f.session.Route(x, &f.draft.envelope)
	routed := len(queues) > 0
	if letter.Reason != queue.Due {
		queues = slices.DeleteFunc(queues, func(to *meta.Queue) bool { return to.Feeds == nil && f.draft.obituary.isCycle(to.Name) })
	}
	if len(queues) == 0 {
		f.finish(letter, routed)
		return
	}
	if letter.Logged && f.shard.remote != nil && slices.ContainsFunc(queues, func(to *meta.Queue) bool { return !f.shard.group.mayReach(to) }) {
		f.stray(letter)
		return
	}
	m, err := f.shard.NewMessage(f.draft.route, f.draft.envelope.Properties, len(old.Body()))
	if err != nil {
		f.tryAgain(letter)
		return
	}
	m.SetTraits(traits)
	m.SetPast(f.draft.past)
	if copy(m.Body(), old.Body()); letter.Logged {
		f.pending.Push(letter)
		f.confirmed.Publish(m, queues)
	} else {
		letter.Done()
		f.plain.Publish(m, queues)
	}
}

func (f *forwarder) settle() {
	for count, last, taken := f.confirmed.Next(); count > 0; count, last, taken = f.confirmed.Next() {
		for i := range count {
			// On this node alone, a letter that a failed disk refused would be back after the restart.
			if taken || last-count+i >= f.confirmed.strayed && (!f.shard.State().Clustered() || f.shard.group.Store.Failure() == nil) {
				f.finish(f.pending.Pop(), taken)
			} else {
				f.stray(f.pending.Pop())
			}
		}
	}
}

// stray keeps a logged letter whose queue is on a node that cannot be reached now.
func (f *forwarder) stray(letter queue.Letter) {
	if letter.Queue.Owner.(*meta.Queue).Behaviour().DeadLetters.Retry {
		letter.Refused()
	} else {
		f.tryAgain(letter)
	}
}

func (f *forwarder) finish(letter queue.Letter, taken bool) {
	q := letter.Queue.Owner.(*meta.Queue)
	if !taken && q.Behaviour().DeadLetters.Retry {
		letter.Refused()
	} else {
		letter.Done()
	}
}

func (f *forwarder) tryAgain(letter queue.Letter) {
	f.unbuilt = append(f.unbuilt, letter)
	f.shard.By(&f.retry, f.shard.Now()+int64(retryInterval))
}
