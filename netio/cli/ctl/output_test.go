package ctl

import (
	"strings"
	"testing"
)

func TestABoxHoldsACellOfAnyWidth(t *testing.T) {
	const width = 1_000_001 // beyond what fmt pads to
	var out strings.Builder
	writeBoxes(&out, [][]string{{"é"}, {strings.Repeat("x", width)}})
	if lines := strings.Split(out.String(), "\n"); lines[1] != "│ é"+strings.Repeat(" ", width)+"│" {
		t.Errorf("the heading starts with %.40q", lines[1])
	}
}
