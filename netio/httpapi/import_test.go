package httpapi_test

import (
	"net/http"
	"testing"
)

func TestAReviewFindsEveryFaultAndChangesNothing(t *testing.T) {
	c := start(t)
	c.ok(`PUT /api/queues/%2F/old {"durable":true}`)
	c.want(`POST /api/review-definitions {
		"exchanges": [{"vhost":"/","name":"good","type":"topic"}, {"vhost":"/","name":"bad","type":"x-random"}],
		"queues": [{"vhost":"/","name":"old","arguments":{"x-max-length":1}}, {"vhost":"/","name":7}, {"vhost":"/","name":"new","arguments":{"x-dedup":1,"team":"a"}}],
		"bindings": [{"vhost":"/","source":"bad","destination":"new","destination_type":"queue"}, {"vhost":"/","source":"good","destination":"new","destination_type":"queue"}]
	}`, http.StatusOK, `[
		{"section":"exchanges","index":1,"refused":true},
		{"section":"queues","index":0,"refused":false},
		{"section":"queues","index":1,"refused":true,"reason":"Name cannot be of type number"},
		{"section":"queues","index":2,"refused":false,"reason":"the argument \"x-dedup\" is kept, and has no effect"},
		{"section":"bindings","index":0,"refused":true,"reason":"no exchange 'bad' in vhost '/'"}
	]`)
	c.want(`GET /api/exchanges/%2F/good`, http.StatusNotFound, "")
	c.want(`POST /api/review-definitions {}`, http.StatusOK, `[{"refused":false}]`)
	c.want(`POST /api/review-definitions {`, http.StatusBadRequest, "")
}
