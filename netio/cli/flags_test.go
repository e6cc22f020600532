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

func TestNumbersAreDecimal(t *testing.T) {
	for line, want := range map[string]string{
		"-n 010 -p 09": "10 9", "-n -010 -p 00": "-10 0", "-n 0x10": "refused", "-n 1_0": "refused", "-p 65536": "refused", "-p -1": "refused",
	} {
		flags := NewFlagSet()
		n, port := flags.IntP("number", "n", 0, ""), flags.Uint16P("port", "p", 0, "")
		got := "refused"
		if Parse(flags, strings.Fields(line)) == nil {
			got = fmt.Sprint(*n, *port)
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
}

func TestParseDropsNoArgumentAndQuotesNoValue(t *testing.T) {
	const noValue = "--vhost needs a value; give one that begins with a dash as --vhost=VALUE"
	for line, want := range map[string]string{
		"-test.x":                    "unknown flag: -test.*",
		"a -qtest.x":                 "unknown flag: -test.*",
		"-p -- -test.x":              "unknown flag: -test.*",
		"--quiet --vhost=a -test.x":  "unknown flag: -test.*",
		"-qptest.x -qp -test.x -":    "<nil>",
		"--vhost -test.x -- -test.x": "<nil>",
		"-q=true -p=test.x":          "<nil>",
		"-p --quiet":                 noValue,
		"--vhost -q":                 noValue,
		"-qp --vhost=secret":         noValue,
		"--vhost=--quiet -p -1 -p -": "<nil>",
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
