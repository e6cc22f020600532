package main

import (
	"fmt"

	"github.com/lepusmq/lepus"
)

type salvageCommand struct {
	DataDir string `help:"The data directory of a broker that is not running." placeholder:"DIR" required:""`
}

func (c *salvageCommand) Run() error {
	findings := 0
	messages, err := lepus.Salvage(c.DataDir, func(finding string) {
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
