package mqtt

import (
	"cmp"
	"math"
	"slices"
)

// A stage is how far a delivery has come.
type stage uint8

const (
	vacant stage = iota
	awaitingAck
	awaitingRec
	awaitingComp // its message is settled
	// awaitingQueue is of QoS 2 and from an earlier connection. Its message has yet to come again, and may be gone.
	awaitingQueue
)

// A flight is a delivery that has a packet identifier.
type flight struct {
	from    *source
	nonce   uint64 // of its message, at QoS 2
	round   uint64 // of saving, by which its message is durable in its queue or, from awaitingComp on, durably settled
	serial  uint64
	slot    uint32
	id      uint16
	stage   stage
	shipped bool // the client has been sent something that it may answer
}

// flights is a table in which the low bits of an identifier are its place. New identifiers pass over the places that are taken.
type flights struct {
	places []flight
	count  int
	serial uint64
	lastID uint16
}

func (t *flights) place(id uint16) *flight { return &t.places[int(id)&(len(t.places)-1)] }

// find returns nil if the identifier is not in use. What it returns is valid until the next add.
func (t *flights) find(id uint16) *flight {
	if t.count == 0 {
		return nil
	}
	if f := t.place(id); f.stage != vacant && f.id == id {
		return f
	}
	return nil
}

func (t *flights) isFull() bool { return t.count == math.MaxUint16 }

// add gives a flight the identifier that is wanted or, if that is zero or in use, the next. The table is not full.
func (t *flights) add(wanted uint16, s stage) *flight {
	if t.find(wanted) != nil {
		wanted = 0
	}
	for len(t.places) <= math.MaxUint16 && (2*t.count >= len(t.places) || wanted != 0 && t.place(wanted).stage != vacant) {
		t.grow()
	}
	for t.lastID = cmp.Or(wanted, t.lastID+1); t.lastID == 0 || t.place(t.lastID).stage != vacant; {
		t.lastID++
	}
	t.count++
	t.serial++
	f := t.place(t.lastID)
	f.id, f.stage, f.serial = t.lastID, s, t.serial
	return f
}

func (t *flights) grow() {
	old := t.places
	t.places = make([]flight, max(2*len(old), 4))
	for _, f := range old {
		if f.stage != vacant {
			*t.place(f.id) = f
		}
	}
}

func (t *flights) remove(f *flight) {
	*f = flight{}
	t.count--
}

// inOrder returns the flights, oldest first.
func (t *flights) inOrder() (all []*flight) {
	for i := range t.places {
		if t.places[i].stage != vacant {
			all = append(all, &t.places[i])
		}
	}
	slices.SortFunc(all, func(a, b *flight) int { return cmp.Compare(a.serial, b.serial) })
	return all
}
