package meta

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/lepusmq/lepus/codec/field"
)

// LongestTTL is RabbitMQ's bound on expiry times: ten years, in milliseconds.
const LongestTTL = 315_360_000_000

// A check says, in RabbitMQ's words, what is wrong with one of the arguments. It says nothing if all is well.
type check func(v field.Value, args field.Table) (problem string)

func unacceptable(v field.Value) string { return fmt.Sprintf("{unacceptable_type,%s}", v.Kind) }

func integer(v field.Value, _ field.Table) string {
	if _, ok := v.Int(); !ok {
		return fmt.Sprintf(`"expected integer, got %s"`, v.Kind)
	}
	return ""
}

// within accepts integers from least, which is 0 or 1, to most.
func within(least, most int64, tooLarge string) check {
	return func(v field.Value, args field.Table) string {
		switch n, ok := v.Int(); {
		case !ok:
			return integer(v, args)
		case n < 0:
			return fmt.Sprintf("{value_negative,%d}", n)
		case n < least:
			return fmt.Sprintf("{value_zero,%d}", n)
		case n > most:
			return fmt.Sprintf("{%s,%d}", tooLarge, n)
		}
		return ""
	}
}

func atLeast(least int64) check      { return within(least, math.MaxInt64, "") }
func milliseconds(least int64) check { return within(least, LongestTTL, "value_too_large") }

var priority = within(0, math.MaxUint8, "max_value_exceeded")

func queueVersion(v field.Value, args field.Table) string {
	problem := atLeast(0)(v, args)
	if n := number(v); problem == "" && n != 1 && n != 2 {
		return fmt.Sprintf(`"unsupported queue version '%d'"`, n)
	}
	return problem
}

func boolean(v field.Value, _ field.Table) string {
	if v.Kind != field.KindBool {
		return unacceptable(v)
	}
	return ""
}

// shortString accepts what can be a name or a routing key.
func shortString(v field.Value, _ field.Table) string {
	switch {
	case v.Kind != field.KindString:
		return unacceptable(v)
	case len(v.Data) > math.MaxUint8:
		return `"longer than 255 bytes"`
	}
	return ""
}

func deadLetterKey(v field.Value, args field.Table) string {
	if _, ok := args.Get(deadLetterArgument); !ok && v.Kind == field.KindString {
		return "routing_key_but_no_dlx_defined"
	}
	return shortString(v, args)
}

func atom(problem string) func(string) string { return func(string) string { return problem } }

func unsupported(what string) func(string) string {
	return func(value string) string { return fmt.Sprintf(`"unsupported queue %s '%s'"`, what, value) }
}

func oneOf(problem func(value string) string, choices ...string) check {
	return func(v field.Value, _ field.Table) string {
		switch {
		case v.Kind != field.KindString:
			return unacceptable(v)
		case !slices.Contains(choices, string(v.Data)):
			return problem(string(v.Data))
		}
		return ""
	}
}

const dayMilliseconds = 24 * 3_600_000

var ageUnits = map[byte]int64{'s': 1000, 'm': 60_000, 'h': 3_600_000, 'D': dayMilliseconds, 'M': 30 * dayMilliseconds, 'Y': 365 * dayMilliseconds}

// parseAge reads a span such as 7D, into milliseconds.
func parseAge(text string) (ms int64, ok bool) {
	if text == "" {
		return 0, false
	}
	unit := ageUnits[text[len(text)-1]]
	n, err := strconv.ParseUint(text[:len(text)-1], 10, 63)
	if err != nil || n == 0 || unit == 0 {
		return 0, false
	}
	return min(int64(n), math.MaxInt64/unit) * unit, true
}

func age(v field.Value, _ field.Table) string {
	if v.Kind != field.KindString {
		return unacceptable(v)
	}
	if _, ok := parseAge(string(v.Data)); !ok {
		return "invalid_max_age"
	}
	return ""
}
