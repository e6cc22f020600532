package main

import (
	"fmt"

	"github.com/lepusmq/lepus"
)

type salvageCommand struct {
	DataDir string `help:"The data directory of a broker that is not running." placeholder:"DIR" required:""`
}

func (c *salvageCommand) Run() error { return c.run(lepus.Salvage) }

type detachCommand struct {
	salvageCommand
}

func (c *detachCommand) Run() error {
	err := c.run(lepus.Detach)
	if err == nil {
		fmt.Println("the node is now in no cluster. Its copies of replicated queues lack what came while it was behind or down,")
		fmt.Println("and may have messages that were acknowledged or never confirmed")
	}
	return err
}

func (c *salvageCommand) run(salvage func(string, func(string)) (int64, error)) error {
	findings := 0
	messages, err := salvage(c.DataDir, func(finding string) {
		findings++
		fmt.Println(finding)
	})
	if err != nil {
		return err
	}
	if findings == 0 {
		fmt.Println("no damage was found")
	}
	fmt.Printf("%d messages remain\n", messages)
	return nil
}
