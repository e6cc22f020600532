package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/lepusmq/lepus/engine/meta"
)

type versionCommand struct{}

func (*versionCommand) define() *cobra.Command {
	return &cobra.Command{Use: "version", Short: "Print the version.", Args: arguments()}
}

func (*versionCommand) Run(context.Context) error {
	_, err := fmt.Printf("lepus %s\nbuilt with %s for %s/%s\nstands in for RabbitMQ %s\n",
		version(), runtime.Version(), runtime.GOOS, runtime.GOARCH, meta.RabbitMQVersion)
	return err
}

// version is what the go command has recorded: the commit's tag, or else its time and
// hash, with +dirty if the tree had changes. It records none outside a Git clone.
func version() string {
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" && build.Main.Version != "(devel)" {
		return build.Main.Version
	}
	return "unversioned"
}
