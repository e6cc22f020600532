package bench

import (
	"cmp"
	"context"
	"time"
)

// idle measures a broker at rest, and again with connections that do nothing.
func (r *run) idle(ctx context.Context) (Sample, error) {
	pid, count := r.dialer.target.PID, r.workload.Count
	if pid == 0 {
		return Sample{}, unsupported("it needs the broker's process: give --pid")
	}
	rest := func(phase string, d time.Duration) (uint64, error) {
		r.show(phase, 0)
		select {
		case <-time.After(d):
			return 1, nil
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
	resting, err := r.timed(rest)
	before := memoryWatch{pid: pid}
	err = cmp.Or(err, before.sample())

	var links []*link
	defer func() {
		for _, l := range links {
			l.drop()
		}
	}()
	var clients []client
	for r.show("connecting", 0); len(clients) < count && err == nil; {
		err = r.dialer.dial(ctx, r.cpus.Declare, func(l *link) error {
			c, err := r.driver.greet(ctx, l)
			links, clients = append(links, l), append(clients, c)
			return cmp.Or(err, ctx.Err())
		})
	}
	if err == nil {
		_, err = rest("resting", r.options.Duration)
	}
	after := memoryWatch{pid: pid}
	err = cmp.Or(err, after.sample())
	for i := 0; i < len(clients) && err == nil; i++ {
		err = clients[i].close(ctx)
	}
	return Sample{Rest: &Rest{
		RSS:           float64(before.peak),
		CPUShare:      resting.CPU * resting.Rate / 1e6,
		ConnectionRSS: float64(after.peak-before.peak) / float64(count),
	}}, err
}
