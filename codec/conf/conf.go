// Package conf parses the syntax of rabbitmq.conf and rabbitmq-env.conf. It gives
// keys no meaning, does no I/O and keeps no state.
//
// Any value may be a password, so errors quote keys but never a value or a
// line that could not be understood.
package conf

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// MaxSize is the most bytes that a file may hold, and also the most that its
// values may add up to once references are replaced.
const MaxSize = 1 << 20

// errTooLarge reports a file beyond MaxSize.
var errTooLarge = errors.New("the file is larger than 1 MiB")

// Entry is one `key = value` line.
type Entry struct {
	Key   string // as written: a dot inside a name stays `\.`
	Value string // without quotes or comment, and with references replaced
	Line  int    // counted from 1
}

// Error is a fault in one line.
type Error struct {
	Line  int
	Cause error
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Cause) }

const blanks = " \t"

var keyPattern = regexp.MustCompile(`^(?:[\w-]|\\\.)+(?:\.(?:[\w-]|\\\.)+)*$`)

// Parse returns the entries of a file in order, repeated keys included.
//
// In a value, quoted or not, `$(NAME)` stands for the last value of the key
// NAME in the file or, if there is none, for lookup(NAME), which is taken
// literally. A fault in a line is an [*Error].
func Parse(text []byte, lookup func(name string) (string, bool)) ([]Entry, error) {
	entries, err := parseLines(text, parseSetting)
	if err == nil {
		err = replaceReferences(entries, lookup)
	}
	if err != nil {
		return nil, err
	}
	return entries, nil
}

// parseLines gives parse each line that is neither blank nor a comment, trimmed.
func parseLines(text []byte, parse func(line string) (key, value string, err error)) (entries []Entry, err error) {
	if len(text) > MaxSize {
		return nil, errTooLarge
	}
	number := 0
	for raw := range bytes.Lines(bytes.TrimPrefix(text, []byte("\ufeff"))) {
		number++
		entry := Entry{Line: number}
		switch line := strings.Trim(string(raw), blanks+"\r\n"); {
		case strings.Contains(line, "\r"):
			// Checked before comments, one of which could hide the whole file.
			err = errors.New("a carriage return stands inside the line; save the file with LF or CRLF line ends")
		case line == "" || line[0] == '#' && !strings.Contains(line, "\x00"):
			continue
		case !utf8.ValidString(line) || strings.Contains(line, "\x00"):
			err = errors.New("not UTF-8 text; save the file as UTF-8")
		default:
			entry.Key, entry.Value, err = parse(line)
		}
		if err != nil {
			return nil, &Error{number, err}
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

func parseSetting(line string) (key, value string, err error) {
	key, rest, assigns := strings.Cut(line, "=")
	key = strings.TrimRight(key, blanks)
	switch {
	case assigns && keyPattern.MatchString(key):
	case strings.HasPrefix(line, "include ") || strings.HasPrefix(line, "include\t"):
		return "", "", errors.New("include is not supported; move its settings into this file")
	case assigns && keyPattern.MatchString(strings.TrimSpace(key)):
		return "", "", errors.New("a no-break space or similar character stands beside the key; remove it")
	case !assigns:
		return "", "", errors.New("expected key = value, or a comment that starts with #")
	default:
		return "", "", errors.New("a key is made of letters, digits, _ and -, with single dots between its parts")
	}

	if value, err = parseValue(strings.TrimLeft(rest, blanks)); err != nil {
		return "", "", fmt.Errorf("%s: %w", key, err)
	}
	return key, value, nil
}

func parseValue(text string) (string, error) {
	quoted, isQuoted := strings.CutPrefix(text, "'")
	if !isQuoted {
		value, _, _ := strings.Cut(text, "#")
		if value == "" {
			return "", errors.New("no value follows =; a value that contains # needs single quotes")
		}
		if value = strings.TrimRight(value, blanks); value != strings.TrimSpace(value) {
			return "", errors.New("a no-break space or similar character stands beside the value; remove it, or quote the value")
		}
		return value, nil
	}
	value, rest, closed := strings.Cut(quoted, "'")
	if !closed {
		return "", errors.New("the single quote is not closed on this line")
	}
	if rest = strings.TrimLeft(rest, blanks); rest != "" && rest[0] != '#' {
		return "", errors.New("only a comment may follow the closing quote")
	}
	return value, nil
}
