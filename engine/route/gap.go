package route

// A gap is a run of wildcards: the least number of words that it takes, and whether it is open to more.
type gap uint16

const (
	gapIsOpen gap = 1
	gapWord   gap = 2
)

func (g gap) isOpen() bool { return g&gapIsOpen != 0 }

func (g gap) takes(words int) bool {
	least := int(g / gapWord)
	return words == least || g.isOpen() && words > least
}

// between returns the variant of a word that has those gaps on either side.
func between(before, after gap) variant { return variant(before) | variant(after)<<16 }

func (v variant) before() gap { return gap(v) }
func (v variant) after() gap  { return gap(v >> 16) }

// Offsets say where a node's children may be. A bit stands for skipping that many words, and the
// sign bit for all beyond, which is what shifting to the right makes of it.
type offsets int32

// A reach is the offsets of closed gaps, and above them those of open ones.
type reach uint64

func (g gap) reach() reach {
	bit := reach(1) << min(g/gapWord, 31)
	if g.isOpen() {
		return -bit << 32
	}
	return bit
}

func (r reach) closed() offsets { return offsets(r) }
func (r reach) open() offsets   { return offsets(r >> 32) }
