package tuning

import (
	"fmt"
	"strings"
	"testing"
)

func defaultServices() []Service {
	service := func(protocol, plugin, address string, ws *WebSocket) Service {
		s := Service{Protocol: protocol, Plugin: plugin, Listeners: []Listener{{"tcp", address, false}}, TCP: TCPOptions{NoDelay: true}, WebSocket: ws}
		if ws != nil {
			s.TLS.Depth = 10
		}
		return s
	}
	return []Service{
		service("mqtt", "rabbitmq_mqtt", ":1883", nil),
		service("stomp", "rabbitmq_stomp", ":61613", nil),
		service("mqtt", "rabbitmq_web_mqtt", ":15675", &WebSocket{Path: "/ws", Subprotocols: []string{"mqtt", "mqttv3.1"}, NeedsSubprotocol: true}),
		service("stomp", "rabbitmq_web_stomp", ":15674",
			&WebSocket{Path: "/ws", Subprotocols: []string{"v12.stomp", "v11.stomp", "v10.stomp"}, TakesText: true, SendsText: true}),
	}
}

func TestAServiceIsOffUntilItsListenerIsSetOrItsPluginNamed(t *testing.T) {
	const certified = " ssl_options.certfile=c"
	for text, want := range map[string]string{
		"stomp.default_user=a web_mqtt.ws_path=/a":                               "",
		"stomp.listeners.tcp=none":                                               "",
		"stomp.listeners.tcp.1=1":                                                "stomp=:1",
		"enabled_plugins.rabbitmq_mqtt=true":                                     "mqtt=:1883",
		"enabled_plugins.rabbitmq_web_stomp=true":                                "stomp=:61613 http/web-stomp=:15674",
		"enabled_plugins.rabbitmq_web_mqtt=true mqtt.listeners.tcp=none":         "http/web-mqtt=:15675",
		"mqtt.listeners.ssl.1=2" + certified:                                     "mqtt/ssl=:2",
		"mqtt.listeners.ssl.1=2 enabled_plugins.rabbitmq_mqtt=true" + certified:  "mqtt=:1883 mqtt/ssl=:2",
		"web_stomp.port=3":                                                       "http/web-stomp=:3",
		"web_mqtt.tcp.ip=::1":                                                    "http/web-mqtt=[::1]:15675",
		"web_stomp.ssl.certfile=c":                                               "https/web-stomp=:15673",
		"web_mqtt.ssl.certfile=c web_mqtt.ssl.listener=none web_mqtt.tcp.port=4": "http/web-mqtt=:4",
	} {
		s, err := parse(text)
		var open []string
		for _, service := range s.Pluggable {
			for _, l := range service.Listeners {
				if service.Enabled {
					open = append(open, fmt.Sprint(service.ListenerName(l), "=", l.Address))
				}
			}
		}
		if got := strings.Join(open, " "); got != want || err != nil || len(s.Notices) > 0 {
			t.Errorf("%s: got %q, %v, %v; want %q", text, got, err, s.Notices, want)
		}
	}
}
