// Package ctl is rabbitmqctl, rabbitmq-diagnostics and rabbitmq-plugins, built
// on the HTTP API that a broker serves on the socket in its data directory.
//
// Each verb is a row of a table, from which parsing, help and completion follow.
package ctl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lepusmq/lepus/netio/cli"
)

// A Tool is a set of verbs.
type Tool struct {
	sections []section
	flags    []flag
	refused  map[string]string // why each of RabbitMQ's other verbs is missing
	dataDir  func() (string, error)
}

// New returns rabbitmqctl and rabbitmq-diagnostics in one. It calls dataDir
// when no flag names the directory.
func New(dataDir func() (string, error)) *Tool {
	sections := []section{
		{"Users", userVerbs}, {"Access control", permissionVerbs}, {"Virtual hosts", vhostVerbs}, {"Limits", limitVerbs},
		{"Policies and parameters", parameterVerbs}, {"Queues and exchanges", queueVerbs}, {"Connections", connectionVerbs},
		{"Shovels and federation", linkVerbs}, {"Definitions", definitionVerbs}, {"Node", nodeVerbs}, {"Cluster", clusterVerbs}, {"Replicas", replicaVerbs},
		{"Status", statusVerbs}, {"Health checks", healthVerbs},
	}
	return &Tool{sections, slices.Concat(commonFlags, verbFlags), refusedVerbs(), dataDir}
}

type section struct {
	title string
	verbs []verb
}

// A verb is one command. In its banner and its routes, {name} stands for the
// argument or flag of that name, and {node} for the broker's name.
type verb struct {
	name    string
	args    string // such as "queue", "username [password]" or "[tag...]"
	flags   string // beyond commonFlags
	help    string
	banner  string
	needs   need
	timeout time.Duration // in place of defaultTimeout
	run     func(*call) error
	list    *listing // in place of run
}

// A need is what must exist before a verb runs.
type need uint8

const (
	needsUser   need = 1 << iota // {username}
	needsVhost                   // {vhost}
	needsNoNode                  // the verb runs without a broker, or finds it by itself
	needsNoApp                   // the verb also runs after stop_app
)

const defaultTimeout = time.Minute

// The exit codes are those of sysexits.h.
const (
	exitUsage       = 64
	exitData        = 65
	exitNoUser      = 67
	exitUnavailable = 69
	exitSoftware    = 70
	exitTimeout     = 75
)

// A failure is an error with rabbitmqctl's exit code and wording.
type failure struct {
	code   int
	text   string
	fields cli.Object // what --formatter json says of it, beside the text
}

func (f *failure) Error() string { return f.text }

func fail(code int, format string, args ...any) error {
	return &failure{code: code, text: fmt.Sprintf(format, args...)}
}

func badArgument(format string, args ...any) error {
	return fail(exitData, "Error (argument validation): Bad argument: "+format, args...)
}

// Run implements [cli.Tool].
func (t *Tool) Run(ctx context.Context, env cli.Env, args []string) int {
	c := &call{tool: t, env: env, flags: flagSet(t.flags), values: map[string]string{}}
	err := c.parse(args)
	if err == nil && c.verb != nil {
		err = c.run(ctx)
	}
	if err == nil {
		return 0
	}
	f, ok := errors.AsType[*failure](err)
	if !ok {
		f = &failure{code: exitUnavailable, text: "Error:\n" + err.Error()}
	}
	if c.get("formatter") == "json" {
		fmt.Fprintln(env.Stderr, cli.JSON(merged(cli.Object{"result": "error", "node": c.get("node"), "message": f.text}, f.fields), ""))
	} else {
		cli.Println(env.Stderr, f.text)
	}
	return f.code
}

func (t *Tool) find(name string) *verb {
	for _, s := range t.sections {
		if i := slices.IndexFunc(s.verbs, func(v verb) bool { return v.name == name }); i >= 0 {
			return &s.verbs[i]
		}
	}
	return nil
}

func (t *Tool) unknown(env cli.Env, name string) error {
	if reason, ok := t.refused[name]; ok {
		return fail(exitUsage, "Error: lepus does not support '%s': %s.", name, reason)
	}
	return fail(exitUsage, "Command '%s' not found. '%s help' lists the commands.", name, env.Name)
}

func refusedVerbs() map[string]string {
	reasons := map[string]string{}
	for reason, names := range map[string]string{
		"it does not run on Erlang": `eval eval_file exec force_gc environment remote_shell observer maybe_stuck erlang_version
			erlang_cookie_hash erlang_cookie_sources runtime_thread_stats memory_breakdown schema_info encode decode
			encrypt_conf_value decrypt_conf_value list_ciphers list_hashes`,
		"a member keeps its name, tells the others where it is, and has all the metadata on disk": "rename_cluster_node update_cluster_nodes change_cluster_node_type",
		"stop the node, and run 'lepus detach' on its data directory":                             "force_standalone_khepri_boot",
		"a replicated queue keeps no log beyond what is on its way":                               "force_checkpoint reclaim_quorum_memory",
		"use 'list_policies' and 'list_operator_policies'; ha-mode policies need no migration": `check_if_cluster_has_classic_queue_mirroring_policy
			list_policies_with_classic_queue_mirroring list_operator_policies_with_classic_queue_mirroring`,
		"use 'await_online_nodes'":           "has_reached_target_cluster_size",
		"use 'await_online_quorum_plus_one'": "check_if_new_quorum_queue_replicas_have_finished_initial_sync",
		"use 'rebalance'":                    "post_upgrade",
		"use 'quorum_status'":                "stream_status",
		"an empty node looks for its peers as it starts, and logs what it finds": "discover_peers",
		"logging is set in the configuration file":                               "set_log_level rotate_logs log_tail log_tail_stream log_location",
		"it has no firehose tracer":                                              "trace_on trace_off",
		"a virtual host has no process of its own":                               "restart_vhost reconcile_vhosts",
		"a queue has no process of its own":                                      "list_unresponsive_queues",
		"use 'drain' and 'revive'":                                               "suspend_listeners resume_listeners",
		"use 'status' and the list_ commands":                                    "report",
	} {
		for name := range strings.FieldsSeq(names) {
			reasons[name] = reason
		}
	}
	return reasons
}
