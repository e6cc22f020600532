package httpapi

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/lepusmq/lepus/engine/meta"
)

// A view is one of RabbitMQ's endpoints for metrics, by its name there.
type view string

const (
	aggregated view = "aggregated"
	perObject  view = "per-object"
	// detailed has only the families, and virtual hosts, that its query names.
	detailed view = "detailed"
)

// scrapes is what outlasts one of them.
type scrapes struct {
	mu      sync.Mutex // held from a survey until it is in the ledgers, which need them in order
	ledgers map[any]*ledger
}

// Metrics returns the handler for the Prometheus listeners, which need no login.
func (s *Server) Metrics() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		rest, within := strings.CutPrefix(r.URL.Path+"/", strings.TrimSuffix(s.Settings.Prometheus.Path, "/")+"/")
		switch serve := s.viewHandler(view(strings.TrimRight(rest, "/")), s.publicRooms); {
		case !within || serve == nil:
			http.NotFound(w, r)
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			w.Header().Set("Allow", "GET, HEAD")
			w.WriteHeader(http.StatusMethodNotAllowed)
		default:
			serve(w, r)
		}
	})
}

func (c *call) metrics() (any, error) {
	if serve := c.viewHandler(view(c.arg("view")), c.rooms); serve != nil {
		return serve, nil
	}
	return nil, errNotFound
}

// viewHandler returns nil if there is no such view. The empty one is that of the settings.
func (s *Server) viewHandler(v view, rooms *rooms) http.HandlerFunc {
	if v == "" && s.Settings.Prometheus.PerObject {
		v = perObject
	}
	if v = cmp.Or(v, aggregated); v != aggregated && v != perObject && v != detailed {
		return nil
	}
	return func(w http.ResponseWriter, r *http.Request) {
		leave, err := rooms.enterScrape(r.Context(), v, s.Engine.OverheadBytes())
		if renewDeadline(w, r); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		defer leave()
		one, vhosts := &scrape{Server: s, view: v}, s.Engine.State.VHosts
		if query := r.URL.Query(); v == detailed {
			one.families = query["family"]
			if i := slices.IndexFunc(one.families, func(name string) bool { return !slices.Contains(metricFamilies, name) }); i >= 0 {
				http.Error(w, "Unknown metric family: "+one.families[i], http.StatusBadRequest)
				return
			}
			if names := query["vhost"]; names != nil {
				vhosts = func() []*meta.VHost {
					return slices.DeleteFunc(s.Engine.State.VHosts(), func(v *meta.VHost) bool { return !slices.Contains(names, v.Name) })
				}
			}
		}
		registry := prometheus.NewRegistry()
		if err := cmp.Or(one.measure(vhosts), registry.Register(one)); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	}
}

// A scrape is the metrics of one request.
type scrape struct {
	*Server
	*survey
	view     view
	families []string
	found    []prometheus.Metric
}

// Describe implements [prometheus.Collector], and promises nothing.
func (*scrape) Describe(chan<- *prometheus.Desc) {}

// Collect implements [prometheus.Collector].
func (s *scrape) Collect(out chan<- prometheus.Metric) {
	for _, m := range s.found {
		out <- m
	}
}

func (s *scrape) measure(scope func() []*meta.VHost) (err error) {
	s.scrapes.mu.Lock()
	defer s.scrapes.mu.Unlock()
	vhosts := scope()
	if s.survey, err = s.Server.survey(vhosts, thisNode); err != nil {
		return err
	}
	var exchanges []*meta.Exchange
	for _, v := range vhosts {
		exchanges = append(exchanges, v.Exchanges()...)
	}
	connections := slices.DeleteFunc(connectionsOf(&s.Census), func(c connection) bool { return s.vhosts[c.VHost] == nil })
	channels, flows := channelsOf(connections), s.flows(vhosts)

	s.identify()
	nodeMetrics.report(s, s.node())
	queueMetrics.report(s, s.queues...)
	if s.Engine.State.Clustered() {
		replicaMetrics.report(s, s.queues...)
	}
	exchangeMetrics.report(s, exchanges...)
	connectionMetrics.report(s, connections...)
	channelMetrics.report(s, channels...)
	if s.view == aggregated {
		allChannelMetrics.report(s, flows...)
	} else {
		openChannelMetrics.report(s, channels...)
		queueInfoMetrics.report(s, s.queues...)
	}
	if s.view == detailed {
		vhostMetrics.report(s, vhosts...)
		exchangeInfoMetrics(s.Engine.State).report(s, exchanges...)
		return nil
	}
	globalMetrics.report(s, flows...)
	mqttMetrics.report(s, vhosts...)
	routingMetrics.report(s, s.queues...)
	deathMetrics.report(s, s.queues...)
	if s.Engine.State.Clustered() {
		clusterMetrics.report(s, s.cluster())
	}
	s.measureLinks()
	coreMetrics.report(s, s.numberedCores()...)
	return nil
}

// identify adds what dashboards join all else with.
func (s *scrape) identify() {
	info := func(name, help string, labels prometheus.Labels) {
		for key, value := range labels {
			labels[key] = labelValue(value)
		}
		s.found = append(s.found, prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), prometheus.UntypedValue, 1))
	}
	info("rabbitmq_build_info", "The version of RabbitMQ that the broker stands in for.",
		prometheus.Labels{"rabbitmq_version": meta.RabbitMQVersion, "prometheus_plugin_version": meta.RabbitMQVersion, "product": "lepus"})
	info("rabbitmq_identity_info", "The names of the node and its cluster.",
		prometheus.Labels{"rabbitmq_node": s.Settings.NodeName, "rabbitmq_cluster": s.clusterName(), "rabbitmq_endpoint": string(s.view)})
}
