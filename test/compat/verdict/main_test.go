package main

import (
	"strings"
	"testing"
)

func TestOnlyPredictedOutcomesAreAccepted(t *testing.T) {
	const aPassesBFails = "1..2\nok 1 a\nnot ok 2 b c\n  why\n"
	for _, test := range []struct {
		name, list, tap string
		reference       bool
		problem         string
	}{
		{name: "pending test fails", list: "# note\n\nTTL: b c\n", tap: aPassesBFails},
		{name: "unlisted test fails", tap: aPassesBFails, problem: "failed: b c\n  why"},
		{name: "unlisted test skips", tap: "ok 1 a # SKIP -\n1..1", problem: "failed: a"},
		{name: "test fails after passing", tap: "1..1\nok 1 a\nnot ok 1 a", problem: "failed: a"},
		{name: "pending test passes", list: "TTL: a\nTTL: b c", tap: aPassesBFails, problem: "off the list: a"},
		{name: "listed test is missing", list: "TTL: b c\nTTL: d", tap: aPassesBFails, problem: "did not run: d"},
		{name: "entry has no reason", list: "b c", tap: aPassesBFails, problem: "without a reason"},
		{name: "nothing runs", problem: "0 tests planned"},
		{name: "suite stops early", tap: "1..2\nok - a", problem: "2 tests planned, 1 reported"},
		{name: "upstream tests may go either way", list: "upstream: a\nupstream: b c", tap: aPassesBFails},
		{name: "reference agrees", reference: true, list: "TTL: a\nupstream: b c", tap: aPassesBFails},
		{name: "reference fails a pending test", reference: true, list: "TTL: b c", tap: aPassesBFails, problem: "failed: b c"},
		{name: "reference passes an upstream test", reference: true, list: "upstream: a", tap: aPassesBFails, problem: "off the list: a"},
	} {
		t.Run(test.name, func(t *testing.T) {
			_, err := judge(test.reference, test.list, test.tap)
			if (err == nil) != (test.problem == "") || err != nil && !strings.Contains(err.Error(), test.problem) {
				t.Errorf("got %v, want %q", err, test.problem)
			}
		})
	}
}
