package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lepusmq/lepus/netio/cli"
)

type completionCommand struct {
	Shell    string
	Programs []string
}

func (c *completionCommand) define() *cobra.Command {
	return &cobra.Command{
		Use: "completion <shell> [<program>...]", Short: "Print a shell's completion script.",
		Long: "<shell> is bash, zsh or fish. The programs are the names to complete (default: lepus and RabbitMQ's programs).\n" +
			"Load it with: source <(lepus completion bash)",
		ValidArgs: []string{"bash", "zsh", "fish"},
		Args: func(syntax *cobra.Command, args []string) error {
			if len(args) == 0 || !slices.Contains(syntax.ValidArgs, args[0]) {
				return errors.New("the shell must be bash, zsh or fish")
			}
			c.Shell, c.Programs = args[0], args[1:]
			return nil
		},
	}
}

func (c *completionCommand) Run(context.Context) error {
	if len(c.Programs) == 0 {
		c.Programs = append(linkNames(), "lepus")
	}
	_, err := fmt.Print(cli.CompletionScript(c.Shell, c.Programs...))
	return err
}

// printCompletions answers [cli.CompleteWord]. It offers flags only once a dash has been typed.
// Cobra's completion is not used: it does not know the [tools], and its script for bash needs another package.
func printCompletions(program string, typed []string) {
	last := typed[len(typed)-1]
	_, args := unlink(program, typed[:len(typed)-1])
	for _, word := range completions(args) {
		if strings.HasPrefix(word, last) && (last != "" || word[0] != '-') {
			fmt.Println(word)
		}
	}
}

func completions(args []string) (words []string) {
	if len(args) > 0 && toolFor(args[0]) != nil {
		return toolFor(args[0]).Complete(args[1:])
	}
	syntax, args, _ := commandLine(nil).Find(args)
	for _, child := range syntax.Commands() {
		if len(args) == 0 {
			words = append(words, child.Name())
		}
	}
	syntax.InitDefaultHelpFlag()
	return slices.Concat(words, cli.FlagNames(syntax.Flags()), syntax.ValidArgs)
}
