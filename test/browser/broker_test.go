//go:build browser

package browser

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus"
)

type object = map[string]any

// A broker is what a test prepares and inspects behind the console's back.
type broker struct {
	*lepus.Broker
	t *testing.T
}

func newBroker(t *testing.T, extra map[string]string) broker {
	settings := map[string]string{
		"listeners.tcp.1":     "127.0.0.1:0",
		"management.tcp.ip":   "127.0.0.1",
		"management.tcp.port": "0",
		"log.console.level":   "error",
	}
	maps.Copy(settings, extra)
	b, err := lepus.Start(lepus.Config{Settings: settings})
	check(t, err)
	t.Cleanup(func() { check(t, b.Close()) })
	return broker{b, t}
}

// start returns a new broker, and its console with the administrator logged in.
func start(t *testing.T) (broker, page) {
	b := newBroker(t, nil)
	return b, b.console().logIn("guest", "guest")
}

func (b broker) root() string { return strings.TrimSuffix(b.ManagementURL(), "/") + "/" }

func (b broker) console() page { return newPage(b.t, b.root()) }

// api sends a request that must succeed.
func (b broker) api(method, path string, body any) {
	b.t.Helper()
	var content []byte
	if body != nil {
		var err error
		content, err = json.Marshal(body)
		check(b.t, err)
	}
	request, err := http.NewRequestWithContext(b.t.Context(), method, b.root()+"api/"+path, bytes.NewReader(content))
	check(b.t, err)
	request.SetBasicAuth("guest", "guest")
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	check(b.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	check(b.t, err)
	if response.StatusCode >= http.StatusMultipleChoices {
		b.t.Fatalf("%s %s: %s %s", method, path, response.Status, answer)
	}
}

// define imports queues, exchanges and bindings into the default virtual host.
func (b broker) define(definitions object) {
	b.t.Helper()
	b.api(http.MethodPost, "definitions/%2F", definitions)
}

func queues(names ...string) (all []object) {
	for _, name := range names {
		all = append(all, object{"name": name, "durable": true, "auto_delete": false, "arguments": object{}})
	}
	return all
}

func (b broker) addUser(name, tags string) {
	b.t.Helper()
	b.api(http.MethodPut, "users/"+name, object{"password": "secret", "tags": tags})
	b.api(http.MethodPut, "permissions/%2F/"+name, object{"configure": "", "write": "", "read": ".*"})
}

func (b broker) channel() *amqp.Channel {
	b.t.Helper()
	connection, err := amqp.Dial(b.URL())
	check(b.t, err)
	b.t.Cleanup(func() { connection.Close() })
	channel, err := connection.Channel()
	check(b.t, err)
	return channel
}

// publish returns once the queue holds the messages.
func (b broker) publish(queue string, bodies ...string) {
	b.t.Helper()
	channel := b.channel()
	check(b.t, channel.Confirm(false))
	for _, body := range bodies {
		confirmation, err := channel.PublishWithDeferredConfirm("", queue, false, false, amqp.Publishing{Body: []byte(body)})
		check(b.t, err)
		if !confirmation.Wait() {
			b.t.Fatalf("%s refused a message", queue)
		}
	}
}
