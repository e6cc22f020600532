package lepus

import (
	"cmp"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lepusmq/lepus/tuning"
)

// goMemory watches the memory of Go's runtime, which is all but that of messages.
type goMemory struct {
	// alone says that the process is the broker's, so that all of it counts and it may be collected.
	alone bool
	last  look
	limit int64
	// percent is the collector's, as GOGC has it, or zero while that has been left alone.
	percent int
}

// A look is what the process had allocated, and the CPU time that it had used, at some time.
type look struct {
	at        time.Time
	allocated int64
	used      time.Duration
}

// isQuietSince reports whether a burst is over. Messages allocate nothing, so only the CPU time shows
// them, and a collection of a large heap would take seconds from them. The quota is in CPUs.
func (l look) isQuietSince(earlier look, quota float64) bool {
	return l.allocated-earlier.allocated < quietBytes && (l.used-earlier.used).Seconds() < l.at.Sub(earlier.at).Seconds()*min(quota, 1)/2
}

// hasRested judges only spans of quietTime or more. Looks can be much closer, and a lull is not the end of a burst.
func (m *goMemory) hasRested(now look, quota float64) bool {
	earlier := m.last
	if now.at.Sub(earlier.at) < quietTime {
		return false
	}
	m.last = now
	return now.isQuietSince(earlier, quota)
}

func usedTime() time.Duration {
	var used unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &used) // every Linux has that clock
	return time.Duration(used.Nano())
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

// pace lets a small heap gather some 12 MiB of garbage, unless GOGC has said how much. A collection
// takes milliseconds however little is alive, and by default one would follow every 600 connections.
func (m *goMemory) pace(live, watermark int64) {
	if percent := percentFor(live, watermark); percent != cmp.Or(m.percent, 100) && os.Getenv("GOGC") == "" {
		m.percent = percent
		debug.SetGCPercent(percent)
	}
}

func percentFor(live, watermark int64) int {
	if watermark < 256<<20 {
		return 100
	}
	return 100 * int(min(max(12<<20/max(live, 1), 1), 4))
}

// Once it has been quiet, slack is given back if it is more than is alive, within these bounds.
const (
	quietTime                = time.Second
	quietBytes               = 1 << 20
	leastSlack, restingSlack = 4 << 20, 16 << 20
)

func readGoMemory() (inUse, live, slack, allocated int64) {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}, {Name: "/memory/classes/heap/free:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"},
	}
	metrics.Read(samples)
	at := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	return at(0) - at(1) - at(2), at(4), at(2) + at(3) - at(4), at(5)
}

// measure returns the bytes in use. The collector runs only as the heap grows, so
// the garbage of a burst would stay, and could keep an alarm on for ever. It is
// collected here when memory is tight and it is a sixteenth of the watermark, or when the burst is over.
func (m *goMemory) measure(tight bool, watermark int64, quota float64) int64 {
	inUse, live, slack, allocated := readGoMemory()
	m.pace(live, watermark)
	rested := m.hasRested(look{time.Now(), allocated, usedTime()}, quota)
	if tight && slack > max(watermark/16, leastSlack) || rested && slack > min(max(live, leastSlack), restingSlack) {
		debug.FreeOSMemory()
		inUse, _, _, _ = readGoMemory()
	}
	return inUse
}
