package ctl

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/lepusmq/lepus/netio/cli"
)

var nodeVerbs = []verb{{
	name: "await_startup", needs: needsNoNode, timeout: 5 * time.Minute,
	help: "Wait until the broker accepts connections.",
	run:  func(c *call) error { return c.poll(c.up) },
}, {
	name: "wait", args: "[pidfile]", flags: "pid", needs: needsNoNode, timeout: 10 * time.Second,
	help: "Wait until the broker accepts connections, and fail if its process ends.",
	run:  wait,
}, {
	name: "await_online_nodes", args: "count", timeout: 5 * time.Minute,
	help:   "Wait until this many nodes run.",
	banner: "Will wait for at least {count} nodes to join the cluster of {node}.",
	run: func(c *call) error {
		count, err := strconv.Atoi(c.get("count"))
		if err != nil || count < 1 {
			return badArgument("the count must be a positive integer")
		}
		return c.poll(func() (bool, error) {
			var nodes []node
			err := c.fetch("GET /nodes", &nodes)
			return len(running(nodes)) >= count, err
		})
	},
}, {
	name: "stop", args: "[pidfile]", flags: "idempotent", needs: needsNoNode | needsNoApp, timeout: 2 * time.Minute,
	help: "Stop the broker. With a pid file, wait until that process has ended.",
	run:  stop,
}, {
	name: "shutdown", flags: "wait", needs: needsNoApp, timeout: 2 * time.Minute,
	help: "Stop the broker, and wait until its process has ended.",
	run:  shutdown,
}, {
	name: "set_vm_memory_high_watermark", args: "fraction|absolute [size]",
	help: "Set the memory at which publishers are blocked, until the next start: 0.6, or absolute 2GiB.",
	run: func(c *call) error {
		const route = "PUT /nodes/{node}/memory-watermark"
		switch first := c.get("fraction|absolute"); {
		case first == "absolute" && c.has("size"):
			c.inform("Setting memory threshold on {node} to {size} bytes ...")
			return c.setAbsolute(route, c.get("size"))
		case first == "absolute" || c.has("size"):
			return c.misuse("give a fraction, or absolute and a size.")
		default:
			c.values["fraction"] = first
			c.inform("Setting memory threshold on {node} to {fraction} ...")
			return c.setRelative(route, first, 1)
		}
	},
}, {
	name: "set_disk_free_limit", args: "size|mem_relative [fraction]",
	help: "Set the free disk space below which publishers are blocked, until the next start: 1GB, or mem_relative 1.5.",
	run: func(c *call) error {
		const route = "PUT /nodes/{node}/disk-free-limit"
		switch first := c.get("size|mem_relative"); {
		case first == "mem_relative" && c.has("fraction"):
			c.inform("Setting disk free limit on {node} to {fraction} times the total RAM ...")
			return c.setRelative(route, c.get("fraction"), math.MaxInt32)
		case first == "mem_relative" || c.has("fraction"):
			return c.misuse("give a size, or mem_relative and a fraction.")
		default:
			c.values["size"] = first
			c.inform("Setting disk free limit on {node} to {size} bytes ...")
			return c.setAbsolute(route, first)
		}
	},
}, {
	name: "set_cluster_name", args: "name",
	help:   "Set the name that the broker tells its clients.",
	banner: "Setting cluster name to {name} ...",
	run:    func(c *call) error { return c.send("PUT /cluster-name", cli.Object{"name": c.get("name")}) },
}, {
	name: "list_feature_flags", args: anyColumns,
	help:   "List the feature flags.",
	banner: "Listing feature flags ...",
	list:   &listing{route: "GET /feature-flags", shown: "name state", others: "stability provided_by desc doc_url"},
}, {
	name: "enable_feature_flag", args: "flag",
	help:   "Succeed if a feature flag, or all, is enabled. lepus has none that is off.",
	banner: `Enabling feature flag "{flag}" ...`,
	run: func(c *call) error {
		var flags []struct{ Name, State string }
		if err := c.fetch("GET /feature-flags", &flags); err != nil || c.get("flag") == "all" {
			return err
		}
		for _, flag := range flags {
			if flag.Name == c.get("flag") && flag.State == "enabled" {
				return nil
			}
		}
		return fail(exitUsage, "Error:\nThis feature flag is not supported by node %s", c.get("node"))
	},
}, {
	name: "list_deprecated_features", args: anyColumns,
	help:   "List the features that RabbitMQ has deprecated.",
	banner: "Listing deprecated features ...",
	list:   &listing{route: "GET /deprecated-features", shown: "name deprecation_phase state", others: "provided_by desc doc_url"},
}}

// sizeUnits are rabbitmqctl's, in which a bare letter is a power of 1024.
var sizeUnits = map[string]int64{
	"": 1, "bytes": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
	"k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
}

func (c *call) setAbsolute(route, size string) error {
	suffix := strings.TrimLeft(size, "0123456789")
	n, err := strconv.ParseInt(strings.TrimSuffix(size, suffix), 10, 64)
	unit := sizeUnits[strings.ToLower(suffix)]
	if err != nil || unit == 0 || n > math.MaxInt64/unit {
		return badArgument("a size is a whole number of bytes, or has a unit, such as 500MB or 2GiB")
	}
	return c.send(route, cli.Object{"absolute": n * unit})
}

func (c *call) setRelative(route, fraction string, most float64) error {
	n, err := strconv.ParseFloat(fraction, 64)
	if err != nil || math.IsNaN(n) || n < 0 || n > most {
		return badArgument("The threshold should be a fraction between 0.0 and %.1f", most)
	}
	return c.send(route, cli.Object{"relative": n})
}

func (c *call) poll(done func() (bool, error)) error {
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := c.pause(50 * time.Millisecond); err != nil {
			return err
		}
	}
}

// up is connect for the verbs to which a broker that is down is no error.
func (c *call) up() (bool, error) {
	err := c.connect()
	if errors.Is(err, cli.ErrNoBroker) || c.overview.AppStopped {
		return false, nil
	}
	return err == nil, err
}

// alive does not count a zombie, which in a container may never be reaped.
func alive(pid int) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return err == nil && !strings.Contains(string(status), "\nState:\tZ")
}

// readPID returns 0 while the file is missing or empty.
func (c *call) readPID() (int, error) {
	data, err := c.env.ReadText(c.get("pidfile"))
	text := strings.TrimSpace(string(data))
	switch {
	case err != nil && !errors.Is(err, os.ErrNotExist):
		return 0, fail(exitSoftware, "Error: could not read pid. Detail: %v", err)
	case text == "":
		return 0, nil
	}
	pid, err := strconv.Atoi(text)
	if err != nil || pid < 1 {
		return 0, fail(exitSoftware, "Error: garbage in pid file.")
	}
	return pid, nil
}

func wait(c *call) error {
	if c.has("pidfile") == c.flags.Changed("pid") {
		return c.misuse("give either a pid file or --pid.")
	}
	if c.has("pidfile") {
		c.inform("Waiting for pid file '{pidfile}' to appear")
	}
	pid := c.number("pid")
	err := c.poll(func() (_ bool, err error) {
		if c.has("pidfile") {
			// A file that names a dead process may be left from the last run.
			if pid, err = c.readPID(); pid == 0 || !alive(pid) {
				return false, err
			}
		} else if pid < 1 || !alive(pid) {
			return false, fail(exitSoftware, "Error: process is not running.")
		}
		return c.up()
	})
	if err == nil {
		c.inform(fmt.Sprintf("pid is %d\nApplications 'rabbit_and_plugins' are running on node '{node}'", pid))
	}
	return err
}

func stop(c *call) error {
	err := c.connect()
	if errors.Is(err, cli.ErrNoBroker) && c.on("idempotent") {
		return c.say("The node is no longer running")
	}
	if err != nil {
		return err
	}
	if !c.has("pidfile") {
		c.inform("Stopping and halting node {node} ...")
		return c.halt()
	}
	c.inform("Stopping and halting node {node} (will monitor pid file {pidfile}) ...")
	pid, err := c.readPID()
	if err != nil {
		return err
	}
	if pid == 0 {
		return fmt.Errorf("could not read pid from file %s", c.get("pidfile"))
	}
	if err := c.halt(); err != nil {
		return err
	}
	return c.awaitExit(pid)
}

func shutdown(c *call) error {
	if !c.on("wait") {
		return c.halt()
	}
	var self node
	if err := c.fetch("GET /nodes/{node}", &self); err != nil {
		return err
	}
	c.values["pid"] = self.PID.String()
	c.inform("Shutting down RabbitMQ node {node} running at PID {pid}")
	if err := c.halt(); err != nil {
		return err
	}
	c.inform("Waiting for PID {pid} to terminate")
	if err := c.awaitExit(c.number("pid")); err != nil {
		return err
	}
	c.inform("RabbitMQ node {node} running at PID {pid} successfully shut down")
	return nil
}

func (c *call) halt() error {
	// The broker may close the socket before it has answered.
	if err := c.send("POST /nodes/{node}/stop", nil); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func (c *call) awaitExit(pid int) error {
	return c.poll(func() (bool, error) { return !alive(pid), nil })
}
