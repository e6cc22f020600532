package ctl

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/lepusmq/lepus/netio/cli"
	"github.com/lepusmq/lepus/tuning"
)

// A broker opens its socket once it has booted, so for several checks it is enough that it answers.
var healthVerbs = []verb{{
	name: "ping", needs: needsNoApp,
	help:   "Fail unless the broker answers.",
	banner: "Will ping {node}. This only checks if the OS process is running.",
	run:    func(c *call) error { return c.say("Ping succeeded") },
}, {
	name: "check_running", needs: needsNoApp,
	help:   "Fail unless the broker has booted and answers.",
	banner: "Checking if RabbitMQ is running on node {node} ...",
	run: func(c *call) error {
		if c.overview.AppStopped {
			return fail(exitUnavailable, "Error:\n%s", c.expand(notBooted))
		}
		return c.say(booted)
	},
}, {
	name: "node_health_check",
	help: "The same. RabbitMQ has deprecated it, and many containers' health checks call it.",
	run:  func(c *call) error { return c.say(booted) },
}, {
	name: "is_running", needs: needsNoApp,
	help:   "Say whether the broker has booted, and fail if it does not answer.",
	banner: "Asking node {node} for its status ...",
	run: func(c *call) error {
		text := c.expand(booted)
		if c.overview.AppStopped {
			text = c.expand(notBooted)
		}
		c.answerWith(text, cli.Object{"result": !c.overview.AppStopped, "message": text})
		return nil
	},
}, {
	name:   "check_if_metadata_store_is_initialized",
	help:   "Fail unless the broker has loaded its users and topology.",
	banner: "Checking if metadata store on node {node} has finished initializing ...",
	run:    func(c *call) error { return c.pass("Metadata store on node {node} has completed its initialization") },
}, {
	name:   "check_alarms",
	help:   "Fail if any node is short of memory or disk space.",
	banner: "Asking node {node} to report any local resource alarms ...",
	run:    func(c *call) error { return c.checkAlarms("", "Node {node} reported no alarms, local or clusterwide") },
}, {
	name:   "check_local_alarms",
	help:   "Fail if this node is short of memory or disk space.",
	banner: "Asking node {node} to report any local resource alarms ...",
	run:    func(c *call) error { return c.checkAlarms(c.get("node"), "Node {node} reported no local alarms") },
}, {
	name: "check_port_listener", args: "port",
	help:   "Fail unless the broker listens on a port.",
	banner: "Asking node {node} if there's an active listener on port {port} ...",
	run: func(c *call) error {
		port, err := strconv.Atoi(c.get("port"))
		if err != nil || port < 1 {
			return badArgument("the port must be a positive integer")
		}
		return checkListener(c, "port", port, func(l listener) int { return l.Port }, "that use")
	},
}, {
	name: "check_protocol_listener", args: "protocol",
	help:   "Fail unless the broker listens for a protocol, such as amqp, amqps or http.",
	banner: "Asking node {node} if there's an active listener for protocol {protocol} ...",
	run: func(c *call) error {
		return checkListener(c, "protocol", tuning.UsualListenerName(c.get("protocol")), func(l listener) string { return l.Protocol }, "for")
	},
}, {
	name: "check_port_connectivity", flags: "address",
	help:   "Fail unless every TCP listener accepts a connection.",
	banner: "Testing TCP connections to all active listeners on node {node} ...",
	run:    checkConnectivity,
}, {
	name:   "check_virtual_hosts",
	help:   "Fail if a virtual host is down.",
	banner: "Checking if all vhosts are running on node {node} ...",
	run: func(c *call) error {
		return c.checkRoute("GET /health/checks/virtual-hosts", "Node {node} reported all vhosts as running")
	},
}, {
	name: "check_certificate_expiration", flags: "within unit",
	help:   "Fail if a listener's certificate expires soon.",
	banner: "Checking certificate expiration for all certificates on node {node} ...",
	run: func(c *call) error {
		c.values["unit"] = cmp.Or(c.get("unit"), "weeks")
		if !slices.Contains([]string{"days", "weeks", "months", "years"}, c.get("unit")) {
			return c.misuse(c.expand("unit '{unit}' is not supported. Please use one of: days, weeks, months, years"))
		}
		return c.checkRoute("GET /health/checks/certificate-expiration/{within}/{unit}", "No certificates are expiring within {within} {unit}.")
	},
}, {
	name:   "check_if_any_deprecated_features_are_used",
	help:   "Fail if the broker reports a deprecated feature in use.",
	banner: "Checking if any deprecated features are used ...",
	run: func(c *call) error {
		var used []cli.Object
		if err := c.fetch("GET /deprecated-features/used", &used); err != nil {
			return err
		}
		if len(used) > 0 {
			return fail(exitUnavailable, "%s", cellText(each(used, field("name"))))
		}
		return c.pass("Cluster reported no deprecated features in use")
	},
}}

const (
	booted    = "RabbitMQ on node {node} is fully booted and running"
	notBooted = "RabbitMQ on node {node} is not running or has not fully booted yet"
)

// pass reports a check that succeeded, unless it is to be silent.
func (c *call) pass(template string) error {
	if !c.on("silent") {
		c.answer(c.expand(template), nil)
	}
	return nil
}

func (c *call) checkRoute(route, passed string) error {
	err := c.send(route, nil)
	if refusal, ok := errors.AsType[*cli.Refusal](err); ok && refusal.Status == http.StatusServiceUnavailable {
		var details struct{ Expired []map[string]string }
		_ = json.Unmarshal(refusal.Body, &details) // without any, the reason says all
		lines := each(details.Expired, func(certificate map[string]string) string {
			return fmt.Sprintf("\n%q expires on %s", certificate["subject"], certificate["certificate_expires_on"])
		})
		return fail(exitUnavailable, "%v%s", err, strings.Join(lines, ""))
	}
	if err != nil {
		return err
	}
	return c.pass(passed)
}

func (c *call) checkAlarms(node, passed string) error {
	alarms, err := c.alarms(node)
	if err != nil {
		return err
	}
	if len(alarms) > 0 {
		return &failure{exitUnavailable, strings.Join(each(alarms, alarm.String), "\n"), cli.Object{"alarms": alarms}}
	}
	return c.pass(passed)
}

func checkListener[T cmp.Ordered](c *call, noun string, wanted T, of func(listener) T, preposition string) error {
	node := c.get("node")
	found := slices.Sorted(slices.Values(each(c.overview.listenersOf(node), of)))
	if !slices.Contains(found, wanted) {
		text := fmt.Sprintf("No listener for %s %v is active on node %s. Found listeners %s the following %ss: %s",
			noun, wanted, node, preposition, noun, joined(found))
		return &failure{exitUnavailable, text, cli.Object{"missing": wanted, noun + "s": found}}
	}
	c.answer(fmt.Sprintf("A listener for %s %v is running on node %s.", noun, wanted, node), cli.Object{noun: wanted})
	return nil
}

func checkConnectivity(c *call) error {
	var ports []int
	var failures []error
	listeners := slices.DeleteFunc(c.overview.listenersOf(c.get("node")), func(l listener) bool { return l.Port == 0 })
	for _, l := range listeners {
		// Dialling an unspecified address reaches this host.
		conn, err := new(net.Dialer).DialContext(c.ctx, "tcp", net.JoinHostPort(cmp.Or(c.get("address"), l.Address), strconv.Itoa(l.Port)))
		if err != nil {
			failures = append(failures, err)
			continue
		}
		conn.Close()
		ports = append(ports, l.Port)
	}
	if failures != nil {
		return fmt.Errorf("connection to ports of the following listeners on node %s failed:\n%w", c.get("node"), errors.Join(failures...))
	}
	slices.Sort(ports)
	c.answer(fmt.Sprintf("Successfully connected to ports %s on node %s", joined(ports), c.get("node")),
		cli.Object{"listeners": each(listeners, listener.object)})
	return nil
}

func joined[T any](list []T) string {
	return strings.Join(each(list, func(item T) string { return fmt.Sprint(item) }), ", ")
}
