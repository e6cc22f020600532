package lepus

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/codec/erlang"
	"github.com/lepusmq/lepus/tuning"
)

// readHost reads what a RabbitMQ server would: the environment, and the files
// in /etc/rabbitmq or, if a main file is given, beside that.
func (s *sources) readHost(main string) (err error) {
	dir := filepath.Dir(main)
	if main == "" {
		dir = tuning.ConfigDir()
		if main, err = s.findMain(dir); err != nil {
			return err
		}
	}
	// located returns the file that a variable names, or else the standard one, if it exists.
	located := func(variable, name string) string {
		path := cmp.Or(os.Getenv(variable), filepath.Join(dir, name))
		if exists(path) {
			return path
		}
		if os.Getenv(variable) != "" {
			s.warn("environment", variable, "the file does not exist")
		}
		return ""
	}

	files, err := extraFiles(dir)
	if err != nil {
		return err
	}
	terms := located("RABBITMQ_ADVANCED_CONFIG_FILE", "advanced.config")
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

	if list, ok := os.LookupEnv("RABBITMQ_ENABLED_PLUGINS"); ok {
		for name := range strings.FieldsSeq(strings.ReplaceAll(list, ",", " ")) {
			s.enablePlugin(name, "RABBITMQ_ENABLED_PLUGINS")
		}
	} else if s.pluginsFile, err = filepath.Abs(tuning.PluginsFile(dir)); err != nil {
		return err
	} else if path := located("RABBITMQ_ENABLED_PLUGINS_FILE", "enabled_plugins"); path != "" {
		if err := s.readPlugins(path); err != nil {
			return err
		}
	}
	if path := located("RABBITMQ_CONF_ENV_FILE", "rabbitmq-env.conf"); path != "" {
		s.warn(path, "rabbitmq-env.conf", "lepus runs no shell script; export its variables, with RABBITMQ_ before their names")
	}
	s.defaults = append(s.defaults, tuning.Assignment{Key: "management.default_listener", Value: "true", Origin: "default"})
	return errors.Join(s.readVariables(), s.readErlangArguments())
}

// exists is true of a file that cannot be examined, so that reading it reports why.
func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// findMain returns the path of the main file, or "" if there is none.
func (s *sources) findMain(dir string) (string, error) {
	named := os.Getenv("RABBITMQ_CONFIG_FILE")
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
func extraFiles(dir string) ([]string, error) {
	dir, pattern := filepath.Join(dir, "conf.d"), "*.conf"
	if named := os.Getenv("RABBITMQ_CONFIG_FILES"); named != "" {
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

// variableKeys are the variables that stand for a key, and win over the files.
var variableKeys = map[string]string{
	"DEFAULT_USER": "default_user", "DEFAULT_PASS": "default_pass", "DEFAULT_VHOST": "default_vhost",
	"NODENAME": "node_name", "LOG_BASE": "log.dir", "LOG": "log.default.level", "LOGS": "log.file",
}

// retiredVariables start the names of those at which RabbitMQ's image stops too.
var retiredVariables = [][2]string{
	{"DEFAULT_USER_FILE", "default_user"}, {"DEFAULT_PASS_FILE", "default_pass"}, {"SSL_", "ssl_options.*"},
	{"MANAGEMENT_SSL_", "management.ssl.*"}, {"VM_MEMORY_HIGH_WATERMARK", "vm_memory_high_watermark.*"},
}

var erlangVariables = []string{
	"ERLANG_COOKIE", "DIST_PORT", "USE_LONGNAME", "DISTRIBUTION_BUFFER_SIZE", "IO_THREAD_POOL_SIZE", "SCHEDULER_BIND_TYPE",
	"MAX_NUMBER_OF_PROCESSES", "MAX_NUMBER_OF_ATOMS", "CTL_ERL_ARGS", "PLUGINS_DIR", "PLUGINS_EXPAND_DIR", "FEATURE_FLAGS",
}

// readVariables passes over names that it does not know: Kubernetes and
// clients put theirs, such as RABBITMQ_PORT, in the same environment.
func (s *sources) readVariables() (faults error) {
	for _, pair := range slices.Sorted(slices.Values(os.Environ())) {
		variable, value, _ := strings.Cut(pair, "=")
		name, ours := strings.CutPrefix(variable, "RABBITMQ_")
		retired := slices.IndexFunc(retiredVariables, func(r [2]string) bool { return strings.HasPrefix(name, r[0]) })
		set := func(key, value string) {
			s.environment = append(s.environment, tuning.Assignment{Key: key, Value: value, Origin: variable})
		}
		switch {
		case !ours || value == "":
		case name == "LOGS" && (value == "-" || value == "-stderr"):
			set("log.file", "false")
			set("log.console", "true")
		case name == "LOG" && strings.ContainsAny(value, ",=+"):
			s.warn("environment", variable, "lepus takes only a level here")
		case variableKeys[name] != "":
			set(variableKeys[name], value)
		case retired >= 0:
			faults = errors.Join(faults, fmt.Errorf("%s is retired; set %s in rabbitmq.conf", variable, retiredVariables[retired][1]))
		case name == "MNESIA_BASE" || name == "MNESIA_DIR" || name == "PID_FILE":
			s.warn("environment", variable, "lepus keeps all its files in the directory that --data-dir names")
		case slices.Contains(erlangVariables, name):
			s.notices = append(s.notices, tuning.Notice{Origin: "environment", Key: variable, Reason: "it concerns only Erlang"})
		}
	}
	s.readListenerVariables()
	return faults
}

// readListenerVariables moves the default listener. As in RabbitMQ, one that is configured wins.
func (s *sources) readListenerVariables() {
	const origin = "RABBITMQ_NODE_IP_ADDRESS and RABBITMQ_NODE_PORT"
	ip, port := os.Getenv("RABBITMQ_NODE_IP_ADDRESS"), os.Getenv("RABBITMQ_NODE_PORT")
	switch {
	case ip == "" && port == "":
	case s.mentions("listeners.tcp"):
		s.warn("environment", origin, "listeners.tcp wins over them")
	default:
		s.defaults = append(s.defaults, tuning.Assignment{Key: "listeners.tcp.default", Value: listenAddress(ip, cmp.Or(port, "5672")), Origin: origin})
	}
}

func listenAddress(ip, port string) string {
	if ip == "" || ip == "auto" {
		return port
	}
	return ip + ":" + port
}

// readErlangArguments takes `-application parameter term` from the arguments
// for the Erlang VM, where Compose files often keep settings.
func (s *sources) readErlangArguments() error {
	for _, variable := range []string{"RABBITMQ_SERVER_ERL_ARGS", "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", "RABBITMQ_SERVER_START_ARGS"} {
		words, others := strings.Fields(os.Getenv(variable)), false
		for len(words) > 0 {
			if !strings.HasPrefix(words[0], "-rabbit") {
				words, others = words[1:], true
				continue
			}
			application := words[0][1:]
			for words = words[1:]; len(words) > 0 && !strings.ContainsAny(words[0][:1], "-+"); words = words[2:] {
				if len(words) < 2 {
					return fmt.Errorf("%s: expected -application parameter term, with no blank in the term", variable)
				}
				term, err := erlang.Parse(fmt.Appendf(nil, "[{%s,[{%s,%s}]}].", application, words[0], words[1]))
				if err != nil {
					return fmt.Errorf("%s: %w", variable, err)
				}
				if err := s.overlay(term, func(int) string { return variable }); err != nil {
					return err
				}
			}
		}
		if others {
			s.notices = append(s.notices, tuning.Notice{Origin: "environment", Key: variable, Reason: "all but its -rabbit arguments concern only Erlang"})
		}
	}
	return nil
}
