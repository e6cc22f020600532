package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/lepusmq/lepus/netio/cli"
)

const groupAnnotation = "group"

// addGroup adds flags that the help lists under a title of their own.
func addGroup(flags *pflag.FlagSet, title string, group *pflag.FlagSet) {
	group.VisitAll(func(flag *pflag.Flag) {
		flag.Annotations = map[string][]string{groupAnnotation: {title}}
		flags.AddFlag(flag)
	})
}

func isHelpFlag(arg string) bool { return arg == "--help" || arg == "-h" }

// printHelp fits the terminal, and shows a command's Long text below its Short one.
// Cobra's own help neither wraps nor groups.
func printHelp(syntax *cobra.Command, _ []string) {
	columns, _, _ := term.GetSize(int(os.Stdout.Fd()))
	columns = cmp.Or(columns, 80)
	fmt.Printf("Usage: %s\n\n%s", syntax.UseLine(), wrap(syntax.Short, "", columns))
	for paragraph := range strings.Lines(syntax.Long) {
		fmt.Print("\n", wrap(paragraph, "", columns))
	}
	if syntax.HasSubCommands() {
		fmt.Print("\nCommands:\n")
		printCommands(syntax, columns)
	}

	var titles []string
	groups := map[string]*pflag.FlagSet{}
	syntax.Flags().VisitAll(func(flag *pflag.Flag) {
		title := cmp.Or(strings.Join(flag.Annotations[groupAnnotation], ""), "Flags")
		if groups[title] == nil {
			titles, groups[title] = append(titles, title), cli.NewFlagSet()
		}
		groups[title].AddFlag(flag)
	})
	for _, title := range titles {
		if groups[title].HasAvailableFlags() {
			fmt.Print("\n", wrap(title+":", "", columns), groups[title].FlagUsagesWrapped(columns))
		}
	}
	if syntax.HasSubCommands() {
		fmt.Printf("\n'%s <command> --help' tells more.\n", syntax.CommandPath())
	}
}

func printCommands(parent *cobra.Command, columns int) {
	for _, child := range parent.Commands() {
		if child.HasSubCommands() {
			printCommands(child, columns)
		} else if !child.Hidden {
			fmt.Printf("  %s\n%s", strings.TrimPrefix(child.UseLine(), "lepus "), wrap(child.Short, "      ", columns))
		}
	}
}

// wrap breaks a paragraph between words, and ends each line.
func wrap(text, indent string, columns int) (lines string) {
	line := ""
	for word := range strings.FieldsSeq(text) {
		if line != "" && len(indent+line+word) > columns {
			lines, line = lines+indent+strings.TrimSpace(line)+"\n", ""
		}
		line += word + " "
	}
	return lines + indent + strings.TrimSpace(line) + "\n"
}
