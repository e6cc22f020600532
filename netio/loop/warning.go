package loop

import (
	"time"

	"github.com/lepusmq/lepus/engine/clock"
)

// Clients can cause warnings as fast as they like.
const (
	warningPeriod    = 10 * time.Second
	warningsInPeriod = 20 // of one kind, on one loop
)

// warnings counts a loop's warnings by kind, so that a flood of one does not hide another.
type warnings struct {
	counts map[string]int
	period clock.Timer
}

// MayWarn counts a warning, and reports whether to log it: not if there have been
// too many of that kind lately. The kind is a constant.
func (c *Conn) MayWarn(kind string) bool { return c.loop.mayWarn(kind) }

func (l *loop) mayWarn(kind string) bool {
	w := &l.warnings
	if w.counts == nil {
		w.counts, w.period.Fire = map[string]int{}, l.endWarnings
		l.shard.After(&w.period, warningPeriod)
	}
	w.counts[kind]++
	return w.counts[kind] <= warningsInPeriod
}

func (l *loop) endWarnings() {
	for kind, count := range l.warnings.counts {
		if count > warningsInPeriod {
			l.group.log.Warn("warnings were left out", "kind", kind, "count", count-warningsInPeriod)
		}
	}
	l.warnings.counts = nil
}
