package loop

import "time"

const (
	// longestSpin is a few times what it costs to sleep and be woken. Past that,
	// polling buys little for the CPU that it takes.
	longestSpin  = int64(100 * time.Microsecond)
	shortestSpin = int64(5 * time.Microsecond)
	// Yielding takes as long as a message. So a loop yields just after its work, when
	// more is least likely, and then only this often.
	yieldPeriod = int64(30 * time.Microsecond)
	// A poll that comes lostTime after the last may have lost its CPU to another thread.
	lostTime = int64(500 * time.Microsecond)
	// A loop that has lost its CPU does not spin for some times as long. The factor grows until the loop has
	// spun for calmTime undisturbed. So a busy neighbour soon takes no more than that share of its time,
	// while Go's collector, which is gone in milliseconds, costs it only a short rest.
	leastRestFactor, mostRestFactor = 3, 200
	calmTime                        = int64(10 * time.Millisecond)
	longestRest                     = int64(2 * time.Second)
)

// A spinner decides how long a loop that has run out of work keeps polling. It
// aims at twice the recent gaps between work, and at nothing where those are long.
//
// A thread that wakes from sleep runs ahead of one that has been running, and a
// spinning thread does not. So a loop that shares its CPU is quicker asleep.
type spinner struct {
	always, adaptive bool

	window     int64
	idleSince  int64 // zero while there is work
	polledAt   int64 // zero unless it is spinning
	idled      int64 // in all, up to the last work
	yieldedAt  int64
	lostAt     int64
	restUntil  int64
	restFactor int64
	calm       int64 // how long it has spun since its last rest
}

// idle reports whether there has been no work since the last turn that found none.
func (s *spinner) idle() bool { return s.idleSince != 0 }

// isSpinning reports whether the last turn found no work, and the loop has stayed awake.
func (s *spinner) isSpinning() bool { return s.polledAt != 0 }

// worked notes that work has come.
func (s *spinner) worked(now int64) {
	if !s.idle() {
		return
	}
	s.noteLoss(now)
	s.idled += now - s.idleSince
	if gap := now - s.idleSince; gap <= longestSpin {
		s.window = min(max(2*gap, s.window-s.window/16, shortestSpin), longestSpin)
	} else if s.window /= 2; s.window < shortestSpin {
		s.window = 0
	}
	s.idleSince, s.polledAt = 0, 0
}

// keepPolling notes a turn without work, and reports whether to take another.
func (s *spinner) keepPolling(now int64) bool {
	if s.noteLoss(now); !s.idle() {
		s.idleSince = now
	}
	if s.always || s.adaptive && now-s.idleSince < s.window && now >= s.restUntil {
		s.polledAt = now
		return true
	}
	s.polledAt = 0
	return false
}

// mustYield reports whether a loop that keeps polling should offer its CPU to other threads now.
func (s *spinner) mustYield(now int64) bool {
	if s.yieldedAt >= s.idleSince && now-s.yieldedAt < yieldPeriod {
		return false
	}
	s.yieldedAt = now
	return true
}

// noteLoss tells a neighbour, which takes the CPU again and again, from a lone
// pause such as a virtual machine has, which sleeping would not help.
func (s *spinner) noteLoss(now int64) {
	if !s.isSpinning() {
		return
	}
	lost := now - s.polledAt
	if lost <= lostTime {
		s.calm += lost
		return
	}
	if s.polledAt-s.lostAt < 2*lost {
		if s.calm >= calmTime {
			s.restFactor = 0
		}
		s.restFactor, s.calm = min(max(4*s.restFactor, leastRestFactor), mostRestFactor), 0
		s.restUntil = now + min(lost*s.restFactor, longestRest)
	}
	s.lostAt = now
}
