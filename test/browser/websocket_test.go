//go:build browser

package browser

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// reboundHost is somebody else's name, which the browser finds on the loopback interface, as after DNS rebinding.
const reboundHost = "rebound.test"

// openChat returns a broker, and a page from a host that talks to it.
func openChat(t *testing.T, host string) (_ broker, _ page, stompURL, mqttURL string) {
	b := newBroker(t, map[string]string{
		"web_stomp.tcp.ip": "127.0.0.1", "web_stomp.tcp.port": "0", "web_mqtt.tcp.ip": "127.0.0.1", "web_mqtt.tcp.port": "0",
	})
	site := httptest.NewServer(http.FileServer(http.Dir("testdata/chat")))
	t.Cleanup(site.Close)
	rename := strings.NewReplacer("127.0.0.1", host).Replace
	at := func(listener string) string { return rename("ws://" + b.AddrsOf(listener)[0].String() + "/ws") }
	return b, newPage(t, rename(site.URL)), at("http/web-stomp"), at("http/web-mqtt")
}

func TestAPageChatsOverSTOMPAndMQTT(t *testing.T) {
	b, p, stompURL, mqttURL := openChat(t, "127.0.0.1")
	got := call[[]string](p, "chat", stompURL, mqttURL, "guest", "guest")
	want := "v12.stomp|mqtt|MQTT got héllo|STOMP got héllo|STOMP got 300000 bytes of text|STOMP got binary"
	if strings.Join(got, "|") != want {
		t.Errorf("got %q, want %s", got, want)
	}
	console := b.console().logIn("guest", "guest")
	console.open("connections")
	console.expect(`["Web STOMP 1.2", "Web MQTT 3-1-1"].every((name) => document.body.innerText.includes(name))`)
	if got := call[[]string](p, "hangUp"); strings.Join(got, "|") != "1000 clean|1000 clean" {
		t.Errorf("the sockets close with %q", got)
	}
}

func TestAPageFromElsewhereIsNoLocalUser(t *testing.T) {
	b, p, stompURL, mqttURL := openChat(t, reboundHost)
	b.addUser("ann", "")
	for login, want := range map[[2]string]string{{"guest", "guest"}: "ERROR|refused", {"ann", "secret"}: "CONNECTED|accepted"} {
		if got := call[[]string](p, "logIn", stompURL, mqttURL, login[0], login[1]); strings.Join(got, "|") != want {
			t.Errorf("%s: got %q, want %s", login[0], got, want)
		}
	}
}
