// Package tuning holds the broker's settings and fits the broker to its host:
// how many loops run, on which CPUs, whether they are pinned, and how much
// memory they may use.
//
// One table defines every setting. Parsing, defaults and the reference in
// docs/settings.md all come from it. Everything here is safe to call
// from any goroutine.
package tuning

import (
	"slices"
	"time"
)

// Listener is an address on which the broker accepts connections.
type Listener struct {
	Network string // "tcp", "unix" or "shm"
	Address string // host:port, where an empty host means every interface, or a path
	TLS     bool   // whether connections start with a handshake under the TLS options of its service
}

// Settings is a complete and valid configuration, as Parse returns it.
type Settings struct {
	Listeners           []Listener // at least one
	TLS                 TLSOptions // complete if a listener has TLS
	TLSHandshakeTimeout time.Duration
	ProxyProtocol       bool
	ConnectionMax       int // 0 means no limit
	MostSockets         int // of AMQP; 0 means no limit
	Quotas              Quotas

	Cores    int    // 0 leaves the number to PlanCores
	Pin      string // "auto", "true" or "false"
	Spin     string // "auto", "always" or "never"
	Handoff  bool
	Steering string // "auto", "ebpf", "cbpf" or "hash"

	FrameMax              int           // bytes
	ChannelMax            int           // 0 means no limit but the protocol's
	SessionMax, LinkMax   int           // of AMQP 1.0
	MaxMessageSize        int           // bytes
	ConsumerMaxPerChannel int           // 0 means no limit
	Heartbeat             time.Duration // 0 proposes none
	HandshakeTimeout      time.Duration // positive
	ConsumerTimeout       time.Duration // positive

	StoreSync       bool
	MemoryBudget    int64 // bytes; 0 leaves it to PlanLimits
	TotalMemory     int64 // bytes; 0 leaves it to PlanLimits
	MemoryWatermark Amount
	DiskFreeLimit   Amount

	DefaultUser        string
	DefaultPass        string
	DefaultUserTags    []string
	DefaultPermissions struct{ Configure, Read, Write string }
	DefaultVHost       string
	DefaultQueueType   string // "classic", "quorum" or "stream"
	LoopbackUsers      []string
	PasswordHashing    string // "sha256", "sha512" or "md5"

	AuthMechanisms    []string // of "PLAIN", "AMQPLAIN", "EXTERNAL" and "ANONYMOUS"; at least one
	AnonymousUser     string   // empty if nobody may log in without credentials
	AnonymousPass     string
	CertLoginFrom     string        // "distinguished_name", "common_name" or "subject_alternative_name"
	CertLoginSANType  string        // "dns", "ip", "email", "uri" or "other_name"
	CertLoginSANIndex int           // from 0
	AuthBackends      []AuthBackend // at least one
	AuthHTTP          struct {
		Method                                       string // "get" or "post"
		UserPath, VHostPath, ResourcePath, TopicPath string // URLs; empty if not configured
		Timeout                                      time.Duration
	}
	AuthCache struct {
		Backend      string // "internal" or "http"; checks passwords
		AuthzBackend string // the same; decides permissions
		TTL          time.Duration
		Refusals     bool
	}

	ClusterName string   // empty means the node's name
	NodeName    string   // name@host
	Definitions []string // files or directories to import at start-up
	// RefusesReset keeps a node from starting empty in a data directory that it has run in.
	RefusesReset bool

	Management struct {
		Listeners    []HTTPListener
		PathPrefix   string // empty, or "/prefix" with no slash at the end
		MaxBodyBytes int
	}
	Prometheus struct {
		Listeners []HTTPListener
		Path      string // starts with a slash
		PerObject bool
	}
	Plugins       []string
	PluginsFile   string            // where they are listed, whether it exists or not; empty if no file is read
	StaticShovels map[string]string // by name, as Erlang terms; they hold passwords
	// ShovelsPredeclared is the default of src-predeclared and dest-predeclared.
	ShovelsPredeclared bool

	Files   []string // those that were read, in order
	Log     Log
	Notices []Notice // what was configured and has no effect, for the log

	TCP TCPOptions

	Pluggable []Service // see [Settings.Services]
	MQTT      MQTT
	STOMP     STOMP
	Cluster   Cluster
}

// setting is one row of the table.
type setting struct {
	// key is lower case. One that ends in ".NAME" is a list, with a member for
	// each name; the same key without that ending takes `none` and empties it.
	// NAME may also stand in the middle of a key.
	// Two that end in ".absolute" and ".relative" are ways to give one value.
	key string
	// preset is the default, spelt as in a file. If it is empty, the field
	// keeps its zero value.
	preset string
	// presetName names the one member that a list has until it is configured.
	presetName string
	// presetStays keeps that member when only other members are configured.
	presetStays bool
	form        form
	meaning     string
}

const (
	listSuffix     = ".NAME"
	absoluteSuffix = ".absolute"
	relativeSuffix = ".relative"
)

const maxInt32 = 1<<31 - 1

// table lists the settings, bound to the fields of d.
func table(d *draft) []setting {
	return slices.Concat(d.brokerRows(), d.Quotas.rows(), d.TCP.rows(""), d.tlsRows(), d.accessRows(), d.httpRows(), d.serviceRows(), d.MQTT.rows(), d.STOMP.rows(), d.clusterRows(), d.logRows())
}

func (d *draft) brokerRows() []setting {
	const centuryMillis = 100 * 365 * 24 * 3600 * 1000
	return []setting{
		{key: "listeners.tcp.NAME", presetName: "default", preset: "5672", form: tcpListener(&d.Listeners, false),
			meaning: "Where to accept AMQP. A port alone means every interface; port 0 picks a free port."},
		{key: "listeners.tcp", form: none(),
			meaning: "Opens no TCP listener."},
		{key: "listeners.unix.NAME", form: unixListener(&d.Listeners, "unix"),
			meaning: "A Unix socket on which to accept AMQP."},
		{key: "listeners.shm.NAME", form: unixListener(&d.Listeners, "shm"),
			meaning: "A Unix socket on which to offer AMQP through [shared memory](shared-memory.md)."},
		{key: "proxy_protocol", preset: "false", form: boolean(&d.ProxyProtocol),
			meaning: "Whether each AMQP connection, unless through shared memory, must start with a PROXY header."},
		{key: "connection_max", preset: "infinity", form: integer(&d.ConnectionMax, 1, maxInt32).orZero("infinity"),
			meaning: "The most connections, of all protocols together."},
		{key: "ranch_connection_max", preset: "infinity", form: integer(&d.MostSockets, 1, maxInt32).orZero("infinity"),
			meaning: "The most sockets of AMQP, logged in or not. Further ones are closed at once."},

		{key: "prevent_startup_if_node_was_reset", preset: "false", form: boolean(&d.RefusesReset),
			meaning: "Whether a node marks its data directory, and refuses to start in a marked one that has lost its metadata, as by `reset`."},

		{key: "tuning.cores", preset: "auto", form: integer(&d.Cores, 1, maxLoops).orZero("auto"),
			meaning: "The number of loops."},
		{key: "tuning.pin", preset: "auto", form: word(&d.Pin, "auto", "true", "false"),
			meaning: "Whether each loop's thread is bound to its CPU."},
		{key: "tuning.spin", preset: "auto", form: word(&d.Spin, "auto", "always", "never"),
			meaning: "Whether a loop without work keeps polling. With `auto`, a pinned loop does so for up to 100 µs while work comes that often."},
		{key: "tuning.handoff", preset: "true", form: boolean(&d.Handoff),
			meaning: "Whether a busy connection moves to the loop of its queues, if that loop has room."},
		{key: "tuning.steering", preset: "auto", form: word(&d.Steering, "auto", "ebpf", "cbpf", "hash"),
			meaning: "How the kernel picks the loop for a new TCP connection."},

		{key: "frame_max", preset: "131072", form: byteSize(&d.FrameMax, 4096, 1<<20),
			meaning: "The largest frame that a client may negotiate."},
		{key: "channel_max", preset: "2047", form: integer(&d.ChannelMax, 0, 65535),
			meaning: "The most channels on a connection; 0 means 65535."},
		{key: "session_max_per_connection", preset: "64", form: integer(&d.SessionMax, 1, 1<<16),
			meaning: "The most sessions on a connection of AMQP 1.0."},
		{key: "link_max_per_session", preset: "256", form: integer(&d.LinkMax, 1, maxInt32),
			meaning: "The most links in one of those."},
		{key: "heartbeat", preset: "60", form: duration(&d.Heartbeat, time.Second, "seconds", 0, 65535),
			meaning: "The heartbeat timeout proposed to clients; 0 proposes none. The client's answer is final."},
		{key: "handshake_timeout", preset: "10000", form: duration(&d.HandshakeTimeout, time.Millisecond, "milliseconds", 1, maxInt32),
			meaning: "How long a new connection may take to open."},
		{key: "max_message_size", preset: "16777216", form: byteSize(&d.MaxMessageSize, 1, 512<<20),
			meaning: "The largest message body."},
		{key: "consumer_max_per_channel", preset: "infinity", form: integer(&d.ConsumerMaxPerChannel, 1, maxInt32).orZero("infinity"),
			meaning: "The most consumers on a channel."},
		{key: "consumer_timeout", preset: "1800000", form: duration(&d.ConsumerTimeout, time.Millisecond, "milliseconds", 1, centuryMillis),
			meaning: "How long a consumer may hold a delivery without settling it."},

		{key: "store.sync", preset: "true", form: boolean(&d.StoreSync),
			meaning: "Whether a confirm for a persistent message waits for `fdatasync`. If not, a power cut can lose confirmed messages."},
		{key: "store.memory_budget", preset: "auto", form: information(&d.MemoryBudget, 0).orZero("auto"),
			meaning: "The bytes of messages kept in memory before queues page to disk; 0 means `auto`."},
		{key: "vm_memory_high_watermark.relative", preset: "0.6", form: ratio(&d.MemoryWatermark.Relative, 1),
			meaning: "The share of the total memory above which publishers are blocked; 0 blocks them all."},
		{key: "vm_memory_high_watermark.absolute", form: information(&d.MemoryWatermark.Absolute, 0),
			meaning: "The same, in bytes."},
		{key: "disk_free_limit.absolute", preset: "50MB", form: information(&d.DiskFreeLimit.Absolute, 0),
			meaning: "The free space in the data directory below which publishers are blocked."},
		{key: "disk_free_limit.relative", form: ratio(&d.DiskFreeLimit.Relative, 1000),
			meaning: "The same, as a multiple of the total memory."},
		{key: "total_memory_available_override_value", form: information(&d.TotalMemory, 1),
			meaning: "The total memory, in place of what the host and the cgroup say."},

		{key: "default_queue_type", preset: "classic", form: word(&d.DefaultQueueType, "classic", "quorum", "stream").
			orAlias("rabbit_classic_queue", "classic").orAlias("rabbit_quorum_queue", "quorum").orAlias("rabbit_stream_queue", "stream"),
			meaning: "The type of a queue for which neither the client nor the virtual host names one."},
		{key: "node_name", preset: "rabbit", form: nodeName(&d.NodeName),
			meaning: "The node's name. Without `@host`, the host's short name is added."},
		{key: "node.name", form: nodeName(&d.NodeName), meaning: "The same. A member of a cluster keeps the name that it joined with."},
		{key: "cluster_name", form: shortString(&d.ClusterName),
			meaning: "The name that clients are told; by default, the node's."},
		{key: "load_definitions", form: paths(&d.Definitions),
			meaning: "A definitions file, or a directory of them, to import at start-up."},
		{key: "management.load_definitions", form: paths(&d.Definitions), meaning: "The same."},
		{key: "definitions.local.path", form: paths(&d.Definitions), meaning: "The same."},
		{key: "definitions.import_backend", form: word(new(string), "local_filesystem").orModule("rabbit_definitions_import_").orAlias("local", "local_filesystem"),
			meaning: "Where definitions come from."},
		{key: "enabled_plugins.NAME", form: membership(&d.Plugins),
			meaning: "Whether the plugin NAME is enabled, as in the `enabled_plugins` file."},
		{key: "shovel.static.NAME", form: d.staticShovel(),
			meaning: "A static shovel from `advanced.config`. See [shovels](shovels.md#static-shovels)."},
		{key: "shovel.topology.predeclared", preset: "false", form: boolean(&d.ShovelsPredeclared),
			meaning: "Whether a shovel waits for its queues, unless it says otherwise, in place of declaring them."},
	}
}

func (o *TCPOptions) rows(prefix string) []setting {
	return []setting{
		{key: prefix + "tcp_listen_options.backlog", preset: "0", form: integer(&o.Backlog, 0, maxInt32),
			meaning: "How many connections may wait for each loop to accept them; 0 means `net.core.somaxconn`."},
		{key: prefix + "tcp_listen_options.sndbuf", preset: "0", form: byteSize(&o.SendBuffer, 0, 1<<30),
			meaning: "Each connection's `SO_SNDBUF`; 0 lets the kernel size it."},
		{key: prefix + "tcp_listen_options.recbuf", preset: "0", form: byteSize(&o.ReceiveBuffer, 0, 1<<30),
			meaning: "Each connection's `SO_RCVBUF`; 0 lets the kernel size it."},
		{key: prefix + "tcp_listen_options.nodelay", preset: "true", form: boolean(&o.NoDelay),
			meaning: "Each connection's `TCP_NODELAY`."},
		{key: prefix + "tcp_listen_options.keepalive", preset: "false", form: boolean(&o.KeepAlive),
			meaning: "Each connection's `SO_KEEPALIVE`."},
		{key: prefix + "tcp_listen_options.send_timeout", preset: "infinity", form: duration(&o.SendTimeout, time.Millisecond, "milliseconds", 1, maxInt32).orZero("infinity"),
			meaning: "How long a client may take none of its output before it is closed: `TCP_USER_TIMEOUT`."},
	}
}
