package lepus

import (
	"net"
	"net/url"
	"slices"
	"strconv"
)

// URL returns the URL by which a client on this host logs in to the first TCP
// listener without TLS as the default user. It is empty if there is no such listener.
func (b *Broker) URL() string {
	for _, addr := range b.AddrsOf("amqp") {
		tcp, ok := addr.(*net.TCPAddr)
		if !ok {
			continue
		}
		host := (&net.IPAddr{IP: tcp.IP, Zone: tcp.Zone}).String()
		if tcp.IP.Equal(net.IPv6unspecified) {
			host = "::1" // asked for by name, it takes IPv6 alone
		} else if tcp.IP == nil || tcp.IP.IsUnspecified() {
			host = "127.0.0.1"
		}
		u := url.URL{Scheme: "amqp", User: url.UserPassword(b.settings.DefaultUser, b.settings.DefaultPass), Host: net.JoinHostPort(host, strconv.Itoa(tcp.Port))}
		if b.settings.DefaultVHost == "/" {
			return u.String() + "/"
		}
		return u.String() + "/" + url.PathEscape(b.settings.DefaultVHost)
	}
	return ""
}

// ManagementURL returns the URL, with no slash at its end, under which a client on this
// host finds the web UI and, at /api, the HTTP API. It is empty if they are not served.
func (b *Broker) ManagementURL() string {
	for _, l := range (host{b}).Listeners() {
		if l.Protocol != "http" && l.Protocol != "https" {
			continue
		}
		tcp := *l.Addr.(*net.TCPAddr)
		if tcp.IP.IsUnspecified() {
			tcp.IP = net.IPv4(127, 0, 0, 1) // Go takes both families on either wildcard
		}
		return (&url.URL{Scheme: l.Protocol, Host: net.JoinHostPort(tcp.IP.String(), strconv.Itoa(tcp.Port)), Path: b.settings.Management.PathPrefix}).String()
	}
	return ""
}

// AddrsOf returns the addresses, with the ports that they got, of the listeners of some
// protocols. These have RabbitMQ's names: "amqp", "mqtt" and "stomp", each also with "/ssl",
// and "http/web-mqtt", "http/web-stomp", "http/prometheus" and "http", each also with "https".
func (b *Broker) AddrsOf(protocols ...string) (addrs []net.Addr) {
	for _, l := range (host{b}).Listeners() {
		if slices.Contains(protocols, l.Protocol) {
			addrs = append(addrs, l.Addr)
		}
	}
	return addrs
}
