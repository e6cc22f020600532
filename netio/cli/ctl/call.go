package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/lepusmq/lepus/netio/cli"
)

// A call is one run of a verb.
type call struct {
	tool   *Tool
	verb   *verb
	env    cli.Env
	flags  *pflag.FlagSet
	values map[string]string // arguments by name, and what the verb adds for its routes
	rest   []string          // the argument that repeats

	ctx      context.Context
	client   cli.Client
	dir      string
	overview overview // set by connect
	answered bool
}

// get returns the argument or flag of this name.
func (c *call) get(name string) string {
	if value, ok := c.values[name]; ok {
		return value
	}
	if f := c.flags.Lookup(name); f != nil {
		return f.Value.String()
	}
	return ""
}

func (c *call) has(argument string) bool { _, ok := c.values[argument]; return ok }
func (c *call) on(flag string) bool      { return c.get(flag) == "true" }
func (c *call) number(flag string) int   { n, _ := strconv.Atoi(c.get(flag)); return n }

// json returns an argument that must be JSON.
func (c *call) json(argument string, into any) error {
	if err := cli.ParseJSON([]byte(strings.TrimPrefix(c.get(argument), cli.ByteOrderMark)), into); err != nil {
		return fmt.Errorf("Could not parse JSON document: %w", err) //nolint:staticcheck // rabbitmqctl's wording
	}
	return nil
}

func (c *call) run(ctx context.Context) error {
	timeout := cmp.Or(c.verb.timeout, defaultTimeout)
	if c.flags.Changed("timeout") {
		const century = 100 * 365 * 24 * 3600
		seconds := c.number("timeout")
		if seconds < 0 || seconds > century {
			seconds = century
		}
		timeout = time.Duration(seconds) * time.Second
	}
	c.values["seconds"] = fmt.Sprintf("%.1f", timeout.Seconds())
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	c.ctx = ctx
	c.client = cli.Client{Base: "http://localhost", Transport: &http.Transport{DialContext: c.dial}}
	defer c.client.Transport.CloseIdleConnections()

	err := c.perform()
	if errors.Is(err, context.DeadlineExceeded) {
		return fail(exitTimeout, "Error: operation %s timed out. Timeout value used: %d", c.verb.name, timeout.Milliseconds())
	}
	return err
}

func (c *call) perform() error {
	v := c.verb
	if v.needs&needsNoNode == 0 {
		if err := c.connect(); err != nil {
			return err
		}
	}
	if v.banner != "" {
		c.inform(v.banner)
	}
	if err := c.checkNeeds(); err != nil || c.on("dry-run") {
		return err
	}
	if v.list != nil {
		return v.list.run(c)
	}
	err := v.run(c)
	if err == nil && !c.answered && c.get("formatter") == "json" {
		c.answer("", nil)
	}
	return err
}

func (c *call) checkNeeds() error {
	code, text := exitData, "Virtual host '{vhost}' does not exist"
	if c.verb.needs&needsUser != 0 {
		if err := c.requireUser(); err != nil {
			return err
		}
		// The verbs of permissions have their own code and wording in rabbitmqctl.
		code, text = exitUnavailable, "Error:\nVirtual host {vhost} does not exist"
	}
	if c.verb.needs&needsVhost == 0 || c.on("global") {
		return nil
	}
	return c.require("GET /vhosts/{vhost}", code, text)
}

func (c *call) requireUser() error {
	return c.require("GET /users/{username}", exitNoUser, "Error:\nUser \"{username}\" does not exist")
}

func (c *call) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	conn, err := cli.DialSocket(ctx, c.dir)
	switch {
	case errors.Is(err, os.ErrPermission):
		return nil, fmt.Errorf("%w; run this as root or as the broker's user", err)
	case errors.Is(err, cli.ErrNoBroker):
		return nil, fmt.Errorf("%w; start it, or name its directory with --data-dir or $LEPUS_DATA_DIR", err)
	}
	return conn, err
}

// connect learns the broker's name, and checks that it is the one meant.
func (c *call) connect() (err error) {
	if c.dir = c.get("data-dir"); c.dir == "" {
		if c.dir, err = c.tool.dataDir(); err != nil {
			return err
		}
	}
	c.overview = overview{}
	if err := c.fetch("GET /overview", &c.overview); err != nil {
		return err
	}
	if meant := cmp.Or(c.get("node"), os.Getenv("RABBITMQ_NODENAME")); meant != "" && !sameNode(meant, c.overview.Node) {
		return fail(exitUnavailable, "Error: unable to perform an operation on node '%s': the broker in %s is '%s'. Choose a broker with --data-dir.",
			meant, c.dir, c.overview.Node)
	}
	if c.values["node"] = c.overview.Node; c.overview.AppStopped && c.verb.needs&needsNoApp == 0 {
		return fail(exitUsage, "Error: this command requires the 'rabbit' app to be running on the target node. Start it with 'start_app'.")
	}
	return nil
}

// sameNode lets the host be left out, be localhost, or have a domain on one side only.
func sameNode(meant, actual string) bool {
	name, host, _ := strings.Cut(meant, "@")
	actualName, actualHost, _ := strings.Cut(actual, "@")
	return name == actualName && (slices.Contains([]string{"", "localhost", actualHost}, host) ||
		strings.HasPrefix(host, actualHost+".") || strings.HasPrefix(actualHost, host+"."))
}

func (c *call) do(r cli.Request) ([]byte, error) {
	r.Value = c.get
	return c.client.Do(c.ctx, r)
}

func (c *call) send(route string, body any) error {
	_, err := c.do(cli.Request{Route: route, Body: body})
	return err
}

func (c *call) fetch(route string, into any) error {
	body, err := c.do(cli.Request{Route: route})
	if err != nil {
		return err
	}
	return cli.ParseJSON(body, into)
}

// require sends a request, and fails with this code and text if its object does not exist.
func (c *call) require(route string, code int, text string) error {
	err := c.send(route, nil)
	if cli.Refused(err, http.StatusNotFound) {
		return fail(code, "%s", c.expand(text))
	}
	return err
}

// clear deletes an object that need not exist.
func (c *call) clear(route string) error {
	if err := c.send(route, nil); !cli.Refused(err, http.StatusNotFound) {
		return err
	}
	return nil
}

// pause waits, unless the call ends first.
func (c *call) pause(d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-c.ctx.Done():
		return c.ctx.Err()
	}
}

func merged(object, more cli.Object) cli.Object {
	maps.Copy(object, more)
	return object
}
