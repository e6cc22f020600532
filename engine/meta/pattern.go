package meta

import (
	"time"

	"github.com/dlclark/regexp2"
)

// A pattern that backtracks without end gives up after patternTime, and does not match.
const (
	patternTime  = 100 * time.Millisecond
	patternBytes = 16 << 10
)

// A pattern is a user's regular expression: unanchored, and with look-ahead, as in PCRE.
type pattern struct{ compiled *regexp2.Regexp }

func compile(source string) (pattern, error) {
	if source == "" || source == ".*" {
		return pattern{}, nil
	}
	if len(source) > patternBytes {
		return pattern{}, Errorf(PreconditionFailed, "a pattern is longer than %d bytes", patternBytes)
	}
	// RE2 adds PCRE's classes, such as [[:alpha:]], and takes nothing away.
	compiled, err := regexp2.Compile(source, regexp2.RE2)
	if err != nil {
		return pattern{}, Errorf(PreconditionFailed, "invalid pattern: %s", err)
	}
	compiled.MatchTimeout = patternTime
	return pattern{compiled}, nil
}

func (p pattern) matches(name string) bool {
	if p.compiled == nil {
		return true
	}
	matched, err := p.compiled.MatchString(name)
	return matched && err == nil
}
