package bench

import (
	"cmp"
	"context"
	"time"
)

// backlog publishes every message before any consumer subscribes, and then drains the queues.
func (t *traffic) backlog(ctx context.Context) (Sample, error) {
	count := float64(t.workload.Count)
	t.start, t.publishing, t.filling = time.Now(), true, true
	t.resize(0)
	cpuBefore, beforeErr := processTime(t.dialer.target.PID)
	if err := t.spin(ctx, "publishing", func() bool { return t.progressed() == uint64(t.workload.Count) }); err != nil {
		return Sample{}, err
	}
	filledAt := t.now

	t.publishing, t.filling = false, false
	if err := t.addConsumers(ctx); err != nil {
		return Sample{}, err
	}
	drainingAt := time.Since(t.start)
	if err := t.spin(ctx, "draining", t.drained); err != nil {
		return Sample{}, err
	}
	cpuAfter, afterErr := processTime(t.dialer.target.PID)
	sample := Sample{
		PublishRate: count / filledAt.Seconds(),
		Rate:        float64(t.delivered) / (t.now - drainingAt).Seconds(),
		CPU:         float64(cpuAfter-cpuBefore) / 1e3 / float64(t.delivered),
	}
	return sample, cmp.Or(beforeErr, afterErr, t.drain(ctx))
}

// quota returns a publisher's part of the backlog.
func (t *traffic) quota(p *publisher) uint64 {
	return uint64((t.workload.Count + len(t.publishers) - 1 - p.index) / len(t.publishers))
}
