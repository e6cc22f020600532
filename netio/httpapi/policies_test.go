package httpapi_test

import (
	"fmt"
	"testing"
)

func policy(kind, name string, priority int, definition string) string {
	return fmt.Sprintf(`PUT /api/%s/%%2F/%s {"pattern":"^q","priority":%d,"definition":%s}`, kind, name, priority, definition)
}

func TestTheTightestLimitAppliesLive(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.ok(`PUT /api/queues/%2F/q {"arguments":{"x-max-length":5}}`)
	for _, step := range []struct{ change, shown string }{
		{policy("policies", "low", 0, `{"max-length":7}`), `{"messages":5,"policy":"low"}`},
		{policy("policies", "low", 0, `{"max-length":2,"message-ttl":600000}`), `{"messages":2}`},
		{policy("policies", "high", 1, `{"max-length":4}`), `{"messages":4,"policy":"high"}`},
		{policy("operator-policies", "op", 0, `{"max-length":6}`), `{"messages":4,"operator_policy":"op","effective_policy_definition":{"max-length":4}}`},
		{policy("operator-policies", "op", 0, `{"max-length":3}`), `{"messages":3,"effective_policy_definition":{"max-length":3}}`},
		{"DELETE /api/policies/%2F/high", `{"messages":2,"policy":"low","effective_policy_definition":{"max-length":2,"message-ttl":600000}}`},
		{"DELETE /api/policies/%2F/low", `{"messages":3,"policy":null}`},
		{"DELETE /api/operator-policies/%2F/op", `{"messages":5,"operator_policy":null,"effective_policy_definition":{}}`},
	} {
		c.ok(step.change)
		c.publish("q", make([]string, 8)...)
		c.want("GET /api/queues/%2F/q", 200, step.shown)
	}
	c.ok(policy("policies", "last", 0, `{"max-length":1}`))
	c.await("/api/queues/%2F/q", `{"messages":1}`) // with no publish to prompt it
}

func TestArgumentsWinForDeadLettersAndAlternates(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.ok("PUT /api/queues/%2F/by-argument", "PUT /api/queues/%2F/by-policy", "PUT /api/queues/%2F/q-plain",
		"POST /api/bindings/%2F/e/amq.fanout/q/by-policy", "POST /api/bindings/%2F/e/amq.match/q/by-argument",
		`PUT /api/queues/%2F/q-own {"arguments":{"x-dead-letter-exchange":"amq.match"}}`,
		"PUT /api/exchanges/%2F/qx-plain", `PUT /api/exchanges/%2F/qx-own {"arguments":{"alternate-exchange":"amq.match"}}`,
		policy("policies", "p", 0, `{"dead-letter-exchange":"amq.fanout","message-ttl":0,"alternate-exchange":"amq.fanout"}`))
	c.want("GET /api/queues?name=q-", 200, `[{"policy":"p"},{"policy":"p"}]`)
	c.publish("q-own", "own")
	c.publish("q-plain", "plain")
	c.await("/api/queues/%2F/by-argument/peek", `[{"payload":"own"}]`)
	c.await("/api/queues/%2F/by-policy/peek", `[{"payload":"plain"}]`)
	c.want("GET /api/exchanges/%2F/qx-plain", 200, `{"policy":"p"}`)
	c.want("POST /api/exchanges/%2F/qx-own/explain", 200, `{"queues":["by-argument"]}`)
	c.want("POST /api/exchanges/%2F/qx-plain/explain", 200, `{"queues":["by-policy"]}`)
	c.ok("DELETE /api/policies/%2F/p")
	c.want("POST /api/exchanges/%2F/qx-plain/explain", 200, `{"queues":[]}`)
}

func TestOverflowGoesByArgumentOnClassicAndByPolicyOnQuorumQueues(t *testing.T) {
	t.Parallel()
	c := start(t)
	for _, kind := range []string{"classic", "quorum"} {
		c.ok(fmt.Sprintf(`PUT /api/queues/%%2F/q-%s {"durable":true,"arguments":{"x-queue-type":%[1]q,"x-overflow":"reject-publish"}}`, kind))
	}
	c.ok(policy("policies", "p", 0, `{"max-length":1,"overflow":"drop-head"}`))
	c.want("GET /api/queues", 200, `[{"policy":"p"},{"policy":"p"}]`)
	c.publish("q-quorum", "old", "new")
	c.wantPayloads("GET /api/queues/%2F/q-quorum/peek", "new")
	c.publish("q-classic", "old")
	c.want(`POST /api/exchanges/%2F/amq.default/publish {"routing_key":"q-classic","payload":"new","payload_encoding":"string","properties":{}}`, 400, "")
}

func TestAPolicyPassesByQueuesThatItIsNotFor(t *testing.T) {
	t.Parallel()
	c := start(t)
	for _, kind := range []string{"classic", "quorum", "stream"} {
		c.ok(fmt.Sprintf(`PUT /api/queues/%%2F/q-%s {"durable":true,"arguments":{"x-queue-type":%[1]q}}`, kind))
	}
	c.ok(policy("policies", "any", 0, `{"max-length-bytes":1000}`), policy("policies", "limit", 1, `{"delivery-limit":3}`),
		`PUT /api/policies/%2F/streams {"pattern":"","apply-to":"streams","priority":2,"definition":{"max-length-bytes":9}}`)
	c.want("GET /api/queues", 200, `[{"policy":"any"},{"policy":"limit","delivery_limit":3},{"policy":"streams"}]`)
}

func TestPoliciesPageOutAndExpireQueuesThatExist(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.ok(`PUT /api/queues/%2F/q {"durable":true}`, "PUT /api/queues/%2F/q-unused", "PUT /api/queues/%2F/other")
	c.fill("q", 2000, 1000)
	c.ok(policy("policies", "p", 0, `{"queue-mode":"lazy"}`))
	eventually(t, "the queue is paged out", func() bool {
		return get[map[string]any](c, "/api/queues/%2F/q")["messages_paged_out"].(float64) > 0
	})
	c.wantRun("q", 0, 2000, 0, 2000)
	c.ok(policy("policies", "p", 0, `{"expires":1}`))
	c.await("/api/queues", `[{"name":"other"}]`)
}

func TestParametersAreStored(t *testing.T) {
	t.Parallel()
	c := start(t)
	const value = `{"src-uri":"amqp://","dest-uri":["amqp:///%2F"],"src-queue":"q"}`
	c.want(`PUT /api/parameters/shovel/%2F/s {"value":`+value+"}", 201, "")
	c.want("GET /api/parameters/shovel", 200, `[{"vhost":"/","component":"shovel","name":"s","value":`+value+"}]")
	c.want("GET /api/parameters/federation-upstream", 200, "[]")
	c.ok("DELETE /api/parameters/shovel/%2F/s")
	c.want("GET /api/parameters/shovel/%2F/s", 404, notFound)
	c.want("GET /api/cluster-name", 200, `{"name":"rabbit@test"}`)
	c.ok(`PUT /api/cluster-name {"name":"other"}`)
	c.want("GET /api/overview", 200, `{"cluster_name":"other"}`)
	c.want("GET /api/global-parameters", 200, `[{"name":"cluster_name","value":"other"},{"name":"cluster_tags"}]`)
}
