package lepus

import (
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	slowestWatch = time.Second
	fastestWatch = 50 * time.Millisecond
	// fillRate is the most bytes a second that the disk is expected to lose.
	fillRate = 2 << 30
)

// goMemory watches the memory of Go's runtime, which is all but that of messages.
type goMemory struct {
	// alone says that the process is the broker's, so that it may collect just to tidy up.
	alone     bool
	allocated int64
}

// Once less than quietBytes is allocated between two looks, slack above restingSlackBytes is given back.
const (
	quietBytes        = 1 << 20
	restingSlackBytes = 16 << 20
)

func readGoMemory() (inUse, slack, allocated int64) {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}, {Name: "/memory/classes/heap/free:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"},
	}
	metrics.Read(samples)
	at := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	return at(0) - at(1) - at(2), at(2) + at(3) - at(4), at(5)
}

// measure returns the bytes in use. The collector runs only as the heap grows, so
// the garbage of a burst would stay, and could keep an alarm on for ever. It is
// collected here when memory is tight and it passes mostSlack, or when the burst is over.
func (m *goMemory) measure(tight bool, mostSlack int64) int64 {
	inUse, slack, allocated := readGoMemory()
	if tight && slack > max(mostSlack, 4*quietBytes) || m.alone && slack > restingSlackBytes && allocated-m.allocated < quietBytes {
		debug.FreeOSMemory()
		inUse, _, allocated = readGoMemory()
	}
	m.allocated = allocated
	return inUse
}

// report tells the engine how the disk and the rest of the process's memory
// stand, and returns how soon it should be told again.
func (b *Broker) report() time.Duration {
	b.reporting.Lock()
	defer b.reporting.Unlock()
	used, watermark := b.engine.Memory()
	overhead := b.goMemory.measure(used > watermark/4*3 && watermark > 0, watermark/16)
	if b.loops != nil {
		overhead += b.loops.SharedBytes()
	}

	// If the free space cannot be read, a write that fails still raises the alarm.
	free, err := b.dir.FreeBytes()
	limit := b.management.diskLimit.Load()
	b.engine.Report(overhead, err == nil && free < limit)
	if b.engine.Alarm() != "" || used > watermark/2 {
		return fastestWatch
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
