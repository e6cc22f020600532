package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/codec/conf"
	"github.com/lepusmq/lepus/codec/erlang"
	"github.com/lepusmq/lepus/tuning"
)

const variablePrefix = "RABBITMQ_"

// hostname is replaced in tests.
var hostname = os.Hostname

// environment returns RabbitMQ's variables, by their names without the prefix.
func environment() map[string]string {
	variables := map[string]string{}
	for _, pair := range os.Environ() {
		if pair, ours := strings.CutPrefix(pair, variablePrefix); ours {
			name, value, _ := strings.Cut(pair, "=")
			variables[name] = value
		}
	}
	return variables
}

// readVariablesFile reads a rabbitmq-env.conf, in which the prefix is optional. As in RabbitMQ, the environment wins.
func (s *sources) readVariablesFile(path string) error {
	entries, err := parseFile(path, conf.MaxSize, conf.ParseVariables)
	given, known := maps.Clone(s.variables), slices.Concat(otherVariables, erlangArguments, erlangVariables)
	for _, entry := range entries {
		if name := strings.TrimPrefix(entry.Key, variablePrefix); variableKeys[name] != "" || slices.Contains(known, name) {
			s.variables[name] = cmp.Or(given[name], entry.Value)
		} else {
			s.warn(lineOf(path, entry.Line), entry.Key, "lepus does not take this variable from a file")
		}
	}
	return err
}

// otherVariables each have an effect of their own.
var otherVariables = []string{
	"CONFIG_FILE", "CONFIG_FILES", "ADVANCED_CONFIG_FILE", "ENABLED_PLUGINS", "ENABLED_PLUGINS_FILE",
	"NODE_IP_ADDRESS", "NODE_PORT", "USE_LONGNAME", "ERLANG_COOKIE", "DIST_PORT",
}

var erlangArguments = []string{"SERVER_ERL_ARGS", "SERVER_ADDITIONAL_ERL_ARGS", "SERVER_START_ARGS"}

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
	"DISTRIBUTION_BUFFER_SIZE", "IO_THREAD_POOL_SIZE", "SCHEDULER_BIND_TYPE",
	"MAX_NUMBER_OF_PROCESSES", "MAX_NUMBER_OF_ATOMS", "CTL_ERL_ARGS", "PLUGINS_DIR", "PLUGINS_EXPAND_DIR", "FEATURE_FLAGS",
}

// readVariables passes over names that it does not know: Kubernetes and
// clients put theirs, such as RABBITMQ_PORT, in the same environment.
func (s *sources) readVariables() (faults error) {
	for _, name := range slices.Sorted(maps.Keys(s.variables)) {
		variable, value := variablePrefix+name, s.variables[name]
		retired := slices.IndexFunc(retiredVariables, func(r [2]string) bool { return strings.HasPrefix(name, r[0]) })
		set := func(key, value string) {
			s.environment = append(s.environment, tuning.Assignment{Key: key, Value: value, Origin: variable})
		}
		switch {
		case value == "":
		case name == "LOGS" && (value == "-" || value == "-stderr"):
			set("log.file", "false")
			set("log.console", "true")
		case name == "LOG" && strings.ContainsAny(value, ",=+"):
			s.warn("environment", variable, "lepus takes only a level here")
		case variableKeys[name] != "":
			set(variableKeys[name], value)
		case retired >= 0:
			faults = errors.Join(faults, fmt.Errorf("%s is retired; set %s in rabbitmq.conf", variable, retiredVariables[retired][1]))
		case name == "PID_FILE":
			s.warn("environment", variable, "lepus writes a pid file only when it is called as rabbitmq-server")
		case slices.Contains(erlangVariables, name):
			s.note(variable, "it concerns only Erlang")
		}
	}
	s.readListenerVariables()
	return errors.Join(faults, s.lengthenNodeName())
}

// lengthenNodeName gives a node the whole name of its host, in place of the part before the first dot.
func (s *sources) lengthenNodeName() error {
	const origin = variablePrefix + "USE_LONGNAME"
	name := cmp.Or(s.value("node.name"), s.value("node_name"), "rabbit")
	if long := s.variables["USE_LONGNAME"]; long != "1" && !strings.EqualFold(long, "true") || strings.Contains(name, "@") {
		return nil
	}
	host, err := hostname()
	if !strings.Contains(host, ".") {
		s.warn("environment", origin, "the host's name has no domain; give the node's whole name in RABBITMQ_NODENAME")
	}
	s.overrides = append(s.overrides, tuning.Assignment{Key: "node.name", Value: name + "@" + host, Origin: origin})
	return err
}

// readListenerVariables moves the default listener. As in RabbitMQ, one that is configured wins.
func (s *sources) readListenerVariables() {
	const origin = "RABBITMQ_NODE_IP_ADDRESS and RABBITMQ_NODE_PORT"
	ip, port := s.variables["NODE_IP_ADDRESS"], s.variables["NODE_PORT"]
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
	for _, name := range erlangArguments {
		variable, words, others := variablePrefix+name, strings.Fields(s.variables[name]), false
		for len(words) > 0 {
			if words[0] == "-setcookie" && len(words) > 1 {
				s.variables["ERLANG_COOKIE"], words = words[1], words[2:]
				continue
			}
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
			s.note(variable, "all but its -rabbit and -setcookie arguments concern only Erlang")
		}
	}
	return nil
}
