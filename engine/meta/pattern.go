package meta

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"time"
	"unicode/utf8"

	extended "github.com/dlclark/regexp2/v2/syntax"
)

const (
	patternBytes = 16 << 10
	// promptSteps is the most that a match on a loop may take.
	promptSteps = mostWeight * patternSteps
	// mostInstructions leaves a larger pattern to the matcher that counts its steps.
	mostInstructions = 1 << 10
	// A parser folds a range's case one character at a time, which can take 10 ms.
	mostFoldedRanges = 16
	// foreignEscapes mean something in PCRE that they do not to the parsers, which take most for letters.
	foreignEscapes = "CHKNRVghov"
	// filterTime bounds the matching of a whole list.
	filterTime = 2 * time.Second
)

// A pattern is a user's regular expression: unanchored, and with look-ahead, as in
// PCRE. Most need no backtracking, and then the cost of a match is known beforehand.
// The zero value matches everything.
type pattern struct {
	linear       *regexp.Regexp
	instructions int
	backtracking *extended.RegexNode
}

func compile(source string) (p pattern, err error) {
	if source == "" || source == ".*" {
		return pattern{}, nil
	}
	if len(source) > patternBytes {
		return pattern{}, Errorf(PreconditionFailed, "a pattern is longer than %d bytes", patternBytes)
	}
	if err = screen(source); err != nil {
		return pattern{}, Errorf(PreconditionFailed, "invalid pattern: %s", err)
	}
	if size := programSize(source); size <= mostInstructions {
		p.instructions = size
		p.linear, err = regexp.Compile(source)
	} else {
		p.backtracking, err = parseExtended(source)
	}
	if err != nil {
		return pattern{}, Errorf(PreconditionFailed, "invalid pattern: %s", err)
	}
	return p, nil
}

// screen refuses what a parser would take in another sense than PCRE does, or would take seconds over.
func screen(source string) error {
	folds, wideRanges := false, 0
	for rest := source; len(rest) > 1; rest = rest[1:] {
		switch {
		case strings.HasPrefix(rest, `\Q`):
			quoted, _, _ := strings.Cut(rest, `\E`)
			rest = rest[len(quoted)-1:]
		case rest[0] == '\\':
			if strings.IndexByte(foreignEscapes, rest[1]) >= 0 {
				return fmt.Errorf("%s is not supported", rest[:2])
			}
			rest = rest[1:]
		case strings.HasPrefix(rest, "(?(<"), strings.HasPrefix(rest, "(?('"):
			return errors.New("a condition must name its group without brackets or quotes")
		case strings.HasPrefix(rest, "(?"):
			flags := rest[2 : len(rest)-len(strings.TrimLeft(rest[2:], "+-imnsuxIMNSUX"))]
			folds = folds || strings.ContainsAny(flags, "iI")
		case rest[0] == '-' && (rest[1] >= utf8.RuneSelf || strings.HasPrefix(rest, `-\x{`) || strings.HasPrefix(rest, `-\u`)):
			wideRanges++
		}
	}
	if folds && wideRanges > mostFoldedRanges {
		return fmt.Errorf("it ignores case in over %d ranges beyond ASCII", mostFoldedRanges)
	}
	return nil
}

func parseExtended(source string) (*extended.RegexNode, error) {
	// RE2 adds PCRE's classes, such as [[:alpha:]], and takes nothing away.
	tree, err := extended.Parse(source, extended.ParseOptions{RegexOptions: extended.RE2, MaintainCaptureOrder: true})
	if err != nil {
		return nil, err
	}
	if !canBacktrack(tree.Root) {
		return nil, errors.New(`\X, balancing groups and the subtraction of classes are not supported`)
	}
	return tree.Root, nil
}

// programSize is above mostInstructions for a pattern that the linear matcher cannot take.
func programSize(source string) int {
	if parsed, err := syntax.Parse(source, syntax.Perl); err == nil && unrolledSize(parsed) <= mostInstructions {
		if program, err := syntax.Compile(parsed.Simplify()); err == nil {
			return len(program.Inst)
		}
	}
	return mostInstructions + 1
}

// unrolledSize counts characters and classes as often as they are repeated, which spares making a program that is far too large.
func unrolledSize(r *syntax.Regexp) (size int) {
	switch r.Op {
	case syntax.OpLiteral:
		return len(r.Rune)
	case syntax.OpRepeat:
		return max(r.Min, r.Max, 1) * unrolledSize(r.Sub[0]) // whose nesting the parser limits
	default:
		for _, sub := range r.Sub {
			size += unrolledSize(sub)
		}
		return max(size, 1)
	}
}

// steps bounds the work of a match or, if nothing does, is enough to keep it off the loops.
func (p pattern) steps(name string) int {
	if p.backtracking != nil {
		return 2 * promptSteps
	}
	return p.instructions * (1 + len(name))
}

func (p pattern) isPrompt(name string) bool { return p.steps(name) <= promptSteps }

// matches takes giving up for no match.
func (p pattern) matches(name string) bool {
	matched, _ := p.match(name)
	return matched
}

func (p pattern) match(name string) (matched, gaveUp bool) {
	if p.backtracking == nil {
		return p.linear == nil || p.linear.MatchString(name), false
	}
	return backtrack(p.backtracking, name)
}

// A Filter tests the names of one list, and fails once that takes too long.
type Filter func(name string) (bool, error)

// NewFilter takes a pattern as a permission or a policy has it.
func NewFilter(source string) (Filter, error) {
	p, err := compile(source)
	if err != nil {
		return nil, err
	}
	var spent time.Duration
	return func(name string) (bool, error) {
		start := time.Now()
		matched, gaveUp := p.match(name)
		if spent += time.Since(start); gaveUp || spent > filterTime {
			return false, Errorf(PreconditionFailed, "the pattern takes too long to match")
		}
		return matched, nil
	}, nil
}
