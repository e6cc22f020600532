// Verdict judges an outside test suite against the list of its tests that are known not to pass.
//
//	verdict {lepus|rabbitmq} LIST < results.tap
//
// Each line of the list is a reason, a colon, a space and a test's name; # starts a comment line.
// The reason is the feature that lepus lacks, or "upstream" if the test does not pass with RabbitMQ either.
// A test that waits for a feature must pass with RabbitMQ and must not pass with lepus, so the list only shrinks.
package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const upstream = "upstream"

var (
	planLine   = regexp.MustCompile(`^1\.\.(\d+)$`)
	resultLine = regexp.MustCompile(`^(ok|not ok) (?:\d+|-) (.*?)( # SKIP.*)?$`)
)

// A result is one test's outcome. A skipped test has not passed.
type result struct {
	passed bool
	output string
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 2 || args[0] != "lepus" && args[0] != "rabbitmq" {
		return errors.New("usage: verdict {lepus|rabbitmq} LIST < results.tap")
	}
	list, err := os.ReadFile(args[1])
	if err != nil {
		return err
	}
	tap, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	summary, err := judge(args[0] == "rabbitmq", string(list), string(tap))
	fmt.Println(summary)
	return err
}

// judge returns a count of the outcomes, and an error for each that the list does not predict.
func judge(reference bool, list, tap string) (summary string, err error) {
	reasons, listErr := parseList(list)
	results, tapErr := parseTAP(tap)
	problems := []error{listErr, tapErr}
	for _, name := range slices.Sorted(maps.Keys(reasons)) {
		if results[name] == nil {
			problems = append(problems, fmt.Errorf("listed, but did not run: %s", name))
		}
	}
	var passed, failed, pending, broken int
	for _, name := range slices.Sorted(maps.Keys(results)) {
		result, reason := results[name], reasons[name]
		switch {
		case reason == upstream && (!reference || !result.passed):
			broken++
		case reason != "" && !reference && !result.passed:
			pending++
		case !result.passed:
			failed++
			problems = append(problems, fmt.Errorf("failed: %s\n%s", name, result.output))
		case reason == upstream || reason != "" && !reference:
			passed++
			problems = append(problems, fmt.Errorf("passes, so take it off the list: %s", name))
		default:
			passed++
		}
	}
	summary = fmt.Sprintf("%d passed, %d failed, %d pending, %d broken upstream", passed, failed, pending, broken)
	return summary, errors.Join(problems...)
}

// parseList maps the name of each listed test to its reason.
func parseList(list string) (map[string]string, error) {
	reasons := map[string]string{}
	for line := range strings.SplitSeq(list, "\n") {
		if line == "" || line[0] == '#' {
			continue
		}
		reason, name, ok := strings.Cut(line, ": ")
		if !ok || reason == "" {
			return reasons, fmt.Errorf("listed without a reason: %s", line)
		}
		reasons[name] = reason
	}
	return reasons, nil
}

// parseTAP maps the name of each test to its result. Mocha reports a test a second time
// if it throws after it has finished, so any failure under a name outweighs a pass.
func parseTAP(tap string) (map[string]*result, error) {
	results := map[string]*result{}
	last, planned, reported := &result{}, 0, 0
	for line := range strings.SplitSeq(tap, "\n") {
		if match := planLine.FindStringSubmatch(line); match != nil {
			planned, _ = strconv.Atoi(match[1])
		} else if match := resultLine.FindStringSubmatch(line); match != nil {
			if results[match[2]] == nil {
				results[match[2]] = &result{passed: true}
			}
			last = results[match[2]]
			last.passed = last.passed && match[1] == "ok" && match[3] == ""
			reported++
		} else {
			last.output += line + "\n"
		}
	}
	if planned == 0 || reported < planned {
		return results, fmt.Errorf("the suite did not run to its end: %d tests planned, %d reported\n%s", planned, reported, last.output)
	}
	return results, nil
}
