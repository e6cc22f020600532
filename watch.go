package lepus

import (
	"runtime/metrics"
	"time"
)

const (
	slowestWatch = time.Second
	fastestWatch = 50 * time.Millisecond
	// fillRate is the most bytes a second that the disk is expected to lose.
	fillRate = 2 << 30
)

// report tells the engine how the disk and the rest of the process's memory
// stand, and returns how soon it should be told again.
func (b *Broker) report() time.Duration {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}, {Name: "/memory/classes/heap/free:bytes"}}
	metrics.Read(samples)
	overhead := int64(samples[0].Value.Uint64() - samples[1].Value.Uint64() - samples[2].Value.Uint64())

	// If the free space cannot be read, a write that fails still raises the alarm.
	free, err := b.dir.FreeBytes()
	limit := b.management.diskLimit.Load()
	b.engine.Report(overhead, err == nil && free < limit)
	if b.engine.Alarm() != "" {
		return 2 * fastestWatch
	}
	return min(max(time.Duration(float64(free-limit)/fillRate*float64(time.Second)), fastestWatch), slowestWatch)
}

func (b *Broker) watch(stop, troubled <-chan struct{}) {
	for {
		select {
		case <-stop:
			return
		case <-troubled:
		case <-time.After(b.report()):
		}
	}
}
