package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/tuning"
)

// readHost reads what a RabbitMQ server would: the environment, and the files
// in [Dir] or, if a main file is given, beside that.
func (s *sources) readHost(main string) (err error) {
	dir := filepath.Dir(main)
	if main == "" {
		dir = Dir()
	}
	s.variables = environment()
	if path := s.located("CONF_ENV_FILE", dir, "rabbitmq-env.conf"); path != "" {
		if err := s.readVariablesFile(path); err != nil {
			return err
		}
	}
	if main == "" {
		if main, err = s.findMain(dir); err != nil {
			return err
		}
	}

	files, err := s.extraFiles(dir)
	if err != nil {
		return err
	}
	terms := s.located("ADVANCED_CONFIG_FILE", dir, "advanced.config")
	if isErlang(main) {
		if terms != "" && filepath.Clean(terms) != filepath.Clean(main) {
			s.warn(terms, "advanced.config", "it is not read when the main file holds Erlang terms")
		}
		terms = main
	} else if main != "" {
		files = slices.Insert(files, 0, main)
	}
	if err := s.readFiles(files); err != nil {
		return err
	}
	if terms != "" {
		if err := s.readErlang(terms); err != nil {
			return err
		}
	}

	if list, ok := s.variables["ENABLED_PLUGINS"]; ok {
		for name := range strings.FieldsSeq(strings.ReplaceAll(list, ",", " ")) {
			s.enablePlugin(name, "RABBITMQ_ENABLED_PLUGINS")
		}
	} else if s.pluginsFile, err = filepath.Abs(cmp.Or(s.variables["ENABLED_PLUGINS_FILE"], PluginsFile(dir))); err != nil {
		return err
	} else if path := s.located("ENABLED_PLUGINS_FILE", dir, "enabled_plugins"); path != "" {
		if err := s.readPlugins(path); err != nil {
			return err
		}
	}
	s.defaults = append(s.defaults, tuning.Assignment{Key: "management.default_listener", Value: "true", Origin: "default"})
	faults := errors.Join(s.readVariables(), s.readErlangArguments())
	return errors.Join(faults, s.readCookie())
}

// located returns the file that a variable names, or else the standard one, if it exists.
func (s *sources) located(variable, dir, name string) string {
	path := cmp.Or(s.variables[variable], filepath.Join(dir, name))
	if exists(path) {
		return path
	}
	if s.variables[variable] != "" {
		s.warn("environment", variablePrefix+variable, "the file does not exist")
	}
	return ""
}

// exists is true of a file that cannot be examined, so that reading it reports why.
func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// findMain returns the path of the main file, or "" if there is none.
func (s *sources) findMain(dir string) (string, error) {
	named := s.variables["CONFIG_FILE"]
	stem := cmp.Or(named, filepath.Join(dir, "rabbitmq"))
	found := slices.DeleteFunc([]string{stem, stem + ".config", stem + ".conf"}, func(path string) bool { return !exists(path) })
	switch {
	case len(found) == 0 && named != "":
		return "", fmt.Errorf("RABBITMQ_CONFIG_FILE: %s does not exist, with or without .conf or .config", named)
	case len(found) == 0:
		return "", nil
	}
	for _, path := range found[1:] {
		s.warn(path, filepath.Base(path), "as in RabbitMQ, "+found[0]+" is read in its place")
	}
	return found[0], nil
}

// extraFiles returns the files of conf.d in the order of their names.
func (s *sources) extraFiles(dir string) ([]string, error) {
	dir, pattern := filepath.Join(dir, "conf.d"), "*.conf"
	if named := s.variables["CONFIG_FILES"]; named != "" {
		dir, pattern = filepath.Dir(named), filepath.Base(named)
		if isDir(named) {
			dir, pattern = named, "*"
		}
	}
	// Glob would take a directory that it may not read for an empty one.
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	var files []string
	for _, entry := range entries {
		matched, err := filepath.Match(pattern, entry.Name())
		if err != nil {
			return nil, fmt.Errorf("RABBITMQ_CONFIG_FILES: %w", err)
		}
		if path := filepath.Join(dir, entry.Name()); matched && !isDir(path) {
			files = append(files, path)
		}
	}
	return files, nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// Dir returns /etc/lepus if it exists, and otherwise where RabbitMQ has its configuration.
func Dir() string {
	etc := os.Getenv("SYS_PREFIX") + "/etc/"
	if _, err := os.Stat(etc + "lepus"); err == nil {
		return etc + "lepus"
	}
	return etc + "rabbitmq"
}
