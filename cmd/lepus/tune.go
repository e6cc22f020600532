package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lepusmq/lepus"
)

type tuneCommand struct {
	brokerFlags
	PID int
}

func (c *tuneCommand) define() *cobra.Command {
	syntax := &cobra.Command{Use: "tune", Short: "Say what on this host costs latency, and how to fix it.", Args: arguments()}
	c.bind(syntax.Flags())
	syntax.Flags().IntVar(&c.PID, "pid", 0, "Take the CPUs, limits, rights and cgroup from the running broker with this `PID`, not from the shell.")
	return syntax
}

func (c *tuneCommand) Run(context.Context) error {
	config, err := c.config()
	if err != nil {
		return err
	}
	report, err := lepus.Inspect(config, c.PID)
	if err == nil {
		fmt.Print(report)
	}
	return c.explain(err)
}
