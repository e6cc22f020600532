package migrate

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"sort"
	"strconv"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/netio/bridge"
	"github.com/lepusmq/lepus/netio/cli"
)

// emptyTime is how long a stream that is said to be empty has to show that it is not. RabbitMQ's count of one is seconds old.
const emptyTime = 3 * time.Second

// A streamCopy is how far a stream is copied, in the source's offsets. Each is -1 for none.
type streamCopy struct {
	last int64
	// newest is what the source called so when all of it had been copied.
	newest int64
	// first is that of this run.
	first int64
}

// copyStream goes on from where an earlier run left off. A copy is stored with the header in which
// the source gave its offset, so the target's stream is its own record, and no crash can part the two.
func (c *carrier) copyStream(ctx context.Context, j *job, mayMove bool) error {
	if why := j.whyStay(j.twin, 0, c.AcceptRisk); why != "" {
		j.note, j.settled = why, true
		return nil
	}
	newest, err := c.newestOffset(ctx, j.Name)
	if j.counted = err == nil && (newest < 0 || j.copy != nil && newest == j.copy.newest); err != nil || j.counted {
		return err
	}
	if j.copy == nil {
		if err := c.findCopy(ctx, j, newest); err != nil || j.settled {
			return err
		}
	}
	if !mayMove {
		j.note = stillArriving
		return nil
	}
	span := &bridge.Span{Start: -1, Goal: newest, Exact: c.from.isLepus()}
	if j.copy.last >= 0 {
		span.Start = j.copy.last + 1
		j.expect(c.progress, max(0, newest-j.copy.last))
	}
	outcome := bridge.Outcome{Complete: true}
	if !span.Exact || span.Start <= newest {
		outcome, err = c.move(ctx, j, 0, span)
	}
	if outcome.Moved > 0 {
		if j.copy.last = outcome.Last; j.copy.first < 0 {
			j.copy.first = outcome.First
		}
		j.note = fmt.Sprintf("copied offsets %d to %d, which the source keeps", j.copy.first, j.copy.last)
	}
	if j.counted = outcome.Complete; j.counted {
		j.copy.newest = newest
	}
	return err
}

// findCopy learns how far the target has a stream, and settles the job if no more may go there.
func (c *carrier) findCopy(ctx context.Context, j *job, newest int64) error {
	last, hasOwn, err := c.lastCopy(ctx, j.twin)
	if err == nil && (hasOwn || last > newest) {
		j.note, err = c.whyNotResume(ctx, j.Name, last, newest, hasOwn)
		j.settled, j.counted = hasOwn || j.note != "", hasOwn && j.note == "" && err == nil
	}
	j.copy = &streamCopy{last: last, newest: -1, first: -1}
	return err
}

// whyNotResume is for a stream whose twin has messages of its own, or copies from beyond the source's newest offset.
func (c *carrier) whyNotResume(ctx context.Context, stream string, copied, newest int64, hasOwn bool) (string, error) {
	has := func(offset int64) (bool, error) {
		if offset <= newest || c.from.isLepus() {
			return offset <= newest, nil
		}
		found, err := c.source.Probe(ctx, stream, field.Int(offset), emptyTime)
		return found >= 0, err
	}
	if known, err := has(copied); !known || err != nil {
		return "the target's stream has copies from another", err
	} else if !hasOwn {
		return "", nil
	}
	if more, err := has(copied + 1); more || err != nil {
		return "the target's stream has messages of its own, and older ones cannot go behind them", err
	}
	return "", nil
}

// newestPlace is a stream's last message or, in RabbitMQ, the first of those that it last wrote together.
var newestPlace = field.String("last")

// newestOffset returns -1 for an empty stream.
func (c *carrier) newestOffset(ctx context.Context, stream string) (int64, error) {
	status, err := c.source.Count(stream)
	switch {
	case err != nil || status.Messages == 0 && c.from.isLepus():
		return -1, err
	case status.Messages == 0:
		return c.source.Probe(ctx, stream, newestPlace, emptyTime)
	}
	newest, err := c.source.Probe(ctx, stream, newestPlace, time.Minute)
	if err == nil && newest < 0 {
		err = errors.New("the source delivers nothing from it")
	}
	return newest, err
}

// lastCopy returns the source's offset of the last copy in the target's stream, or -1, and whether
// other messages follow it. The copies come first, since none is added after any other message.
func (m *migration) lastCopy(ctx context.Context, twin *queue) (offset int64, hasOwn bool, err error) {
	if !m.to.isLepus() { // which has no way to look
		d, err := m.to.connect(ctx, twin.VHost, m.name)
		if err != nil {
			return 0, false, err
		}
		defer d.Close()
		newest, err := d.Probe(ctx, twin.Name, newestPlace, emptyTime)
		return -1, newest >= 0, err
	}
	peek := func(position int) (offsets []figure) {
		var messages []struct {
			Properties struct{ Headers map[string]figure }
		}
		if query := (url.Values{"from": {strconv.Itoa(position)}, "count": {"2"}, "truncate": {"0"}}); err == nil {
			err = m.to.call(ctx, cli.Request{Route: "GET /queues/{vhost}/{name}/peek", Query: query}, &messages, twin.VHost, twin.Name)
		}
		for _, message := range messages {
			offsets = append(offsets, message.Properties.Headers["x-stream-offset"])
		}
		return offsets
	}
	copies := sort.Search(int(twin.Ready.value)+mostUnderWay, func(position int) bool {
		offsets := peek(position)
		return len(offsets) == 0 || !offsets[0].known
	})
	switch edge := peek(max(0, copies-1)); {
	case err != nil || copies == 0:
		return -1, len(edge) > 0, err
	case len(edge) == 0 || !edge[0].known || len(edge) > 1 && edge[1].known:
		return 0, false, errors.New("the target's stream is changing")
	default:
		return edge[0].value, len(edge) > 1, nil
	}
}
