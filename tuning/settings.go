// Package tuning holds the broker's settings and fits the broker to its host:
// how many loops run, on which CPUs, whether they are pinned, and how much
// memory they may use.
//
// One table defines every setting. Parsing, defaults and the reference in
// docs/configuration.md all come from it. Everything here is safe to call
// from any goroutine.
package tuning

import (
	"log/slog"
	"time"
)

// Listener is an address on which the broker accepts AMQP connections.
type Listener struct {
	Network string // "tcp" or "unix"
	Address string // host:port, where an empty host means every interface, or a path
}

// Settings is a complete and valid configuration, as Parse returns it.
type Settings struct {
	Listeners []Listener // at least one

	Cores    int    // 0 leaves the number to PlanCores
	Pin      string // "auto", "true" or "false"
	Steering string // "auto", "ebpf", "cbpf" or "hash"

	FrameMax              int           // bytes
	ChannelMax            int           // 0 means no limit but the protocol's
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

	DefaultUser   string
	DefaultPass   string
	DefaultVHost  string
	LoopbackUsers []string

	LogLevel    slog.Level
	LogLevelSet bool // whether LogLevel was asked for, and is not just the default

	TCP struct {
		Backlog, SendBuffer, ReceiveBuffer int // 0 leaves the choice to the kernel
		NoDelay, KeepAlive                 bool
	}
}

// setting is one row of the table.
type setting struct {
	// key is lower case. One that ends in ".NAME" is a list, with a member for
	// each name; the same key without that ending takes `none` and empties it.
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
	logLevelKey    = "log.console.level"
)

// table lists the settings, bound to the fields of s.
func table(s *Settings) []setting {
	const maxInt32, centuryMillis = 1<<31 - 1, 100 * 365 * 24 * 3600 * 1000
	return []setting{
		{key: "listeners.tcp.NAME", presetName: "default", preset: "5672", form: tcpListener(&s.Listeners),
			meaning: "Where to accept AMQP. A port alone means every interface; port 0 picks a free port."},
		{key: "listeners.tcp", form: none(),
			meaning: "Opens no TCP listener."},
		{key: "listeners.unix.NAME", form: unixListener(&s.Listeners),
			meaning: "A Unix socket on which to accept AMQP."},

		{key: "tuning.cores", preset: "auto", form: integer(&s.Cores, 1, MaxLoops).orZero("auto"),
			meaning: "The number of loops."},
		{key: "tuning.pin", preset: "auto", form: word(&s.Pin, "auto", "true", "false"),
			meaning: "Whether each loop's thread is bound to its CPU."},
		{key: "tuning.steering", preset: "auto", form: word(&s.Steering, "auto", "ebpf", "cbpf", "hash"),
			meaning: "How the kernel picks the loop for a new TCP connection."},

		{key: "frame_max", preset: "131072", form: byteSize(&s.FrameMax, 4096, 1<<20),
			meaning: "The largest frame that a client may negotiate."},
		{key: "channel_max", preset: "2047", form: integer(&s.ChannelMax, 0, 65535),
			meaning: "The most channels on a connection; 0 means 65535."},
		{key: "heartbeat", preset: "60", form: duration(&s.Heartbeat, time.Second, "seconds", 0, 65535),
			meaning: "The heartbeat timeout proposed to clients; 0 proposes none. The client's answer is final."},
		{key: "handshake_timeout", preset: "10000", form: duration(&s.HandshakeTimeout, time.Millisecond, "milliseconds", 1, maxInt32),
			meaning: "How long a new connection may take to open."},
		{key: "max_message_size", preset: "16777216", form: byteSize(&s.MaxMessageSize, 1, 512<<20),
			meaning: "The largest message body."},
		{key: "consumer_max_per_channel", preset: "infinity", form: integer(&s.ConsumerMaxPerChannel, 1, maxInt32).orZero("infinity"),
			meaning: "The most consumers on a channel."},
		{key: "consumer_timeout", preset: "1800000", form: duration(&s.ConsumerTimeout, time.Millisecond, "milliseconds", 1, centuryMillis),
			meaning: "How long a consumer may hold a delivery without settling it."},

		{key: "store.sync", preset: "true", form: boolean(&s.StoreSync),
			meaning: "Whether a confirm for a persistent message waits for `fdatasync`. If not, a power cut can lose confirmed messages."},
		{key: "store.memory_budget", preset: "auto", form: information(&s.MemoryBudget, 0).orZero("auto"),
			meaning: "The bytes of messages kept in memory before queues page to disk; 0 means `auto`."},
		{key: "vm_memory_high_watermark.relative", preset: "0.6", form: ratio(&s.MemoryWatermark.Relative, 1),
			meaning: "The share of the total memory above which publishers are blocked; 0 blocks them all."},
		{key: "vm_memory_high_watermark.absolute", form: information(&s.MemoryWatermark.Absolute, 0),
			meaning: "The same, in bytes."},
		{key: "disk_free_limit.absolute", preset: "50MB", form: information(&s.DiskFreeLimit.Absolute, 0),
			meaning: "The free space in the data directory below which publishers are blocked."},
		{key: "disk_free_limit.relative", form: ratio(&s.DiskFreeLimit.Relative, 1000),
			meaning: "The same, as a multiple of the total memory."},
		{key: "total_memory_available_override_value", form: information(&s.TotalMemory, 1),
			meaning: "The total memory, in place of what the host and the cgroup say."},

		{key: "default_user", preset: "guest", form: shortString(&s.DefaultUser),
			meaning: "The user that the broker starts with."},
		{key: "default_pass", preset: "guest", form: password(&s.DefaultPass),
			meaning: "That user's password."},
		{key: "default_vhost", preset: "/", form: shortString(&s.DefaultVHost),
			meaning: "The virtual host that the broker starts with."},
		{key: "loopback_users.NAME", presetName: "guest", preset: "true", presetStays: true, form: membership(&s.LoopbackUsers),
			meaning: "Whether the user NAME may log in only from this host."},
		{key: "loopback_users", form: none(),
			meaning: "Lets every user log in from anywhere."},

		{key: logLevelKey, preset: "info", form: logLevel(&s.LogLevel),
			meaning: "The least severe messages to log."},

		{key: "tcp_listen_options.backlog", preset: "0", form: integer(&s.TCP.Backlog, 0, maxInt32),
			meaning: "How many connections may wait for each loop to accept them; 0 means `net.core.somaxconn`."},
		{key: "tcp_listen_options.sndbuf", preset: "0", form: byteSize(&s.TCP.SendBuffer, 0, 1<<30),
			meaning: "Each connection's `SO_SNDBUF`; 0 lets the kernel size it."},
		{key: "tcp_listen_options.recbuf", preset: "0", form: byteSize(&s.TCP.ReceiveBuffer, 0, 1<<30),
			meaning: "Each connection's `SO_RCVBUF`; 0 lets the kernel size it."},
		{key: "tcp_listen_options.nodelay", preset: "true", form: boolean(&s.TCP.NoDelay),
			meaning: "Each connection's `TCP_NODELAY`."},
		{key: "tcp_listen_options.keepalive", preset: "false", form: boolean(&s.TCP.KeepAlive),
			meaning: "Each connection's `SO_KEEPALIVE`."},
	}
}
