package main

import (
	"context"
	"fmt"
	"net"

	"github.com/lepusmq/lepus/bench"
)

type benchRelayCommand struct {
	Listen string `default:"127.0.0.1:5670" placeholder:"HOST:PORT" help:"Where to listen. The relay checks no password (default: ${default})."`
	Spin   bool   `help:"Poll without sleeping for as long as there are clients."`
	Dir    string `placeholder:"DIR" help:"Where to write and sync persistent messages (default: the temporary directory)."`
}

// Run relays until ctx ends.
func (c *benchRelayCommand) Run(ctx context.Context) error {
	relay := bench.Relay{Spin: c.Spin, Dir: c.Dir}
	return relay.Serve(ctx, c.Listen, func(address net.Addr) { fmt.Printf("relay://%v\n", address) })
}
