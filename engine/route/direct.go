package route

import "github.com/lepusmq/lepus/codec/field"

// direct matches the bindings whose key equals the routing key.
type direct[T any] struct {
	byKey Map[targets[T]]
}

func (d *direct[T]) Add(b Binding[T])    { d.put(b, &b.Target) }
func (d *direct[T]) Remove(b Binding[T]) { d.put(b, nil) }

func (d *direct[T]) put(b Binding[T], target *T) {
	var old *targets[T]
	if bound, ok := d.byKey.GetString(b.Key); ok {
		old = &bound
	}
	if next := old.put(b.ID, target); next == nil {
		d.byKey.Delete(b.Key)
	} else {
		d.byKey.Set(b.Key, *next)
	}
}

func (d *direct[T]) Match(dst []T, key []byte, _ field.Table, _ *Scratch[T]) []T {
	if e := d.byKey.find(key); e != nil {
		return e.value.appendTo(dst)
	}
	return dst
}
