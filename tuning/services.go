package tuning

import (
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"
)

// A Service is a protocol that the loops serve, with its listeners.
type Service struct {
	Protocol string // "amqp", "mqtt" or "stomp"
	Plugin   string // RabbitMQ's name for the service; empty for AMQP
	// Enabled says whether the listeners open at the start. If not, they open when the plugin is enabled.
	Enabled       bool
	Listeners     []Listener
	TLS           TLSOptions // complete if a listener has TLS
	ProxyProtocol bool
	MostSockets   int // 0 means no limit
	TCP           TCPOptions
	WebSocket     *WebSocket // nil unless the protocol is carried by one
}

// TCPOptions are those of a listener's sockets.
type TCPOptions struct {
	Backlog, SendBuffer, ReceiveBuffer int // 0 leaves the choice to the kernel
	NoDelay, KeepAlive                 bool
	SendTimeout                        time.Duration // 0 means none
}

// WebSocket says how a protocol is carried by WebSocket.
type WebSocket struct {
	Path             string
	Subprotocols     []string
	NeedsSubprotocol bool
	TakesText        bool     // as well as binary messages
	SendsText        bool     // wherever the output is UTF-8
	MaxFrameBytes    int      // 0 leaves the limit to the protocol
	Origins          []string // of the pages that may connect; none means all
	HTTPAuth         bool     // the login is the one in the Authorization header

	// These bound the request further, and the silence after it, unless they are zero.
	MostHeaders, MostNameBytes, MostValueBytes, MostLineBytes int
	RequestTimeout, IdleTimeout                               time.Duration
}

// ListenerName returns RabbitMQ's name for the protocol on one of the service's listeners.
func (s *Service) ListenerName(l Listener) string {
	switch {
	case s.WebSocket != nil && l.TLS:
		return "https/web-" + s.Protocol
	case s.WebSocket != nil:
		return "http/web-" + s.Protocol
	case l.TLS:
		return s.Protocol + "/ssl"
	}
	return s.Protocol
}

// listenerAliases are the other ways in which health checks may name a listener's protocol.
var listenerAliases = map[string]string{
	"amqp":     "amqp091 amqp0.9.1 amqp0-9-1 amqp0_9_1 amqp10 amqp1.0 amqp1-0 amqp1_0",
	"amqp/ssl": "amqps amqp+tls",
	"mqtt":     "mqtt3.1 mqtt3.1.1 mqtt31 mqtt311 mqtt3_1 mqtt3_1_1 mqtt5 mqtt5.0 mqtt5_0",
	"stomp":    "stomp1.0 stomp1.1 stomp1.2 stomp10 stomp11 stomp12 stomp1_0 stomp1_1 stomp1_2",
	"mqtt/ssl": "mqtts mqtt+tls", "stomp/ssl": "stomps stomp+tls",
	"http/web-mqtt": "web-mqtt web_mqtt", "https/web-mqtt": "web-mqtt/ssl web-mqtt+tls web_mqtt/ssl",
	"http/web-stomp": "web-stomp web_stomp", "https/web-stomp": "web-stomp/ssl web-stomp+tls web_stomp/ssl",
	"http": "http1 http1.1 http_api management management_ui ui", "http/prometheus": "prometheus",
}

// UsualListenerName returns the name of a listener's protocol for any of its spellings.
func UsualListenerName(spelling string) string {
	spelling = strings.ToLower(spelling)
	for name, aliases := range listenerAliases {
		if slices.Contains(strings.Fields(aliases), spelling) {
			return name
		}
	}
	return spelling
}

// HasTLS reports whether any listener has.
func (s *Service) HasTLS() bool {
	return slices.ContainsFunc(s.Listeners, func(l Listener) bool { return l.TLS })
}

// Services returns AMQP, and then the protocols that RabbitMQ has as plugins.
func (s *Settings) Services() []Service {
	amqp := Service{Protocol: "amqp", Enabled: true, Listeners: s.Listeners, TLS: s.TLS, ProxyProtocol: s.ProxyProtocol, TCP: s.TCP, MostSockets: s.MostSockets}
	return append([]Service{amqp}, s.Pluggable...)
}

// A plug is a pluggable service in the making.
type plug struct {
	Service
	title, port, tlsPort string
	plain, secure        endpoint // of a WebSocket
}

func newPlugs() []*plug {
	service := func(protocol, plugin string, ws *WebSocket) Service {
		return Service{Protocol: protocol, Plugin: "rabbitmq_" + plugin, WebSocket: ws, TCP: TCPOptions{NoDelay: true}}
	}
	return []*plug{
		{title: "MQTT", port: "1883", Service: service("mqtt", "mqtt", nil)},
		{title: "STOMP", port: "61613", Service: service("stomp", "stomp", nil)},
		{title: "MQTT over WebSocket", port: "15675", tlsPort: "15676",
			Service: service("mqtt", "web_mqtt", &WebSocket{Subprotocols: []string{"mqtt", "mqttv3.1"}, NeedsSubprotocol: true})},
		{title: "STOMP over WebSocket", port: "15674", tlsPort: "15673",
			Service: service("stomp", "web_stomp", &WebSocket{Subprotocols: []string{"v12.stomp", "v11.stomp", "v10.stomp"}, TakesText: true})},
	}
}

func (p *plug) prefix() string { return strings.TrimPrefix(p.Plugin, "rabbitmq_") }

func (d *draft) serviceRows() (rows []setting) {
	for _, p := range d.plugs {
		if p.WebSocket == nil {
			rows = append(rows, p.socketRows()...)
		} else {
			rows = append(rows, p.webRows()...)
		}
		rows = append(rows, setting{key: p.prefix() + ".proxy_protocol", preset: "false", form: boolean(&p.ProxyProtocol),
			meaning: "Whether each connection of " + p.title + " must start with a PROXY header."},
			setting{key: p.prefix() + ".max_connections", preset: "infinity", form: integer(&p.MostSockets, 1, maxInt32).orZero("infinity"),
				meaning: "The most sockets of " + p.title + ". Further ones are closed at once."})
	}
	return rows
}

func (p *plug) socketRows() []setting {
	key := p.prefix() + ".listeners"
	return append([]setting{
		{key: key + ".tcp.NAME", presetName: "default", preset: p.port, form: tcpListener(&p.Listeners, false),
			meaning: "Where to accept " + p.title + ", which is off until a listener is configured or the plugin is enabled."},
		{key: key + ".tcp", form: none(), meaning: "Opens no TCP listener."},
		{key: key + ".ssl.NAME", form: tcpListener(&p.Listeners, true), meaning: "Where to accept it over TLS, under `ssl_options`."},
		{key: key + ".ssl", form: none(), meaning: "Opens no TLS listener."},
	}, p.TCP.rows(p.prefix()+".")...)
}

func (p *plug) webRows() []setting {
	key, ws := p.prefix(), p.WebSocket
	timeout := func(field *time.Duration) form { return duration(field, time.Millisecond, "milliseconds", 1, maxInt32) }
	bound := func(name string, field *int, meaning string) setting {
		return setting{key: key + ".cowboy_opts." + name, form: integer(field, 1, maxInt32), meaning: meaning}
	}
	rows := slices.Concat(
		p.plain.rows(key+".tcp", p.port, p.title+", which is off until it is configured or the plugin is enabled"),
		p.secure.rows(key+".ssl", p.tlsPort, "the same over TLS"),
		p.TLS.rows(key+".ssl"),
		[]setting{
			{key: key + ".tcp.listener", form: none(), meaning: "Opens no plain listener."},
			{key: key + ".ssl.listener", form: none(), meaning: "Opens no TLS listener."},
			{key: key + ".tcp.backlog", preset: "0", form: integer(&p.TCP.Backlog, 0, maxInt32), meaning: "As `tcp_listen_options.backlog`, for both."},
			{key: key + ".ws_path", preset: "/ws", form: urlPath(&ws.Path), meaning: "The path of the WebSocket."},
			{key: key + ".ws_opts.max_frame_size", preset: "infinity", form: byteSize(&ws.MaxFrameBytes, 1, maxInt32).orZero("infinity"),
				meaning: "The largest WebSocket message from a client. The protocol's own limits hold in any case."},
			{key: key + ".ws_opts.idle_timeout", form: timeout(&ws.IdleTimeout), meaning: "How long a client may be silent, whatever its heartbeats allow."},
			{key: key + ".cowboy_opts.idle_timeout", form: timeout(&ws.RequestTimeout), meaning: "How long its request may take, in place of `handshake_timeout`."},
			{key: key + ".cowboy_opts.timeout", form: timeout(&ws.RequestTimeout), meaning: "The same."},
			bound("max_headers", &ws.MostHeaders, "The most headers in that request."),
			bound("max_header_name_length", &ws.MostNameBytes, "The most bytes in the name of one."),
			bound("max_header_value_length", &ws.MostValueBytes, "The most bytes in its value."),
			bound("max_request_line_length", &ws.MostLineBytes, "The most bytes in the first line."),
			{key: key + ".allow_origins.NAME", form: origin(&ws.Origins), meaning: "An origin whose pages may connect. Without any, all may."},
		})
	if ws.TakesText {
		rows = append(rows,
			setting{key: key + ".port", form: integer(&p.plain.port, 0, 65535), meaning: "The older spelling of `" + key + ".tcp.port`."},
			setting{key: key + ".ws_frame", preset: "text", form: choice([]string{"text", "binary"}, func(_ string, i int) { ws.SendsText = i == 0 }),
				meaning: "The type of the messages that the broker sends. One that is not UTF-8 is always binary."},
			setting{key: key + ".use_http_auth", preset: "false", form: boolean(&ws.HTTPAuth),
				meaning: "Whether the login is the one in the request's `Authorization` header, in place of the frame's."})
	}
	return rows
}

func origin(origins *[]string) form {
	return form{"an origin, such as `https://example.com`, or `*`", func(_, value string) error {
		value = strings.ToLower(strings.TrimSuffix(value, "/"))
		if u, err := url.Parse(value); value != "*" && (err != nil || u.Host == "" || u.Scheme+"://"+u.Host != value) {
			return errForm
		}
		*origins = append(*origins, value)
		return nil
	}}
}

func (d *draft) finishServices() (faults error) {
	for _, p := range d.plugs {
		finish := d.finishSocket
		if p.WebSocket != nil {
			finish = d.finishWeb
		}
		plainGiven, err := finish(p)
		named := slices.Contains(WithDependencies(d.Plugins), p.Plugin)
		if !named && !plainGiven && p.HasTLS() { // nobody asked for the plain port
			p.Listeners = slices.DeleteFunc(p.Listeners, func(l Listener) bool { return !l.TLS })
		}
		p.Enabled = named || len(p.Listeners) > 0 && (plainGiven || p.HasTLS())
		d.Pluggable, faults = append(d.Pluggable, p.Service), errors.Join(faults, err)
	}
	return faults
}

func (d *draft) finishSocket(p *plug) (plainGiven bool, err error) {
	if p.HasTLS() {
		p.TLS = d.TLS
		err = d.finishTLS(&p.TLS, "ssl_options", p.prefix()+".listeners.ssl")
	}
	return d.given(p.prefix() + ".listeners.tcp"), err
}

func (d *draft) finishWeb(p *plug) (plainGiven bool, err error) {
	key := p.prefix()
	if p.WebSocket.Path == "" {
		p.WebSocket.Path = "/"
	}
	if !d.given(key + ".tcp.listener") {
		p.Listeners = []Listener{{"tcp", p.plain.address(), false}}
	}
	if user := d.firstGiven(key+".ssl.port", key+".ssl.ip", key+".ssl.certfile"); user != "" && !d.given(key+".ssl.listener") {
		p.Listeners = append(p.Listeners, Listener{"tcp", p.secure.address(), true})
		err = d.finishTLS(&p.TLS, key+".ssl", user)
	}
	return d.firstGiven(key+".tcp.port", key+".tcp.ip", key+".port") != "", err
}
