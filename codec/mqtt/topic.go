package mqtt

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// MaxFilterLevels bounds the levels of a filter, each of which is a node in a routing table.
const MaxFilterLevels = 256

// The kinds of byte that need a second look.
const (
	forbidden = 1 << iota // in a topic
	foreign               // it means something in a routing key, and nothing in a topic
	wide                  // part of a character beyond ASCII
)

var byteKinds = func() (kinds [256]uint8) {
	kinds[0], kinds['+'], kinds['#'], kinds['.'], kinds['*'] = forbidden, forbidden, forbidden, foreign, foreign
	for c := utf8.RuneSelf; c < len(kinds); c++ {
		kinds[c] = wide
	}
	return kinds
}()

func kindsIn[S []byte | string](s S) (kinds uint8) {
	for ; len(s) >= 4; s = s[4:] {
		kinds |= byteKinds[s[0]] | byteKinds[s[1]] | byteKinds[s[2]] | byteKinds[s[3]]
	}
	for i := range len(s) {
		kinds |= byteKinds[s[i]]
	}
	return kinds
}

// IsTopic reports whether a message may be published to b.
func IsTopic(b []byte) bool {
	kinds := kindsIn(b)
	return len(b) > 0 && len(b) <= 0xffff && kinds&forbidden == 0 && (kinds&wide == 0 || utf8.Valid(b))
}

// IsPlain reports whether a topic or a filter has no dot and no asterisk, so that its routing key tells it from all others.
func IsPlain[S []byte | string](s S) bool { return kindsIn(s)&foreign == 0 }

// SplitFilter checks a subscription's filter, and takes the name of its group off one that is shared.
func SplitFilter(whole string) (group, filter string, ok bool) {
	filter = whole
	if rest, shared := strings.CutPrefix(whole, "$share/"); shared {
		if group, filter, _ = strings.Cut(rest, "/"); group == "" || strings.ContainsAny(group, "+#") {
			return "", "", false
		}
	}
	levels := strings.SplitN(filter, "/", MaxFilterLevels+1)
	for i, level := range levels {
		if strings.ContainsAny(level, "+#") && level != "+" && (level != "#" || i < len(levels)-1) {
			return "", "", false
		}
	}
	return group, filter, filter != "" && len(levels) <= MaxFilterLevels
}

// A translation gives each byte another.
type translation [256]byte

// translating returns the one that replaces each byte of from with that of to.
func translating(from, to string) *translation {
	t := new(translation)
	for c := range t {
		t[c] = byte(c)
	}
	for i := range len(from) {
		t[from[i]] = to[i]
	}
	return t
}

func (t *translation) appendTo(dst, s []byte) []byte {
	dst = slices.Grow(dst, len(s))
	into := dst[len(dst):][:len(s)]
	for i, c := range s {
		into[i] = t[c]
	}
	return dst[:len(dst)+len(s)]
}

var (
	toKey    = translating("/+", ".*")
	toExact  = translating("/+.*", ".*/+")
	toFilter = translating(".*", "/+")
	toTopic  = translating(".+#\x00", "/___")

	sparkplugTopic = regexp.MustCompile(`^sp[AB]v\d+\.\d+/`)
	sparkplugKey   = regexp.MustCompile(`^sp[AB]v\d+___\d+\.`)
)

// Keys translates between topics and routing keys as RabbitMQ does: a slash is
// a dot, and a filter's plus sign is an asterisk.
type Keys struct {
	// Sparkplug has three underscores stand for the dot in a first level such as spBv1.0.
	Sparkplug bool
}

// AppendKey appends the routing key of a topic, or the binding key of a filter.
func (k Keys) AppendKey(dst, topic []byte) []byte {
	if k.Sparkplug && sparkplugTopic.Match(topic) {
		major, rest, _ := bytes.Cut(topic, []byte("."))
		dst, topic = append(append(dst, major...), "___"...), rest
	}
	return toKey.appendTo(dst, topic)
}

// AppendTopic appends the topic of a routing key. What no topic may have or be, since a
// client would hang up on it, becomes an underscore.
func (k Keys) AppendTopic(dst, key []byte) []byte {
	if len(key) == 0 || !utf8.Valid(key) {
		key = bytes.ToValidUTF8(key, []byte("_"))
		if len(key) == 0 {
			return append(dst, '_')
		}
	}
	return k.appendBack(dst, key, toTopic)
}

// AppendFilter appends the filter of a binding key.
func (k Keys) AppendFilter(dst, key []byte) []byte { return k.appendBack(dst, key, toFilter) }

func (k Keys) appendBack(dst, key []byte, t *translation) []byte {
	if k.Sparkplug && sparkplugKey.Match(key) {
		major, rest, _ := bytes.Cut(key, []byte("___"))
		dst, key = append(append(dst, major...), '.'), rest
	}
	return t.appendTo(dst, key)
}

// AppendExactKey appends a key in which a topic's or a filter's own dots and asterisks
// are a slash and a plus sign. A topic exchange matches two such keys exactly
// when MQTT matches the filter and the topic, but for the rule of [IsHidden].
func AppendExactKey(dst, topic []byte) []byte { return toExact.appendTo(dst, topic) }

// IsHidden reports whether a topic starts with a dollar sign and a filter with a wildcard, and so do not match.
func IsHidden(topic []byte, filter string) bool {
	return topic[0] == '$' && (filter[0] == '+' || filter[0] == '#')
}
