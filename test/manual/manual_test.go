// Package manual checks that the Markdown pages lead where they say.
package manual

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	repository = os.DirFS("../..")

	codeBlock   = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	heading     = regexp.MustCompile(`(?m)^#+ +(.*)`)
	link        = regexp.MustCompile(`\]\(([^)\s]*)[^)]*\)`)
	punctuation = regexp.MustCompile(`[^\pL\pN_ -]`)
	tableRow    = regexp.MustCompile(`(?m)^\|.*`)
)

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, page := range slices.Concat(pages(t, "*.md"), pages(t, "docs/*.md")) {
		for _, target := range brokenLinks(t, repository, page) {
			t.Errorf("%s links to %s, which does not exist", page, target)
		}
	}
}

func TestReadmeListsEveryPage(t *testing.T) {
	rows := tableRow.FindAllString(prose(t, repository, "README.md"), -1)
	listed := targets(strings.Join(rows, "\n"))
	for _, page := range pages(t, "docs/*.md") {
		if !slices.Contains(listed, page) {
			t.Errorf("the table in README.md lacks %s", page)
		}
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	files := fstest.MapFS{
		"a.md": {Data: []byte("# AMQP 1.0, `x`\n## Limits\n## Limits\n```sh\n# comment\n```\n")},
		"docs/b.md": {Data: []byte("# B\n[1](../a.md#amqp-10-x) [2](../a.md#limits-1) [3](#b) [4](https://example.com) `[5](code)`\n" +
			"[6](a.md) [7](../a.md#limits-2) [8](../a.md#comment) ![`9`](c.png \"title\") [10](#limits)\n")},
	}
	want := []string{"a.md", "../a.md#limits-2", "../a.md#comment", "c.png", "#limits"}
	if got := brokenLinks(t, files, "docs/b.md"); !slices.Equal(got, want) {
		t.Errorf("found %q, want %q", got, want)
	}
}

func pages(t *testing.T, pattern string) []string {
	t.Helper()
	found, err := fs.Glob(repository, pattern)
	if len(found) == 0 {
		t.Fatalf("no page matches %s: %v", pattern, err)
	}
	return found
}

// prose is a page without its blocks of code.
func prose(t *testing.T, files fs.FS, page string) string {
	t.Helper()
	text, err := fs.ReadFile(files, page)
	if err != nil {
		t.Fatal(err)
	}
	return codeBlock.ReplaceAllString(string(text), "")
}

// targets are where the relative links and images of a text lead.
func targets(text string) (found []string) {
	for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(text, ""), -1) {
		if !strings.Contains(match[1], ":") {
			found = append(found, match[1])
		}
	}
	return found
}

// anchors are the names that GitHub gives to the headings of a text.
func anchors(text string) (found []string) {
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(text, -1) {
		anchor := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		if seen[anchor]++; seen[anchor] > 1 {
			anchor = fmt.Sprintf("%s-%d", anchor, seen[anchor]-1)
		}
		found = append(found, anchor)
	}
	return found
}

func brokenLinks(t *testing.T, files fs.FS, page string) (broken []string) {
	t.Helper()
	for _, target := range targets(prose(t, files, page)) {
		name, anchor, hasAnchor := strings.Cut(target, "#")
		file := page
		if name != "" {
			file = path.Join(path.Dir(page), name)
		}
		if _, err := fs.Stat(files, file); err != nil || hasAnchor && !slices.Contains(anchors(prose(t, files, file)), anchor) {
			broken = append(broken, target)
		}
	}
	return broken
}
