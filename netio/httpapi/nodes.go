package httpapi

import (
	"net/url"
	"os"
	"runtime"
	"runtime/metrics"
	"slices"
	"sort"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/definitions"
	"github.com/lepusmq/lepus/tuning"
)

// onNode serves a route whose path must name this node.
func onNode(serve func(*call) (any, error)) func(*call) (any, error) {
	return func(c *call) (any, error) {
		if c.arg("node") != c.Settings.NodeName {
			return nil, errNotFound
		}
		return serve(c)
	}
}

// alarms reports what on this node blocks publishers. Storage that has failed counts as a full disk.
func (s *Server) alarms() (memory, disk bool) {
	used, watermark := s.Engine.Memory()
	alarm := s.Engine.OwnAlarm()
	return alarm != "" && used >= watermark, alarm != "" && alarm != shard.LowOnMemory
}

// descriptors returns how many the process has open, and may have.
func descriptors() (used, limit int) {
	var bound unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &bound) // fails only for an unknown resource
	open, _ := os.ReadDir("/proc/self/fd")         // none are counted where /proc is not mounted
	return len(open), int(bound.Cur)
}

func logFiles(log tuning.Log) []string {
	files := []string{}
	if log.File.On {
		files = append(files, log.Path)
	}
	if log.Console.On {
		files = append(files, "<stderr>")
	}
	return files
}

func (c *call) node() (object, error) {
	census, err := c.Engine.Census()
	if err != nil {
		return nil, err
	}
	_, watermark := c.Engine.Memory()
	_, diskLimit := c.Host.Disk()
	memoryAlarm, diskAlarm := c.alarms()
	used, limit := descriptors()
	mechanisms := objectsOf(c.Settings.AuthMechanisms, func(_ object, name string) object { return enabled(name, "SASL "+name) })
	o := object{
		{"name", c.Settings.NodeName}, {"type", "disc"}, {"running", true}, {"being_drained", c.Host.IsDrained()},
		{"partitions", []string{}}, {"cluster_links", c.clusterLinks()}, {"os_pid", strconv.Itoa(os.Getpid())},
		{"uptime", time.Since(c.started).Milliseconds()}, {"processors", runtime.NumCPU()}, {"rates_mode", "basic"},
		{"rabbitmq_version", meta.RabbitMQVersion}, {"db_dir", c.DataDir}, {"total_memory", c.TotalMemory},
		{"mem_limit", watermark}, {"mem_alarm", memoryAlarm}, {"disk_free_limit", diskLimit}, {"disk_free_alarm", diskAlarm},
		{"fd_used", used}, {"fd_total", limit}, {"sockets_used", len(census.Connections)}, {"sockets_total", limit},
		{"exchange_types", exchangeTypes}, {"auth_mechanisms", mechanisms},
		{"config_files", orEmpty(c.Settings.Files)}, {"log_files", logFiles(c.Settings.Log)},
		{"enabled_plugins", c.enabledPlugins()}, {"enabled_plugins_file", c.Settings.PluginsFile},
		{"applications", []object{{{"name", "rabbit"}, {"description", "lepus"}, {"version", meta.RabbitMQVersion}}}}, {"contexts", c.contexts()},
	}
	if c.isSet("memory") {
		o = append(o, member{"memory", c.memory()})
	}
	return c.rates.show(c.rates.show(o, c.readResources(), nil), readChurn(&census), nil), nil
}

func (c *call) getNode() (any, error) {
	other := c.otherNode(c.arg("node"))
	if other == nil {
		return onNode(func(c *call) (any, error) { return c.node() })(c)
	}
	text, _ := describeNode.Call(c.Engine, other.ID, c.query) // it is shown as not running
	return showOther(other, text), nil
}

func (c *call) listNodes() (any, error) {
	node, err := c.node()
	if err != nil {
		return nil, err
	}
	nodes := append(c.otherNodes(), node)
	sort.Slice(nodes, func(i, j int) bool { return nodes[i].find("name").(string) < nodes[j].find("name").(string) })
	return c.listObjects(nodes)
}

// memory splits what counts against the watermark into Go's heap and the rest, which is mostly messages.
func (c *call) memory() object {
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(heap)
	used, _ := c.Engine.Memory()
	objects := min(used, int64(heap[0].Value.Uint64()))
	return object{{"go_heap", objects}, {"other_system", used - objects}, {"strategy", "allocated"}, {"total", object{{"allocated", used}}}}
}

func (c *call) getMemory() (any, error) {
	other := c.otherNode(c.arg("node"))
	if other == nil {
		return onNode(func(c *call) (any, error) { return object{{"memory", c.memory()}}, nil })(c)
	}
	text, err := describeNode.Call(c.Engine, other.ID, url.Values{"memory": {"true"}})
	return object{{"memory", showOther(other, text).find("memory")}}, err
}

// amount reads a number of bytes, or a share of all memory.
func (c *call) amount() (int64, error) {
	var body struct {
		Absolute *definitions.Integer
		Relative *float64
	}
	switch err := c.decode(&body); {
	case err != nil:
		return 0, err
	case body.Relative == nil && body.Absolute != nil && *body.Absolute >= 0:
		return int64(*body.Absolute), nil
	case body.Absolute == nil && body.Relative != nil && *body.Relative >= 0:
		return int64(min(*body.Relative*float64(c.TotalMemory), 1<<62)), nil
	}
	return 0, badRequest("give either relative or absolute, and not below zero")
}

func (c *call) putWatermark() (any, error) {
	bytes, err := c.amount()
	if err == nil {
		c.Engine.SetWatermark(bytes)
	}
	return noContent, err
}

func (c *call) putDiskLimit() (any, error) {
	bytes, err := c.amount()
	if err == nil {
		c.Host.SetDiskLimit(bytes)
	}
	return noContent, err
}

func (c *call) stop() (any, error) {
	c.Host.Stop()
	return noContent, nil
}

func (c *call) listCores() (any, error) {
	now, err := c.survey(c.state.VHosts(), thisNode)
	if err != nil {
		return nil, err
	}
	cores := make([]object, len(now.cores))
	for i, core := range now.cores {
		perSecond := func(name string) float64 {
			return c.rates.rate(c.rates.of(coreLoad, []any{i}), coreLoad, slices.Index(coreLoad.names, name))
		}
		cores[i] = object{
			{"core", i}, {"cpu", c.CPUs[i]}, {"connections", core.connections}, {"queues", core.queues},
			{"busy", roundedRate(min(1, perSecond("cpu_time")/float64(time.Second)))},
			{"publish_rate", roundedRate(perSecond("publish"))}, {"deliver_rate", roundedRate(perSecond("deliver_get"))},
		}
	}
	return c.listObjects(cores)
}
