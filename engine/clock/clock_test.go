package clock

import (
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestTimersFireOnceInOrderAndNeverEarly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var c Clock
		var timers [8]Timer
		due := map[int]int64{}
		for i := range timers {
			timers[i].Fire = func() {
				if at, set := due[i]; !set || at > c.Now() || at > slices.Min(slices.Collect(maps.Values(due))) {
					t.Fatalf("timer %d fires at %d, with %v set", i, c.Now(), due)
				}
				delete(due, i)
			}
		}
		which, offset := rapid.IntRange(0, len(timers)-1), rapid.Int64Range(-5, 50)
		t.Repeat(map[string]func(*rapid.T){
			"after": func(t *rapid.T) {
				i, d := which.Draw(t, "timer"), offset.Draw(t, "wait")
				c.After(&timers[i], time.Duration(d))
				due[i] = c.Now() + max(d, 1)
			},
			"by": func(t *rapid.T) {
				i, at := which.Draw(t, "timer"), c.Now()+offset.Draw(t, "wait")
				c.By(&timers[i], at)
				if before, set := due[i]; !set || at < before {
					due[i] = max(at, c.Now()+1)
				}
			},
			"stop": func(t *rapid.T) {
				i := which.Draw(t, "timer")
				c.Stop(&timers[i])
				delete(due, i)
			},
			"tick": func(t *rapid.T) {
				c.SetTime(c.Now() + max(offset.Draw(t, "wait"), 0))
				c.FireTimers()
			},
			"": func(t *rapid.T) {
				next, ok := c.NextTimer()
				if ok != (len(due) > 0) || ok && (next <= c.Now() || next != slices.Min(slices.Collect(maps.Values(due)))) {
					t.Fatalf("at %d the next timer is %d (%t), with %v set", c.Now(), next, ok, due)
				}
				for i := range timers {
					if at, set := due[i]; timers[i].Pending() != set || timers[i].DueBy(at) != set || timers[i].DueBy(at-1) {
						t.Fatalf("timer %d is pending: %t, with %v set", i, timers[i].Pending(), due)
					}
				}
			},
		})
	})
}

func TestATimerThatSetsItselfWaitsForTheClockToMove(t *testing.T) {
	var c Clock
	var timer Timer
	fired := 0
	timer.Fire = func() {
		if fired++; fired < 10 {
			c.After(&timer, 0)
		}
	}
	c.After(&timer, 0)
	for now := range 3 {
		c.SetTime(int64(now))
		if c.FireTimers(); fired != now {
			t.Fatalf("by time %d the timer has fired %d times", now, fired)
		}
	}
}

func TestOnlyVitalTimersFireAfterWindingDown(t *testing.T) {
	var c Clock
	var fired []bool
	for _, vital := range []bool{false, true, false} {
		c.After(&Timer{Fire: func() { fired = append(fired, vital) }, Vital: vital}, 1)
	}
	c.WindDown()
	c.SetTime(1)
	c.FireTimers()
	if _, pending := c.NextTimer(); pending || !slices.Equal(fired, []bool{true}) {
		t.Errorf("vital or not, these have fired: %v; some are pending: %t", fired, pending)
	}
}
