package migrate

import (
	"encoding/json"
	"fmt"
	"strings"
)

// safeReturns is the lowest delivery limit that leaves room for a few crashes, each of which returns messages to the source.
const safeReturns = 3

type queueName struct{ VHost, Name string }

func (n queueName) String() string { return fmt.Sprintf("%q in %q", n.Name, n.VHost) }

// A queue is as the management API lists it.
type queue struct {
	queueName
	Type               string
	Durable, Exclusive bool
	AutoDelete         bool `json:"auto_delete"`
	Arguments          settings
	Policy             settings `json:"effective_policy_definition"`
	Consumers          figure
	Ready              figure `json:"messages_ready"`
	Unacknowledged     figure `json:"messages_unacknowledged"`
	Bytes              figure `json:"message_bytes_ready"`
}

func (q *queue) isStream() bool { return q.Type == "stream" }

// isEmpty is false for a queue whose figures are unknown.
func (q *queue) isEmpty() bool { return q.Ready.known && q.Ready.value+q.Unacknowledged.value == 0 }

// limit returns the smaller of what the arguments and the policies say.
func (q *queue) limit(key string) (limit figure) {
	for _, value := range []any{q.Arguments["x-"+key], q.Policy[key]} {
		number, _ := value.(json.Number)
		if n, err := number.Int64(); err == nil && n >= 0 && (!limit.known || n < limit.value) {
			limit = figure{n, true}
		}
	}
	return limit
}

// keeper returns what a queue is part of, if that cannot move. Such a queue is not even declared on the target.
func (q *queue) keeper() string {
	switch {
	case strings.HasPrefix(q.Name, "mqtt-subscription-"):
		return "an MQTT session"
	case q.Exclusive:
		return "the connection that declared it as exclusive"
	case q.Arguments.text("x-internal-purpose") != "":
		return "a shovel or a federation link"
	case strings.HasPrefix(q.Name, "amq."):
		return "the client that had the broker name it"
	}
	return ""
}

// whyStay returns why a queue's messages are not to be taken, if there is a reason. The twin is
// the queue on the target or, before there is one, the queue itself.
func (q *queue) whyStay(twin *queue, consumers int64, acceptRisk bool) string {
	const unless = "; --accept-risk moves them"
	returns := q.limit("delivery-limit")
	switch single, _ := q.Arguments["x-single-active-consumer"].(bool); {
	case q.keeper() != "":
		return "it belongs to " + q.keeper()
	case twin == nil:
		return "the target has no such queue"
	case q.isStream() != twin.isStream():
		return fmt.Sprintf("its type is %s, and on the target %s", q.Type, twin.Type)
	case single && consumers > 0:
		return "its single active consumer is still connected"
	case acceptRisk:
	case !twin.Durable:
		return "it is not durable, so the target cannot sync its messages" + unless
	case twin.limit("expires").known && consumers > 0:
		return "it would expire on the target with its messages, while its consumers are on the source" + unless
	case q.Type == "quorum" && returns.known && returns.value < safeReturns:
		return fmt.Sprintf("its delivery limit is below %d, and a crash counts against that for the messages under way", safeReturns) + unless
	}
	return ""
}
