package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

// account prints what has become of each queue, and returns the outcome of the whole.
func (m *migration) account(ctx context.Context, jobs []*job, took time.Duration, failure error) error {
	if failure == nil {
		jobs, failure = m.lookAgain(ctx, jobs)
	}
	var empty, unfinished, failed int
	t := newTable(m.env.Stdout)
	t.row("VHOST", "QUEUE", "MOVED", "LEFT", "")
	for _, j := range jobs {
		done := j.counted && j.left == 0 && !j.held && !j.failed
		switch {
		case j.failed:
			failed++
		case !done:
			unfinished++
		case j.moved == 0:
			empty++
			continue
		}
		if j.repeated > 0 {
			j.note = strings.TrimPrefix(fmt.Sprintf("%s; %s had been delivered before, and may be doubles", j.note, grouped(j.repeated)), "; ")
		}
		t.row(j.VHost, j.Name, grouped(j.moved), figure{j.left, j.counted}, j.note)
	}
	if m.say(""); empty < len(jobs) {
		t.Flush()
	}
	moved := sum(jobs, func(j *job) int64 { return j.moved })
	m.say("Moved %s in %s. Of %s, %s had nothing to move.", counted(moved, "message"), took.Round(time.Millisecond), counted(len(jobs), "queue"), grouped(empty))
	if others := len(m.otherClients()); others > 0 {
		m.say("The source still has %s. What is published there from now on needs another run.", counted(others, "connection"))
	}
	switch {
	case failed > 0:
		return errors.Join(fmt.Errorf("%s failed; what has not moved is still on the source", counted(failed, "queue")), failure)
	case failure != nil:
		return failure
	case unfinished > 0:
		return Unfinished(fmt.Sprintf("the source has, or may have, messages in %s", counted(unfinished, "queue")))
	}
	return nil
}

// lookAgain adds what a count of ready messages does not show: queues that are new, and messages that clients hold.
func (m *migration) lookAgain(ctx context.Context, jobs []*job) ([]*job, error) {
	if err := cmp.Or(m.from.listClients(ctx), m.from.listQueues(ctx)); err != nil {
		return jobs, err
	}
	// A count of consumers is exact, but the API's figures may be about this run's own deliveries.
	inUse := map[string]bool{}
	for _, c := range m.otherClients() {
		inUse[c.VHost] = true
	}
	now, known := byName(m.selectedQueues()), byName(m.queues)
	for _, j := range jobs {
		q := now[j.queueName]
		switch {
		case q == nil && j.Exclusive:
			j.left, j.counted = 0, true
		case q == nil || j.isStream():
		case j.Exclusive:
			j.left, j.counted = q.Ready.value+q.Unacknowledged.value, q.Ready.known
		case j.consumers > 0 || inUse[j.VHost] && q.Unacknowledged.value > 0:
			j.held, j.note = true, cmp.Or(j.note, "clients of the source may hold more, unacknowledged")
		}
	}
	for _, q := range m.selectedQueues() {
		if known[q.queueName] == nil && q.keeper() == "" {
			jobs = append(jobs, &job{queue: q, note: "it was declared during this run"})
		}
	}
	return jobs, nil
}
