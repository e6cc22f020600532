package conf

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func environment(name string) (string, bool) {
	value, ok := map[string]string{"V": "val#x", "EMPTY": "", "ODD": "$(V)", "b": "from the environment"}[name]
	return value, ok
}

// The expected values are those of cuttlefish 3.6.0, RabbitMQ 4.2's parser.
var values = map[string]string{
	"a = b#c":                    "b",
	"a = b c  # d":               "b c",
	"a = 'b#c' # d":              "b#c",
	"a = ''":                     "",
	"a = ' b '":                  " b ",
	"a = b'c#d'":                 "b'c",
	`a = "b"`:                    `"b"`,
	`a = "b#c"`:                  `"b`,
	`a = 'b\\'`:                  `b\\`,
	"\ta\t=\t1\t\r\n":            "1",
	"\ufeffa = 1":                "1",
	"a = é€":                     "é€",
	"a = b=c;d,e":                "b=c;d,e",
	"a = x$(V)y$( V )":           "xval#xyval#x",
	"a = '$(V)'":                 "val#x",
	"a = $(EMPTY)":               "",
	"a = $(V":                    "$(V",
	"a = $V":                     "$V",
	"a = $(b)\nb = 1\nb = $(V)!": "val#x!",
}

func TestValuesReadAsInRabbitMQ(t *testing.T) {
	for text, want := range values {
		entries, err := Parse([]byte(text), environment)
		if err != nil || entries[0] != (Entry{"a", want, 1}) {
			t.Errorf("%q: got %+v, %v; want %q", text, entries, err, want)
		}
	}
}

func TestEnvironmentValuesAreLiteral(t *testing.T) {
	entries, err := Parse([]byte("a = $(ODD)"), environment)
	if err != nil || entries[0].Value != "$(V)" {
		t.Errorf("got %+v, %v", entries, err)
	}
}

var faults = map[string]string{
	"a hunter2":                    "expected key = value",
	"a hunter2=x":                  "a key is made of",
	"a..b = hunter2":               "a key is made of",
	"= hunter2":                    "a key is made of",
	"a =":                          "a: no value",
	"a = #hunter2":                 "needs single quotes",
	"a =\u00a0hunter2":             "no-break space",
	"a\u00a0= hunter2":             "no-break space",
	"a = 'hunter2":                 "not closed",
	"a = 'x'hunter2'":              "only a comment may follow",
	"a = hunter2\xe9":              "not UTF-8",
	"#\x00 \x00a\x00":              "not UTF-8",
	"# old Mac file\ra = hunter2":  "carriage return",
	"include hunter2.conf":         "include is not supported",
	"a = x$(hunter2)":              "a: a $(NAME) in the value is neither",
	"a = $()":                      "a: a $(NAME) in the value is neither",
	"a = hunter2$(a)":              "cycle",
	"[{rabbit, [{a, hunter2}]}]. ": "expected key = value",
}

func TestErrorsNameLineAndCauseButNoValue(t *testing.T) {
	for line, cause := range faults {
		_, err := Parse([]byte("# caf\xe9, in a comment\n\n"+line+"\nz = 1\n"), environment)
		got := fmt.Sprint(err)
		if !strings.HasPrefix(got, "line 3: ") || !strings.Contains(got, cause) || strings.Contains(got, "hunter2") {
			t.Errorf("%q: got %q, want line 3 and %q", line, got, cause)
		}
	}
}

func TestSizeIsBounded(t *testing.T) {
	full := "a = " + strings.Repeat("x", MaxSize-4)
	if _, err := Parse([]byte(full), environment); err != nil {
		t.Errorf("a file of MaxSize bytes: %v", err)
	}
	if _, err := Parse([]byte(full+"x"), environment); !errors.Is(err, errTooLarge) {
		t.Errorf("a file one byte larger: %v", err)
	}

	// Each key refers a hundred times to the next: 10^20 references in all.
	var chain strings.Builder
	for i := range 10 {
		fmt.Fprintf(&chain, "k%d = %s\n", i, strings.Repeat(fmt.Sprintf("$(k%d)", i+1), 100))
	}
	if _, err := Parse([]byte(chain.String()+"k10 = x"), environment); !strings.Contains(fmt.Sprint(err), "larger than") {
		t.Errorf("references that multiply a byte: %v", err)
	}
	if entries, err := Parse([]byte(chain.String()+"k10 = ''"), environment); err != nil || entries[0].Value != "" {
		t.Errorf("references that multiply nothing: %v", err)
	}
}

func TestLayoutDoesNotChangeEntries(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		draw := func(pattern string) string { return rapid.StringMatching(pattern).Draw(t, pattern) }
		const gap, comment, end = `[ \t]{0,2}`, `(#[a-z'=#]{0,5})?`, `\r?\n`
		text := draw("\ufeff?")
		var want []Entry
		for range rapid.IntRange(0, 5).Draw(t, "entries") {
			text += draw("(" + gap + comment + end + "){0,2}")
			key := draw(`[a-zA-Z_-]{1,3}(\\?\.[a-z0-9]{1,3}){0,2}`)
			value := draw(`[a-zé=;,]([a-z '"]{0,3}[a-z])?`)
			written := value
			if rapid.Bool().Draw(t, "quoted") {
				value = draw(`[a-z #="\\]{0,5}`)
				written = "'" + value + "'"
			}
			want = append(want, Entry{key, value, strings.Count(text, "\n") + 1})
			text += draw(gap) + key + draw(gap+"="+gap) + written + draw(gap+comment+end)
		}
		if got, err := Parse([]byte(text), environment); err != nil || !slices.Equal(got, want) {
			t.Fatalf("%q: got %+v, %v; want %+v", text, got, err, want)
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, seeds := range []map[string]string{values, faults} {
		for text := range seeds {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		entries, err := Parse([]byte(text), environment)
		if err != nil {
			fault, ok := errors.AsType[*Error](err)
			if len(text) <= MaxSize && (!ok || fault.Line < 1 || fault.Line > strings.Count(text, "\n")+1) {
				t.Fatalf("the error names no line of the file: %v", err)
			}
			return
		}
		lines := strings.Split(text, "\n")
		for _, entry := range entries {
			if !strings.Contains(lines[entry.Line-1], entry.Key) {
				t.Fatalf("%+v is not on its line", entry)
			}
		}
		if len(text) > MaxSize/2 {
			return
		}
		again, err := Parse([]byte(strings.Join(lines, "\r\n")), environment)
		if err != nil || !slices.Equal(again, entries) {
			t.Fatalf("with CRLF: got %+v, %v; want %+v", again, err, entries)
		}
	})
}
