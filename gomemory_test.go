package lepus

import (
	"testing"
	"time"
)

func TestABurstIsOverOnlyWhenNeitherMemoryNorTimeIsUsed(t *testing.T) {
	earlier := look{time.Now(), 5 << 20, time.Minute}
	for name, c := range map[string]struct {
		allocated int64
		used      time.Duration
		quiet     bool
	}{
		"at rest":            {4 << 10, 10 * time.Millisecond, true},
		"declaring":          {4 << 20, 10 * time.Millisecond, false},
		"moving its backlog": {0, 900 * time.Millisecond, false},
	} {
		later := look{earlier.at.Add(time.Second), earlier.allocated + c.allocated, earlier.used + c.used}
		if later.isQuietSince(earlier) != c.quiet {
			t.Errorf("%s: quiet should be %t", name, c.quiet)
		}
	}
}
