//go:build soak

package soak

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/lepusmq/lepus/test/rig"
)

// A level is something that a broker at rest has no more of after the soak than before, give or take its slack.
type level struct {
	name  string
	slack int
	read  func(*site) int
}

var levels = []level{
	{"descriptors", 2, func(s *site) int { return len(s.glob(fmt.Sprintf("/proc/%d/fd/*", s.Pid()))) }},
	{"goroutines", 0, func(s *site) int { return s.find(s.page("/debug/pprof/goroutine?debug=1"), `total (\d+)`) }},
	{"objects", 0, func(s *site) int {
		var overview struct {
			Totals map[string]int `json:"object_totals"`
		}
		rig.Check(s.t, s.Ask(http.MethodGet, "overview", "", &overview))
		return overview.Totals["queues"] + overview.Totals["connections"] + overview.Totals["channels"] + overview.Totals["consumers"]
	}},
	{"bytes of messages", 0, func(s *site) int { return s.find(s.page("/metrics"), `(?m)^lepus_core_message_bytes\S* (\S+)`) }},
	{"objects of Go", 8000, func(s *site) int { return s.find(s.page("/debug/pprof/heap?gc=1&debug=1"), `# HeapObjects = (\d+)`) }},
	{"KiB of Go's heap", 6 << 10, func(s *site) int {
		return s.find(s.page("/debug/pprof/heap?gc=1&debug=1"), `# HeapAlloc = (\d+)`) >> 10
	}},
	{"KiB of memory", 32 << 10, func(s *site) int { return s.status("RssAnon") + s.status("RssShmem") }},
	{"KiB of segments", 0, func(s *site) int { return s.diskKiB("*.seg") }},
	{"KiB of disk", 24 << 10, func(s *site) int { return s.diskKiB("*") }},
}

func (s *site) measure() (all []int) {
	for _, l := range levels {
		all = append(all, l.read(s))
	}
	return all
}

// isDrained allows for the stream, which keeps its messages, and for what errands have.
func (s *soak) isDrained() error {
	var queues []struct {
		Name, Type string
		Messages   int
		Exclusive  bool
		AutoDelete bool `json:"auto_delete"`
	}
	err := s.Ask(http.MethodGet, "queues/%2F", "", &queues)
	for _, q := range queues {
		if q.Messages > 0 && q.Type != "stream" && !q.Exclusive && !q.AutoDelete {
			err = errors.Join(err, fmt.Errorf("%s still has %d messages", q.Name, q.Messages))
		}
	}
	return err
}

const heapProfile = "../../bin/soak-heap.pprof"

// awaitLevels first removes what the broker is meant to keep.
func (s *soak) awaitLevels(before []int) {
	for _, link := range links {
		rig.Check(s.t, s.Ask(http.MethodDelete, link[0], "", nil))
	}
	rig.Check(s.t, s.Ask(http.MethodPut, "vhosts/churn", "{}", nil))
	for _, path := range []string{"vhosts/churn", "queues/%2F/stream"} {
		rig.Check(s.t, s.Ask(http.MethodDelete, path, "", nil))
	}
	rig.Check(s.t, s.Ask(http.MethodPut, "queues/%2F/stream", `{"durable":true,"arguments":{"x-queue-type":"stream"}}`, nil))
	defer func() {
		if s.t.Failed() {
			rig.Check(s.t, os.WriteFile(heapProfile, s.page("/debug/pprof/heap?gc=1"), 0o666))
			s.t.Log("what the heap holds is in", filepath.Base(heapProfile), "beside the binary")
		}
	}()
	for i, l := range levels {
		s.await(func() error {
			now := l.read(s.site)
			if now > before[i]+l.slack {
				return fmt.Errorf("%d %s have become %d", before[i], l.name, now)
			}
			s.t.Logf("%-18s %7d before, %7d after", l.name, before[i], now)
			return nil
		})
	}
}

func (s *site) page(path string) []byte {
	text, err := s.Fetch(http.MethodGet, path, "")
	rig.Check(s.t, err)
	return text
}

// status returns a number of KiB that the kernel gives for the broker.
func (s *site) status(name string) int {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.Pid()))
	rig.Check(s.t, err)
	return s.find(text, name+`:\s+(\d+) kB`)
}

// find returns the sum of the numbers that a pattern captures.
func (s *site) find(text []byte, pattern string) (sum int) {
	matches := regexp.MustCompile(pattern).FindAllSubmatch(text, -1)
	if matches == nil {
		s.t.Fatalf("no %s in %.200q", pattern, text)
	}
	for _, match := range matches {
		n, err := strconv.ParseFloat(string(match[1]), 64)
		rig.Check(s.t, err)
		sum += int(n)
	}
	return sum
}

func (s *site) glob(pattern string) []string {
	paths, err := filepath.Glob(pattern)
	rig.Check(s.t, err)
	return paths
}

func (s *site) diskKiB(pattern string) (sum int) {
	for _, path := range s.glob(filepath.Join(s.DataDir, pattern)) {
		if info, err := os.Stat(path); err == nil { // it may just have gone
			sum += int(info.Size() >> 10)
		}
	}
	return sum
}
