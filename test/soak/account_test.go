//go:build soak

package soak

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"
)

// bodyOf returns a flow's message of that number. Nothing need be kept to check one.
func bodyOf(flow string, number uint32) []byte {
	var key [32]byte
	copy(key[:], fmt.Appendf(nil, "%d %s", number, flow))
	source := rand.NewChaCha8(key)
	random, most := rand.New(source), 300
	if n := random.IntN(1024); n == 0 {
		most = 400 << 10
	} else if n < 32 {
		most = 20 << 10
	}
	filling := make([]byte, random.IntN(most))
	_, _ = source.Read(filling[:len(filling)>>random.IntN(4)]) // never fails; the rest can be compressed
	return append(append(binary.BigEndian.AppendUint32(nil, number), flow...), filling...)
}

// numberOf returns the number of a message, which must be whole and of that flow.
func numberOf(flow string, body []byte) (uint32, error) {
	if len(body) < 4 || !bytes.Equal(body, bodyOf(flow, binary.BigEndian.Uint32(body))) {
		return 0, fmt.Errorf("a message is corrupt or astray: %d bytes, %.40q", len(body), body)
	}
	return binary.BigEndian.Uint32(body), nil
}

// An account knows what one reader of a flow must get, may get and has got, in at most a few bits for each message.
type account struct {
	*flow
	mu   sync.Mutex
	owed roaring.Bitmap // confirmed, and not yet seen
	seen roaring.Bitmap
	// refused may never come, and excused may come more than once.
	refused, excused roaring.Bitmap

	lastConfirmed, lastBeforeKill uint32
	// All up to delivered were seen by the latest audit, and all up to settled by the one before.
	delivered, settled uint32
	duplicates         int
}

type verdict int

const (
	unanswered verdict = iota
	confirmed
	refused
)

func (a *account) noteVerdict(number uint32, v verdict) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch v {
	case unanswered:
		a.excused.Add(number) // no audit waits for it, so any later kill may find it unsettled
	case confirmed:
		if a.lastConfirmed = number; !a.seen.Contains(number) && (!a.transient || number > a.lastBeforeKill) {
			a.owed.Add(number)
		}
	case refused:
		if a.refused.Add(number); !a.refuses || a.seen.Contains(number) {
			return fmt.Errorf("%d was refused, though it had come or there was no cause", number)
		}
	}
	return nil
}

// noteDelivery bears with a broker that is stopping, which gives one consumer what it has taken back from another.
func (a *account) noteDelivery(number uint32, inOutage bool) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.owed.Remove(number)
	switch isNew := a.seen.CheckedAdd(number); {
	case number > a.sent.Load() || a.refused.Contains(number):
		return fmt.Errorf("%d has come, which was refused or never sent", number)
	case !isNew && !a.excused.Contains(number) && (!inOutage || number <= a.settled):
		return fmt.Errorf("%d has come again for no reason; %d are sent, and %d were at the last kill", number, a.sent.Load(), a.lastBeforeKill)
	case !isNew:
		a.duplicates++
	case a.ordered && !a.owed.IsEmpty() && a.owed.Minimum() < number && !a.excused.Contains(a.owed.Minimum()):
		return fmt.Errorf("%d has come before %d", number, a.owed.Minimum())
	}
	return nil
}

// noteVanishing excuses messages whose acknowledgements may be lost with their connection.
func (a *account) noteVanishing(numbers []uint32) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.excused.AddMany(numbers)
}

// noteKill excuses the messages that were on their way, or whose acknowledgements may not have been written.
func (a *account) noteKill() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.lastBeforeKill = a.sent.Load()
	if a.excused.AddRange(uint64(a.settled)+1, uint64(a.lastBeforeKill)+1); a.transient {
		a.owed.RemoveRange(0, uint64(a.lastBeforeKill)+1)
	}
}

// audit returns what is amiss unless a message from that number on is confirmed, and all that were confirmed before it have come.
func (a *account) audit(from uint32) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.lastConfirmed < from:
		return fmt.Errorf("%s: nothing is confirmed after %d", a.name, a.lastConfirmed)
	case a.owed.Rank(from) > 0:
		return fmt.Errorf("%s: %d confirmed messages are lost, from %d", a.name, a.owed.Rank(from), a.owed.Minimum())
	}
	a.settled, a.delivered = a.delivered, from
	return nil
}
