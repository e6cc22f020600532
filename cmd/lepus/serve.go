package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/lepusmq/lepus"
)

// brokerFlags say how a broker is configured.
type brokerFlags struct {
	Config  string   `placeholder:"FILE" help:"Read this rabbitmq.conf or rabbitmq.config, and the conf.d, advanced.config and enabled_plugins beside it (default: those in /etc/rabbitmq)."`
	DataDir *string  `placeholder:"DIR" help:"The broker's directory; if empty, a temporary one (default: $$LEPUS_DATA_DIR, or else /var/lib/lepus for root, otherwise ~/.local/share/lepus)."`
	Set     []string `placeholder:"KEY=VALUE" sep:"none" help:"Give one setting, which wins over files and variables. Repeat for more."`
}

type serveCommand struct {
	brokerFlags
	Check bool `help:"Check the configuration and the certificates that it names, and exit."`
}

// Run serves until ctx ends, and reads the certificates again on SIGHUP.
func (c *serveCommand) Run(ctx context.Context) error {
	config, err := c.config()
	if err != nil {
		return err
	}
	if c.Check {
		if err = lepus.Check(config); err == nil {
			fmt.Println("The configuration is valid.")
		}
		return err
	}

	// Asked for before the start, during which SIGHUP would end the process.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	config.Context = ctx
	broker, err := lepus.Start(config)
	if err != nil {
		return err
	}
	for {
		select {
		case <-ctx.Done():
			return broker.Close()
		case <-broker.Done():
			return broker.Close()
		case <-hangups:
			if err := broker.Reload(); err != nil {
				broker.Logger().Error("certificates were not reloaded, and the old ones stay in use", "cause", err)
			} else {
				broker.Logger().Info("certificates reloaded")
			}
		}
	}
}

func (c *brokerFlags) config() (config lepus.Config, err error) {
	config = lepus.Config{File: c.Config, Settings: map[string]string{}, Standalone: true}
	for i, setting := range c.Set {
		key, value, ok := strings.Cut(setting, "=")
		if !ok {
			// The text is not quoted, as it may hold a password.
			return config, fmt.Errorf("--set number %d is not of the form key=value", i+1)
		}
		config.Settings[key] = value
	}
	if c.DataDir != nil {
		config.DataDir = *c.DataDir
		return config, nil
	}
	config.DataDir, err = defaultDataDir(os.Geteuid())
	return config, err
}

// defaultDataDir follows the filesystem hierarchy standard for root, and for
// other users the XDG base directory rules, which ignore a relative path.
func defaultDataDir(uid int) (string, error) {
	if uid == 0 {
		return "/var/lib/lepus", nil
	}
	if data := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(data) {
		return filepath.Join(data, "lepus"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", errors.New("$HOME is not set, so there is no default data directory; give --data-dir")
	}
	return filepath.Join(home, ".local", "share", "lepus"), nil
}
