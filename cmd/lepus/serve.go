package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lepusmq/lepus"
	hostconfig "github.com/lepusmq/lepus/config"
)

// brokerFlags say how a broker is configured.
type brokerFlags struct {
	Config, DataDir string
	Set             []string
}

func (c *brokerFlags) bind(flags *pflag.FlagSet) {
	flags.StringVar(&c.Config, "config", "", "Read this `FILE`, a rabbitmq.conf or rabbitmq.config, and the conf.d, advanced.config and enabled_plugins beside it (default: those in /etc/lepus if it exists, or else in /etc/rabbitmq).")
	flags.StringVar(&c.DataDir, "data-dir", "", "Keep the broker's data in `DIR` (default: $LEPUS_DATA_DIR, or else /var/lib/lepus for root, otherwise ~/.local/share/lepus).")
	flags.StringArrayVar(&c.Set, "set", nil, "Give one setting as `KEY=VALUE`, which wins over files and variables. Repeat for more.")
}

type serveCommand struct {
	brokerFlags
	Check bool
}

func (c *serveCommand) define() *cobra.Command {
	syntax := &cobra.Command{Use: "serve", Short: "Run the broker.", Args: arguments()}
	c.bind(syntax.Flags())
	syntax.Flags().BoolVar(&c.Check, "check", false, "Check the configuration and the certificates that it names, and exit.")
	return syntax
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
		return c.explain(err)
	}

	// Asked for before the start, during which SIGHUP would end the process.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	config.Context = ctx
	broker, err := lepus.Start(config)
	if errors.Is(err, context.Canceled) {
		return nil // it was asked to stop while it waited for its cluster
	} else if err != nil {
		return c.explain(err)
	}
	broker.Logger().Info("ready", "version", version())
	tellSystemd(broker, daemon.SdNotifyReady)
	reloadUntilStopped(ctx, broker, hangups)
	tellSystemd(broker, daemon.SdNotifyStopping)
	return broker.Close()
}

// tellSystemd does nothing outside a service of Type=notify.
func tellSystemd(broker *lepus.Broker, state string) {
	if _, err := daemon.SdNotify(false, state); err != nil {
		broker.Logger().Warn("systemd was not notified", "state", state, "cause", err)
	}
}

func reloadUntilStopped(ctx context.Context, broker *lepus.Broker, hangups <-chan os.Signal) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-broker.Done():
			return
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
	if config.DataDir = c.DataDir; c.DataDir == "" {
		config.DataDir, err = brokerDir()
	}
	return config, err
}

// explain adds the way out for a user to whom the service's configuration is closed.
func (c *brokerFlags) explain(err error) error {
	if c.Config != "" || !errors.Is(err, os.ErrPermission) {
		return err
	}
	if _, entering := os.Stat(hostconfig.Dir() + "/."); os.IsPermission(entering) {
		return fmt.Errorf("%w; that is the service's configuration, so for a broker of your own give --config a file, which may be empty", err)
	}
	return err
}
