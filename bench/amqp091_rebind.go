package bench

import (
	"context"
	"strings"
	"time"

	"github.com/lepusmq/lepus/codec/wire091"
)

// rebindInterval is the pace of changes, for a broker that answers in less.
const rebindInterval = time.Millisecond

// A rebinder binds and unbinds patterns, one round trip at a time, while messages flow. Each pattern
// matches live messages, but only those that its queue gets anyway, so the deliveries stay the same.
type rebinder struct {
	*amqpConn
	topology topology
	routes   []route
	changes  int // that are answered
	nextAt   time.Duration
}

func (t *traffic) addRebinder(ctx context.Context) error {
	return t.join(ctx, t.dialer, t.cpus.Declare, false, func(l *link) (client, error) {
		t.rebinder = &rebinder{amqpConn: &amqpConn{link: l}, topology: t.topology, routes: t.routing.routes}
		return t.rebinder, t.rebinder.open(ctx, t.dialer.target)
	})
}

// change asks for the next one, if it is due.
func (r *rebinder) change(now time.Duration) {
	if r.owed > 0 || now < r.nextAt {
		return
	}
	r.owed, r.nextAt = 1, max(r.nextAt+rebindInterval, now-tick)
	t, at := r.topology, r.changes/2%len(r.routes)
	queue, pattern := at%t.queues, strings.Join(strings.Split(r.routes[at].key, ".")[:4], ".")+".#"
	if r.changes%2 == 0 {
		r.out = t.bind(r.amqpConn, queue, route{key: pattern}).End()
	} else {
		r.out = r.begin(wire091.QueueUnbind).Short(0).ShortStr(t.queue(queue)).ShortStr(t.exchange).ShortStr(pattern).Table(nil).End()
	}
}

func (r *rebinder) parse() error {
	for kind, payload := r.next(); kind != noFrame; kind, payload = r.next() {
		want := [...]wire091.Method{wire091.QueueBindOK, wire091.QueueUnbindOK}[r.changes%2]
		if method, _ := wire091.ReadMethod(payload); kind == wire091.FrameMethod && method == want && r.owed > 0 {
			r.owed, r.changes = 0, r.changes+1
		} else if err := r.other(kind, payload); err != nil {
			return err
		}
	}
	return nil
}
