package meta

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"

	"github.com/dlclark/regexp2/v2"
)

func anyPattern(r *rand.Rand, depth int) string {
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	if depth == 0 {
		return pick("a", "b", "ab", "a", "b", ".", "[^a]", `\w`, "[ab]", "^", "$", `\b`, `\B`, `\1`, "(?m:^)", "(?m:$)", "(?i:Ab)", `(?i:\1)`, `\z`)
	}
	a, b := anyPattern(r, depth-1), anyPattern(r, r.IntN(depth))
	return fmt.Sprintf(pick("%s%s", "%s%s", "(?:%s|%s)", "(%s)%s", "(?=%s)%s", "(?!%s)%s", "%s(?<=%s)", "%s(?<!%s)", "(?>%s)%s", "(?(1)%s|%s)", "(?(?=a)%s|%s)",
		"(?:%s)"+pick("*", "+", "?", "{2}", "{2,3}")+pick("", "?")+"%s", "(?:%s)"+pick("*", "+", "{1,2}")+"%s"), a, b)
}

func TestBacktrackingAgreesWithTheLibrarysMatcher(t *testing.T) {
	r, matches := rand.New(rand.NewPCG(1, 2)), map[bool]int{}
	for range 2000 {
		source := "(a|A)?" + anyPattern(r, 1+r.IntN(4)) + "(?!c)"
		p, err := compile(source)
		if err != nil {
			t.Fatal(err)
		}
		model := regexp2.MustCompile(source, regexp2.RE2)
		for range 8 {
			var text string
			for range r.IntN(7) {
				text += []string{"a", "a", "b", "b", "A", "c", "é", "\n"}[r.IntN(8)]
			}
			want, _ := model.MatchString(text)
			if matches[want]++; p.matches(text) != want {
				t.Errorf("%q is to match %q: %t", source, text, want)
			}
		}
	}
	if min(matches[true], matches[false]) < 2000 {
		t.Errorf("the cases are lopsided: %v", matches)
	}
}

func TestBacktrackingGivesUpByItsStepsAlone(t *testing.T) {
	for _, c := range []struct {
		pattern string
		length  int
		want    bool
	}{
		{`^(?!(a+)+$)`, 12, true},
		{`^(?!(a+)+$)`, 60, false}, // which it would match in the end
		{`^(?!b)(a|ab)*!`, 1000, true},
		{`^(?!b)(a|ab)*!`, 1 << 16, false},
		{`^(?!b)a*!`, 1 << 16, true},
	} {
		if p, err := compile(c.pattern); err != nil || p.matches(strings.Repeat("a", c.length)+"!") != c.want {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

// The answers are those of PCRE2.
func TestAPatternMeansWhatItDoesInPCREOrIsRefused(t *testing.T) {
	for source, matches := range map[string]map[string]bool{
		`(?<n>a)(b)\1`:  {"aba": true, "abb": false},
		`(?<n>a)(b)\2`:  {"aba": false, "abb": true},
		`^\Qa\h\E(?=b)`: {`a\hb`: true, "ahb": false},
		`^a\\h`:         {`a\h`: true, "a ": false},
		`^a*+a`:         {"aa": false},
		`(?i)^[a-z]-é`:  {"A-é": true},
	} {
		p, err := compile(source)
		for text, want := range matches {
			if err != nil || p.matches(text) != want {
				t.Errorf("%q is to match %q: %t, %v", source, text, want, err)
			}
		}
	}
	for _, source := range []string{
		`^(?!a\hb)`, `a\Hb`, `a\Kb`, `a\Rb`, `a\Nb`, `a\vb`, `a\Vb`, `a\Cb`, `(a)\g1`, `\o{141}`, `[\h]`, `\Q\E\h`, `(?!z)[a-z-[e]]`, `(?<n>a)?(?(<n>)b|a)`,
		"(?si)" + strings.Repeat(`[B-\x{1E000}]`, mostFoldedRanges+1),
	} {
		if _, err := compile(source); !Refused(err, PreconditionFailed) {
			t.Errorf("%q: %v", source, err)
		}
	}
}

func TestCompilingAPatternDoesNotUnrollWhatIsTooLarge(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	p, err := compile(strings.Repeat("a{1000}", 2000))
	if runtime.ReadMemStats(&after); err != nil || p.matches("aa") || after.TotalAlloc-before.TotalAlloc > 32<<20 {
		t.Errorf("it has taken %d bytes: %v", after.TotalAlloc-before.TotalAlloc, err)
	}
}

func FuzzPattern(f *testing.F) {
	f.Add(`^(?!amq\.)(\w+)(?<=a)\1`, "aa")
	f.Fuzz(func(_ *testing.T, source, text string) {
		if p, err := compile(source); err == nil {
			p.matches(text) // it must end, and not by a panic
		}
	})
}
