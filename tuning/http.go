package tuning

import (
	"errors"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// HTTPListener is an address on which the broker serves HTTP.
type HTTPListener struct {
	Address  string      // host:port, where an empty host means every interface
	TLS      *TLSOptions // nil for plain HTTP
	Optional bool        // nobody asked for this port, so its being busy is only a warning
	HTTPTimeouts
}

// HTTPTimeouts are zero where the server's own hold.
type HTTPTimeouts struct {
	Request time.Duration // for a request to begin and its headers to come
	Idle    time.Duration // for the rest of it, and again for its answer
}

// endpoint is an HTTP listener in the making.
type endpoint struct {
	ip       string
	port     int
	tls      TLSOptions
	timeouts HTTPTimeouts
}

func (e *endpoint) timeoutRows(prefix string) []setting {
	timeout := func(field *time.Duration) form { return duration(field, time.Millisecond, "milliseconds", 1, maxInt32) }
	return []setting{
		{key: prefix + ".request_timeout", form: timeout(&e.timeouts.Request), meaning: "How long a connection there may wait for a request's headers."},
		{key: prefix + ".idle_timeout", form: timeout(&e.timeouts.Idle), meaning: "How long the rest of a request may take, and again its answer."},
	}
}

func (e *endpoint) rows(prefix, port, what string) []setting {
	return []setting{
		{key: prefix + ".port", preset: port, form: integer(&e.port, 0, 65535), meaning: "The port of " + what + "."},
		{key: prefix + ".ip", form: ipAddress(&e.ip), meaning: "Its address; by default, every interface."},
	}
}

func (e *endpoint) address() string { return net.JoinHostPort(e.ip, strconv.Itoa(e.port)) }

func (d *draft) httpRows() []setting {
	return slices.Concat(
		d.managementTCP.rows("management.tcp", "15672", "the HTTP API and the web console"),
		d.managementTCP.timeoutRows("management.tcp"),
		d.managementTLS.rows("management.ssl", "15671", "the same over TLS"),
		d.managementTLS.timeoutRows("management.ssl"),
		d.managementTLS.tls.rows("management.ssl"),
		d.managementOld.rows("management.listener", "15672", "the same, in the older spelling"),
		[]setting{{key: "management.listener.ssl", preset: "false", form: boolean(&d.oldIsTLS), meaning: "Whether that listener has TLS."}},
		d.managementOld.timeoutRows("management.listener.server"),
		d.managementOld.tls.rows("management.listener.ssl_opts"),
		[]setting{
			{key: "management.default_listener", preset: "false", form: boolean(&d.managementByDefault),
				meaning: "Whether port 15672 opens when no management listener is configured. `lepus serve` makes it true."},
			{key: "management.path_prefix", form: urlPath(&d.Management.PathPrefix),
				meaning: "The path under which the API and the UI are served."},
			{key: "management.http.max_body_size", preset: "10000000", form: byteSize(&d.Management.MaxBodyBytes, 1, maxInt32),
				meaning: "The largest request body."},
		},
		d.prometheusTCP.rows("prometheus.tcp", "15692", "the metrics, which is closed until it is configured or the plugin is enabled"),
		d.prometheusTCP.timeoutRows("prometheus.tcp"),
		d.prometheusTLS.rows("prometheus.ssl", "15691", "the same over TLS"),
		d.prometheusTLS.timeoutRows("prometheus.ssl"),
		d.prometheusTLS.tls.rows("prometheus.ssl"),
		[]setting{
			{key: "prometheus.tcp.listener", form: none(), meaning: "Opens no plain listener for metrics."},
			{key: "prometheus.path", preset: "/metrics", form: urlPath(&d.Prometheus.Path), meaning: "The path of the metrics."},
			{key: "prometheus.return_per_object_metrics", preset: "false", form: boolean(&d.Prometheus.PerObject),
				meaning: "Whether that path lists each queue and connection, in place of totals."},
		},
	)
}

func ipAddress(field *string) form {
	return form{"an IP address", func(_, value string) error {
		ip, err := netip.ParseAddr(value)
		if err != nil {
			return errForm
		}
		*field = ip.Unmap().String()
		return nil
	}}
}

var urlPaths = regexp.MustCompile(`^(/[\w~-][\w.~-]*)*$`)

func urlPath(field *string) form {
	return form{"a URL path of letters, digits and `._~-`", func(_, value string) error {
		if *field = strings.TrimSuffix("/"+strings.TrimPrefix(value, "/"), "/"); !urlPaths.MatchString(*field) {
			return errForm
		}
		return nil
	}}
}

func (d *draft) finishHTTP() error {
	var faults []error
	// open adds a listener if its port or address was given. tlsPrefix is empty for plain HTTP.
	open := func(listeners *[]HTTPListener, e *endpoint, prefix, tlsPrefix string) {
		for _, key := range []string{prefix + ".port", prefix + ".ip", prefix + ".ssl", prefix + ".certfile"} {
			if !d.given(key) {
				continue
			}
			listener := HTTPListener{Address: e.address(), HTTPTimeouts: e.timeouts}
			if tlsPrefix != "" {
				listener.TLS = &e.tls
				if e.tls.CertFile == "" { // as in RabbitMQ, AMQP's certificate stands in
					e.tls.CertFile, e.tls.KeyFile, e.tls.Password = d.TLS.CertFile, d.TLS.KeyFile, d.TLS.Password
				}
				faults = append(faults, d.finishTLS(&e.tls, tlsPrefix, key))
			}
			// The older and the newer keys often both name one listener.
			if e.port == 0 || !slices.ContainsFunc(*listeners, func(l HTTPListener) bool { return l.Address == listener.Address && l.TLS == listener.TLS }) {
				*listeners = append(*listeners, listener)
			}
			return
		}
	}

	management, oldPrefix := &d.Management.Listeners, ""
	if d.oldIsTLS {
		oldPrefix = "management.listener.ssl_opts"
	}
	open(management, &d.managementTCP, "management.tcp", "")
	open(management, &d.managementTLS, "management.ssl", "management.ssl")
	open(management, &d.managementOld, "management.listener", oldPrefix)
	if len(*management) == 0 && d.managementByDefault {
		moved := !slices.ContainsFunc(d.Listeners, func(l Listener) bool { return l.Network == "tcp" && strings.HasSuffix(l.Address, ":5672") })
		*management = []HTTPListener{{Address: d.managementTCP.address(), Optional: moved, HTTPTimeouts: d.managementTCP.timeouts}}
	}

	metrics, plain := &d.Prometheus.Listeners, !d.given("prometheus.tcp.listener")
	if plain {
		open(metrics, &d.prometheusTCP, "prometheus.tcp", "")
	}
	open(metrics, &d.prometheusTLS, "prometheus.ssl", "prometheus.ssl")
	if len(*metrics) == 0 && plain && slices.Contains(d.Plugins, "rabbitmq_prometheus") {
		*metrics = []HTTPListener{{Address: d.prometheusTCP.address(), HTTPTimeouts: d.prometheusTCP.timeouts}}
	}
	if d.Prometheus.Path == "" {
		d.Prometheus.Path = "/"
	}
	return errors.Join(faults...)
}
