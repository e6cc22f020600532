package config

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/lepusmq/lepus/codec/erlang"
	"github.com/lepusmq/lepus/tuning"
)

// PluginsFile returns the path of the enabled_plugins file for a configuration in a directory.
func PluginsFile(dir string) string {
	return cmp.Or(os.Getenv("RABBITMQ_ENABLED_PLUGINS_FILE"), filepath.Join(dir, "enabled_plugins"))
}

// ReadPlugins returns the names in an enabled_plugins file.
func ReadPlugins(path string) ([]string, error) {
	list, err := parseFile(path, erlang.MaxSize, erlang.Parse)
	if err != nil {
		return nil, err
	}
	names, ok := list.Atoms()
	if !ok {
		return nil, fmt.Errorf("%s: expected a list of names, such as [rabbitmq_management]", lineOf(path, list.Line))
	}
	return names, nil
}

func (s *sources) readPlugins(path string) error {
	names, err := ReadPlugins(path)
	for _, name := range names {
		s.enablePlugin(name, path)
	}
	return err
}

func (s *sources) enablePlugin(name, origin string) {
	s.defaults = append(s.defaults, tuning.Assignment{Key: member("enabled_plugins", name), Value: "true", Origin: origin})
}
