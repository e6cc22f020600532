package httpapi_test

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

const notFound = `{"error":"Object Not Found","reason":"Not Found"}`

func TestQueuesAreDeclaredShownAndDeleted(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.want(`PUT /api/queues/%2F/q {"durable":"true","arguments":{"x-max-length":5,"own":[1.0,{"a":true}]}}`, 201, "")
	c.want(`PUT /api/queues/%2F/q {"durable":true,"arguments":{"x-max-length":5}}`, 204, "")
	c.want(`PUT /api/queues/%2F/q {"durable":false}`, 400,
		`{"error":"bad_request","reason":"inequivalent arg 'durable' for queue 'q' in vhost '/': received 'false' but current is 'true'"}`)
	c.publish("q", "abc")
	c.want("GET /api/queues/%2F/q", 200, `{"name":"q","vhost":"/","type":"classic","durable":true,"exclusive":false,"node":"rabbit@test",
		"arguments":{"x-max-length":5,"x-queue-type":"classic","own":[1,{"a":true}]},"policy":null,"effective_policy_definition":{},
		"messages":1,"messages_ready":1,"message_bytes":3,"consumer_details":[],"message_stats":{"publish":1}}`)
	c.want("DELETE /api/queues/%2F/q?if-empty=true", 400, `{"reason":"queue 'q' in vhost '/' not empty"}`)
	c.want("DELETE /api/queues/%2F/q/contents", 204, "")
	c.want("DELETE /api/queues/%2F/q?if-empty=true", 204, "")
	c.want("DELETE /api/queues/%2F/q", 404, notFound)

	c.ok(`PUT /api/queues/%2F/limited {"durable":true,"arguments":{"x-queue-type":"quorum"}}`,
		`PUT /api/queues/%2F/unlimited {"durable":true,"arguments":{"x-queue-type":"quorum","x-delivery-limit":-1}}`)
	c.want("GET /api/queues", 200, `[{"delivery_limit":20,"leader":"rabbit@test"},{"delivery_limit":"unlimited"}]`)
}

func TestBadRequestsAreRefusedAndChangeNothing(t *testing.T) {
	t.Parallel()
	c := start(t, "management.http.max_body_size", "2000")
	c.want("PUT /api/queues/none/q", 404, `{"error":"not_found","reason":"vhost_not_found"}`)
	c.want("PUT /api/queues/%2F/q {", 400, `{"error":"bad_request","reason":"not_json"}`)
	c.want(`POST /api/exchanges/%2F/amq.direct/publish {"routing_key":"k","properties":{},"payload_encoding":"string","payload":"`+"a\xffb"+`"}`,
		400, `{"error":"bad_request","reason":"not_json"}`)
	c.want("PUT /api/permissions/%2F/guest {}", 400, `{"reason":"[{key_missing,configure},{key_missing,write},{key_missing,read}]"}`)
	c.want("PUT /api/permissions/none/guest "+rightsBody, 400, `{"reason":"vhost_or_user_not_found"}`)
	c.want("PUT /api/permissions/%2F/none "+rightsBody, 400, `{"reason":"vhost_or_user_not_found"}`)
	c.want(`PUT /api/vhosts/v {"description":1}`, 400, `{"reason":"Description cannot be of type number"}`)
	c.want(`PUT /api/policies/%2F/p {"pattern":"","Pattern":null,"definition":{"expires":1}}`, 400, `{"reason":"pattern is missing"}`)
	c.want("PUT /api/queues/%2F/amq.q", 401, `{"error":"not_authorised"}`)
	c.want("DELETE /api/exchanges/%2F/amq.direct", 401, `{"error":"not_authorised"}`)
	c.want("GET /api/nothing", 404, notFound)
	c.want("GET /api/nodes/other", 404, notFound)
	if allow := c.want("POST /api/overview", 405, "").Header.Get("Allow"); allow != "GET, HEAD, OPTIONS" {
		t.Errorf("Allow: %s", allow)
	}
	long := strings.Repeat("n", 256)
	for _, line := range []string{
		"PUT /api/queues/%2F/q []", `PUT /api/queues/%2F/q {"durable":"perhaps"}`, `PUT /api/queues/%2F/q {"arguments":3}`,
		`PUT /api/queues/%2F/q {"node":"other"}`, `PUT /api/queues/%2F/q {"node":3}`, `PUT /api/queues/%2F/q {"exclusive":true}`,
		`PUT /api/queues/%2F/q {"arguments":{"n":1e999}}`, `PUT /api/queues/%2F/q {"arguments":{"` + long + `":1}}`,
		`PUT /api/queues/%2F/q {"arguments":{"deep":` + strings.Repeat("[", 70) + strings.Repeat("]", 70) + "}}",
		`PUT /api/queues/%2F/q {"padding":"` + strings.Repeat("x", 2000) + `"}`,
		"PUT /api/queues/%2F/" + long, "PUT /api/queues/%2F/%0A", "PUT /api/exchanges/%2F/" + long, "PUT /api/vhosts/" + long, "PUT /api/users/%FF",
		`PUT /api/exchanges/%2F/x {"type":"other"}`, `POST /api/bindings/%2F/e/amq.direct/e/amq.topic {"routing_key":"` + long + `"}`,
		`PUT /api/vhosts/v {"tracing":true}`, `PUT /api/vhosts/v {"default_queue_type":"other"}`, `PUT /api/vhosts/v {"tags":3}`,
		`PUT /api/users/u {"password":"p","hashing_algorithm":"other"}`, `PUT /api/users/u {"password_hash":"!"}`,
		`PUT /api/users/u {"password":"p","password_hash":"AAAA"}`, `PUT /api/permissions/%2F/guest {"configure":"(","write":"","read":""}`,
		`PUT /api/vhost-limits/%2F/other {"value":1}`, `PUT /api/user-limits/guest/max-channels {"value":"many"}`,
		`PUT /api/user-limits/guest {"value":{"max-channels":null}}`, `PUT /api/users/guest {"limits":{"max-connections":null}}`,
		`PUT /api/parameters/vhost-limits/%2F/limits {"value":{"max-queues":null}}`,
		`POST /api/definitions {"vhosts":[{"name":"/","limits":{"max-connections":null}}]}`,
		`PUT /api/policies/%2F/p {"pattern":"","definition":{"other":1}}`, `PUT /api/parameters/other/%2F/p {"value":{}}`,
		`PUT /api/parameters/shovel/%2F/p {"value":{"src-uri":"amqp://"}}`, `PUT /api/cluster-name {"name":""}`,
		"PUT /api/feature-flags/other/enable", "GET /api/overview?lengths_age=6000&lengths_incr=1", "GET /debug/pprof/profile?seconds=9999",
		"GET /debug/pprof/heap?gc=yes", "GET /debug/pprof/profile?seconds=0&debug=1",
	} {
		c.want(line, 400, `{"error":"bad_request"}`)
	}
	for _, path := range []string{"queues", "bindings", "policies", "parameters", "user-limits"} {
		c.want("GET /api/"+path, 200, "[]")
	}
	c.want("GET /api/vhosts", 200, `[{"name":"/"}]`)
	c.want("GET /api/users", 200, `[{"name":"guest"}]`)
	c.want("GET /api/permissions", 200, `[{"configure":".*"}]`)
}

func TestAnyNameFitsInAPath(t *testing.T) {
	t.Parallel()
	c := start(t)
	for _, name := range []string{"/", "a/b", "..", ".", "a b+c", "%2F", "<b>\"é\\", "detailed", "a:b?#"} {
		path := url.PathEscape(name)
		c.ok("PUT /api/vhosts/"+path, "PUT /api/queues/"+path+"/"+path+" \uFEFF{\r\n\t\"durable\": true\r\n}\r\n")
		c.want("GET /api/queues/"+path+"/"+path+"/", 200, fmt.Sprintf(`{"name":%q,"vhost":%[1]q,"durable":true}`, name))

		made := c.ok(fmt.Sprintf(`POST /api/bindings/%s/e/amq.topic/q/%[1]s {"routing_key":%q}`, path, name))
		if location, err := made.Location(); err != nil {
			t.Errorf("%s: %v", name, err)
		} else if strings.Trim(name, ".") != "" { // which a URL cannot lead to
			c.want("DELETE "+location.EscapedPath(), 204, "")
		}
	}
	if got := c.want("HEAD /api/queues", 200, ""); got.body != "" || got.Header.Get("Content-Type") != "application/json" {
		t.Errorf("HEAD: %v %q", got.Header, got.body)
	}
}

func TestBindingsAreToldApartByTheirKeys(t *testing.T) {
	t.Parallel()
	c := start(t)
	const between = "/api/bindings/%2F/e/amq.topic/q/q"
	c.ok("PUT /api/queues/%2F/q", "POST "+between, "POST "+between+` {"routing_key":"a.b/c~ d_%"}`,
		"POST "+between+` {"routing_key":"#","arguments":{"a":1}}`)
	_, ch, _ := c.connect("/")
	must(t, ch.QueueBind("q", "#", "amq.topic", false, amqp.Table{"a": int32(1)}))
	c.want("GET /api/queues/%2F/q/bindings", 200, `[{"source":"","routing_key":"q","properties_key":"q","arguments":{}},
		{"properties_key":"~"},{"arguments":{"a":1}},{"arguments":{"a":1}},{"properties_key":"a.b%2Fc%7E+d_%25","destination_type":"queue"}]`)
	for _, b := range get[[]map[string]any](c, between) {
		c.want("DELETE "+between+"/"+url.PathEscape(b["properties_key"].(string)), 204, "")
	}
	c.want("GET "+between, 200, "[]")
	c.want("DELETE "+between+"/~", 404, notFound)
	c.want("POST /api/bindings/%2F/e/amq.topic/q/none", 404, `{"error":"not_found","reason":"no queue 'none' in vhost '/'"}`)
}

func TestListsAreFilteredSortedPagedAndCut(t *testing.T) {
	t.Parallel()
	c := start(t)
	for i, name := range []string{"b", "Ab", "c", "ab"} {
		c.ok(fmt.Sprintf(`PUT /api/queues/%%2F/%s {"arguments":{"n":%d}}`, name, 11-i))
		c.publish(name, make([]string, i)...)
	}
	for query, want := range map[string]string{
		"":                                  "Ab ab b c",
		"sort_reverse=true":                 "c b ab Ab",
		"sort=messages":                     "b Ab c ab",
		"sort=message_stats.publish":        "b Ab c ab",
		"sort=arguments.n":                  "ab c Ab b",
		"sort=durable":                      "Ab ab b c",
		"name=aB":                           "Ab ab",
		"name=%5E(%3F!a)&use_regex=true":    "b c",
		"name=b%24&use_regex=false&sort=no": "",
	} {
		var names []string
		for _, q := range get[[]struct{ Name string }](c, "/api/queues?"+query) {
			names = append(names, q.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%s: got %q, want %q", query, got, want)
		}
	}
	for path, want := range map[string]string{
		"?page=2&page_size=2&name=b&columns=name":                     `{"filtered_count":3,"item_count":1,"items":[{"name":"b"}],"page":2,"page_count":2,"page_size":2,"total_count":4}`,
		"?page=1&name=none":                                           `{"filtered_count":0,"item_count":0,"items":[],"page":1,"page_count":0,"page_size":100,"total_count":4}`,
		"?name=c&columns=message_stats.publish,arguments.n":           `[{"arguments":{"n":9},"message_stats":{"publish":2}}]`,
		"/%2F/c?columns=messages_details.rate.x,name":                 `{"name":"c","messages_details":{"rate":`,
		"/%2F/c?columns=messages,messages_details&disable_stats=true": `{"messages":2}`,
	} {
		if got := c.ok("GET /api/queues" + path).body; !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
	}
	c.want("GET /api/queues?page=9", 400, `{"error":"page_out_of_range","reason":"Page out of range, page: 9 page size: 100, len: 4"}`)
	c.want("GET /api/queues?page=1&page_size=900", 400, `{"error":"invalid_pagination_parameters"}`)
	c.want("GET /api/queues?page=4611686018427387903&page_size=500", 400, `{"error":"page_out_of_range"}`)
	c.want("GET /api/queues?name=(&use_regex=true", 400, `{"error":"bad_request"}`)
	c.ok("PUT /api/queues/%2F/" + strings.Repeat("a", 200) + "!")
	const filtered = "GET /api/queues?use_regex=true&name="
	c.want(filtered+url.QueryEscape("^(a|aa)+$"), 200, "[]")
	c.want(filtered+url.QueryEscape("^(?=(a|aa)+$)"), 400, `{"reason":"the pattern takes too long to match"}`)
	c.want(filtered+url.QueryEscape(`a\hb`), 400, `{"reason":"invalid pattern: \\h is not supported"}`)
	c.want(filtered+url.QueryEscape(strings.Repeat("[0-\U0010FFFF]", 17)), 400, `{"reason":"invalid pattern: it ignores case in over 16 ranges beyond ASCII"}`)
}

func TestVirtualHostsKeepWhatAChangeDoesNotMention(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.want(`PUT /api/vhosts/v {"description":"d","tags":"a, b","default_queue_type":"quorum"}`, 201, "")
	c.want("GET /api/permissions/v/guest", 200, `{"configure":".*","write":".*","read":".*"}`)
	c.ok(`PUT /api/vhost-limits/v/max-queues {"value":1}`, "POST /api/vhosts/v/deletion/protection", `PUT /api/vhosts/v {"tags":[]}`)
	c.want("GET /api/vhosts/v", 200, `{"description":"d","tags":[],"default_queue_type":"quorum","protected_from_deletion":true,"metadata":{"description":"d"}}`)
	c.want("GET /api/parameters", 200, `[{"component":"vhost-limits","name":"limits","vhost":"v","value":{"max-queues":1}}]`)
	c.ok(`PUT /api/queues/v/q {"durable":true}`)
	c.want("GET /api/queues/v", 200, `[{"type":"quorum"}]`)
	c.want("PUT /api/queues/v/another", 400, "")
	c.ok("DELETE /api/vhost-limits/v/max-queues", "PUT /api/queues/v/another")
	c.want("DELETE /api/vhosts/v", 412, `{"error":"precondition_failed"}`)
	c.ok("DELETE /api/vhosts/v/deletion/protection", "DELETE /api/vhosts/v")
	c.want("GET /api/queues", 200, "[]")
}

func TestConnectionsChannelsAndConsumersAreShownAndClosed(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.ok(`PUT /api/queues/%2F/q {"arguments":{"x-single-active-consumer":true}}`)
	conn, ch, name := c.connect("/")
	must(t, ch.Qos(3, 0, false))
	for _, tag := range []string{"first", "second"} {
		_, err := ch.Consume("q", tag, false, false, false, false, nil)
		must(t, err)
	}
	c.publish("q", "m")
	c.want("GET /api/connections/"+name, 200, `{"user":"guest","vhost":"/","protocol":"AMQP 0-9-1","state":"running","channels":1,"ssl":false,
		"peer_host":"127.0.0.1","auth_mechanism":"PLAIN","user_provided_name":"named","client_properties":{"connection_name":"named"}}`)
	c.await("/api/channels/"+name+"%20(1)", `{"number":1,"prefetch_count":3,"consumer_count":2,"messages_unacknowledged":1,"message_stats":{"deliver":1}}`)
	c.want("GET /api/consumers", 200, `[{"consumer_tag":"first","active":true,"activity_status":"single_active","ack_required":true,"queue":{"name":"q"}},
		{"active":false,"activity_status":"waiting","channel_details":{"number":1}}]`)
	c.want("GET /api/queues/detailed", 200, `[{"consumers":2,"single_active_consumer_tag":"first","messages_ready":0,"messages_unacknowledged":1}]`)
	c.want("GET /api/deprecated-features/used", 200, `[{"name":"transient_nonexcl_queues"}]`)
	c.want("DELETE /api/queues/%2F/q?if-unused=true", 400, "")

	closed := conn.NotifyClose(make(chan *amqp.Error, 1))
	c.with("X-Reason", strings.Repeat("why ", 100)).ok("DELETE /api/connections/" + name)
	if err := <-closed; err == nil || err.Code != amqp.ConnectionForced || !strings.HasPrefix(err.Reason, "CONNECTION_FORCED - why why") {
		t.Errorf("closed with %v", err)
	}
	c.await("/api/connections", "[]")
	c.await("/api/overview", `{"message_stats":{"deliver":1},"queue_totals":{"messages_ready":1}}`)
}

func TestRatesAndSamplesFollowTraffic(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.ok("PUT /api/queues/%2F/q")
	type details struct {
		Rate    float64
		Samples []struct{ Sample, Timestamp int64 }
	}
	type figures struct {
		Stats struct {
			Publish details `json:"publish_details"`
		} `json:"message_stats"`
	}
	for _, path := range []string{"/api/queues/%2F/q", "/api/vhosts/%2F", "/api/overview"} {
		var got details
		eventually(t, path+" has a rate", func() bool {
			c.publish("q", "m")
			got = get[figures](c, path+"?msg_rates_age=600&msg_rates_incr=2").Stats.Publish
			return got.Rate > 0
		})
		if s := got.Samples; len(s) < 3 || s[0].Sample == 0 || s[len(s)-1].Sample != 0 || s[0].Timestamp-s[1].Timestamp != 2000 {
			t.Errorf("%s: samples %v", path, s)
		}
	}
	eventually(t, "a core is busy", func() bool {
		c.publish("q", "m")
		core := get[[]map[string]float64](c, "/api/cores")[0]
		return core["busy"] > 0 && core["busy"] <= 1 && core["publish_rate"] > 0
	})
}

func TestLimitsMovedOnTheSocketRaiseAlarms(t *testing.T) {
	t.Parallel()
	c := start(t, "connection_max", "1")
	root := c.onSocket()
	c.ok("PUT /api/queues/%2F/q")
	for _, limit := range []struct{ path, alarming, harmless, resource, node string }{
		{"memory-watermark", `{"absolute":0}`, `{"relative":0.9}`, "memory", `{"mem_alarm":true,"mem_limit":0,"disk_free_alarm":false}`},
		{"disk-free-limit", `{"absolute":1000000000000000000}`, `{"absolute":1}`, "disk", `{"mem_alarm":false,"disk_free_alarm":true}`},
	} {
		put := "PUT /api/nodes/" + node + "/" + limit.path + " "
		root.want(put+`{"absolute":1,"relative":1}`, 400, "")
		root.ok(put + limit.alarming)
		c.await("/api/nodes/"+node, limit.node)
		c.want("GET /api/health/checks/alarms", 503, `{"status":"failed","alarms":[{"resource":"`+limit.resource+`"}]}`)
		c.want(`POST /api/exchanges/%2F/amq.default/publish {"routing_key":"q","payload":"","payload_encoding":"string","properties":{}}`, 503, "")
		root.ok(put + limit.harmless)
		eventually(t, "the alarm is over", func() bool { return c.do("GET /api/health/checks/alarms").StatusCode == http.StatusOK })
	}
	c.want("GET /api/health/checks/port-listener/1", 503, `{"missing":1}`)
	c.want("GET /api/health/checks/protocol-listener/amqp091,mqtt", 503, `{"missing":["mqtt"],"protocols":["amqp","http"]}`)
	c.want("GET /api/health/checks/below-node-connection-limit", 200, "")
	c.connect("/")
	c.want("GET /api/health/checks/below-node-connection-limit", 503, `{"limit":1}`)
}

func TestDeprecatedFeaturesAreListedAsTheSettingsHaveThem(t *testing.T) {
	t.Parallel()
	c := start(t, "deprecated_features.permit.global_qos", "false", "deprecated_features.permit.amqp_address_v1", "false")
	c.want("GET /api/deprecated-features", 200, `[{"name":"amqp_address_v1","state":"denied"},{"name":"classic_queue_mirroring","state":"permitted"},
		{"name":"global_qos","deprecation_phase":"permitted_by_default","state":"denied"},{"state":"permitted"},{"state":"permitted"}]`)
	c.ok(`PUT /api/queues/%2F/q {"durable":true}`, `PUT /api/policies/%2F/p {"pattern":"","definition":{"ha-mode":"all"}}`)
	c.want("GET /api/deprecated-features/used", 200, `[{"name":"classic_queue_mirroring"}]`)
}

func BenchmarkListing10000Queues(b *testing.B) {
	c := start(b)
	_, ch, _ := c.connect("/")
	for i := range 10_000 {
		name := fmt.Sprintf("orders.region-%d.retry", i)
		_, err := ch.QueueDeclare(name, false, false, false, true, amqp.Table{"x-message-ttl": 3_600_000})
		must(b, err)
		must(b, ch.Publish("", name, false, false, amqp.Publishing{Body: []byte("m")}))
	}
	c.await("/api/overview", `{"queue_totals":{"messages":10000}}`)
	for _, query := range [][2]string{{"all", ""}, {"columns", "columns=name,messages"}, {"sorted page", "page=1&sort=messages&name=retry"}} {
		b.Run(query[0], func(b *testing.B) {
			request, err := http.NewRequest(http.MethodGet, c.base+"/api/queues?"+query[1], nil)
			must(b, err)
			request.SetBasicAuth(c.user, c.password)
			b.ReportAllocs()
			for b.Loop() {
				response, err := c.http.Do(request)
				must(b, err)
				size, err := io.Copy(io.Discard, response.Body)
				if _ = response.Body.Close(); err != nil || response.StatusCode != http.StatusOK {
					b.Fatal(response.Status, err)
				}
				b.ReportMetric(float64(size), "bytes/answer")
			}
		})
	}
}
