package route

// A Scratch is the working memory of [Table.Match], for one goroutine and any
// number of tables. The zero value is ready. It keeps no table or message alive.
type Scratch[T any] struct {
	// Steps grows by about the nodes and words that each topic match has looked at.
	Steps int

	found []T
	words []label // of the routing key
	row   row     // of the headers
	seen  Seen    // the nodes or bindings that can be reached in several ways
}

// Seen is a set of numbers that empties in constant time: a slot counts only if
// it was written in the current round. It must be reset before its first use.
type Seen struct {
	slots []seenSlot
	round uint64
	count int
	first uint64 // has no slot, since most sets get no second
}

type seenSlot struct{ id, round uint64 }

// Reset empties the set.
func (s *Seen) Reset() { s.round, s.count = s.round+1, 0 }

// slot returns the slot that has id, or else the free one that it would get.
func (s *Seen) slot(id uint64) *seenSlot {
	for i := id * golden >> 40; ; i++ {
		if slot := &s.slots[i&uint64(len(s.slots)-1)]; slot.round != s.round || slot.id == id {
			return slot
		}
	}
}

// Add reports whether id is new.
func (s *Seen) Add(id uint64) bool {
	if s.count == 0 {
		s.first, s.count = id, 1
		return true
	}
	return id != s.first && s.addLater(id)
}

func (s *Seen) addLater(id uint64) bool {
	if 2*s.count >= len(s.slots) {
		s.grow()
	}
	slot := s.slot(id)
	if slot.round == s.round {
		return false
	}
	slot.id, slot.round = id, s.round
	s.count++
	return true
}

func (s *Seen) grow() {
	old := s.slots
	s.slots = make([]seenSlot, max(2*len(old), 128))
	for _, slot := range old {
		if slot.round == s.round {
			*s.slot(slot.id) = slot
		}
	}
}
