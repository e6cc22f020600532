package meta

import (
	"slices"
	"strconv"
	"sync"
)

// mostLingering marks stay in a virtual host. Beyond that, the oldest go early.
const mostLingering = 1 << 20

// A markSet has the marks of the messages that may be in a queue twice, or may come to be,
// because their publisher cannot know whether a crash has lost them. Any goroutine may read it.
type markSet struct {
	mu     sync.RWMutex
	counts map[uint64]int // of the clients and the Lingers that have each

	lingering      []Linger // oldest first
	lingeringMarks int
}

func (set *markSet) count(marks []uint64, n int) {
	if len(marks) == 0 {
		return
	}
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.counts == nil {
		set.counts = map[uint64]int{}
	}
	for _, mark := range marks {
		if set.counts[mark] += n; set.counts[mark] == 0 {
			delete(set.counts, mark)
		}
	}
}

// IsMarked reports whether a [Client] or a [Linger] has that mark.
func (v *VHost) IsMarked(mark uint64) bool {
	v.marks.mu.RLock()
	defer v.marks.mu.RUnlock()
	return v.marks.counts[mark] > 0
}

// Linger keeps marks for a time, whatever becomes of their client. Times are Unix nanoseconds.
type Linger struct {
	VHost string   `json:"vhost"`
	Marks []uint64 `json:"marks"`
	Until int64    `json:"until"`
	// Now is the time by which others have ended.
	Now int64 `json:"-" cbor:"now"`
}

func (c Linger) document() document {
	var sum uint64
	for _, mark := range c.Marks {
		sum += mark
	}
	return document{"linger", c.VHost, strconv.FormatUint(sum, 16), ""}
}

func (c Linger) weight(*State) int { return declarationWeight + len(c.Marks)/64 }

func (c Linger) apply(s *State) error {
	v, err := s.existingVHost(c.VHost)
	if err != nil || s.documents[c.document()] != 0 {
		return err
	}
	set := &v.marks
	// Two go for each that comes, so those that have ended never come to outnumber the others.
	for dropped := 0; len(set.lingering) > 0 && !s.restoring; dropped++ {
		if (dropped >= 2 || set.lingering[0].Until > c.Now) && set.lingeringMarks+len(c.Marks) <= mostLingering {
			break
		}
		s.endLinger(set, 0)
	}
	set.lingering, set.lingeringMarks = append(set.lingering, c), set.lingeringMarks+len(c.Marks)
	set.count(c.Marks, 1)
	s.put(c.document(), c)
	return nil
}

func (s *State) endLinger(set *markSet, at int) {
	c := set.lingering[at]
	copy(set.lingering[1:], set.lingering[:at])
	set.lingering[0], set.lingering, set.lingeringMarks = Linger{}, set.lingering[1:], set.lingeringMarks-len(c.Marks)
	set.count(c.Marks, -1)
	s.remove(c.document())
}

func (c Linger) undo(s *State) {
	if v := s.VHost(c.VHost); v != nil {
		if at := slices.IndexFunc(v.marks.lingering, func(other Linger) bool { return slices.Equal(other.Marks, c.Marks) }); at >= 0 {
			s.endLinger(&v.marks, at)
		}
	}
}
