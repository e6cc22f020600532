package ctl

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/cli"
)

var versionVerb = verb{
	name: "version", needs: needsNoNode,
	help: "Print the version of RabbitMQ that this tool stands in for.",
	run: func(c *call) error {
		c.answerWith(meta.RabbitMQVersion, cli.Object{"version": meta.RabbitMQVersion})
		return nil
	},
}

var statusVerbs = []verb{{
	name: "status", flags: "unit",
	help:   "Show the node's versions, alarms, memory, disk space, totals and listeners.",
	banner: "Status of node {node} ...",
	run:    status,
}, {
	name:   "cluster_status",
	help:   "Show the nodes, with their alarms and listeners.",
	banner: "Cluster status of node {node} ...",
	run:    clusterStatus,
}, versionVerb, {
	name:   "server_version",
	help:   "Print the version of RabbitMQ that the broker stands in for.",
	banner: "Asking node {node} for its RabbitMQ version...",
	run:    func(c *call) error { return c.say(c.overview.Version) },
}, {
	name:   "listeners",
	help:   "List the node's listeners.",
	banner: "Asking node {node} to report its protocol listeners ...",
	run: func(c *call) error {
		listeners := c.overview.listenersOf(c.get("node"))
		text := cmp.Or(strings.Join(each(listeners, listener.String), "\n"), c.expand("Node {node} reported no enabled listeners."))
		c.answer(text, cli.Object{"listeners": each(listeners, listener.object)})
		return nil
	},
}, {
	name:   "alarms",
	help:   "List the resource alarms.",
	banner: "Asking node {node} to report any known resource alarms ...",
	run: func(c *call) error {
		alarms, err := c.alarms("")
		if err == nil {
			text := cmp.Or(strings.Join(each(alarms, alarm.String), "\n"), c.expand("Node {node} reported no alarms, local or clusterwide"))
			c.answer(text, cli.Object{"alarms": alarms})
		}
		return err
	},
}}

type overview struct {
	Node           string
	ClusterName    string `json:"cluster_name"`
	AppStopped     bool   `json:"app_stopped"`
	Version        string `json:"rabbitmq_version"`
	Product        string `json:"product_name"`
	ProductVersion string `json:"product_version"`
	Listeners      []listener
	Totals         struct{ Connections, Queues int } `json:"object_totals"`
}

func (o *overview) listenersOf(node string) []listener {
	return slices.DeleteFunc(slices.Clone(o.Listeners), func(l listener) bool { return l.Node != node })
}

type listener struct {
	Node, Protocol string
	Address        string `json:"ip_address"`
	Port           int
}

var purposes = map[string]string{
	"amqp": "AMQP 0-9-1 and AMQP 1.0", "amqp/ssl": "AMQP 0-9-1 and AMQP 1.0 over TLS",
	"mqtt": "MQTT", "mqtt/ssl": "MQTT over TLS", "stomp": "STOMP", "stomp/ssl": "STOMP over TLS",
	"http/web-mqtt": "MQTT over WebSockets", "https/web-mqtt": "MQTT over WebSockets and TLS (HTTPS)",
	"http/web-stomp": "STOMP over WebSockets", "https/web-stomp": "STOMP over WebSockets and TLS (HTTPS)",
	"clustering": "inter-node communication", "http": "HTTP API", "https": "HTTP API over TLS (HTTPS)",
	"http/prometheus": "Prometheus exporter API over HTTP", "https/prometheus": "Prometheus exporter API over TLS (HTTPS)",
}

func (l listener) object() cli.Object {
	address := l.Address
	if strings.Contains(address, ":") {
		address = "[" + address + "]"
	}
	purpose := cmp.Or(purposes[l.Protocol], l.Protocol)
	return cli.Object{"node": l.Node, "protocol": l.Protocol, "interface": address, "port": l.Port, "purpose": purpose}
}

func (l listener) String() string {
	o := l.object()
	return fmt.Sprintf("Interface: %s, port: %d, protocol: %s, purpose: %s", o["interface"], l.Port, l.Protocol, o["purpose"])
}

type node struct {
	Name        string
	Running     bool
	Drained     bool        `json:"being_drained"`
	PID         json.Number `json:"os_pid"`
	UptimeMS    int64       `json:"uptime"`
	Processors  int
	DataDir     string   `json:"db_dir"`
	ConfigFiles []string `json:"config_files"`
	LogFiles    []string `json:"log_files"`
	Plugins     []string `json:"enabled_plugins"`
	Files       int      `json:"fd_used"`
	FileLimit   int      `json:"fd_total"`
	Memory      int64    `json:"mem_used"`
	MemoryLimit int64    `json:"mem_limit"`
	MemoryAlarm bool     `json:"mem_alarm"`
	Disk        int64    `json:"disk_free"`
	DiskLimit   int64    `json:"disk_free_limit"`
	DiskAlarm   bool     `json:"disk_free_alarm"`
}

func running(nodes []node) []node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n node) bool { return !n.Running })
}

type alarm struct {
	Node     string `json:"node"`
	Resource string `json:"resource"`
	Type     string `json:"type"`
}

func (a alarm) String() string {
	return map[string]string{"memory": "Memory", "disk": "Free disk space"}[a.Resource] + " alarm on node " + a.Node
}

func alarmsOf(nodes ...node) []alarm {
	alarms := []alarm{}
	for _, n := range nodes {
		if n.MemoryAlarm {
			alarms = append(alarms, alarm{n.Name, "memory", "resource_limit"})
		}
		if n.DiskAlarm {
			alarms = append(alarms, alarm{n.Name, "disk", "resource_limit"})
		}
	}
	return alarms
}

// alarms returns those of one node, or of all if name is empty.
func (c *call) alarms(name string) ([]alarm, error) {
	var nodes []node
	err := c.fetch("GET /nodes", &nodes)
	return alarmsOf(slices.DeleteFunc(nodes, func(n node) bool { return name != "" && n.Name != name })...), err
}

// A report is the text of a status: titled paragraphs.
type report []string

func (r *report) add(title string, lines ...string) {
	*r = append(*r, title, cmp.Or(strings.Join(each(lines, cli.Printable), "\n"), "(none)"))
}

func (r report) String() string { return strings.Join(r, "\n\n") }

func bullet(text string) string { return " * " + text }

func status(c *call) error {
	unit := cmp.Or(c.get("unit"), "gb")
	scale := sizeUnits[strings.ToLower(unit)]
	if scale == 0 {
		return c.misuse("unit '" + unit + "' is not supported. Please use one of: bytes, mb, mib, gb, gib, tb, tib")
	}
	size := func(bytes int64) string {
		return strconv.FormatFloat(math.Round(float64(bytes)/float64(scale)*1e4)/1e4, 'f', -1, 64) + " " + unit
	}
	var n node
	var vhosts []struct{}
	if err := cmp.Or(c.fetch("GET /nodes/{node}", &n), c.fetch("GET /vhosts", &vhosts)); err != nil {
		return err
	}
	o, alarms, listeners := &c.overview, alarmsOf(n), c.overview.listenersOf(n.Name)

	var r report
	r.add("Runtime", "OS PID: "+n.PID.String(), "OS: Linux", fmt.Sprint("Uptime (seconds): ", n.UptimeMS/1000), fmt.Sprint("Is under maintenance?: ", n.Drained),
		"Product name: "+o.Product, "Product version: "+o.ProductVersion, "RabbitMQ version: "+o.Version, "Node name: "+n.Name)
	r.add("Plugins", append([]string{"Enabled plugins:", ""}, each(n.Plugins, bullet)...)...)
	r.add("Data directory", "Node data directory: "+n.DataDir)
	r.add("Config files", each(n.ConfigFiles, bullet)...)
	r.add("Log file(s)", each(n.LogFiles, bullet)...)
	r.add("Alarms", each(alarms, alarm.String)...)
	r.add("Memory", "Total memory used: "+size(n.Memory), "Memory high watermark computed to: "+size(n.MemoryLimit))
	r.add("File Descriptors", fmt.Sprintf("Total: %d, limit: %d", n.Files, n.FileLimit))
	r.add("Free Disk Space", "Low free disk space watermark: "+size(n.DiskLimit), "Free disk space: "+size(n.Disk))
	r.add("Totals", fmt.Sprint("Connection count: ", o.Totals.Connections), fmt.Sprint("Queue count: ", o.Totals.Queues),
		fmt.Sprint("Virtual host count: ", len(vhosts)))
	r.add("Listeners", each(listeners, listener.String)...)

	c.answerWith(r.String(), cli.Object{
		"os": "Linux", "pid": n.PID, "uptime": n.UptimeMS / 1000, "is_under_maintenance": n.Drained,
		"product_name": o.Product, "product_version": o.ProductVersion, "rabbitmq_version": o.Version,
		"active_plugins": n.Plugins, "data_directory": n.DataDir, "config_files": n.ConfigFiles, "log_files": n.LogFiles,
		"alarms": alarms, "listeners": each(listeners, listener.object),
		"memory": cli.Object{"total": cli.Object{"rss": n.Memory}}, "vm_memory_high_watermark_limit": n.MemoryLimit,
		"disk_free": n.Disk, "disk_free_limit": n.DiskLimit,
		"file_descriptors": cli.Object{"total_used": n.Files, "total_limit": n.FileLimit},
		"totals":           cli.Object{"connection_count": o.Totals.Connections, "queue_count": o.Totals.Queues, "virtual_host_count": len(vhosts)},
	})
	return nil
}

func clusterStatus(c *call) error {
	var nodes []node
	var flags []cli.Object
	if err := cmp.Or(c.fetch("GET /nodes", &nodes), c.fetch("GET /feature-flags", &flags)); err != nil {
		return err
	}
	o, up, alarms := &c.overview, running(nodes), alarmsOf(nodes...)
	name := func(n node) string { return n.Name }
	total, maintenance, cores, versions, listeners := 0, cli.Object{}, cli.Object{}, cli.Object{}, cli.Object{}
	for _, n := range up {
		total += n.Processors
		cores[n.Name] = n.Processors
		maintenance[n.Name] = either(n.Drained, "marked for maintenance", "not under maintenance")
		versions[n.Name] = cli.Object{"rabbitmq_name": o.Product, "rabbitmq_version": o.Version}
		listeners[n.Name] = each(o.listenersOf(n.Name), listener.object)
	}

	var r report
	r.add("Basics", "Cluster name: "+o.ClusterName, fmt.Sprint("Total CPU cores available cluster-wide: ", total))
	r.add("Cluster Tags")
	r.add("Disk Nodes", each(nodes, name)...)
	r.add("Running Nodes", each(up, name)...)
	r.add("Versions", each(up, func(n node) string { return n.Name + ": " + o.Product + " " + o.Version })...)
	r.add("CPU Cores", each(up, func(n node) string { return fmt.Sprintf("Node: %s, available CPU cores: %d", n.Name, n.Processors) })...)
	r.add("Maintenance status", each(up, func(n node) string { return fmt.Sprintf("Node: %s, status: %s", n.Name, maintenance[n.Name]) })...)
	r.add("Alarms", each(alarms, alarm.String)...)
	r.add("Network Partitions")
	r.add("Listeners", each(o.Listeners, func(l listener) string { return "Node: " + l.Node + ", i" + l.String()[1:] })...)
	r.add("Feature flags", each(flags, func(f cli.Object) string { return fmt.Sprintf("Flag: %v, state: %v", f["name"], f["state"]) })...)

	c.answerWith(r.String(), cli.Object{
		"cluster_name": o.ClusterName, "disk_nodes": each(nodes, name), "ram_nodes": []string{}, "cluster_tags": []string{}, "running_nodes": each(up, name),
		"versions": versions, "cpu_cores": cores, "alarms": alarms, "partitions": cli.Object{}, "listeners": listeners,
		"feature_flags": flags, "maintenance_status": maintenance,
	})
	return nil
}
