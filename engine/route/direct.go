package route

import "github.com/lepusmq/lepus/codec/field"

// direct matches the bindings whose key equals the routing key.
type direct[T any] struct {
	byKey Map[set[T]]
}

func (d *direct[T]) Add(b Binding[T])    { d.put(b, &b.Target) }
func (d *direct[T]) Remove(b Binding[T]) { d.put(b, nil) }

func (d *direct[T]) put(b Binding[T], target *T) {
	targets, _ := d.byKey.GetString(b.Key)
	if targets = targets.put(b.ID, target); targets.empty() {
		d.byKey.Delete(b.Key)
	} else {
		d.byKey.Set(b.Key, targets)
	}
}

func (d *direct[T]) Match(dst []T, key []byte, _ field.Table, _ *Scratch) []T {
	if targets := find(d.byKey.load().root, hashBytes(key), key); targets != nil {
		return targets.appendTo(dst)
	}
	return dst
}
