package bridge

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/lepusmq/lepus/codec/field"
)

const (
	usualPrefetch = 1000
	usualDelay    = 5 * time.Second
	mostURIs      = 64
)

// keys reads a definition. After a fault it returns zero values, so a caller reads all that it knows
// and then asks [keys.done]. A method that takes several names reads the first that is given.
type keys struct {
	table field.Table
	known []string
	err   error
}

func keysOf(text []byte) *keys {
	v, err := field.FromJSON(text)
	if err == nil && !v.IsObject() {
		err = errors.New("the value must be an object")
	}
	return &keys{table: v.Table(), err: err}
}

func (k *keys) failf(format string, args ...any) {
	if k.err == nil {
		k.err = fmt.Errorf(format, args...)
	}
}

// done also refuses a key that nothing has read.
func (k *keys) done() error {
	for name, v := range k.table.All() {
		if !slices.Contains(k.known, string(name)) && v.Kind != field.KindVoid {
			k.failf("Unrecognised term '%s'", name)
		}
	}
	return k.err
}

func (k *keys) value(names ...string) (name string, v field.Value, given bool) {
	k.known = append(k.known, names...)
	for _, name := range names {
		if v, given = k.table.Get(name); given && v.Kind != field.KindVoid {
			return name, v, true
		}
	}
	return names[0], field.Value{}, false
}

func (k *keys) require(name string) {
	if _, _, given := k.value(name); !given {
		k.failf("Key \"%s\" not found", name)
	}
}

// text reads a name or a routing key.
func (k *keys) text(names ...string) (text string, given bool) {
	name, v, given := k.value(names...)
	if given && (v.Kind != field.KindString || len(v.Data) > math.MaxUint8) {
		k.failf("%s should be a string of up to 255 bytes", name)
		return "", given
	}
	return string(v.Data), given
}

// choice reads one of some words, of which the first is the default.
func (k *keys) choice(name string, words ...string) string {
	word, given := k.text(name)
	if given && !slices.Contains(words, word) {
		k.failf("%s should be one of %s", name, strings.Join(words, ", "))
	}
	return cmp.Or(word, words[0])
}

func (k *keys) flag(usual bool, names ...string) bool {
	name, v, given := k.value(names...)
	if given && v.Kind != field.KindBool {
		k.failf("%s should be true or false", name)
	}
	return v.IsTrue() || !given && usual
}

func (k *keys) number(usual, most int64, names ...string) int64 {
	name, v, given := k.value(names...)
	n, whole := v.Int()
	switch {
	case !given:
		return usual
	case !whole || n < 0 || n > most:
		k.failf("%s should be a whole number from 0 to %d", name, most)
		return 0
	}
	return n
}

func (k *keys) object(names ...string) field.Table {
	name, v, given := k.value(names...)
	if given && !v.IsObject() {
		k.failf("%s should be an object", name)
	}
	return v.Table()
}

func (k *keys) ackMode() ackMode {
	return ackMode(k.choice("ack-mode", string(onConfirm), string(onPublish), string(noAck)))
}

func (k *keys) delay() time.Duration {
	const name, mostSeconds = "reconnect-delay", 1 << 30
	_, v, _ := k.value(name)
	if seconds, ok := v.Float(); ok && seconds >= 0 && seconds <= mostSeconds {
		return time.Duration(seconds * float64(time.Second))
	}
	return time.Duration(k.number(int64(usualDelay.Seconds()), mostSeconds, name)) * time.Second
}

// endpoints reads a URI, or a list of them.
func (k *keys) endpoints(name, usualVHost string) (endpoints []*endpoint) {
	k.require(name)
	_, v, _ := k.value(name)
	if v.Kind == field.KindString {
		v = field.Array(v)
	}
	for uri := range v.Elements() {
		at, err := parseURI(string(uri.Data), usualVHost)
		if err != nil {
			k.failf("%s is not a valid URI: %w", name, err)
			return nil
		}
		endpoints = append(endpoints, at)
	}
	if len(endpoints) == 0 || len(endpoints) > mostURIs {
		k.failf("%s should have from 1 to %d URIs", name, mostURIs)
	}
	return endpoints
}
