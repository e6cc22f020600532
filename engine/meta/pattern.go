package meta

import (
	"errors"
	"regexp"
	"regexp/syntax"

	extended "github.com/dlclark/regexp2/v2/syntax"
)

const (
	patternBytes = 16 << 10
	// promptSteps is the most that a match on a loop may take.
	promptSteps = mostWeight * patternSteps
	// mostInstructions leaves a larger pattern to the matcher that counts its steps.
	mostInstructions = 1 << 10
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

func parseExtended(source string) (*extended.RegexNode, error) {
	// RE2 adds PCRE's classes, such as [[:alpha:]], and takes nothing away.
	tree, err := extended.Parse(source, extended.ParseOptions{RegexOptions: extended.RE2})
	if err != nil {
		return nil, err
	}
	if !canBacktrack(tree.Root) {
		return nil, errors.New(`\X and balancing groups are not supported`)
	}
	return tree.Root, nil
}

// programSize is above mostInstructions for a pattern that the linear matcher cannot take.
func programSize(source string) int {
	if parsed, err := syntax.Parse(source, syntax.Perl); err == nil {
		if program, err := syntax.Compile(parsed.Simplify()); err == nil {
			return len(program.Inst)
		}
	}
	return mostInstructions + 1
}

// steps bounds the work of a match or, if nothing does, is enough to keep it off the loops.
func (p pattern) steps(name string) int {
	if p.backtracking != nil {
		return 2 * promptSteps
	}
	return p.instructions * (1 + len(name))
}

func (p pattern) isPrompt(name string) bool { return p.steps(name) <= promptSteps }

func (p pattern) matches(name string) bool {
	if p.backtracking == nil {
		return p.linear == nil || p.linear.MatchString(name)
	}
	return backtrack(p.backtracking, name)
}
