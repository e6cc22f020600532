// Package admin is rabbitmqadmin, in its first version, which RabbitMQ's
// management plugin ships: a client of the HTTP API over TCP.
package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/cli"
)

// Tool implements [cli.Tool].
type Tool struct{}

// A call is one run of an action.
type call struct {
	options
	ctx    context.Context
	env    cli.Env
	client cli.Client
}

// A misuse is an error in the command line.
type misuse string

func (m misuse) Error() string { return string(m) }

func misused(format string, args ...any) error { return misuse(fmt.Sprintf(format, args...)) }

// Run implements [cli.Tool]. As in rabbitmqadmin, a bad flag gives 2 and any other failure 1.
func (Tool) Run(ctx context.Context, env cli.Env, args []string) int {
	c := &call{ctx: ctx, env: env}
	flags := c.flagSet()
	code, err := 2, cli.Parse(flags, args)
	if err != nil {
		err = misuse(err.Error())
	} else if code, err = 1, c.configure(flags); err == nil {
		err = c.run(flags.Args())
	}
	if err == nil {
		return 0
	}
	if _, ok := errors.AsType[misuse](err); ok {
		cli.Println(env.Stderr, fmt.Sprintf("\nERROR: %v\n\n%s --help for help\n", err, env.Name))
	} else {
		cli.Println(env.Stderr, fmt.Sprintf("*** %s\n", explain(err)))
	}
	return code
}

func explain(err error) string {
	if refusal, ok := errors.AsType[*cli.Refusal](err); ok {
		switch refusal.Status {
		case http.StatusUnauthorized:
			return "Access refused: " + refusal.Path
		case http.StatusNotFound:
			return "Not found: " + refusal.Path
		case http.StatusMethodNotAllowed:
			return "Method not allowed: " + refusal.Reason
		}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return "Timed out getting HTTP response"
	}
	if _, ok := errors.AsType[*net.OpError](err); ok {
		return "Could not connect: " + err.Error()
	}
	return err.Error()
}

func (c *call) run(args []string) (err error) {
	switch {
	case c.version:
		fmt.Fprintln(c.env.Stdout, "rabbitmqadmin", meta.RabbitMQVersion)
		return nil
	case c.bashCompletion:
		fmt.Fprint(c.env.Stdout, cli.CompletionScript("bash", "rabbitmqadmin"))
		return nil
	case c.help || len(args) > 0 && args[0] == "help":
		fmt.Fprint(c.env.Stdout, help(c.env))
		return nil
	case len(args) == 0:
		return misuse("Action not specified")
	case !slices.Contains(formatNames(), c.format):
		return misused("Format %s not recognised", c.format)
	}
	if c.client, err = c.newClient(); err != nil {
		return err
	}
	defer c.client.Transport.CloseIdleConnections()

	action, args := args[0], args[1:]
	if run, ok := actions[action]; ok {
		return run(c, args)
	}
	kinds := kindsOf(action)
	switch {
	case kinds == nil:
		return misused("Action %s not understood", action)
	case len(args) == 0:
		return misuse("Type not specified")
	case !slices.Contains(kinds, args[0]):
		return misused("Type %s not recognised; choose from %s", args[0], strings.Join(kinds, ", "))
	case views[action] != nil:
		return c.view(views[action][args[0]], args[1:])
	}
	return c.change(action, args[0], args[1:])
}

// kindsOf returns the words that may follow an action.
func kindsOf(action string) []string {
	return slices.Concat(slices.Sorted(maps.Keys(views[action])), slices.Sorted(maps.Keys(changes[action])))
}

func (c *call) do(r cli.Request) ([]byte, error) {
	ctx, cancel := context.WithTimeout(c.ctx, c.timeout())
	defer cancel()
	return c.client.Do(ctx, r)
}

// inVhost narrows a route to the virtual host, if one was chosen.
func (c *call) inVhost(route string) cli.Request {
	if c.vhost != "" {
		route += "/{vhost}"
	}
	return cli.Request{Route: route, Value: func(string) string { return c.vhost }}
}

func (c *call) inform(format string, args ...any) {
	if !c.quiet {
		fmt.Fprintln(c.env.Stdout, cli.Printable(fmt.Sprintf(format, args...)))
	}
}
