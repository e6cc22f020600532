package migrate

import (
	"cmp"
	"context"
	"encoding/json"
	"net/url"
	"slices"
	"time"

	"github.com/lepusmq/lepus/netio/cli"
)

// A survey is what the management API says of a broker. RabbitMQ's figures are up to five seconds old.
type survey struct {
	overview struct {
		Product   string `json:"product_name"`
		Version   string `json:"rabbitmq_version"`
		Cluster   string `json:"cluster_name"`
		Node      string
		Largest   int `json:"max_message_size"` // only lepus says
		Listeners []struct {
			Node, Protocol string
			IP             string `json:"ip_address"`
			Port           int
		}
	}
	nodes   []node
	queues  []*queue
	clients []client
}

type node struct {
	Name        string
	Running     bool
	Process     string `json:"os_pid"`
	Uptime      int64
	Partitions  []string
	Plugins     []string `json:"enabled_plugins"`
	MemoryAlarm bool     `json:"mem_alarm"`
	DiskAlarm   bool     `json:"disk_free_alarm"`
	DiskFree    figure   `json:"disk_free"`
	DiskLimit   figure   `json:"disk_free_limit"`
}

type client struct {
	VHost, User, Protocol string
	Properties            settings `json:"client_properties"`
}

// A figure is a number that RabbitMQ may leave out, or give as a word.
type figure struct {
	value int64
	known bool
}

// UnmarshalJSON implements [json.Unmarshaler].
func (f *figure) UnmarshalJSON(text []byte) error {
	f.known = string(text) != "null" && json.Unmarshal(text, &f.value) == nil
	return nil
}

// settings are an object, which RabbitMQ 3 may write as [] when it is empty.
type settings cli.Object

// UnmarshalJSON implements [json.Unmarshaler].
func (s *settings) UnmarshalJSON(text []byte) error {
	if text[0] != '{' {
		return nil
	}
	return cli.ParseJSON(text, (*cli.Object)(s))
}

func (s settings) text(key string) string { text, _ := s[key].(string); return text }

func (b *broker) isLepus() bool { return b.overview.Product == "lepus" }

// product is what the report calls the broker.
func (b *broker) product() string {
	if b.isLepus() {
		return "lepus"
	}
	return "RabbitMQ " + b.overview.Version
}

func (b *broker) list(ctx context.Context, path, columns string, into any) error {
	return b.call(ctx, cli.Request{Route: "GET " + path, Query: url.Values{"columns": {columns}}}, into)
}

func (b *broker) look(ctx context.Context) error {
	if err := b.call(ctx, cli.Request{Route: "GET /overview"}, &b.overview); err != nil {
		return err
	}
	if err := b.listNodes(ctx); err != nil {
		return err
	}
	if err := b.listClients(ctx); err != nil {
		return err
	}
	return b.listQueues(ctx)
}

func (b *broker) listNodes(ctx context.Context) error {
	b.nodes = nil
	return b.call(ctx, cli.Request{Route: "GET /nodes"}, &b.nodes)
}

func (b *broker) listClients(ctx context.Context) error {
	b.clients = nil
	return b.list(ctx, "/connections", "vhost,user,protocol,client_properties.product,client_properties.connection_name", &b.clients)
}

func (b *broker) listQueues(ctx context.Context) error {
	b.queues = nil
	err := b.list(ctx, "/queues", "vhost,name,type,durable,exclusive,auto_delete,arguments,effective_policy_definition,"+
		"consumers,messages_ready,messages_unacknowledged,message_bytes_ready", &b.queues)
	slices.SortFunc(b.queues, func(p, q *queue) int { return cmp.Or(cmp.Compare(p.VHost, q.VHost), cmp.Compare(p.Name, q.Name)) })
	return err
}

// alarmed returns the nodes that block publishers.
func (s *survey) alarmed() (names []string) {
	for _, n := range s.nodes {
		if n.MemoryAlarm || n.DiskAlarm {
			names = append(names, n.Name)
		}
	}
	return names
}

// sharesNodeWith cannot go by names alone, since lepus takes those of RabbitMQ.
func (s *survey) sharesNodeWith(other *survey) bool {
	return s.overview.Product == other.overview.Product && slices.ContainsFunc(s.nodes, func(n node) bool {
		return slices.ContainsFunc(other.nodes, func(o node) bool {
			isOther := n.Process != o.Process || (time.Duration(n.Uptime-o.Uptime)*time.Millisecond).Abs() > time.Minute
			return n.Name == o.Name && (!isOther || n.Process == "" || o.Process == "") // RabbitMQ may have no figures yet
		})
	})
}
