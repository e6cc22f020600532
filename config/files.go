package config

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/codec/conf"
	"github.com/lepusmq/lepus/codec/erlang"
	"github.com/lepusmq/lepus/tuning"
)

// sources is what has been read, in layers of rising precedence.
type sources struct {
	defaults, files, environment, overrides []tuning.Assignment

	variables   map[string]string // by their names without RABBITMQ_
	notices     []tuning.Notice
	paths       []string // of the files with settings
	pluginsFile string
}

// value returns the last that has been given for a key, or nothing.
func (s *sources) value(key string) (value string) {
	for _, a := range slices.Concat(s.files, s.environment, s.overrides) {
		if strings.EqualFold(a.Key, key) {
			value = a.Value
		}
	}
	return value
}

// note tells of something in the environment that is not needed.
func (s *sources) note(key, reason string) {
	s.notices = append(s.notices, tuning.Notice{Origin: "environment", Key: key, Reason: reason})
}

func (s *sources) warn(origin, key, reason string) {
	s.notices = append(s.notices, tuning.Notice{Origin: origin, Key: key, Reason: reason, Warning: true})
}

func lineOf(path string, line int) string { return fmt.Sprintf("%s: line %d", path, line) }

func isErlang(path string) bool { return strings.EqualFold(filepath.Ext(path), ".config") }

// readFiles reads each file in the syntax that its name implies.
func (s *sources) readFiles(paths []string) error {
	for _, path := range paths {
		read := s.readConf
		if isErlang(path) {
			read = s.readErlang
		}
		if err := read(path); err != nil {
			return err
		}
	}
	return nil
}

func parseFile[T any](path string, limit int64, parse func([]byte) (T, error)) (parsed T, err error) {
	file, err := os.Open(path)
	if err != nil {
		return parsed, fmt.Errorf("read the configuration: %w", err)
	}
	defer file.Close()
	// One byte beyond the bound is enough for the parser to refuse the file.
	text, err := io.ReadAll(io.LimitReader(file, limit+1))
	if err != nil {
		return parsed, fmt.Errorf("read the configuration: %w", err)
	}
	if parsed, err = parse(text); err != nil {
		return parsed, fmt.Errorf("%s: %w", path, err)
	}
	return parsed, nil
}

func (s *sources) readConf(path string) error {
	s.paths = append(s.paths, path)
	entries, err := parseFile(path, conf.MaxSize, func(text []byte) ([]conf.Entry, error) { return conf.Parse(text, os.LookupEnv) })
	for _, entry := range entries {
		s.files = append(s.files, tuning.Assignment{Key: entry.Key, Value: entry.Value, Origin: lineOf(path, entry.Line)})
	}
	return err
}

func (s *sources) readErlang(path string) error {
	s.paths = append(s.paths, path)
	term, err := parseFile(path, erlang.MaxSize, erlang.Parse)
	if err != nil {
		return err
	}
	return s.overlay(term, func(line int) string { return lineOf(path, line) })
}

// overlay adds the settings in a list of Erlang applications. As in RabbitMQ,
// each parameter replaces all that was said of it before: ssl_options, for
// one, is not merged with the ssl_options.* keys of a rabbitmq.conf.
func (s *sources) overlay(applications erlang.Term, origin func(line int) string) error {
	t := translation{origin: origin, replaces: map[string]bool{}}
	if err := t.applications(applications); err != nil {
		return err
	}
	s.files = slices.DeleteFunc(s.files, func(a tuning.Assignment) bool {
		key := strings.ToLower(a.Key) + "."
		for i, c := range key {
			if c == '.' && t.replaces[key[:i]] {
				s.warn(a.Origin, a.Key, "an Erlang term replaces all of "+key[:i])
				return true
			}
		}
		return false
	})
	s.files = append(s.files, t.assignments...)
	s.spreadTLSVersions()
	return nil
}

// spreadTLSVersions gives the versions that Erlang's ssl application allows to
// each listener that names none.
func (s *sources) spreadTLSVersions() {
	const global = "erlang.ssl.versions"
	var spread []tuning.Assignment
	for _, listener := range []string{"ssl_options", "management.ssl", "management.listener.ssl_opts", "prometheus.ssl"} {
		if s.mentions(listener + ".versions") {
			continue
		}
		for _, a := range s.files {
			if name, ok := strings.CutPrefix(a.Key, global); ok {
				a.Key = listener + ".versions" + cmp.Or(name, ".only")
				spread = append(spread, a)
			}
		}
	}
	s.files = append(slices.DeleteFunc(s.files, func(a tuning.Assignment) bool { return strings.HasPrefix(a.Key, global) }), spread...)
}

// mentions reports whether a file has a key that starts with prefix.
func (s *sources) mentions(prefix string) bool {
	return slices.ContainsFunc(s.files, func(a tuning.Assignment) bool { return strings.HasPrefix(strings.ToLower(a.Key), prefix) })
}

// member is the key of a list's member.
func member(list, name string) string { return list + "." + strings.ReplaceAll(name, ".", `\.`) }
