package queue

import (
	"testing"
	"time"

	"github.com/lepusmq/lepus/engine/clock"
)

func TestUsageFollowsTheRoomOfConsumersAndTheLastActivity(t *testing.T) {
	q, c := &Queue{Config: Plain}, &Consumer{WindowBytes: 1}
	q.Open(&Core{clock: new(clock.Clock)})
	at := func(second int) *Queue {
		q.core.clock.SetTime(int64(second) * int64(time.Second))
		return q
	}
	expect := func(second int, capacity float64, idleSince int) {
		t.Helper()
		if s := at(second).Stats(); s.Capacity != capacity || s.IdleSince != int64(idleSince)*int64(time.Second) {
			t.Errorf("at %d s: the capacity is %v, and it is idle since %d", second, s.Capacity, s.IdleSince)
		}
	}
	expect(1, 0, 0)
	expect(10, 0, 1)
	if err := q.Subscribe(c); err != nil {
		t.Fatal(err)
	}
	expect(10, 1, 0)
	at(12).Credit(c, -1)
	at(14).Credit(c, 1)
	expect(18, 0.75, 10)
	q.Credit(c, -1)
	expect(23, 0, 10)
}
