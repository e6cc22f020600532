package conf

import (
	"errors"
	"regexp"
)

var errScript = errors.New("expected NAME=value, with nothing for a shell to expand or run; write the value out, or set RABBITMQ_NAME in the environment")

// A piece of a value is quoted, or else has no character that is special to a shell.
const piece = `'[^']*'|"[^"$\x60\\]*"|[^\s'"$\x60\\;&|<>()~]+`

var (
	assignment = regexp.MustCompile(`^(?:export[ \t]+)?([A-Za-z_]\w*)=((?:` + piece + `)*)(?:[ \t]+#.*)?$`)
	pieces     = regexp.MustCompile(piece)
)

// ParseVariables returns the assignments of a rabbitmq-env.conf in order, with
// the values that a shell would give them. A fault in a line is an [*Error].
func ParseVariables(text []byte) ([]Entry, error) {
	return parseLines(text, func(line string) (name, value string, err error) {
		match := assignment.FindStringSubmatch(line)
		if match == nil {
			return "", "", errScript
		}
		return match[1], pieces.ReplaceAllStringFunc(match[2], unquote), nil
	})
}

func unquote(piece string) string {
	if piece[0] == '\'' || piece[0] == '"' {
		return piece[1 : len(piece)-1]
	}
	return piece
}
