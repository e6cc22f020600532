package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/lepusmq/lepus/netio/cli"
	"github.com/lepusmq/lepus/netio/cli/admin"
	"github.com/lepusmq/lepus/netio/cli/ctl"
)

// A tool is a command that stands in for RabbitMQ's programs, and runs when lepus is called by their names.
type tool struct {
	command string
	links   []string
	help    string
	cli.Tool
}

var tools = []tool{
	{"ctl", []string{"rabbitmqctl", "rabbitmq-diagnostics", "rabbitmq-queues", "rabbitmq-upgrade"}, "Manage the broker on this host, as rabbitmqctl and rabbitmq-diagnostics do.", ctl.New(brokerDir)},
	{"admin", []string{"rabbitmqadmin"}, "Manage a broker over HTTP, as rabbitmqadmin does.", admin.Tool{}},
	{"plugins", []string{"rabbitmq-plugins"}, "Turn MQTT, STOMP and their WebSockets on and off, as rabbitmq-plugins does.", ctl.NewPlugins(brokerDir)},
}

const serverLink = "rabbitmq-server"

func toolFor(command string) *tool {
	if i := slices.IndexFunc(tools, func(t tool) bool { return t.command == command }); i >= 0 {
		return &tools[i]
	}
	return nil
}

func linkNames() []string {
	names := []string{serverLink}
	for _, t := range tools {
		names = append(names, t.links...)
	}
	return names
}

// unlink returns the command as the user knows it, and the arguments that lepus takes for it.
func unlink(program string, args []string) (name string, _ []string) {
	name = filepath.Base(program)
	if name == serverLink {
		return name, append([]string{"serve"}, args...)
	}
	for _, t := range tools {
		if slices.Contains(t.links, name) {
			return name, append([]string{t.command}, args...)
		}
		if len(args) > 0 && args[0] == t.command && !slices.Contains(linkNames(), name) {
			return name + " " + t.command, args
		}
	}
	return name, args
}

// runAsServer adds to serve what scripts expect of rabbitmq-server: -detached, and a pid file.
func runAsServer(ctx context.Context, given []string) error {
	args := slices.DeleteFunc(slices.Clone(given), func(arg string) bool { return arg == "-detached" })
	chosen, err := parse(args)
	serve, ok := chosen.(*serveCommand)
	if !ok {
		return err
	} else if len(args) < len(given) && !serve.Check {
		return detach(args[1:])
	}
	const variable = "RABBITMQ_PID_FILE"
	path := os.Getenv(variable)
	// The broker would warn that the variable has no effect.
	if err := os.Unsetenv(variable); err != nil {
		return err
	}
	if path == "" || serve.Check {
		return serve.Run(ctx)
	}
	release, err := holdPIDFile(path)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return fmt.Errorf("another broker is running with the pid file %q; stop it or change $%s", path, variable)
	} else if err != nil {
		return fmt.Errorf("write the pid file %q: %w", path, err)
	}
	defer release()
	return serve.Run(ctx)
}

// holdPIDFile writes the file under a lock, which tells that of a broker that runs from one that a crash has left.
func holdPIDFile(path string) (release func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	for {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o644)
		if err != nil {
			return nil, err
		}
		locked, err := file.Stat()
		if err = errors.Join(err, syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)); err != nil {
			return nil, errors.Join(err, file.Close())
		}
		// A broker that was just stopping may have removed the file, and a lock on that keeps nobody out.
		if named, _ := os.Stat(path); os.SameFile(locked, named) {
			release = func() { _, _ = os.Remove(path), file.Close() }
			if err := os.WriteFile(path, fmt.Append(nil, os.Getpid()), 0o644); err != nil {
				release()
				return nil, err
			}
			return release, nil
		}
		_ = file.Close()
	}
}

// detach serves in a process that outlives this one. That process has nowhere
// to complain, so the configuration is checked first.
func detach(args []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	check := &exec.Cmd{Path: self, Args: slices.Concat([]string{serverLink}, args, []string{"--check"})}
	if out, err := check.CombinedOutput(); err != nil {
		return fmt.Errorf("the broker was not started:\n%s", out)
	}
	server := &exec.Cmd{Path: self, Args: append([]string{serverLink}, args...), SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	return server.Start()
}

type linkCommand struct {
	Dir string
}

func (c *linkCommand) define() *cobra.Command {
	return &cobra.Command{
		Use: "link <dir>", Short: "Make links to lepus under the names of RabbitMQ's programs.", Args: arguments(&c.Dir),
		Long: "<dir> is where to make them, such as /usr/local/bin.",
	}
}

// Run replaces nothing, since RabbitMQ itself may be installed there.
func (c *linkCommand) Run(context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(c.Dir, 0o755); err != nil {
		return err
	}
	for _, name := range linkNames() {
		path := filepath.Join(c.Dir, name)
		if target, _ := filepath.EvalSymlinks(path); target != self {
			err = errors.Join(err, os.Symlink(self, path))
		}
	}
	return err
}
