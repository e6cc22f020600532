package main

import (
	"fmt"

	"github.com/lepusmq/lepus"
)

type tuneCommand struct {
	brokerFlags
	PID int `name:"pid" placeholder:"PID" help:"Take the CPUs, limits, rights and cgroup from this running broker, not from the shell."`
}

func (c *tuneCommand) Run() error {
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
