package links

import (
	"cmp"
	"fmt"
	"strings"
)

// link returns the status of the first link at a path, or nil.
func (s *site) link(path string) object {
	s.t.Helper()
	for _, l := range s.list(path) {
		return l
	}
	return nil
}

// awaitRunning waits until there are links at a path, and all run.
func (s *site) awaitRunning(path string) {
	s.t.Helper()
	eventually(s.t, "the links at "+path, func() string {
		all := s.list(path)
		for _, l := range all {
			if cmp.Or(l["state"], l["status"]) != "running" {
				return fmt.Sprint(l)
			}
		}
		return map[bool]string{true: "running", false: "none"}[len(all) > 0]
	}, "running")
}

// awaitSettled waits until the links at a path have acknowledged all that they have.
func (s *site) awaitSettled(path string) {
	s.t.Helper()
	eventually(s.t, "the pending messages", func() (sum float64) {
		for _, l := range s.list(path) {
			sum += l["pending"].(float64)
		}
		return sum
	}, 0)
}

func (s *site) awaitError(path, text string) {
	s.t.Helper()
	eventually(s.t, "the link's last error", func() string {
		if last, _ := s.link(path)["last_error"].(string); !strings.Contains(last, text) {
			return last
		}
		return text
	}, text)
}

// addUser gives a user, whose password is their name, one pattern for all rights.
func (s *site) addUser(name, pattern, tags string) {
	s.t.Helper()
	s.must("PUT", "users/"+name, object{"password": name, "tags": tags})
	s.must("PUT", "permissions/V/"+name, object{"configure": pattern, "write": pattern, "read": pattern})
}
