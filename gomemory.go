package lepus

import (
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
}

// A look is what the process had allocated, and the CPU time that it had used, at some time.
type look struct {
	at        time.Time
	allocated int64
	used      time.Duration
}

// isQuietSince reports whether a burst is over. Messages allocate nothing, so only the CPU time shows
// them, and a collection of a large heap would take seconds from them.
func (l look) isQuietSince(earlier look) bool {
	return l.allocated-earlier.allocated < quietBytes && l.used-earlier.used < l.at.Sub(earlier.at)/2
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

// Once it is quiet between two looks, slack above restingSlackBytes is given back.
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
	now := look{time.Now(), allocated, usedTime()}
	if tight && slack > max(mostSlack, 4*quietBytes) || slack > restingSlackBytes && now.isQuietSince(m.last) {
		debug.FreeOSMemory()
		inUse, _, now.allocated = readGoMemory()
	}
	m.last = now
	return inUse
}
