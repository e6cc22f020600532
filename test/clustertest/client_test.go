package clustertest

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func refused(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("want a refusal with %q, got %v", words, err)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never: %s", what)
		}
	}
}

// linked is [Start] and [awaitLinks]. A node starts once it has a majority, which may be before it reaches all.
func linked(t testing.TB, count int, settings ...map[string]string) []*Node {
	t.Helper()
	nodes := Start(t, count, settings...)
	awaitLinks(t, nodes)
	return nodes
}

func awaitLinks(t testing.TB, nodes []*Node) {
	t.Helper()
	for _, n := range nodes {
		eventually(t, n.Name+" reaches all the others", func() bool {
			_, text := n.api(t, "GET", "/nodes?columns=running", "")
			return strings.Count(text, "true") == len(nodes)
		})
	}
}

// hasty is for tests that wait for a node to be given up on.
var hasty = map[string]string{"cluster.link_timeout": "2000"}

func (n *Node) channel(t testing.TB) *amqp.Channel {
	t.Helper()
	conn, err := amqp.Dial(n.URL())
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	must(t, err)
	return ch
}

var client = http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// api returns the status and the body of an answer.
func (n *Node) api(t testing.TB, method, path, body string) (int, string) {
	t.Helper()
	request, err := http.NewRequest(method, n.ManagementURL()+"/api"+strings.ReplaceAll(path, " ", "%20"), strings.NewReader(body))
	must(t, err)
	request.SetBasicAuth("guest", "guest")
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(text)
}

func (n *Node) change(t *testing.T, method, path, body string) {
	t.Helper()
	if status, text := n.api(t, method, path, body); status >= http.StatusMultipleChoices {
		t.Fatalf("%s %s on %s: %d %s", method, path, n.Name, status, text)
	}
}

func (n *Node) has(t *testing.T, path string) bool {
	t.Helper()
	status, _ := n.api(t, "GET", path, "")
	return status == http.StatusOK
}

// settled waits until the node can have a change agreed, and so has all that came before.
func (n *Node) settled(t *testing.T) {
	t.Helper()
	eventually(t, n.Name+" agrees on a change", func() bool {
		status, _ := n.api(t, "PUT", "/exchanges/%2F/settled", `{"type":"direct"}`)
		return status < http.StatusMultipleChoices
	})
}

func declare(ch *amqp.Channel, name string, durable, exclusive bool) error {
	_, err := ch.QueueDeclare(name, durable, false, exclusive, false, nil)
	return err
}

func publish(t *testing.T, ch *amqp.Channel, exchange, key, body string) {
	t.Helper()
	must(t, ch.Confirm(false))
	confirm, err := ch.PublishWithDeferredConfirm(exchange, key, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(body)})
	if must(t, err); !confirm.Wait() {
		t.Fatalf("%q is refused", body)
	}
}

func expect(t *testing.T, ch *amqp.Channel, queue, body string) {
	t.Helper()
	if d, _, err := ch.Get(queue, true); err != nil || string(d.Body) != body {
		t.Fatalf("%s has %q, not %q: %v", queue, d.Body, body, err)
	}
}
