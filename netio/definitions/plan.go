package definitions

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
)

// A plan is the commands that definitions come to. Each has succeeded on a rehearsal of the broker's state.
type plan struct {
	stage        *meta.State
	commands     []meta.Command
	remarks      map[string]*remark // by message
	usualHashing string
	// findings is set if the plan is only for review, in which it goes on after a fault.
	findings *[]Finding

	// The rest is of the object that is being read.
	hashing string // of a password hash that names none
	vhost   string // if set, in place of the object's own
	at      place
}

// A remark is one line of the log, however many objects it is about.
type remark struct {
	first   string
	objects int
}

// A place is an object in a section of a file.
type place struct {
	section string
	index   int
	list    json.RawMessage // nil for the section as a whole
}

// String gives only the names in the object, since the rest may be secret.
func (at place) String() string {
	var objects []json.RawMessage
	if json.Unmarshal(at.list, &objects) != nil {
		return at.section
	}
	where := fmt.Sprintf("%s[%d]", at.section, at.index)
	var values map[string]any
	_ = json.Unmarshal(objects[at.index], &values) // what is no object has no names
	for _, key := range []string{"name", "user", "source", "destination", "vhost"} {
		if name, ok := values[key].(string); ok {
			where += fmt.Sprintf(" %s=%.255q", key, name)
		}
	}
	return where
}

// A section is one list in a file.
type section struct {
	name string
	// inVHost says that an import into one virtual host takes it.
	inVHost bool
	add     func(*plan, *json.Decoder) error
}

// sections are in an order in which each finds what it needs.
var sections = []section{
	{"vhosts", false, each((*plan).addVHost)},
	{"users", false, each((*plan).addUser)},
	{"permissions", false, each((*plan).addPermission)},
	{"topic_permissions", false, each((*plan).addTopicPermission)},
	{"global_parameters", false, each((*plan).addGlobalParameter)},
	{"parameters", true, each((*plan).addParameter)},
	{"policies", true, each((*plan).addPolicy)},
	{"exchanges", true, each((*plan).addExchange)},
	{"queues", true, each((*plan).addQueue)},
	{"bindings", true, each((*plan).addBinding)},
}

func each[T any](add func(*plan, *T) error) func(*plan, *json.Decoder) error {
	return func(p *plan, objects *json.Decoder) error {
		var one T
		if err := objects.Decode(&one); err != nil {
			return Reword(err)
		}
		return add(p, &one)
	}
}

func unmarshal(text []byte, into any) error {
	err := json.Unmarshal(text, into)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d is not JSON: %w", 1+bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n")), err)
	}
	return Reword(err)
}

func newPlan(state *meta.State, passwordHashing string) *plan {
	return &plan{stage: state.Rehearsal(), remarks: map[string]*remark{}, usualHashing: passwordHashing}
}

// md5Versions hashed passwords with MD5, and did not say so.
var md5Versions = regexp.MustCompile(`^(2|3\.[0-5])\.`)

// add takes a whole file or, if a virtual host is named, what the file has for one.
func (p *plan) add(text []byte, vhost string) error {
	// encoding/json would replace the bytes at fault, and so rename things.
	if !utf8.Valid(text) {
		return errors.New("the definitions are not UTF-8")
	}
	var file map[string]json.RawMessage
	if text = bytes.TrimPrefix(text, []byte("\uFEFF")); len(bytes.TrimSpace(text)) > 0 {
		if err := unmarshal(text, &file); err != nil {
			return fmt.Errorf("failed_to_parse_json: %w", err)
		}
	}
	if p.at = (place{section: "the file"}); len(file) == 0 {
		p.remark("the definitions are empty")
	}
	var version string
	for _, key := range []string{"rabbit_version", "rabbitmq_version"} {
		_ = json.Unmarshal(file[key], &version) // what is no string is no version
	}
	if p.vhost, p.hashing = vhost, p.usualHashing; md5Versions.MatchString(version) {
		p.hashing = "md5"
	}
	for _, s := range sections {
		if list, given := file[s.name]; given {
			if err := p.addSection(s, list); err != nil {
				return fmt.Errorf("%s: %w", p.at, err)
			}
		}
		delete(file, s.name)
	}
	for _, key := range slices.Sorted(maps.Keys(file)) {
		var objects []map[string]any
		if json.Unmarshal(file[key], &objects) == nil && len(objects) > 0 {
			p.at = place{section: fmt.Sprintf("%.255q", key)}
			p.remark("unknown sections of the definitions are skipped")
		}
	}
	return nil
}

func (p *plan) addSection(s section, list json.RawMessage) error {
	p.at = place{section: s.name}
	objects := json.NewDecoder(bytes.NewReader(list))
	if first, _ := objects.Token(); first != nil && first != json.Delim('[') { // the file's syntax has been checked
		return errors.New("it must be an array")
	}
	add := s.add
	if p.vhost != "" && !s.inVHost {
		add = each((*plan).skip)
	}
	for p.at.list = list; objects.More(); p.at.index++ {
		if err := add(p, objects); err != nil && !p.find(true, err.Error()) {
			return err
		}
	}
	return nil
}

func (p *plan) skip(*json.RawMessage) error {
	p.remark("an import into one virtual host skips what belongs to the whole broker")
	return nil
}

func (p *plan) try(command meta.Command) error {
	if p.findings != nil {
		p.review(command)
	}
	p.commands = append(p.commands, command)
	_, err := p.stage.Apply(command)
	return err
}

// remark notes that the current object will not do all that it says.
func (p *plan) remark(message string) {
	if p.find(false, message) {
		return
	}
	if p.remarks[message] == nil {
		p.remarks[message] = &remark{first: p.at.String()}
	}
	p.remarks[message].objects++
}

// carryOut fails only if the disk does, or if a client has deleted something since the rehearsal.
func (p *plan) carryOut(engine *shard.Group, log *slog.Logger) error {
	if err := engine.Change(p.commands...); err != nil {
		return fmt.Errorf("the definitions are imported only in part: %w", err)
	}
	for _, message := range slices.Sorted(maps.Keys(p.remarks)) {
		log.Warn(message, "objects", p.remarks[message].objects, "first", p.remarks[message].first)
	}
	log.Info("definitions imported", "objects", len(p.commands))
	return nil
}
