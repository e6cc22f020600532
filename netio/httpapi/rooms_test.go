package httpapi_test

import (
	"net/http"
	"testing"
	"time"
)

func TestASlowReaderOnTheNetworkDoesNotKeepOutTheSocket(t *testing.T) {
	t.Parallel()
	// The answer is more than the kernel buffers, and the memory has one place for it.
	c := start(t, "total_memory_available_override_value", "256MB")
	c.ok("PUT /api/queues/%2F/q")
	c.fill("q", 1, 15<<20)
	request, err := http.NewRequest(http.MethodGet, c.base+"/api/queues/%2F/q/peek?truncate=20000000&encoding=base64", http.NoBody)
	must(c, err)
	request.SetBasicAuth(c.user, c.password)
	unread, err := c.http.Do(request)
	must(c, err)
	defer unread.Body.Close()

	operator := c.onSocket()
	defer operator.http.CloseIdleConnections()
	operator.http.Timeout = 20 * time.Second // less than a request waits for room
	operator.want("GET /api/queues/%2F/q/peek?truncate=6", http.StatusOK, `[{"payload":"000000"}]`)
}
