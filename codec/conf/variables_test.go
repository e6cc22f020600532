package conf

import (
	"errors"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestVariablesAreReadAsPeopleSaveThem(t *testing.T) {
	got, err := ParseVariables([]byte("\ufeff# a comment\r\n\r\n\texport A=rabbit@h # why\r\nB=\"-x 'y'\"#z\nC="))
	if want := []Entry{{"A", "rabbit@h", 3}, {"B", "-x 'y'#z", 4}, {"C", "", 5}}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestVariablesThatNeedAShellAreRefused(t *testing.T) {
	for _, line := range []string{"A=$B", `A="$(b)"`, "A=`b`", "A=~/b", `A=b\`, "A=b c", "A = b", "A='b", "A=b;c", "if true; then", ". other"} {
		_, err := ParseVariables([]byte("A=1\n" + line))
		if fault, ok := errors.AsType[*Error](err); !ok || fault.Line != 2 {
			t.Errorf("%s: got %v", line, err)
		}
	}
}

func TestVariablesHaveTheValuesThatAShellGives(t *testing.T) {
	values := rapid.StringOfN(rapid.RuneFrom([]rune("ab/@=# \t''\"\"*?[]{},!:é$\\~;")), 0, 8, -1)
	var script, want strings.Builder
	for seed := range 2000 {
		line := "A=" + values.Example(seed) + "\n"
		if entries, err := ParseVariables([]byte(line)); err == nil {
			script.WriteString(line + `printf '%s\n' "$A"` + "\n")
			want.WriteString(entries[0].Value + "\n")
		}
	}
	shell := exec.Command("sh")
	shell.Stdin = strings.NewReader(script.String())
	if got, err := shell.Output(); err != nil || string(got) != want.String() || strings.Count(want.String(), "\n") < 200 {
		t.Errorf("the shell gave %q, %v; lepus gave %q", got, err, want.String())
	}
}

func FuzzParseVariables(f *testing.F) {
	f.Add("export A='b c'\"d\"e # f\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		entries, _ := ParseVariables([]byte(text))
		for _, entry := range entries {
			quoted := entry.Key + "='" + strings.ReplaceAll(entry.Value, "'", `'"'"'`) + "'"
			if again, err := ParseVariables([]byte(quoted)); err != nil || again[0].Value != entry.Value {
				t.Fatalf("%q: got %v, %v", quoted, again, err)
			}
		}
	})
}
