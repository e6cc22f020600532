package route

import (
	"math"
	"testing"

	"github.com/lepusmq/lepus/codec/field"
)

// The expected values in this file are what RabbitMQ 4.2.5 gives.

var topicCases = []struct {
	pattern, key string
	want         bool
}{
	{"", "", true}, {"*", "", false}, {"#", "", true}, {"#.#", "", true}, {"", ".", false},
	{"*.*", ".", true}, {"a.*.b", "a..b", true}, {"a.b", "a..b", false}, {"a.*", "a.", true},
	{"a*", "ab", false}, {"a*", "a*", true}, {"a", "*", false}, {"a", "#", false},
	{"a.#", "a", true}, {"#.a.#", "a.a.a", true}, {"#.*.#", "", false}, {"a.#.b", "a.b.c", false},
}

var headersCases = []struct {
	name          string
	args, headers field.Table
	want          bool
}{
	{"all of nothing", nil, nil, true},
	{"any of nothing", table("x-match", "any"), table("a", 1), false},
	{"all needs each", table("a", 1, "b", 2), table("a", 1), false},
	{"any needs one", table("x-match", "any", "a", 1, "b", 2), table("b", 2), true},
	{"any with both", table("x-match", "any", "a", 1, "b", 2), table("b", 2, "a", 1), true},
	{"x- is skipped", table("x-a", 1), nil, true},
	{"x- counts with x", table("x-match", "all-with-x", "x-a", 1), nil, false},
	{"x-match is never a condition", table("x-match", "any-with-x"), table("x-match", "any-with-x"), false},
	{"the first x-match counts", table("x-match", "any", "x-match", "all"), nil, false},
	{"void tests presence", table("a", void), table("a", field.Array()), true},
	{"void needs presence", table("a", void), nil, false},
	{"the last header counts", table("a", 2), table("a", 1, "a", 2), true},
	{"an earlier header does not", table("a", 1), table("a", 1, "a", 2), false},
	{"a repeated argument is two conditions", table("a", 1, "a", 2), table("a", 1, "a", 2), false},
	{"integer widths", table("a", -1), table("a", number(field.KindInt8, 1, 255)), true},
	{"float widths", table("a", double(0.5)), table("a", single(0.5)), true},
	{"signed zero", table("a", double(0)), table("a", double(math.Copysign(0, -1))), false},
	{"integer and float", table("a", 1), table("a", double(1)), false},
	{"integer and bool", table("a", 1), table("a", field.Bool(true)), false},
	{"string and bytes", table("a", "v"), table("a", byteArray("v")), true},
	{"a timestamp misses itself", table("a", timestamp(5)), table("a", timestamp(5)), false},
	{"a timestamp is milliseconds", table("a", 5000), table("a", timestamp(5)), true},
	{"widths count in an array", table("a", field.Array(field.Int(1))), table("a", field.Array(number(field.KindInt8, 1, 1))), false},
	{"empty table and array", table("a", field.Nested(nil)), table("a", field.Array()), true},
}

func matches(kind string, b Binding[int], key string, headers field.Table) bool {
	table := newTable(kind)
	table.Add(b)
	return len(table.Match(nil, []byte(key), headers, new(Scratch[int]))) == 1
}

func TestTopicMatchesAsRabbitMQDoes(t *testing.T) {
	for _, c := range topicCases {
		if got := matches("topic", Binding[int]{Key: c.pattern}, c.key, nil); got != c.want {
			t.Errorf("pattern %q, key %q: got %t", c.pattern, c.key, got)
		}
	}
}

func TestHeadersMatchAsRabbitMQDoes(t *testing.T) {
	for _, c := range headersCases {
		if got := matches("headers", Binding[int]{Args: c.args}, "", c.headers); got != c.want {
			t.Errorf("%s: got %t", c.name, got)
		}
	}
}

func badValue(term string) string {
	return "Invalid x-match field value " + term + "; expected all, any, all-with-x, or any-with-x"
}

func badType(kind, term string) string {
	return "Invalid x-match field type " + kind + " (value " + term + "); expected longstr"
}

var refusedModes = []struct {
	mode field.Value
	want string
}{
	{field.String("ALL"), badValue(`<<"ALL">>`)},
	{field.String(""), badValue(`<<>>`)},
	{field.String("a\"\\\n"), badValue(`<<"a\"\\\n">>`)},
	{field.String("é"), badValue(`<<"é"/utf8>>`)},
	{field.String("\xe9"), badValue(`<<"é">>`)},
	{field.String("a\x00"), badValue(`<<97,0>>`)},
	{field.String("兔"), badValue(`<<"兔"/utf8>>`)},
	{field.String("\uffff"), badValue(`<<239,191,191>>`)},
	{byteArray("all"), badType("binary", `<<"all">>`)},
	{field.Int(-7), badType("long", "-7")},
	{field.Bool(true), badType("bool", "true")},
	{void, badType("void", "undefined")},
	{timestamp(9), badType("timestamp", "9")},
	{double(100), badType("double", "100.0")},
	{double(1000), badType("double", "1.0e3")},
	{double(0.00001), badType("double", "1.0e-5")},
	{single(0.1), badType("float", "0.10000000149011612")},
	{number(field.KindDecimal, 5, 2<<32|314), badType("decimal", "{2,314}")},
	{field.Array(field.Int(1)), badType("array", "[{long,1}]")},
	{field.Nested(table("a", 1)), badType("table", `[{<<"a">>,long,1}]`)},
}

func TestOnlyHeadersRefusesABadMatchMode(t *testing.T) {
	for _, c := range refusedModes {
		args := table("x-match", c.mode)
		if err := CheckBinding("headers", "", args); err == nil || err.Error() != c.want {
			t.Errorf("got %v, want %s", err, c.want)
		}
		if err := CheckBinding("topic", "", args); err != nil {
			t.Errorf("topic: %v", err)
		}
	}
	for _, c := range headersCases {
		if err := CheckBinding("headers", "", c.args); err != nil {
			t.Errorf("%s: %v", c.name, err)
		}
	}
}

func TestNewRefusesAnUnknownType(t *testing.T) {
	if _, ok := New[int]("Direct"); ok {
		t.Error("got a table")
	}
}
