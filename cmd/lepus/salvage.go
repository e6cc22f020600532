package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lepusmq/lepus"
)

type salvageCommand struct {
	DataDir string
}

func (c *salvageCommand) define() *cobra.Command {
	return c.defineAs("salvage", "Check a data directory, and leave out what is damaged.")
}

func (c *salvageCommand) defineAs(name, summary string) *cobra.Command {
	syntax := &cobra.Command{Use: name + " --data-dir DIR", Short: summary, Args: arguments(), DisableFlagsInUseLine: true}
	syntax.Flags().StringVar(&c.DataDir, "data-dir", namedDataDir(), "A broker that is not running has its data in `DIR`.")
	if c.DataDir == "" {
		_ = syntax.MarkFlagRequired("data-dir") // it fails only for a flag that is not defined
	}
	return syntax
}

func (c *salvageCommand) Run(context.Context) error { return c.run(lepus.Salvage) }

type detachCommand struct {
	salvageCommand
}

func (c *detachCommand) define() *cobra.Command {
	return c.defineAs("detach", "Make a stopped member of a cluster a single node, for good, with all that it holds.")
}

func (c *detachCommand) Run(context.Context) error {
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
