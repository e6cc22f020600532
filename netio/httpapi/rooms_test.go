package httpapi_test

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
)

// patience is less than a request waits for room.
const patience = 20 * time.Second

const smallPeek, firstPeeked = "/api/queues/%2F/q/peek?truncate=6", `[{"payload":"000000"}]`

// ignore sends a request on a connection of its own, and reads nothing.
func (c *client) ignore(path string) net.Conn {
	request, err := http.NewRequest(http.MethodGet, c.base+path, http.NoBody)
	must(c, err)
	request.SetBasicAuth(c.user, c.password)
	conn, err := net.Dial("tcp", request.Host)
	must(c, err)
	c.Cleanup(func() { _ = conn.Close() })
	must(c, request.Write(conn))
	return conn
}

// stall stops reading once the answer has begun, which must be more than the kernel buffers.
func (c *client) stall(path string) {
	_, err := c.ignore(path).Read(make([]byte, 1))
	must(c, err)
}

// startWithStalledPeek has memory for one peek, and gives that to a reader who has stopped.
func startWithStalledPeek(t *testing.T, settings ...string) *client {
	t.Parallel()
	c := start(t, append(settings, "total_memory_available_override_value", "256MB")...)
	c.ok("PUT /api/queues/%2F/q")
	c.fill("q", 1, 15<<20)
	c.stall("/api/queues/%2F/q/peek?truncate=20000000&encoding=base64")
	c.http.Timeout = patience
	return c
}

func TestASlowReaderOnTheNetworkDoesNotKeepOutTheSocket(t *testing.T) {
	operator := startWithStalledPeek(t).onSocket()
	defer operator.http.CloseIdleConnections()
	operator.http.Timeout = patience
	operator.want("GET "+smallPeek, http.StatusOK, firstPeeked)
}

func TestASlowReaderHasOnlyTheIdleTimeout(t *testing.T) {
	startWithStalledPeek(t, "management.tcp.idle_timeout", "3000").want("GET "+smallPeek, http.StatusOK, firstPeeked)
}

func TestWaitingPeeksDoNotKeepOutOtherReads(t *testing.T) {
	c := startWithStalledPeek(t)
	for range 60 {
		c.ignore(smallPeek)
		c.ok("GET /api/whoami")
	}
}

func TestSlowScrapesPerObjectDoNotKeepOutTheAggregatedOne(t *testing.T) {
	t.Parallel()
	c := start(t, "total_memory_available_override_value", "4GB")
	queues := make([]string, 1000)
	for i := range queues {
		queues[i] = fmt.Sprintf(`{"vhost":"/","name":"%0255d","durable":true}`, i)
	}
	c.ok(`POST /api/definitions {"queues":[` + strings.Join(queues, ",") + "]}")
	for range 8 {
		c.stall("/metrics/per-object")
	}
	c.http.Timeout = patience
	c.ok("GET /metrics")
}
