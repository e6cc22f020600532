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
	holding, err := m.findHolding(ctx, jobs)
	if err != nil {
		return jobs, err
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
		case j.consumers > 0 || holding[j.queueName]:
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

// staleTime is how long RabbitMQ's figures may go on showing deliveries that are settled: it samples them, and caches the samples.
const staleTime = 12 * time.Second

// findHolding lists the source again, and returns the queues that have no consumer, and from which a client has got messages.
// A count of consumers is exact, but these figures may be about a migration's own deliveries until they are renewed.
func (m *migration) findHolding(ctx context.Context, jobs []*job) (map[queueName]bool, error) {
	for deadline := time.Now().Add(staleTime); ; time.Sleep(time.Second) {
		if err := cmp.Or(m.from.listClients(ctx), m.from.listQueues(ctx)); err != nil {
			return nil, err
		}
		now, inUse, holding := byName(m.from.queues), map[string]bool{}, map[queueName]bool{}
		for _, c := range m.otherClients() {
			inUse[c.VHost] = true
		}
		for _, j := range jobs {
			if q := now[j.queueName]; q != nil && q.Unacknowledged.value > 0 && inUse[j.VHost] && j.consumers == 0 && !j.Exclusive && !j.failed && !j.isStream() {
				holding[j.queueName] = true
			}
		}
		if len(holding) == 0 || m.from.isLepus() || time.Now().After(deadline) {
			return holding, nil
		}
	}
}
