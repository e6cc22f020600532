package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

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
	{"ctl", []string{"rabbitmqctl", "rabbitmq-diagnostics"}, "Manage the broker on this host, as rabbitmqctl and rabbitmq-diagnostics do.", ctl.New(brokerDir)},
	{"admin", []string{"rabbitmqadmin"}, "Manage a broker over HTTP, as rabbitmqadmin does.", admin.Tool{}},
	{"plugins", []string{"rabbitmq-plugins"}, "Tell which of RabbitMQ's plugins are built in.", ctl.NewPlugins(brokerDir)},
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

func brokerDir() (string, error) {
	if dir := os.Getenv("LEPUS_DATA_DIR"); dir != "" {
		return dir, nil
	}
	return defaultDataDir(os.Geteuid())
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

func isDetached(arg string) bool  { return arg == "-detached" }
func detaches(args []string) bool { return slices.ContainsFunc(args, isDetached) }

// detach serves in a process that outlives this one. That process has nowhere
// to complain, so the configuration is checked first.
func detach(args []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	args = slices.DeleteFunc(args, isDetached)
	check := exec.Command(self, append(slices.Clone(args), "--check")...)
	check.Stderr = os.Stderr
	if err := check.Run(); err != nil {
		return fmt.Errorf("the broker was not started: %w", err)
	}
	server := exec.Command(self, args...)
	server.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return server.Start()
}

type linkCommand struct {
	Dir string `arg:"" type:"existingdir" help:"Where to make them, such as /usr/local/bin."`
}

// Run replaces nothing, since RabbitMQ itself may be installed there.
func (c *linkCommand) Run() error {
	self, err := os.Executable()
	if err != nil {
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
