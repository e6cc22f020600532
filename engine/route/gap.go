package route

// A gap is a run of wildcards: the least number of words that it takes, and whether it is open to more.
type gap uint8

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

// Traits are what a match needs to know of a node. From the lowest byte up, they have the gap before its
// word, the one after it, the offsets of its children's closed gaps, and those of their open ones.
// The upper half has the bit of each child's word. What they say of children holds for past ones too.
type traits uint64

// between returns the variant of a word that has those gaps on either side.
func between(before, after gap) traits { return traits(before) | traits(after)<<8 }

func (t traits) variant() traits { return t & 0xFFFF }
func (t traits) before() gap     { return gap(t) }
func (t traits) after() gap      { return gap(t >> 8) }

// Offsets say where a node's children may be. A bit stands for skipping that many words, and the
// sign bit for all beyond, which is what shifting to the right makes of it.
type offsets int32

// reachesLeap says that a leap is among the children.
const reachesLeap traits = 1 << (16 + leapWords)

// reach returns what a child that comes after the gap adds to its parent's traits.
func (g gap) reach() traits {
	bit := uint8(1) << g.least()
	if g.isOpen() {
		return traits(-bit) << 24
	}
	return traits(bit) << 16
}

func (t traits) closed() offsets { return offsets(t >> 16 & (1<<leapWords - 1)) }
func (t traits) open() offsets   { return offsets(t) >> 24 }

func wordBit(hash uint64) traits { return 1 << (32 | hash>>24%32) }
