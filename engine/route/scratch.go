package route

// A Scratch is the working memory of [Table.Match], for one goroutine and any
// number of tables. The zero value is ready. It keeps no table or message alive.
type Scratch struct {
	words []word // of the routing key
	terms []slot // the conditions that the headers meet
	value []byte // one header's value in canonical form
	marks []mark // by slot
	epoch uint32 // marks of any other epoch are unset
}

// A slot numbers a part of a table, so that a match can note something about
// that part in its Scratch. The zero slot stands for none.
type slot uint32

type mark struct {
	epoch uint32
	note  int32
}

// clearMarks unsets every mark, and makes room for slots up to highest.
func (s *Scratch) clearMarks(highest slot) {
	if s.epoch++; s.epoch == 0 || int(highest) >= len(s.marks) {
		s.marks, s.epoch = make([]mark, max(len(s.marks), int(highest+highest/4+1))), 1
	}
}

func (s *Scratch) mark(at slot, note int) { s.marks[at] = mark{s.epoch, int32(note)} }

func (s *Scratch) marked(at slot) (note int, ok bool) {
	m := s.marks[at]
	return int(m.note), m.epoch == s.epoch
}

// A slotPool hands out one table's slots and counts their uses. Only the writer
// touches it. A freed slot can be reused at once, since a match sees one version.
type slotPool struct {
	uses []int32 // by slot, less one
	free []slot
}

func (p *slotPool) highest() slot { return slot(len(p.uses)) }

// use counts one more use of a slot. Given none, it takes a free one.
func (p *slotPool) use(s slot) slot {
	if s == 0 {
		if n := len(p.free); n > 0 {
			s, p.free = p.free[n-1], p.free[:n-1]
		} else {
			p.uses = append(p.uses, 0)
			s = p.highest()
		}
	}
	p.uses[s-1]++
	return s
}

// release undoes one use. It returns s, or none if that use was the last.
func (p *slotPool) release(s slot) slot {
	if p.uses[s-1]--; p.uses[s-1] > 0 {
		return s
	}
	if p.free = append(p.free, s); len(p.free) == len(p.uses) {
		*p = slotPool{}
	}
	return 0
}

// count uses a slot for a binding that is added and releases it for one that is removed.
func (p *slotPool) count(s slot, added bool) slot {
	if added {
		return p.use(s)
	}
	return p.release(s)
}
