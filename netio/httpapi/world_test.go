package httpapi_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

// A world has the same things in two virtual hosts. All that is not the actors' has "secret" in it.
type world struct {
	*client
	root        *client
	definitions string
	connections map[string]string // by user
	hasLinks    bool
	links       map[string]string // the IDs of federation links, by virtual host
}

var tagOf = map[string]string{
	"untagged": "", "impersonator": "impersonator", "restricted": "management", "management": "management",
	"policymaker": "policymaker", "monitoring": "monitoring", "administrator": "administrator", "secret-user": "management",
}

func homeOf(user string) string {
	if user == "secret-user" {
		return "secret"
	}
	return "ours"
}

func newWorld(t *testing.T) *world {
	c := start(t, "shovel.static.fixed", staticShovel)
	w := &world{client: c, root: c.as("", "right").onSocket(), connections: map[string]string{}, links: map[string]string{}}
	w.root.ok(`PUT /api/global-parameters/p {"value":1}`, `PUT /api/cluster-name {"name":"c"}`, "PUT /api/users/secret-loner")
	w.inBoth("PUT /api/vhosts/V", `PUT /api/queues/V/q {"durable":true}`, `PUT /api/queues/V/consumed {"durable":true}`,
		`PUT /api/exchanges/V/x {"durable":true}`, `POST /api/bindings/V/e/x/q/q {"routing_key":"k"}`, "POST /api/bindings/V/e/amq.direct/e/x",
		`PUT /api/policies/V/p {"pattern":"q","definition":{"max-length":5}}`,
		`PUT /api/operator-policies/V/p {"pattern":"q","definition":{"max-length":5}}`,
		`PUT /api/parameters/federation-upstream/V/p {"value":{"uri":"amqp://"}}`, `PUT /api/vhost-limits/V/max-queues {"value":9}`)
	for user, tag := range tagOf {
		pattern := ".*"
		if user == "restricted" {
			pattern = ""
		}
		rights := fmt.Sprintf(`/%s/%s {"exchange":"amq.topic","configure":%[3]q,"write":%[3]q,"read":%[3]q}`, homeOf(user), user, pattern)
		w.root.ok(fmt.Sprintf(`PUT /api/users/%s {"password":"right","tags":%q,"limits":{"max-channels":9}}`, user, tag),
			"PUT /api/permissions"+rights, "PUT /api/topic-permissions"+rights)
	}
	w.definitions = w.root.ok("GET /api/definitions").body
	w.restore()
	return w
}

// inBoth sends requests with each virtual host in place of V.
func (w *world) inBoth(lines ...string) {
	for _, line := range lines {
		w.root.ok(strings.ReplaceAll(line, "V", "ours"), strings.ReplaceAll(line, "V", "secret"))
	}
}

// addLinks adds a shovel and a federation link to each virtual host. They fail, and so declare nothing.
func (w *world) addLinks() {
	w.inBoth(`PUT /api/parameters/shovel/V/s {"value":{"src-uri":"amqp://127.0.0.1:1","src-queue":"q","dest-uri":"amqp:///V"}}`,
		`PUT /api/parameters/federation-upstream/V/down {"value":{"uri":"amqp://127.0.0.1:1"}}`,
		`PUT /api/policies/V/federate {"pattern":"^x$","definition":{"federation-upstream":"down"}}`)
	w.awaitLinks()
	for _, l := range get[[]struct{ VHost, ID string }](w.root, "/api/federation-links") {
		w.links[l.VHost] = l.ID
	}
}

func (w *world) removeLinks() {
	w.hasLinks = false
	w.restore()
}

func (w *world) awaitLinks() {
	w.root.await("/api/shovels", `[{"name":"fixed"},{"vhost":"ours"},{"vhost":"secret"}]`)
	w.root.await("/api/federation-links", `[{"vhost":"ours","status":"error"},{"vhost":"secret","status":"error"}]`)
}

func (w *world) restore() {
	w.root.ok("POST /api/nodes/" + node + "/revive")
	for _, vhost := range []string{"ours", "secret"} {
		if w.root.do("DELETE /api/vhosts/"+vhost).StatusCode == http.StatusPreconditionFailed {
			w.root.ok("DELETE /api/vhosts/"+vhost+"/deletion/protection", "DELETE /api/vhosts/"+vhost)
		}
	}
	w.root.await("/api/connections", "[]")
	w.root.await("/api/shovels", `[{"name":"fixed"}]`)
	w.root.await("/api/federation-links", "[]")
	w.root.ok("POST /api/definitions "+w.definitions,
		"PUT /api/nodes/"+node+`/memory-watermark {"relative":0.8}`, "PUT /api/nodes/"+node+`/disk-free-limit {"absolute":1}`)
	w.inBoth(`POST /api/exchanges/V/x/publish {"routing_key":"k","properties":{},"payload":"V","payload_encoding":"string"}`)
	for user := range tagOf {
		_, ch, name := w.as(user, "right").connect(homeOf(user))
		if w.connections[user] = name; user == "secret-user" {
			_, err := ch.Consume("consumed", "", false, false, false, false, nil)
			must(w, err)
		}
	}
	if w.hasLinks {
		w.addLinks()
	}
}

// state is all that a request could change.
func (w *world) state() (all string) {
	for _, path := range []string{
		"queues?columns=name,vhost,messages", "exchanges?disable_stats=true", "bindings", "vhosts?disable_stats=true", "users", "permissions", "topic-permissions",
		"policies", "operator-policies", "parameters", "global-parameters", "connections?columns=name", "nodes?columns=mem_limit,disk_free_limit",
	} {
		all += w.root.ok("GET /api/" + path).body
	}
	return all
}
