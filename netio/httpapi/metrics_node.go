package httpapi

import (
	"strconv"
	"strings"
	"time"
)

// metricFamilies are RabbitMQ's. A query may name any, although nothing is measured for some.
var metricFamilies = strings.Fields(`
	connection_churn_metrics node_coarse_metrics node_metrics node_persister_metrics auth_attempt_metrics auth_attempt_detailed_metrics
	queue_coarse_metrics queue_consumer_count queue_metrics queue_delivery_metrics queue_exchange_metrics exchange_metrics
	channel_metrics channel_exchange_metrics channel_process_metrics channel_queue_metrics channel_queue_exchange_metrics
	connection_coarse_metrics connection_metrics stream_consumer_metrics ra_metrics vhost_status exchange_bindings exchange_names`)

type nodeFigures struct {
	totals
	opened, closed                         uint64
	channelsOpened                         uint64
	declared, created, deleted             uint64 // queues
	memory, watermark, diskFree, diskLimit int64
	descriptors, descriptorLimit           int
	memoryAlarm, diskAlarm                 bool
	uptime                                 time.Duration
}

func (s *scrape) node() *nodeFigures {
	n := &nodeFigures{totals: s.total(), opened: s.Opened, closed: s.Opened - uint64(len(s.Connections)), uptime: time.Since(s.started)}
	queues := &s.Engine.State.Churn
	n.channelsOpened, n.declared, n.created, n.deleted = s.ChannelsOpened, queues.Declared.Load(), queues.Created.Load(), queues.Deleted.Load()
	n.memory, n.watermark = s.Engine.Memory()
	n.diskFree, n.diskLimit = s.Host.Disk()
	n.descriptors, n.descriptorLimit = descriptors()
	n.memoryAlarm, n.diskAlarm = s.alarms()
	return n
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

var nodeMetrics = &metricTable[*nodeFigures]{
	key: func(*nodeFigures) any { return nil },
	metrics: []metric[*nodeFigures]{
		{"rabbitmq_connections", "", "Connections that are open.",
			func(n *nodeFigures) float64 { return float64(n.connections) }},
		{"rabbitmq_channels", "", "Channels that are open.",
			func(n *nodeFigures) float64 { return float64(n.channels) }},
		{"rabbitmq_consumers", "", "Consumers.",
			func(n *nodeFigures) float64 { return float64(n.consumers) }},
		{"rabbitmq_queues", "", "Queues.",
			func(n *nodeFigures) float64 { return float64(n.queues) }},
		{"rabbitmq_connections_opened_total", "connection_churn_metrics", "Connections that have opened.",
			func(n *nodeFigures) float64 { return float64(n.opened) }},
		{"rabbitmq_connections_closed_total", "connection_churn_metrics", "Connections that have closed.",
			func(n *nodeFigures) float64 { return float64(n.closed) }},
		{"rabbitmq_channels_opened_total", "connection_churn_metrics", "Channels that have opened.",
			func(n *nodeFigures) float64 { return float64(n.channelsOpened) }},
		{"rabbitmq_channels_closed_total", "connection_churn_metrics", "Channels that have closed.",
			func(n *nodeFigures) float64 { return float64(n.channelsOpened) - float64(n.channels) }},
		{"rabbitmq_queues_declared_total", "connection_churn_metrics", "Declarations of queues, new or not.",
			func(n *nodeFigures) float64 { return float64(n.declared) }},
		{"rabbitmq_queues_created_total", "connection_churn_metrics", "Queues that have been made.",
			func(n *nodeFigures) float64 { return float64(n.created) }},
		{"rabbitmq_queues_deleted_total", "connection_churn_metrics", "Queues that have been deleted.",
			func(n *nodeFigures) float64 { return float64(n.deleted) }},
		{"rabbitmq_process_open_fds", "node_coarse_metrics", "File descriptors that are open.",
			func(n *nodeFigures) float64 { return float64(n.descriptors) }},
		{"rabbitmq_process_max_fds", "node_metrics", "File descriptors that may be open.",
			func(n *nodeFigures) float64 { return float64(n.descriptorLimit) }},
		{"rabbitmq_process_resident_memory_bytes", "node_coarse_metrics", "Memory that counts against the watermark.",
			func(n *nodeFigures) float64 { return float64(n.memory) }},
		{"rabbitmq_resident_memory_limit_bytes", "node_metrics", "The memory watermark.",
			func(n *nodeFigures) float64 { return float64(n.watermark) }},
		{"rabbitmq_disk_space_available_bytes", "node_coarse_metrics", "Free space for the data directory.",
			func(n *nodeFigures) float64 { return float64(n.diskFree) }},
		{"rabbitmq_disk_space_available_limit_bytes", "node_metrics", "Free space below which publishers are blocked.",
			func(n *nodeFigures) float64 { return float64(n.diskLimit) }},
		{"rabbitmq_erlang_uptime_seconds", "node_metrics", "Time since the broker started.",
			func(n *nodeFigures) float64 { return n.uptime.Seconds() }},
		{"rabbitmq_alarms_memory_used_watermark", "", "1 while memory blocks publishers.",
			func(n *nodeFigures) float64 { return oneIf(n.memoryAlarm) }},
		{"rabbitmq_alarms_free_disk_space_watermark", "", "1 while the disk blocks publishers.",
			func(n *nodeFigures) float64 { return oneIf(n.diskAlarm) }},
	},
}

type numberedCore struct {
	number int
	*coreInfo
}

func (s *scrape) numberedCores() (all []numberedCore) {
	for i := range s.cores {
		all = append(all, numberedCore{i, &s.cores[i]})
	}
	return all
}

var coreMetrics = &metricTable[numberedCore]{
	labels: []string{"core"}, values: func(c numberedCore) []string { return []string{strconv.Itoa(c.number)} },
	key: func(c numberedCore) any { return c.number },
	metrics: []metric[numberedCore]{
		{"lepus_core_cpu_seconds_total", "", "CPU time of the core's thread.",
			func(c numberedCore) float64 { return c.cpuTime.Seconds() }},
		{"lepus_core_connections", "", "Connections on the core.",
			func(c numberedCore) float64 { return float64(c.connections) }},
		{"lepus_core_channels", "", "Channels on the core.",
			func(c numberedCore) float64 { return float64(c.channels) }},
		{"lepus_core_queues", "", "Queues on the core.",
			func(c numberedCore) float64 { return float64(c.queues) }},
		{"lepus_core_messages", "", "Messages in the core's queues.",
			func(c numberedCore) float64 { return float64(c.ready + c.unacknowledged) }},
		{"lepus_core_message_bytes", "", "Memory of the messages that the core has received, wherever they are.",
			func(c numberedCore) float64 { return float64(c.messageBytes) }},
		{"lepus_core_messages_received_total", "", "Messages from the core's publishers.",
			func(c numberedCore) float64 { return float64(c.throughput.Received) }},
		{"lepus_core_messages_delivered_total", "", "Messages handed to the core's clients.",
			func(c numberedCore) float64 { return float64(c.throughput.Delivered) }},
	},
}
