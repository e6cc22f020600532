package httpapi

import (
	"slices"
	"time"

	"github.com/lepusmq/lepus/netio/bridge"
)

// A linkRun is a link from one start to the next, which is how long its counters last.
type linkRun struct {
	id      string
	started time.Time
}

func keyOfLink(s bridge.Status) any { return linkRun{s.ID, s.Started} }

var linkMetrics = &metricTable[bridge.Status]{
	labels: []string{"kind", "vhost", "name", "upstream"}, ofObjects: true, key: keyOfLink,
	values: func(s bridge.Status) []string { return []string{string(s.Kind), s.VHost, s.Name, s.Upstream} },
	metrics: []metric[bridge.Status]{
		{"lepus_link_down", "", "Links that have failed, and are not running again.",
			func(s bridge.Status) float64 { return oneIf(isDown(s)) }},
		{"lepus_link_messages_forwarded_total", "", "Messages that the link has passed to its destination.",
			func(s bridge.Status) float64 { return float64(s.Forwarded) }},
		{"lepus_link_messages_pending", "", "Messages that it has yet to acknowledge to its source.",
			func(s bridge.Status) float64 { return float64(s.Pending) }},
		{"lepus_link_failures_total", "", "Connections that failed or could not be made, and spells of refused messages.",
			func(s bridge.Status) float64 { return float64(s.Failures) }},
	},
}

func linksByStatus(name, help string) *metricTable[bridge.Status] {
	return &metricTable[bridge.Status]{
		labels: []string{"status"}, values: func(s bridge.Status) []string { return []string{statusOf(s)} }, key: keyOfLink,
		metrics: []metric[bridge.Status]{{name, "", help, func(bridge.Status) float64 { return 1 }}},
	}
}

var (
	staticShovelMetrics  = linksByStatus("rabbitmq_shovel_static", "Static shovels.")
	dynamicShovelMetrics = linksByStatus("rabbitmq_shovel_dynamic", "Dynamic shovels.")
	federationMetrics    = linksByStatus("rabbitmq_federation_links", "Links of federated exchanges and queues.")
)

// measureLinks reports those that run on this node.
func (s *scrape) measureLinks() {
	all := s.Links.Own()
	of := func(kinds ...bridge.Kind) []bridge.Status {
		return slices.DeleteFunc(slices.Clone(all), func(l bridge.Status) bool { return !slices.Contains(kinds, l.Kind) })
	}
	linkMetrics.report(s, all...)
	staticShovelMetrics.report(s, of(bridge.StaticShovel)...)
	dynamicShovelMetrics.report(s, of(bridge.DynamicShovel)...)
	federationMetrics.report(s, of(bridge.FederatedExchange, bridge.FederatedQueue)...)
}
