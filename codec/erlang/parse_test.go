package erlang

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

var terms = map[string]string{
	"":                                     "[]",
	"% only a comment":                     "[]",
	"\ufeff[\r\n\ta % b\r\n\t,c\r\n].\r\n": "[a,c]",
	"{a@b, 'tlsv1.2', 'ok', ''}.":          "{a@b,'tlsv1.2',ok,''}",
	"[1, -2, +3, 1_000, 16#fF, 0.5, 1.0e-3].": "[1,-2,3,1000,255,0.5,1.0e-3]",
	"5.":                                 "5",
	`"a%b" "c".`:                         `"a%bc"`,
	`"\s\101\x42\x{20AC}\^j\.\"\\".`:     `" AB€\n.\"\\"`,
	`[<<>>, <<"é"/utf8>>, <<"a", 98>>].`: `[<<""/utf8>>,<<"é"/utf8>>,<<"ab"/utf8>>]`,
	"#{a => #{}, 1 => [{}]}.":            "#{a => #{},1 => [{}]}",
}

func TestTermsReadAsInErlang(t *testing.T) {
	for text, want := range terms {
		if got, err := Parse([]byte(text)); err != nil || got.String() != want {
			t.Errorf("%q: got %v, %v; want %s", text, got, err, want)
		}
	}
}

var faults = map[string]string{
	"[hunter2]":             "full stop",
	"[hunter2,].":           "a comma too many",
	"[a hunter2].":          "a comma or ]",
	"{hunter2].":            "a comma or }",
	"[Hunter2].":            "expected a term",
	"\"hunter2\n\n":         "not closed",
	"\"hunter2\xe9\".":      "not UTF-8",
	`"hunter2\xZ".`:         "no escape",
	"<<256>>.":              "0 to 255",
	"<<255>>.":              "not UTF-8",
	"2#3.":                  "its base",
	"#{hunter2}.":           "=>",
	"a. hunter2.":           "only comments",
	strings.Repeat("[", 99): "too deeply",
}

func TestErrorsNameLineAndCauseButNoText(t *testing.T) {
	for text, cause := range faults {
		_, err := Parse([]byte("% caf\xe9\n\n" + text))
		if got := fmt.Sprint(err); !strings.HasPrefix(got, "line 3: ") || !strings.Contains(got, cause) || strings.Contains(got, "unter2") {
			t.Errorf("%q: got %q, want line 3 and %q", text, got, cause)
		}
	}
}

func TestFileIsRefusedIfTooLargeOrIfACommentWouldHideIt(t *testing.T) {
	if _, err := Parse([]byte(strings.Repeat(" ", MaxSize+1))); !errors.Is(err, errTooLarge) {
		t.Errorf("a file beyond MaxSize: %v", err)
	}
	if _, err := Parse([]byte("% a\r[b].\r")); !strings.Contains(fmt.Sprint(err), "carriage return") {
		t.Errorf("a file with CR line ends: %v", err)
	}
}

func FuzzParse(f *testing.F) {
	for _, seeds := range []map[string]string{terms, faults} {
		for text := range seeds {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		term, err := Parse([]byte(text))
		if err != nil || len(text) > MaxSize/8 {
			return
		}
		written := term.String()
		if again, err := Parse([]byte(written + ".")); err != nil || again.String() != written {
			t.Fatalf("%s read back as %v, %v", written, again, err)
		}
	})
}
