package bridge

import (
	"context"
	"errors"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/shard"
)

const (
	// largestBody is the most that any broker can be set to take.
	largestBody = 512 << 20
	// lastingTime is how long a drainer's connections outlast its context, for the messages that are under way.
	lastingTime = 10 * time.Second
)

// A Drainer empties queues of one virtual host into another broker, one after another. It runs
// outside any broker, on its caller's goroutine, and tries nothing twice.
type Drainer struct {
	name     string
	endpoint *endpoint
	life     context.Context // of its connections
	kill     func()

	source    *remote // nil when it is to be opened again
	delivered uint64  // on that connection
}

// NewDrainer connects to the source. The name is that of its connections.
func NewDrainer(ctx context.Context, uri, name string) (_ *Drainer, err error) {
	d := &Drainer{name: name}
	if d.endpoint, err = parseURI(uri, "/"); err != nil {
		return nil, err
	}
	life, kill := context.WithCancel(context.WithoutCancel(ctx))
	forget := context.AfterFunc(ctx, func() { sleep(life, lastingTime); kill() })
	d.life, d.kill = life, func() { forget(); kill() }
	if err := d.reopen(); err != nil {
		d.kill()
		return nil, err
	}
	return d, nil
}

func (d *Drainer) connect(role string, at *endpoint) (*remote, error) {
	line := newLine(d.life, role, at)
	e, err := openRemote(line, d.name, largestBody)
	if err != nil {
		return nil, line.blame(line.failWith(err))
	}
	return e.(*remote), nil
}

func (d *Drainer) reopen() (err error) {
	if d.source == nil {
		d.delivered = 0
		d.source, err = d.connect("source", d.endpoint)
	}
	return err
}

func (d *Drainer) hangUp() {
	if d.source != nil {
		d.source.close()
		d.source = nil
	}
}

// Close ends its connection.
func (d *Drainer) Close() {
	d.hangUp()
	d.kill()
}

// ClusterName returns what the source called itself. It is for right after [NewDrainer].
func (d *Drainer) ClusterName() string { return d.source.clusterName() }

// Count returns a queue's ready messages and its consumers.
func (d *Drainer) Count(queue string) (shard.Status, error) {
	if err := d.reopen(); err != nil {
		return shard.Status{}, err
	}
	status, err := d.source.inspectQueue(queue)
	if err = d.source.blame(err); err != nil {
		d.hangUp()
	}
	return status, err
}

// Probe returns the offset of the first message that a stream gives from a place, or -1 if it gives none in that time.
func (d *Drainer) Probe(ctx context.Context, stream string, place field.Value, patience time.Duration) (int64, error) {
	d.hangUp() // so that the prefetch is this one
	if err := d.reopen(); err != nil {
		return 0, err
	}
	defer d.hangUp() // which gives up the delivery
	from := d.source.line
	if err := d.source.subscribe(subscription{
		queue: stream, tag: d.name, prefetch: 1, args: field.Table{}.With(offsetName, place),
	}); err != nil {
		return 0, from.blame(err)
	}
	select {
	case b := <-from.arrivals:
		offset, _ := offsetOf(&b.messages[0])
		return offset, nil
	case err := <-from.impasse:
		return 0, from.blame(err)
	case <-time.After(patience):
		return -1, nil
	case <-from.Done():
	case <-ctx.Done():
	}
	return 0, errors.Join(from.fault(), ctx.Err())
}
