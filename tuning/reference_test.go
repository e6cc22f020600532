package tuning

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the table of settings in docs/configuration.md")

func TestReferencePageMatchesTheTable(t *testing.T) {
	const path, heading = "../docs/configuration.md", "| Key | Default | Values | Meaning |\n"
	want := heading + "|---|---|---|---|\n"
	for _, row := range table(newDraft()) {
		var preset string
		switch {
		case row.presetName != "":
			preset = fmt.Sprintf("`%s = %s`", row.presetName, row.preset)
		case row.preset != "":
			preset = "`" + row.preset + "`"
		}
		want += fmt.Sprintf("| `%s` | %s | %s | %s |\n", row.key, preset, row.form.accepts, row.meaning)
	}

	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	reference := regexp.MustCompile(regexp.QuoteMeta(heading) + `(\|.*\n)*`)
	if *update {
		page = reference.ReplaceAllLiteral(page, []byte(want))
		if err := os.WriteFile(path, page, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if string(reference.Find(page)) != want {
		t.Errorf("%s is out of date; run go test ./tuning -update", path)
	}
}
