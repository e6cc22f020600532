package bridge

import (
	"time"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
)

const (
	// offsetName is both a consumer's argument and a delivery's header.
	offsetName = "x-stream-offset"
	// bookmarkTime is the least time between two changes of the metadata.
	bookmarkTime = time.Second
)

// A bookmark is how far a shovel has read a stream, which forgets its consumers. It is kept in the
// metadata, so that neither a broken connection nor a restart skips messages.
//
// AMQP does not tell a queue's type. A source counts as a stream while its messages have
// offsets, and until it refuses to start from one.
type bookmark struct {
	engine *shard.Group // nil if it is not kept
	name   string

	isPlain, isKnown bool
	unseen           bool // no message has come since it subscribed
	next, saved      int64
	savedAt          time.Time
}

func (k *bookmark) subscribe(source end, s subscription) error {
	if !k.isKnown && k.engine != nil {
		k.isKnown = k.engine.State.Bookmark(k.name, &k.next)
		k.saved = k.next
	}
	if k.unseen = true; k.isKnown {
		s.args = s.args.AppendWithout(nil, offsetName).With(offsetName, field.Int(k.next))
	}
	err := source.subscribe(s)
	if k.isKnown && meta.Refused(err, meta.PreconditionFailed) {
		k.remove()
		k.isPlain, k.isKnown = true, false
		return errAgain
	}
	return err
}

func offsetOf(m *Message) (int64, bool) {
	v, _ := convert.Dialect{}.Headers(m.Properties).Get(offsetName)
	return v.Int()
}

// arrived keeps where the stream was first read, before anything can go wrong.
func (k *bookmark) arrived(m *Message) {
	if k.unseen && !k.isKnown && !k.isPlain {
		if k.next, k.isKnown = offsetOf(m); k.isKnown {
			k.save()
		}
	}
	k.unseen = false
}

func (k *bookmark) settling(last *Message) {
	if offset, has := offsetOf(last); has && k.isKnown {
		if k.next = offset + 1; time.Since(k.savedAt) >= bookmarkTime {
			k.save()
		}
	}
}

// flush saves what has not been.
func (k *bookmark) flush() {
	if k.isKnown && k.next != k.saved {
		k.save()
	}
}

// save may fail: one that is behind only repeats messages.
func (k *bookmark) save() {
	if k.savedAt = time.Now(); k.engine != nil && k.engine.Change(meta.SetBookmark(k.name, k.next)) == nil {
		k.saved = k.next
	}
}

func (k *bookmark) remove() { removeBookmark(k.engine, k.name) }

func removeBookmark(engine *shard.Group, name string) {
	if engine != nil && engine.State.Bookmark(name, new(any)) {
		_ = engine.Change(meta.DeleteBookmark(name)) // it is a few bytes
	}
}
