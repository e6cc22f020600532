package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/lepusmq/lepus/netio/cli"
)

type completionCommand struct {
	Shell    string   `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
	Programs []string `arg:"" optional:"" help:"The names to complete (default: lepus and RabbitMQ's programs)."`
}

// Help is what kong shows below the summary.
func (*completionCommand) Help() string {
	return "Load it with: source <(lepus completion bash)"
}

func (c *completionCommand) Run() error {
	if len(c.Programs) == 0 {
		c.Programs = append(linkNames(), "lepus")
	}
	_, err := fmt.Print(cli.CompletionScript(c.Shell, c.Programs...))
	return err
}

// printCompletions answers [cli.CompleteWord]. It offers flags only once a dash has been typed.
func printCompletions(app *kong.Application, program string, typed []string) {
	last := typed[len(typed)-1]
	_, args := unlink(program, typed[:len(typed)-1])
	for _, word := range completions(app, args) {
		if strings.HasPrefix(word, last) && (last != "" || word[0] != '-') {
			fmt.Println(word)
		}
	}
}

func completions(app *kong.Application, args []string) (words []string) {
	if len(args) > 0 && toolFor(args[0]) != nil {
		return toolFor(args[0]).Complete(args[1:])
	}
	command := app.Node
	for ; len(args) > 0; args = args[1:] {
		if at := slices.IndexFunc(command.Children, func(child *kong.Node) bool { return child.Name == args[0] }); at >= 0 {
			command = command.Children[at]
		} else {
			break
		}
	}
	for i := 0; i < len(command.Children) && len(args) == 0; i++ {
		words = append(words, command.Children[i].Name)
	}
	if command = cmp.Or(command.DefaultCmd, command); command != app.Node {
		for _, flag := range command.Flags {
			words = append(words, "--"+flag.Name)
		}
		for _, argument := range command.Positional {
			words = append(words, strings.FieldsFunc(argument.Enum, func(r rune) bool { return r == ',' })...)
		}
	}
	return append(words, "--help")
}
