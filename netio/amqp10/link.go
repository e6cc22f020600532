package amqp10

import (
	"cmp"
	"errors"
	"slices"

	"github.com/lepusmq/lepus/codec/wire10"
	"github.com/lepusmq/lepus/engine/shard"
)

// A link is an [inlet] or an [outlet].
type link interface {
	common() *linkEnd
	// attach sets up what is behind the link, and then calls [linkEnd.attached]. With an error it has done nothing.
	attach(a *wire10.Attach) error
	flow(f wire10.Flow)
	endTurn()
	// stop has no more messages pass. It is called once.
	stop()
	describe() shard.LinkInfo
}

// A linkEnd is what the broker's ends of all links have.
type linkEnd struct {
	*session
	self          link
	name, address string
	handle        uint32
	deliveryCount uint32
	credit        uint32
	manages       bool   // it is half of a pair with the management node
	temporary     string // a queue that ends with it
	stopped       bool   // it stays only until the client has detached it too
	isBusy        bool   // in the session's list
}

func (l *linkEnd) common() *linkEnd { return l }

func (l *linkEnd) wantEndTurn() {
	if !l.isBusy && !l.stopped {
		l.isBusy, l.busy = true, append(l.busy, l.self)
		l.session.wantEndTurn()
	}
}

func stop(l link) {
	end := l.common()
	if end.stopped {
		return
	}
	end.stopped = true
	if l.stop(); end.temporary != "" {
		end.Session.DeleteQueue(end.temporary, false, false, func(shard.Status, error) {})
	}
}

func (s *session) attach(encoded []byte) error {
	// The answer may come in a later turn, and repeats parts of the frame.
	var f wire10.Frame
	a := new(wire10.Attach)
	if err := cmp.Or(f.Decode(slices.Clone(encoded)), a.Decode(&f.Fields)); err != nil {
		return err
	}
	if a.Handle > s.handleMax {
		return failf(ofSession, wire10.FramingError, "link handle value (%d) exceeds maximum link handle value (%d)", a.Handle, s.handleMax)
	}
	if old := s.links[a.Handle]; old != nil && !old.common().stopped {
		return failf(ofSession, wire10.HandleInUse, "link handle %d is in use", a.Handle)
	}
	var l link = new(inlet)
	if a.IsReceiver {
		l = new(outlet)
	}
	*l.common() = linkEnd{session: s, self: l, name: string(a.Name), handle: a.Handle}
	s.links[a.Handle], s.lastInlet = l, nil
	var err error
	switch {
	case a.Recovers:
		err = failf(ofLink, wire10.NotImplemented, "Link recovery not supported")
	case a.ReceiveMode == wire10.SettleSecond && a.SendMode != wire10.SendSettled:
		err = errSettleSecond
	default:
		err = l.attach(a)
	}
	if err != nil && (errors.Is(err, errAgain) || asFailure(err).scope != ofLink) {
		delete(s.links, a.Handle)
		return err
	} else if err != nil {
		l.common().attached(a, err)
	}
	return nil
}

var errSettleSecond = failf(ofLink, wire10.NotImplemented, "rcv-settle-mode second not supported")

// attached answers an attach that has become the broker's own but for its role, and reports whether there
// was no error. To refuse a link is to attach it without the broker's terminus, and then to detach it.
func (l *linkEnd) attached(a *wire10.Attach, err error) bool {
	if err != nil && a.IsReceiver {
		a.Source = wire10.Value{}
	} else if err != nil {
		a.Target = wire10.Value{}
	}
	if a.IsReceiver, a.DeliveryCount = !a.IsReceiver, 0; !l.manages {
		a.Properties = wire10.Value{}
	}
	w := l.writer()
	w.Attach(l.channel, a)
	if l.send(&w); err != nil {
		l.fail(err)
	}
	return err == nil
}

// fail detaches the link because of an error.
func (l *linkEnd) fail(err error) {
	f := asFailure(err)
	l.Warn("detaching a link", f)
	l.close()
	l.sendDetach(true, &f.told)
}

// close stops the link, and gives its unsettled messages back to their queue.
func (l *linkEnd) close() {
	stop(l.self)
	if out, ok := l.self.(*outlet); ok {
		if l.dropWaiting(); out.consumer != nil {
			l.requeue(out.consumer)
		}
	}
}

func (l *linkEnd) sendDetach(closed bool, e *wire10.Error) {
	w := l.writer()
	frame := w.OpenFrame(l.channel, wire10.DetachFrame)
	w.Uint(l.handle).Bool(closed).Error(e).CloseFrame(frame, 0)
	l.send(&w)
}

// detach takes the client's detach, and answers it unless it is the answer.
func (s *session) detach(f *wire10.Fields) error {
	handle, closed := f.Uint(), f.Bool()
	if f.Err != nil {
		return f.Err
	}
	s.endTurn() // the last outcomes
	l := s.links[handle]
	delete(s.links, handle)
	if s.lastInlet = nil; l != nil && !l.common().stopped {
		l.common().close()
		s.Session.WhenQuiet(func() { l.common().sendDetach(closed, nil) })
	}
	return nil
}
