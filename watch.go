package lepus

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/lepusmq/lepus/tuning"
)

const (
	slowestWatch = time.Second
	fastestWatch = 50 * time.Millisecond
	// fillRate is the most bytes a second that the disk is expected to lose.
	fillRate = 2 << 30
)

// goMemory watches the memory of Go's runtime, which is all but that of messages.
type goMemory struct {
	// alone says that the process is the broker's, so that all of it counts and it may be collected.
	alone     bool
	allocated int64
	limit     int64
}

// leaveRoom has the collector run before garbage takes the memory that is not Go's, unless GOMEMLIMIT
// has said when. Moving the limit stops the world, so it moves only in large steps.
func (m *goMemory) leaveRoom(otherBytes int64, limits tuning.Limits) {
	step := limits.TotalMemory / 16
	limit := max(max(12*step, limits.MemoryWatermark)-otherBytes, 4*step)
	if m.alone && max(limit-m.limit, m.limit-limit) > step && os.Getenv("GOMEMLIMIT") == "" {
		m.limit = limit
		debug.SetMemoryLimit(limit)
	}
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
	if tight && slack > max(mostSlack, 4*quietBytes) || slack > restingSlackBytes && allocated-m.allocated < quietBytes {
		debug.FreeOSMemory()
		inUse, _, allocated = readGoMemory()
	}
	m.allocated = allocated
	return inUse
}

// What each of these takes on Go's heap, with the collector's slack.
const brokerBytes, connectionBytes, queueBytes, sessionBytes = 8 << 20, 32 << 10, 4 << 10, 1 << 10

// estimateOverhead is for a broker that shares Go's heap with another program, which does not say whose an object is.
func (b *Broker) estimateOverhead() (bytes int64) {
	bytes = brokerBytes
	for _, v := range b.engine.State.VHosts() {
		bytes += int64(v.QueueCount()*queueBytes+v.ClientCount()*sessionBytes) + 2*v.RetainedSize().Bytes
	}
	if b.loops != nil {
		bytes += b.loops.Connections() * connectionBytes
	}
	return bytes
}

// report tells the engine how the disk and the rest of the process's memory
// stand, and returns how soon it should be told again.
func (b *Broker) report() time.Duration {
	b.reporting.Lock()
	defer b.reporting.Unlock()
	used, watermark := b.engine.Memory()
	var overhead int64
	if b.goMemory.alone {
		overhead = b.goMemory.measure(used > watermark/4*3 && watermark > 0, watermark/16)
	} else {
		overhead = b.estimateOverhead()
	}
	goBytes := overhead
	if b.loops != nil {
		overhead += b.loops.SharedBytes()
	}

	// If the free space cannot be read, a write that fails still raises the alarm.
	free, err := b.dir.FreeBytes()
	limit := b.management.diskLimit.Load()
	b.engine.Report(overhead, err == nil && free < limit)
	all, _ := b.engine.Memory()
	if b.goMemory.leaveRoom(all-goBytes, b.limits); b.engine.Alarm() != "" || used > watermark/2 {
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
