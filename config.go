package lepus

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"slices"

	"github.com/lepusmq/lepus/config"
	"github.com/lepusmq/lepus/netio/bridge"
	"github.com/lepusmq/lepus/netio/certs"
	"github.com/lepusmq/lepus/netio/definitions"
	"github.com/lepusmq/lepus/tuning"
)

// Config says how to start a broker. The zero value listens on port 5672 with
// the default settings and keeps nothing once it is closed.
type Config struct {
	// File is the path of a rabbitmq.conf, or empty for none. If it ends in
	// ".config", it holds Erlang terms.
	File string
	// DataDir is created if need be, and locked while the broker runs. If it
	// is empty, the broker uses a temporary one, which Close removes.
	DataDir string
	// Settings has the keys of rabbitmq.conf and wins over all else. Its values
	// are literal: quotes, # and $(NAME) mean nothing in them.
	Settings map[string]string
	// Logger takes the place of standard error. It receives the broker's log,
	// less what log.console.level or log.default.level rules out if one is set.
	Logger *slog.Logger
	// Standalone makes the broker configure itself as a RabbitMQ server would:
	// it reads the RABBITMQ_* variables and the files in /etc/lepus or
	// /etc/rabbitmq, or those beside File, and opens the management port unasked.
	Standalone bool
	// Context, if it ends, cuts short a start that waits for a cluster to form.
	Context context.Context
}

// Check reports the faults that Start would find in the settings and in the
// files that they name, and logs what would have no effect. It opens no port
// and writes no file.
func Check(c Config) error {
	s, err := c.settings()
	if err != nil {
		return err
	}
	logNotices(slog.New(c.console(s.Log.Console)), s.Notices)
	_, err = tuning.PlanLimits(s)
	_, keyErr := clusterKey(s.Cluster)
	return errors.Join(err, keyErr, checkCertificates(s), checkDefinitions(s))
}

func checkCertificates(s tuning.Settings) (faults error) {
	var used []tuning.TLSOptions
	for _, service := range s.Services() {
		if service.HasTLS() && !slices.ContainsFunc(used, func(o tuning.TLSOptions) bool { return reflect.DeepEqual(o, service.TLS) }) {
			used = append(used, service.TLS)
		}
	}
	for _, listener := range slices.Concat(s.Management.Listeners, s.Prometheus.Listeners) {
		if listener.TLS != nil {
			used = append(used, *listener.TLS)
		}
	}
	for _, options := range used {
		_, err := certs.Load(options)
		faults = errors.Join(faults, err)
	}
	return faults
}

func checkDefinitions(s tuning.Settings) error {
	state, err := newState(1, &s)
	if err != nil {
		return err
	}
	return definitions.Check(state, s.Definitions, s.PasswordHashing)
}

func (c Config) settings() (tuning.Settings, error) {
	s, err := config.Spec{File: c.File, Host: c.Standalone, Overrides: c.Settings}.Read()
	if err != nil {
		return s, err
	}
	return s, bridge.CheckStatic(s)
}
