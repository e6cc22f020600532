package route

import (
	"sync"
	"sync/atomic"
)

// versions lets a table change in place, while matches go on.
//
// One change leaves a match that it overlaps either before or after it. Two
// could leave it with neither of two bindings when the second has replaced the
// first, so such a match is made again, with changes held off.
type versions[T any] struct {
	begun, ended atomic.Uint64
	changing     sync.RWMutex
}

func (v *versions[T]) begin() {
	v.changing.Lock()
	v.begun.Add(1)
}

// upset says that the change will hide other bindings for a moment. It then counts as two.
func (v *versions[T]) upset() { v.begun.Add(1) }

func (v *versions[T]) end() {
	v.ended.Store(v.begun.Load())
	v.changing.Unlock()
}

// whole returns dst with what match finds in one version of the table.
func (v *versions[T]) whole(dst []T, s *Scratch[T], match func()) []T {
	before := v.ended.Load()
	s.found = dst
	if match(); v.begun.Load()-before > 1 {
		v.changing.RLock()
		s.found = s.found[:len(dst)]
		match()
		v.changing.RUnlock()
	}
	dst, s.found = s.found, nil
	return dst
}
