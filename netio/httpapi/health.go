package httpapi

import (
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/tuning"
)

var healthy = object{{"status", "ok"}}

func unhealthy(reason string, details ...member) any {
	return withStatus{http.StatusServiceUnavailable, append(object{{"status", "failed"}, {"reason", reason}}, details...)}
}

// checkCores answers only once every core has.
func (c *call) checkCores() (any, error) {
	for core := range c.Engine.Shards {
		if err := c.Engine.Do(core, func() {}); err != nil {
			return unhealthy(err.Error()), nil
		}
	}
	return healthy, nil
}

func (c *call) checkStorage() (any, error) {
	if c.Engine.Store.Failure() != nil {
		return unhealthy("storage has failed"), nil
	}
	return healthy, nil
}

func (c *call) checkAlarms() (any, error) { return c.reportAlarms(c.Engine.Neighbours()), nil }

func (c *call) checkOwnAlarms() (any, error) { return c.reportAlarms(nil), nil }

func (c *call) reportAlarms(others map[link.NodeID]string) any {
	var alarms []object
	add := func(node link.NodeID, resource string, raised bool) {
		if raised {
			alarms = append(alarms, object{{"node", c.nodeName(node)}, {"resource", resource}})
		}
	}
	memory, disk := c.alarms()
	add(c.state.Self, "memory", memory)
	add(c.state.Self, "disk", disk)
	for _, node := range slices.Sorted(maps.Keys(others)) {
		add(node, "memory", others[node] == shard.LowOnMemory)
		add(node, "disk", others[node] != shard.LowOnMemory && others[node] != "")
	}
	if alarms == nil {
		return healthy
	}
	return unhealthy("resource alarm(s) in effect", member{"alarms", alarms})
}

func (c *call) checkConnectionLimit() (any, error) {
	census, err := c.Engine.Census()
	if err != nil {
		return unhealthy(err.Error()), nil
	}
	if limit := c.Settings.ConnectionMax; limit > 0 && len(census.Connections) >= limit {
		return unhealthy("node connection limit is reached", member{"limit", limit}, member{"connections", len(census.Connections)}), nil
	}
	return healthy, nil
}

var daysIn = map[string]int{"days": 1, "weeks": 7, "months": 30, "years": 365}

func (c *call) checkCertificates() (any, error) {
	within, err := strconv.ParseUint(c.arg("within"), 10, 16)
	days := daysIn[strings.ToLower(c.arg("unit"))]
	switch {
	case err != nil:
		return nil, badRequest("not_integer")
	case days == 0:
		return nil, badRequest("Time unit not recognised. Supported units: days, weeks, months, years.")
	}
	var expiring []object
	for _, certificate := range c.Host.Certificates() {
		if certificate.NotAfter.Before(time.Now().AddDate(0, 0, int(within)*days)) {
			expiring = append(expiring, object{
				{"node", c.Settings.NodeName}, {"subject", certificate.Subject.String()}, {"certificate_expires_on", certificate.NotAfter.Format(time.RFC3339)},
			})
		}
	}
	if expiring != nil {
		return unhealthy("Certificates expiring", member{"expired", expiring}), nil
	}
	return healthy, nil
}

func (c *call) checkPort() (any, error) {
	wanted, err := strconv.Atoi(c.arg("port"))
	if err != nil {
		return nil, badRequest("Invalid port")
	}
	ports := []int{}
	for _, l := range c.Host.Listeners() {
		if _, port := hostAndPort(l.Addr); port != 0 {
			ports = append(ports, port)
		}
	}
	if !slices.Contains(ports, wanted) {
		return unhealthy("No active listener", member{"missing", wanted}, member{"ports", ports}), nil
	}
	return object{{"status", "ok"}, {"port", wanted}}, nil
}

func (c *call) checkProtocols() (any, error) {
	var served, missing []string
	for _, l := range c.Host.Listeners() {
		served = append(served, l.Protocol)
	}
	slices.Sort(served)
	served = slices.Compact(served)
	for wanted := range strings.SplitSeq(strings.ToLower(c.arg("protocols")), ",") {
		if !slices.Contains(served, tuning.UsualListenerName(wanted)) {
			missing = append(missing, wanted)
		}
	}
	if missing != nil {
		return unhealthy("No active listener", member{"missing", missing}, member{"protocols", served}), nil
	}
	return object{{"status", "ok"}, {"protocols", served}}, nil
}
