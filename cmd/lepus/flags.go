package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var errMissingArgument = errors.New("an argument is missing")

// arguments takes exactly one for each of its own.
func arguments(into ...*string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) < len(into) {
			return errMissingArgument
		} else if len(args) > len(into) {
			// None is quoted, as it may hold a password.
			return fmt.Errorf("too many arguments: got %d besides the flags, want %d", len(args), len(into))
		}
		for i, arg := range args {
			*into[i] = arg
		}
		return nil
	}
}

// optional sets a value that is nil unless its flag is given.
func optional[T any](into **T, parse func(string) (T, error)) func(string) error {
	return func(text string) error {
		value, err := parse(text)
		*into = &value
		return err
	}
}

// commaList adds the parts of a value to a list. pflag's own reads CSV, and drops all but its first line.
func commaList(into *[]string) func(string) error {
	return func(text string) error {
		*into = append(*into, strings.Split(text, ",")...)
		return nil
	}
}

func parseText(text string) (string, error) { return text, nil }

// negatable defines --name and --no-name, of which the last one counts.
func negatable(flags *pflag.FlagSet, into **bool, name, usage string) {
	flags.BoolFunc(name, usage, optional(into, strconv.ParseBool))
	flags.BoolFunc("no-"+name, "The opposite.", optional(into, func(text string) (bool, error) {
		no, err := strconv.ParseBool(text)
		return !no, err
	}))
}
