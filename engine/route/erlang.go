package route

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/lepusmq/lepus/codec/field"
)

// erlangTerm writes a value as RabbitMQ's error texts show it, except that a long one stays on one line.
func erlangTerm(v field.Value) string {
	var members []string
	switch v.Kind {
	case field.KindString, field.KindBytes:
		return erlangBinary(v.Data)
	case field.KindBool:
		return strconv.FormatBool(v.IsTrue())
	case field.KindVoid:
		return "undefined"
	case field.KindTimestamp:
		return strconv.FormatUint(binary.BigEndian.Uint64(v.Data), 10)
	case field.KindDecimal:
		return fmt.Sprintf("{%d,%d}", v.Data[0], binary.BigEndian.Uint32(v.Data[1:]))
	case field.KindFloat32, field.KindFloat64:
		f, _ := v.Float()
		return erlangFloat(f)
	case field.KindTable:
		for name, member := range v.Table().All() {
			members = append(members, fmt.Sprintf("{%s,%s,%s}", erlangBinary(name), member.Kind, erlangTerm(member)))
		}
	case field.KindArray:
		for member := range v.Elements() {
			members = append(members, fmt.Sprintf("{%s,%s}", member.Kind, erlangTerm(member)))
		}
	default:
		n, _ := v.Int()
		return strconv.FormatInt(n, 10)
	}
	return "[" + strings.Join(members, ",") + "]"
}

// erlangFloat chooses the shorter notation, and always writes a fraction.
func erlangFloat(f float64) string {
	withFraction := func(s string) string {
		if strings.Contains(s, ".") {
			return s
		}
		return s + ".0"
	}
	mantissa, exponent, _ := strings.Cut(strconv.FormatFloat(f, 'e', -1, 64), "e")
	power, _ := strconv.Atoi(exponent)
	scientific := withFraction(mantissa) + "e" + strconv.Itoa(power)
	if plain := withFraction(strconv.FormatFloat(f, 'f', -1, 64)); len(plain) <= len(scientific) && math.Abs(f) < 1<<53 {
		return plain
	}
	return scientific
}

var erlangEscapes = strings.NewReplacer(
	`"`, `\"`, `\`, `\\`, "\b", `\b`, "\t", `\t`, "\n", `\n`, "\v", `\v`, "\f", `\f`, "\r", `\r`, "\x1b", `\e`)

// erlangBinary writes printable UTF-8 or Latin-1 as text, and anything else as numbers.
func erlangBinary(b []byte) string {
	latin1, numbers := make([]rune, len(b)), make([]string, len(b))
	for i, c := range b {
		latin1[i], numbers[i] = rune(c), strconv.Itoa(int(c))
	}
	text, suffix := string(latin1), ""
	if utf8.Valid(b) && text != string(b) {
		text, suffix = string(b), "/utf8"
	}
	text = erlangEscapes.Replace(text)
	if text == "" || strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || '~' < r && r < 0xA0 || r == 0xFFFE || r == 0xFFFF }) {
		return "<<" + strings.Join(numbers, ",") + ">>"
	}
	return `<<"` + text + `"` + suffix + ">>"
}
