package cli

import (
	"fmt"
	"strings"
	"testing"
)

// Cobra takes the names of commands out of the arguments, so a flag's value may look like a flag.
func TestCheckFlagsPassesOverUnknownFlags(t *testing.T) {
	if err := CheckFlags(NewFlagSet(), []string{"-zz", "--z=", "--z", "-z", "z"}, nil); err != nil {
		t.Error(err)
	}
}

func TestParseDropsNoArgumentAndQuotesNoValue(t *testing.T) {
	for line, want := range map[string]string{
		"-test.x":                    "unknown flag: -test.*",
		"a -qtest.x":                 "unknown flag: -test.*",
		"-p -- -test.x":              "unknown flag: -test.*",
		"--quiet --vhost=a -test.x":  "unknown flag: -test.*",
		"-qptest.x -qp -test.x -":    "<nil>",
		"--vhost -test.x -- -test.x": "<nil>",
		"-q=true -p=test.x":          "<nil>",
		"-qxsecret":                  "unknown flag: -x",
		"---vhost=secret":            "a flag's name must follow its two dashes",
	} {
		flags := NewFlagSet()
		flags.BoolP("quiet", "q", false, "")
		flags.StringP("vhost", "p", "", "")
		if got := fmt.Sprint(Parse(flags, strings.Fields(line))); got != want {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
}
