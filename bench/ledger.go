package bench

// A ledger ticks off the numbers from 0, each once, in nearly any order.
// The caller's window bounds how far a number can be ahead of next.
type ledger struct {
	next uint64 // the lowest that is missing
	// early has a bit for each number beyond next that has come. Word 0 is the one that holds next.
	early []uint64
}

// tick records n, and reports whether it is new.
func (l *ledger) tick(n uint64) bool {
	if n == l.next && len(l.early) == 0 {
		l.next++
		return true
	}
	if n < l.next {
		return false
	}
	word, bit := int(n/64-l.next/64), uint64(1)<<(n%64)
	for len(l.early) <= word {
		l.early = append(l.early, 0)
	}
	if l.early[word]&bit != 0 {
		return false
	}
	l.early[word] |= bit
	done := 0
	for done < len(l.early) && l.early[done]>>(l.next%64)&1 != 0 {
		if l.next++; l.next%64 == 0 {
			done++
		}
	}
	if done > 0 {
		l.early = l.early[:copy(l.early, l.early[done:])]
	}
	return true
}

// tickThrough records n and all below it, and reports whether any of them is new.
func (l *ledger) tickThrough(n uint64) bool {
	fresh := l.next <= n
	if fresh && len(l.early) == 0 {
		l.next = n + 1
	}
	for l.next <= n {
		l.tick(l.next)
	}
	return fresh
}
