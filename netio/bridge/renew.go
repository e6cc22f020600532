package bridge

import (
	"context"

	"github.com/lepusmq/lepus/codec/wire10"
)

// needsRenewal reports whether looks may not be enough. A quorum queue of RabbitMQ 4.2 counts neither a look nor a
// declaration as a use, and a queue that was declared without a type may be one.
func (l *link) needsRenewal(source broker) bool {
	r, isRemote := source.(*remote)
	return isRemote && r.isErlang && l.owns && (!l.isClassic || l.filled != "")
}

// renew keeps a queue from expiring until ctx ends. It is briefly its consumer
// over AMQP 1.0, which RabbitMQ speaks on the same port, and where one without credit takes nothing.
func (l *link) renew(ctx context.Context, source *endpoint, queue string) {
	at := *source
	at.options10 = options10{mechanism: "PLAIN", hostname: vhostPrefix + at.vhost}
	if at.external {
		at.mechanism = "EXTERNAL"
	}
	for first := true; ; first = false {
		err := l.renewOver(newLine(ctx, l.from.role, &at), queue)
		if !sleep(ctx, max(l.delay, promptDelay)) {
			return
		} else if first {
			l.log.Warn("a link cannot renew its queue over AMQP 1.0, so a quorum queue may expire while it waits", "error", err)
		}
	}
}

// renewOver is [link.renew] on one connection.
func (l *link) renewOver(line *line, queue string) error {
	e, err := openRemote10(line, "Renewal of "+queue, "renewal", 0)
	if err != nil {
		return line.failWith(err)
	}
	defer e.close()
	for r := e.(*remote10); ; {
		if err = r.touch(queue); err != nil || !sleep(line, l.lookTime()) {
			return line.failWith(err)
		}
	}
}

// touch does not stay attached, since a link tells by a queue's consumers whether it has been emptied.
func (r *remote10) touch(queue string) error {
	address := string(wire10.AppendQueueAddress(nil, []byte(queue)))
	if err := r.attach(&wire10.Attach{IsReceiver: true}, address, wire10.Value{}); err != nil {
		return err
	}
	var w wire10.Writer
	detach := w.OpenFrame(0, wire10.DetachFrame)
	w.Uint(0).Bool(true).CloseFrame(detach, 0)
	_ = r.ask(w.B) // the answer is a detach
	return r.cause()
}
