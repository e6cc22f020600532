package route

import (
	"sync/atomic"

	"github.com/lepusmq/lepus/codec/field"
)

// fanout matches every binding.
type fanout[T any] struct {
	current atomic.Pointer[set[T]]
}

func (f *fanout[T]) Add(b Binding[T])    { f.put(b, &b.Target) }
func (f *fanout[T]) Remove(b Binding[T]) { f.put(b, nil) }

func (f *fanout[T]) put(b Binding[T], target *T) {
	f.current.Store(f.current.Load().put(b.ID, target))
}

func (f *fanout[T]) Match(dst []T, _ []byte, _ field.Table, _ *Scratch[T]) []T {
	if targets := f.current.Load(); targets != nil {
		return targets.appendTo(dst)
	}
	return dst
}
