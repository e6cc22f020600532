// Package config gathers a broker's settings from where RabbitMQ has them: rabbitmq.conf and
// conf.d, files of Erlang terms, enabled_plugins, the environment and the Erlang cookie.
// It turns each into assignments, whose meaning is for package tuning. It keeps no state.
package config

import (
	"maps"
	"slices"

	"github.com/lepusmq/lepus/tuning"
)

// A Spec says what to read.
type Spec struct {
	// File is the main file, or empty for none.
	File string
	// Host adds the RABBITMQ_* variables, and the files beside File or, without one, in [Dir].
	Host bool
	// Overrides win over all else.
	Overrides map[string]string
}

// Read returns the settings.
func (spec Spec) Read() (tuning.Settings, error) {
	var from sources
	for _, key := range slices.Sorted(maps.Keys(spec.Overrides)) {
		from.overrides = append(from.overrides, tuning.Assignment{Key: key, Value: spec.Overrides[key], Origin: "settings"})
	}
	var err error
	if spec.Host {
		err = from.readHost(spec.File)
	} else if spec.File != "" {
		err = from.readFiles([]string{spec.File})
	}
	if err != nil {
		return tuning.Settings{}, err
	}
	s, err := tuning.Parse(from.defaults, from.files, from.environment, from.overrides)
	s.Notices, s.Files, s.PluginsFile = append(from.notices, s.Notices...), from.paths, from.pluginsFile
	return s, err
}
