package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// Most of an idle broker's resident memory is pages of its program. If anything reachable calls reflect's
// Method or MethodByName, as text/template does, the linker keeps every exported method, which adds megabytes.
func TestTheLinkerMayDropMethodsThatNothingCalls(t *testing.T) {
	build := exec.CommandContext(t.Context(), "go", "build", "-pgo=off", "-buildvcs=false", "-ldflags=-dumpdep -s -w", "-o", os.DevNull, ".")
	build.Env = append(os.Environ(), "CGO_ENABLED=0") // as in the product, even under the race detector
	out, err := build.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %.2000s", err, out)
	}
	// Each line names a symbol that is kept, after the one that first needed it.
	neededBy := map[string]string{}
	for line := range strings.Lines(string(out)) {
		user, symbol, _ := strings.Cut(strings.TrimSpace(line), " -> ")
		neededBy[symbol] = user
		if !strings.Contains(symbol, "<ReflectMethod>") {
			continue
		}
		// Only the first is sure to be a cause, and the rest may be its effects.
		var chain []string
		for ; symbol != "" && len(chain) < 20; symbol = neededBy[symbol] {
			chain = append(chain, symbol)
		}
		t.Fatalf("methods are found by reflection in %s", strings.Join(chain, "\nneeded by "))
	}
	if neededBy["main.main"] == "" {
		t.Errorf("the linker did not list what it keeps: %.2000s", out)
	}
}
