package erlang

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// MaxSize is the most bytes that a file may hold.
	MaxSize = 1 << 20
	// maxDepth is how deeply terms may nest.
	maxDepth = 32
)

// errTooLarge reports a file beyond MaxSize.
var errTooLarge = errors.New("the file is larger than 1 MiB")

// parser keeps its first error, and from then on sees no more input.
type parser struct {
	rest string
	line int
	err  error
}

// Parse reads one term and the full stop after it. A file with nothing but
// blanks and comments is the empty list.
func Parse(text []byte) (Term, error) {
	if len(text) > MaxSize {
		return Term{}, errTooLarge
	}
	p := parser{rest: strings.TrimPrefix(string(text), "\ufeff"), line: 1}
	if strings.Contains(p.rest, "\x00") {
		return Term{}, errors.New("not UTF-8 text; save the file as UTF-8")
	}
	if strings.Count(p.rest, "\r") != strings.Count(p.rest, "\r\n") {
		// A comment would hide the rest of such a file.
		return Term{}, errors.New("a carriage return stands inside a line; save the file with LF or CRLF line ends")
	}
	p.rest = strings.ReplaceAll(p.rest, "\r\n", "\n")
	if p.skip(); p.rest == "" {
		return Term{Kind: List, Line: p.line}, nil
	}
	term := p.term(0)
	p.expect(".", "a full stop after the term")
	if p.skip(); p.rest != "" {
		p.fail("only comments may follow the full stop")
	}
	if p.err != nil {
		return Term{}, p.err
	}
	return term, nil
}

func (p *parser) fail(cause string) {
	if p.err == nil {
		p.err, p.rest = fmt.Errorf("line %d: %s", p.line, cause), ""
	}
}

func (p *parser) take(n int) string {
	taken := p.rest[:n]
	p.rest, p.line = p.rest[n:], p.line+strings.Count(taken, "\n")
	return taken
}

// skip passes blanks and comments.
func (p *parser) skip() {
	for {
		p.take(len(p.rest) - len(strings.TrimLeftFunc(p.rest, unicode.IsSpace)))
		if !strings.HasPrefix(p.rest, "%") {
			return
		}
		comment, _, _ := strings.Cut(p.rest, "\n")
		p.take(len(comment))
	}
}

func (p *parser) accept(token string) bool {
	p.skip()
	found := strings.HasPrefix(p.rest, token)
	if found {
		p.take(len(token))
	}
	return found
}

func (p *parser) expect(token, what string) {
	if !p.accept(token) {
		p.fail("expected " + what)
	}
}

// sequence calls item for each of the items before end.
func (p *parser) sequence(end string, item func()) {
	if p.accept(end) {
		return
	}
	for item(); p.accept(","); {
		item()
	}
	p.expect(end, "a comma or "+end)
}

func (p *parser) term(depth int) Term {
	p.skip()
	t := Term{Line: p.line}
	item := func() { t.Items = append(t.Items, p.term(depth+1)) }
	switch {
	case depth > maxDepth:
		p.fail("terms nest too deeply")
	case p.accept("{"):
		t.Kind = Tuple
		p.sequence("}", item)
	case p.accept("["):
		t.Kind = List
		p.sequence("]", item)
	case p.accept("#{"):
		t.Kind = Map
		p.sequence("}", func() {
			key := p.term(depth + 1)
			p.expect("=>", "=> after a map's key")
			t.Items = append(t.Items, Term{Kind: Tuple, Items: []Term{key, p.term(depth + 1)}, Line: key.Line})
		})
	case p.accept("<<"):
		t.Kind, t.Text = Binary, p.binary()
	case p.accept("'"):
		t.Text = p.quoted('\'')
	case strings.HasPrefix(p.rest, `"`):
		t.Kind, t.Text = String, p.adjacentStrings()
	default:
		if t.Text = p.take(len(bareAtom.FindString(p.rest))); t.Text == "" {
			t.Kind, t.Text = Number, p.number()
		}
	}
	return t
}

func (p *parser) adjacentStrings() string {
	var text strings.Builder
	for p.accept(`"`) {
		text.WriteString(p.quoted('"'))
	}
	return text.String()
}

// binary reads text as UTF-8 whether or not it is marked /utf8.
func (p *parser) binary() string {
	var text strings.Builder
	p.sequence(">>", func() {
		if p.skip(); strings.HasPrefix(p.rest, `"`) {
			text.WriteString(p.adjacentStrings())
			p.accept("/utf8")
		} else if n, err := strconv.ParseUint(p.number(), 10, 8); err == nil {
			text.WriteByte(byte(n))
		} else {
			p.fail("a binary holds strings, and numbers from 0 to 255")
		}
	})
	if !utf8.ValidString(text.String()) {
		p.fail("the binary is not UTF-8 text")
	}
	return text.String()
}

var numeral = regexp.MustCompile(`^([-+]?)(?:(\d{1,2})#([0-9A-Za-z_]+)|(\d[\d_]*(?:\.\d[\d_]*(?:[eE][-+]?\d+)?)?))`)

func (p *parser) number() string {
	parts := numeral.FindStringSubmatch(p.rest)
	if parts == nil {
		p.fail("expected a term; look for a comma too many, or for a quote or comment that is not Erlang's")
		return ""
	}
	p.take(len(parts[0]))
	sign, digits := strings.TrimPrefix(parts[1], "+"), strings.ReplaceAll(parts[3]+parts[4], "_", "")
	if parts[2] == "" {
		return sign + digits
	}
	base, _ := strconv.Atoi(parts[2]) // two digits at most
	n, err := strconv.ParseUint(digits, base, 64)
	if err != nil || base < 2 {
		p.fail("the number does not fit its base, or 64 bits")
	}
	return sign + strconv.FormatUint(n, 10)
}

// quoted reads up to the closing quote.
func (p *parser) quoted(quote rune) string {
	var text strings.Builder
	for opened := p.line; ; {
		switch r, size := utf8.DecodeRuneInString(p.rest); {
		case size == 0:
			p.line = opened
			p.fail("the quote is not closed")
			return ""
		case r == utf8.RuneError && size == 1:
			p.fail("not UTF-8 text; save the file as UTF-8")
		case r == quote:
			p.take(size)
			return text.String()
		case r == '\\':
			text.WriteRune(p.escape())
		default:
			text.WriteString(p.take(size))
		}
	}
}

var escapeSequence = regexp.MustCompile(`(?s)^\\(?:([0-7]{1,3})|x([[:xdigit:]]{2})|x\{([[:xdigit:]]{1,6})\}|\^([@-_a-z])|([^x^]))`)

func (p *parser) escape() rune {
	parts := escapeSequence.FindStringSubmatch(p.rest)
	if parts == nil {
		p.fail("a backslash starts no escape that Erlang has")
		return 0
	}
	p.take(len(parts[0]))
	octal, hex, control, plain := parts[1], parts[2]+parts[3], parts[4], parts[5]
	// The pattern admits only digits that fit.
	switch {
	case octal != "":
		n, _ := strconv.ParseInt(octal, 8, 32)
		return rune(n)
	case hex != "":
		n, _ := strconv.ParseInt(hex, 16, 32)
		return rune(n)
	case control != "":
		return rune(control[0] & 31)
	}
	if i := strings.Index("bdefnrstv", plain); i >= 0 {
		return rune("\b\x7f\x1b\f\n\r \t\v"[i])
	}
	r, _ := utf8.DecodeRuneInString(plain)
	return r
}
