package httpapi_test

import (
	"net/url"
	"os"
	"strings"
	"testing"
)

const (
	// staticShovel tries once to reach a closed port.
	staticShovel = `[{source, [{uris, ["amqp://u:hush@127.0.0.1:1"]}, {queue, <<"q">>}]}, {destination, [{uris, ["amqp://"]}]}, {reconnect_delay, 0}]`
	localShovel  = `"src-uri":"amqp://","src-queue":"a","dest-uri":"amqp://","dest-queue":"b"`
)

func (c *client) wantMetrics(path string, lines ...string) {
	c.Helper()
	all := c.ok("GET " + path).body
	for _, line := range lines {
		if !strings.Contains(all, "\n"+line+"\n") {
			c.Errorf("%s lacks %s", path, line)
		}
	}
}

func TestAShovelIsWatchedRestartedAndDeleted(t *testing.T) {
	t.Parallel()
	const name = "%22s%5C%0A"
	const shovel = "/api/shovels/vhost/%2F/" + name
	c := start(t)
	c.ok("PUT /api/parameters/shovel/%2F/" + name + ` {"value":{` + localShovel + `}}`)
	c.await("/api/shovels/%2F", `[{"name":"\"s\\\n","vhost":"/","node":"`+node+`","type":"dynamic","state":"running","blocked_status":"running",
		"src_uri":"amqp://","src_protocol":"amqp091","src_queue":"a","dest_queue":"b","remaining":"unlimited","forwarded":0}]`)
	c.want("GET "+shovel, 200, `{"component":"shovel","vhost":"/","value":{`+localShovel+`}}`)
	c.publish("a", "1", "2", "3")
	c.await("/api/shovels", `[{"forwarded":3,"pending":0}]`)
	c.wantPayloads("GET /api/queues/%2F/b/peek", "1 2 3")
	c.wantMetrics("/metrics", `rabbitmq_shovel_dynamic{status="running"} 1`, "lepus_link_messages_forwarded_total 3", "lepus_link_down 0")
	c.wantMetrics("/metrics/per-object", `lepus_link_messages_forwarded_total{kind="dynamic",name="\"s\\\n",upstream="",vhost="/"} 3`)

	c.await("/api/queues/%2F/a", `{"messages":0}`)
	c.want("DELETE "+shovel+"/restart", 204, "")
	c.await("/api/shovels", `[{"state":"running","forwarded":0}]`)
	c.publish("a", "4")
	c.await("/api/shovels", `[{"forwarded":1,"pending":0}]`)
	c.wantMetrics("/metrics", "lepus_link_messages_forwarded_total 4")

	c.want("DELETE "+shovel, 204, "")
	c.await("/api/shovels", "[]")
	c.wantMetrics("/metrics", `rabbitmq_shovel_dynamic{status="running"} 0`)
	c.want("DELETE "+shovel, 204, "")
	c.want("DELETE "+shovel+"/restart", 404, notFound)
	c.want("GET "+shovel, 404, notFound)
}

func TestAProtectedShovelGoesOnlyWithItsParameter(t *testing.T) {
	t.Parallel()
	const put = `PUT /api/parameters/shovel/%2F/s {"value":{` + localShovel + `,"internal":true,"internal_owner":`
	c := start(t)
	c.want(put+`{"kind":"queue","name":"a"}}}`, 400, "")
	c.ok(put + `{"kind":"queue","name":"a","virtual_host":"/"}}}`)
	c.await("/api/shovels", `[{"internal":true}]`)
	if got := c.want("DELETE /api/shovels/vhost/%2F/s", 405, `{"error":"Protected"}`); !strings.Contains(got.body, "queue 'a' in vhost '/'") {
		t.Errorf("the owner is not named: %s", got.body)
	}
	c.want("DELETE /api/parameters/shovel/%2F/s", 204, "")
}

func TestFederationLinksAreListedByStateAndRestarted(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.ok("PUT /api/vhosts/far", `PUT /api/permissions/far/guest {"configure":".*","write":".*","read":".*"}`,
		`PUT /api/parameters/federation-upstream/%2F/down {"value":{"uri":"amqp://127.0.0.1:1"}}`,
		`PUT /api/parameters/federation-upstream/%2F/up {"value":{"uri":"amqp:///far"}}`,
		`PUT /api/policies/%2F/f {"pattern":"^amq.direct$","definition":{"federation-upstream-set":"all"}}`)
	const down = `{"upstream":"down","status":"error","uri":"amqp://127.0.0.1:1"}`
	const both = `[` + down + `,{"upstream":"up","status":"running","type":"exchange","exchange":"amq.direct","upstream_exchange":"amq.direct"}]`
	c.await("/api/federation-links", both)
	for query, want := range map[string]string{
		"/state/down/": "[" + down + "]", "/%2F/state/down": "[" + down + "]", "/far": "[]",
		"/%2F?exchange=amq.direct": both, "/%2F?exchange=amq.topic": "[]", "/%2F?queue=amq.direct": "[]",
	} {
		c.want("GET /api/federation-links"+query, 200, want)
	}
	c.wantMetrics("/metrics", `rabbitmq_federation_links{status="error"} 1`, `rabbitmq_federation_links{status="running"} 1`, "lepus_link_down 1")

	running := func() (id, connection string) {
		link := get[[]map[string]any](c, "/api/federation-links")[1]
		return link["id"].(string), link["local_connection"].(string)
	}
	id, before := running()
	c.want("GET /api/connections/"+url.PathEscape(before), 200, `{"vhost":"/","protocol":"Direct 0-9-1"}`)
	c.want("DELETE /api/federation-links/vhost/far/"+id+"/"+node+"/restart", 404, notFound)
	c.want("DELETE /api/federation-links/vhost/%2F/"+id+"/"+node+"/restart", 204, "")
	c.await("/api/federation-links", both)
	if _, after := running(); after == before {
		t.Errorf("the link still has the connection %s", before)
	}
}

func TestOnlyParametersHaveThePasswordsOfLinks(t *testing.T) {
	t.Parallel()
	log, err := os.CreateTemp(t.TempDir(), "log")
	must(t, err)
	t.Cleanup(func() { _ = log.Close() })
	c := startLogging(t, log, "shovel.static.fixed", staticShovel)
	uri := `"amqp://guest:hush@` + c.broker.Addrs()[0].String() + `?token=hush"`
	c.ok(`PUT /api/users/monitor {"password":"p","tags":"monitoring"}`, `PUT /api/permissions/%2F/monitor {"configure":"","write":"","read":""}`,
		`PUT /api/parameters/shovel/%2F/s {"value":{"src-uri":[`+uri+`],"src-queue":"a","dest-uri":"amqp://guest:hush@"}}`,
		`PUT /api/parameters/federation-upstream/%2F/u {"value":{"uri":`+uri+`}}`,
		`PUT /api/policies/%2F/f {"pattern":"^amq.direct$","definition":{"federation-upstream":"u"}}`)
	c.await("/api/shovels", `[{"type":"static","state":"terminated","retrying":false},{"state":"terminated","retrying":true}]`)
	c.await("/api/federation-links", `[{"status":"error"}]`)
	c.wantMetrics("/metrics", `rabbitmq_shovel_static{status="terminated"} 1`)

	monitor := c.as("monitor", "p")
	seen := monitor.want("GET /api/shovels/vhost/%2F/s", 200, `{"value":{"src-uri":["amqp://`+c.broker.Addrs()[0].String()+`"],"dest-uri":"amqp://"}}`).body
	seen += monitor.want("GET /api/shovels", 200, `[{"name":"s"}]`).body
	for _, path := range []string{"/api/shovels", "/api/federation-links", "/api/connections", "/api/nodes", "/metrics/per-object"} {
		seen += c.ok("GET " + path).body
	}
	for _, bad := range []string{"amqp://u:hush/@h", "amqp://u:hush%@h", "http://u:hush@h", "amqp://u:hush@h:0", "amqp://u:hush#/@h", "amqp://u:/hush@h", "amqp://u:1?hush@h"} {
		seen += c.want(`PUT /api/parameters/federation-upstream/%2F/bad {"value":{"uri":"`+bad+`"}}`, 400, "").body
	}
	logged, err := os.ReadFile(log.Name())
	must(t, err)
	if seen += string(logged); strings.Contains(seen, "hush") {
		t.Errorf("a password is shown: %.300s", seen[max(0, strings.Index(seen, "hush")-200):])
	}
	for _, path := range []string{"/api/shovels/vhost/%2F/s", "/api/parameters/federation-upstream", "/api/definitions"} {
		if !strings.Contains(c.ok("GET "+path).body, uri) {
			t.Errorf("%s does not give the URI back", path)
		}
	}
}
