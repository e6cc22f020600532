package lepus

import "time"

const (
	slowestWatch = time.Second
	fastestWatch = 50 * time.Millisecond
	// fillRate is the most bytes a second that the disk is expected to lose.
	fillRate = 2 << 30
)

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
		overhead = b.goMemory.measure(used > watermark/4*3 && watermark > 0, watermark, b.plan.Quota)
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
