package migrate

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lepusmq/lepus/netio/cli"
)

// mostPasses bounds the chase of publishers. A later pass also finds what the source has dead-lettered meanwhile.
const mostPasses = 3

const stillArriving = "messages are still arriving"

// A job is one queue's part in a migration. One worker has it at a time.
type job struct {
	*queue
	twin *queue // on the target, or nil
	// expected is what the job has added to the progress's total.
	expected int64

	moved, repeated int64
	// left and consumers are the source's last word, if counted. Its clients may have held more.
	left, consumers int64
	counted, held   bool
	// note says why messages are left, or else what the user should know.
	note   string
	failed bool
	// settled keeps further passes from moving any.
	settled bool
	// copy is set once a stream is known to be copied that far.
	copy *streamCopy
}

func (m *migration) moveMessages(ctx context.Context) (err error) {
	leave, err := m.occupyTarget(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, leave()) }()

	p := &progress{start: time.Now()}
	jobs, twins := []*job{}, byName(m.to.queues)
	for _, q := range m.queues {
		jobs = append(jobs, &job{queue: q, twin: twins[q.queueName]})
		jobs[len(jobs)-1].expect(p, q.Ready.value)
	}
	p.queues = len(jobs)
	stop := m.showProgress(ctx, p)
	// The last pass moves nothing, so its counts are from after all that was moved.
	for pass, before := 1, int64(-1); err == nil && p.moved.Load() != before; pass++ {
		before = p.moved.Load()
		err = m.pass(ctx, jobs, p, pass)
	}
	stop()
	if ctx.Err() != nil {
		err = errors.New("interrupted; run the same command again to go on")
	}
	return m.account(ctx, jobs, time.Since(p.start), err)
}

// expect corrects the progress's total, given what the job is yet to move.
func (j *job) expect(p *progress, more int64) {
	p.expected.Add(j.moved + more - j.expected)
	j.expected = j.moved + more
}

// pass visits each queue once. A failure ends one job, but a broker that cannot be reached ends all.
func (m *migration) pass(ctx context.Context, jobs []*job, p *progress, number int) error {
	waiting := make(chan *job, len(jobs))
	for _, j := range jobs {
		waiting <- j
	}
	close(waiting)
	workers, ctx := errgroup.WithContext(ctx)
	for range min(m.Parallel, len(jobs)) {
		workers.Go(func() error {
			c := carrier{migration: m, progress: p}
			defer c.close()
			for j := range waiting {
				if ctx.Err() != nil {
					return ctx.Err()
				}
				if err := c.visit(ctx, j, number <= mostPasses); err != nil {
					return err
				}
				if j.expect(p, 0); number == 1 {
					p.queuesDone.Add(1)
				}
			}
			return ctx.Err()
		})
	}
	return workers.Wait()
}

func (c *carrier) visit(ctx context.Context, j *job, mayMove bool) (err error) {
	switch {
	case j.Exclusive: // only its owner may ask about it
		j.note = j.whyStay(nil, 0, false)
		return nil
	case j.failed || j.isStream() && j.settled:
		return nil
	}
	if err := c.enter(ctx, j.VHost); err != nil {
		return err
	}
	if j.isStream() {
		err = c.copyStream(ctx, j, mayMove)
	} else {
		err = c.drainQueue(ctx, j, mayMove)
	}
	if err == nil || ctx.Err() != nil {
		return nil
	}
	c.close()
	j.note, j.failed = err.Error(), true
	ctx, cancel := context.WithTimeout(ctx, connectTime)
	defer cancel()
	return c.to.call(ctx, cli.Request{Route: "GET /whoami"}, nil)
}

func (c *carrier) drainQueue(ctx context.Context, j *job, mayMove bool) error {
	if err := c.count(j); err != nil || j.left == 0 || j.settled {
		return err
	}
	if j.note = j.whyStay(j.twin, j.consumers, c.AcceptRisk); j.note != "" {
		j.settled = true
		return nil
	}
	if !mayMove {
		j.note = stillArriving
		return nil
	}
	most := j.left
	if room, limited := j.room(); limited && room < most {
		most, j.note, j.settled = room, "the length limit on the target leaves no room for more", true
	}
	if j.expect(c.progress, most); most == 0 {
		return nil
	}
	j.counted = false
	if _, err := c.move(ctx, j, most, nil); err != nil || ctx.Err() == nil {
		return err
	}
	return c.count(j) // since there will be no other pass
}

func (c *carrier) count(j *job) error {
	status, err := c.source.Count(j.Name)
	j.left, j.consumers, j.counted = int64(status.Messages), int64(status.Consumers), err == nil
	return err
}

// room returns how many messages the twin has room for. The target would refuse more,
// but each that went back would count against a delivery limit.
func (j *job) room() (messages int64, limited bool) {
	if bytes := j.twin.limit("max-length-bytes"); bytes.known && j.twin.Bytes.value > 0 && j.twin.Bytes.value+j.Bytes.value > bytes.value {
		return 0, true
	}
	length := j.twin.limit("max-length")
	return max(0, length.value-j.twin.Ready.value-j.moved), length.known
}
