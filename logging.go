package lepus

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
)

// backlogRecords may wait to be written before more are left out.
const backlogRecords = 1024

// A logQueue writes records on a goroutine of its own, so that a log that is
// not being read does not stop a loop.
type logQueue struct {
	writes  chan func()
	dropped atomic.Int64
	done    sync.WaitGroup
}

func newLogQueue(log *slog.Logger) (*slog.Logger, *logQueue) {
	q := &logQueue{writes: make(chan func(), backlogRecords)}
	q.done.Go(func() {
		for write := <-q.writes; write != nil; write = <-q.writes {
			write()
			if n := q.dropped.Swap(0); n > 0 {
				log.Warn("the log was too slow, and records were left out", "count", n)
			}
		}
	})
	return slog.New(queuedHandler{log.Handler(), q}), q
}

// close writes what is left. What is logged afterwards is lost.
func (q *logQueue) close() {
	q.writes <- nil
	q.done.Wait()
}

type queuedHandler struct {
	slog.Handler
	queue *logQueue
}

func (h queuedHandler) Handle(ctx context.Context, record slog.Record) error {
	record = record.Clone()
	select {
	case h.queue.writes <- func() { _ = h.Handler.Handle(ctx, record) }:
	default:
		h.queue.dropped.Add(1)
	}
	return nil
}

func (h queuedHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return queuedHandler{h.Handler.WithAttrs(attrs), h.queue}
}

func (h queuedHandler) WithGroup(name string) slog.Handler {
	return queuedHandler{h.Handler.WithGroup(name), h.queue}
}
