package route

// A gap is a run of wildcards: the least number of words that it takes, and whether it is open to more.
type gap uint16

const (
	gapIsOpen gap = 1
	gapWord   gap = 2
)

// No gap takes as many as leapWords, which keeps families small and a node's children near.
// So many stars are a node of their own, a leap, whose label no word of a key can have.
const (
	leapWords = 5
	leapText  = "."
)

var leapLabel = labelOfString(leapText)

func (g gap) isOpen() bool { return g&gapIsOpen != 0 }
func (g gap) least() int   { return int(g / gapWord) }

func (g gap) takes(words int) bool { return words == g.least() || g.isOpen() && words > g.least() }

// between returns the variant of a word that has those gaps on either side.
func between(before, after gap) variant { return variant(before) | variant(after)<<16 }

func (v variant) before() gap { return gap(v) }
func (v variant) after() gap  { return gap(v >> 16) }

// Offsets say where a node's children may be. A bit stands for skipping that many words, and the
// sign bit for all beyond, which is what shifting to the right makes of it.
type offsets int32

// A reach has the offsets of closed gaps in its lowest byte, and those of open ones in its upper half.
type reach uint64

// reachesLeap says that a leap is among the children.
const reachesLeap reach = 1 << 8

func (g gap) reach() reach {
	bit := reach(1) << g.least()
	if g.isOpen() {
		return -bit << 32
	}
	return bit
}

func (r reach) closed() offsets { return offsets(uint8(r)) }
func (r reach) open() offsets   { return offsets(r >> 32) }
