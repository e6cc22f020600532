package main

import (
	"context"
	"fmt"
	"net"

	"github.com/spf13/cobra"

	"github.com/lepusmq/lepus/bench"
)

type benchRelayCommand struct {
	Listen string
	Relay  bench.Relay
}

func (c *benchRelayCommand) define() *cobra.Command {
	syntax := &cobra.Command{Use: "relay", Short: "Run the ceiling: a relay with no broker in it.", Args: arguments()}
	flags := syntax.Flags()
	flags.StringVar(&c.Listen, "listen", "127.0.0.1:5670", "Listen at `HOST:PORT`. The relay checks no password.")
	flags.BoolVar(&c.Relay.Spin, "spin", false, "Poll without sleeping for as long as there are clients.")
	flags.StringVar(&c.Relay.Dir, "dir", "", "Write and sync persistent messages in `DIR` (default: the temporary directory).")
	return syntax
}

// Run relays until ctx ends.
func (c *benchRelayCommand) Run(ctx context.Context) error {
	return c.Relay.Serve(ctx, c.Listen, func(address net.Addr) { fmt.Printf("relay://%v\n", address) })
}
