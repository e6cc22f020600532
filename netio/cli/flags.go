package cli

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
)

// NewFlagSet returns flags that print nothing, and are listed in the order of their definition.
func NewFlagSet() *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.SortFlags = false
	return flags
}

// FlagNames returns the long form of each flag, for completion.
func FlagNames(flags *pflag.FlagSet) (names []string) {
	flags.VisitAll(func(flag *pflag.Flag) { names = append(names, "--"+flag.Name) })
	return names
}

// Decimal makes the integer flags read decimal alone. pflag reads Go's literals, in which 010 is 8.
func Decimal(flags *pflag.FlagSet) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if kind := strings.TrimRight(flag.Value.Type(), "0123456789"); kind == "int" || kind == "uint" {
			flag.Value = decimal{flag.Value}
		}
	})
}

type decimal struct{ pflag.Value }

func (d decimal) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil {
		return err
	}
	return d.Value.Set(strconv.Itoa(n))
}

// Parse is [pflag.FlagSet.Parse] with [Decimal], [FlagError] and [CheckFlags].
func Parse(flags *pflag.FlagSet, args []string) error {
	Decimal(flags)
	if err := flags.Parse(args); err != nil {
		return FlagError(err)
	}
	return CheckFlags(flags, args, func(flag *pflag.Flag, value string, apart bool) error {
		// An unset variable leaves `--description $TEXT --dry-run`, and pflag takes a flag for a value.
		if apart && namesFlag(flags, value) {
			return MissingValue(flag)
		}
		return nil
	})
}

func namesFlag(flags *pflag.FlagSet, arg string) bool {
	name, _, _ := strings.Cut(arg, "=")
	if long, ok := strings.CutPrefix(name, "--"); ok {
		return flags.Lookup(long) != nil
	}
	return len(name) == 2 && name[0] == '-' && flags.ShorthandLookup(name[1:]) != nil
}

// MissingValue is the error for a flag that is followed by what looks like another.
func MissingValue(flag *pflag.Flag) error {
	return fmt.Errorf("--%s needs a value; give one that begins with a dash as --%[1]s=VALUE", flag.Name)
}

// FlagError rewords those of pflag's errors that quote a whole argument, which may hold a password.
func FlagError(err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() != "" {
		return fmt.Errorf("unknown flag: -%s", unknown.GetSpecifiedName())
	} else if _, ok := errors.AsType[*pflag.InvalidSyntaxError](err); ok {
		return errors.New("a flag's name must follow its two dashes")
	}
	return err
}

// CheckFlags goes over args, which flags has parsed, and refuses what pflag has dropped in silence as a flag of `go test`.
// It calls check with each value of a long flag, and each that stands apart from a short one.
func CheckFlags(flags *pflag.FlagSet, args []string, check func(flag *pflag.Flag, value string, apart bool) error) (err error) {
	for ; err == nil && len(args) > 0 && args[0] != "--"; args = args[1:] {
		var flag *pflag.Flag
		if long, ok := strings.CutPrefix(args[0], "--"); ok {
			name, value, joined := strings.Cut(long, "=")
			if flag = flags.Lookup(name); flag != nil && joined {
				flag, err = nil, check(flag, value, false)
			}
		} else if letters, ok := strings.CutPrefix(args[0], "-"); ok {
			for ; letters != ""; letters = letters[1:] {
				if strings.HasPrefix(letters, "test.") {
					return errors.New("unknown flag: -test.*")
				}
				if short := flags.ShorthandLookup(letters[:1]); len(letters) == 1 {
					flag = short
				} else if short == nil || short.NoOptDefVal == "" || letters[1] == '=' {
					break // The rest is a value.
				}
			}
		}
		if flag != nil && flag.NoOptDefVal == "" && len(args) > 1 {
			args = args[1:]
			err = check(flag, args[0], true)
		}
	}
	return err
}
