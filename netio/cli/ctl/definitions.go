package ctl

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/lepusmq/lepus/netio/cli"
)

var definitionVerbs = []verb{{
	name: "export_definitions", args: "file", flags: "format",
	help: "Write users, virtual hosts, policies and topology as JSON to a file, or to - for standard output.",
	run: func(c *call) error {
		if err := c.checkFormat(); err != nil {
			return err
		}
		if c.answered = c.get("file") == "-"; !c.answered {
			c.inform(`Exporting definitions in JSON to a file at "{file}" ...`)
		}
		definitions, err := c.do(cli.Request{Route: "GET /definitions"})
		if err != nil {
			return err
		}
		if err := c.env.WriteFile(c.get("file"), definitions); err != nil {
			return fail(exitData, "Error:\nCould not write the definitions: %v", err)
		}
		return nil
	},
}, {
	name: "import_definitions", args: "[file]", flags: "format", timeout: 10 * time.Minute,
	help: "Add the definitions of a JSON file, or of standard input.",
	run: func(c *call) error {
		if err := c.checkFormat(); err != nil {
			return err
		}
		path := cmp.Or(c.get("file"), "-")
		if path == "-" {
			c.inform("Importing definitions in JSON from standard input ...")
		} else {
			c.inform(`Importing definitions in JSON from a file at "{file}" ...`)
		}
		definitions, err := c.env.ReadText(path)
		if err != nil {
			return badArgument("%v", err)
		}
		err = c.send("POST /definitions", json.RawMessage(definitions))
		if cli.Refused(err, http.StatusBadRequest) {
			return fail(exitData, "Error:\n%v", err)
		}
		if err == nil {
			c.inform("Successfully imported definitions.")
		}
		return err
	},
}}

func (c *call) checkFormat() error {
	if !strings.EqualFold(c.get("format"), "json") {
		return badArgument("lepus reads and writes definitions only as json")
	}
	return nil
}
