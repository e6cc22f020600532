package stomp

import (
	"bytes"
	"cmp"
	"crypto/md5"
	"encoding/base64"
	"encoding/binary"
	"maps"
	"math"

	"github.com/lepusmq/lepus/codec/stomp"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/front"
)

// queues are those that a connection has declared. Only the first frame for a
// /queue declares it, so the later ones need not repeat its arguments.
type queues struct {
	declared     map[string]*meta.Queue
	sweepAt      int
	recent       *meta.Queue
	justDeclared bool // by the frame that is being given again

	nextName string // kept while a back end is asked about it
	unused   string // has a made-up name and no consumer yet, so nothing else would delete it
}

func (q *queues) isDeclared(name []byte) bool {
	if q.recent == nil || q.recent.Name != string(name) || q.recent.Deleted() {
		q.recent = q.declared[string(name)]
	}
	return q.recent != nil && !q.recent.Deleted() || q.justDeclared
}

func (q *queues) remember(queue *meta.Queue) {
	if q.declared == nil {
		q.declared = map[string]*meta.Queue{}
	}
	if q.declared[queue.Name] = queue; len(q.declared) > q.sweepAt {
		maps.DeleteFunc(q.declared, func(_ string, queue *meta.Queue) bool { return queue.Deleted() })
		q.sweepAt = 2 * len(q.declared)
	}
}

func (q *queues) makeUpName(prefix string) string {
	q.nextName = cmp.Or(q.nextName, shard.UniqueName(""))
	return prefix + q.nextName
}

// declare declares the queue of a /queue destination, and has the frame given again.
func (c *connection) declare(name string) error {
	spec, err := c.readQueue(stomp.Queue, name)
	if err == nil {
		err = c.Permit(c.ToDeclare(spec)...)
	}
	if err != nil {
		return err
	}
	receipt := bytes.Clone(c.receiptID())
	c.Session.DeclareQueue(spec, false, func(_ shard.Status, err error) {
		if c.queues.justDeclared = true; err != nil {
			c.fail(err, receipt)
		} else if queue, err := c.Session.VHost().Queue(name, c.Session.Owner()); err == nil {
			c.queues.remember(queue)
		}
	})
	return errAgain
}

// asksDurable returns whether the frame asks for a durable queue. On a SEND, persistent is about the message alone.
func (c *connection) asksDurable(fallback bool) bool {
	if string(c.head.Command) != "SEND" {
		fallback = c.head.Bool(stomp.Persistent, fallback)
	}
	return c.head.Bool(stomp.Durable, fallback)
}

// readQueue returns the queue that the frame's headers describe, with RabbitMQ's defaults for a kind of destination.
func (c *connection) readQueue(kind stomp.Kind, name string) (spec meta.QueueSpec, err error) {
	if name == "" || len(name) > math.MaxUint8 || name != meta.CleanName(name) {
		return spec, stomp.Errorf("Invalid destination", "%.300q is not a valid name for a queue\n", name)
	}
	spec = meta.QueueSpec{Name: name, Durable: c.asksDurable(kind == stomp.Queue)}
	private := kind == stomp.Exchange || kind == stomp.Queue && !spec.Durable
	if spec.AutoDelete = c.head.Bool(stomp.AutoDelete, private || kind == stomp.Topic); c.head.Bool(stomp.Exclusive, private) {
		spec.Owner = c.Session.Owner()
	}
	spec.Args, err = c.head.QueueArguments()
	return spec, err
}

const subscriptionPrefix = "stomp-subscription-"

// durableName returns the name of the queue of a durable subscription. It is RabbitMQ's, so that a
// client finds the queue in imported definitions: a digest of {Key, ID} in Erlang's external format.
func (c *connection) durableName(key []byte) string {
	const version, smallTuple, emptyList, text = 131, 104, 106, 107
	id, _ := c.head.Get(stomp.ID)
	term := []byte{version, smallTuple, 2}
	for _, part := range [][]byte{key, id} {
		if len(part) == 0 {
			term = append(term, emptyList)
		} else {
			term = append(binary.BigEndian.AppendUint16(append(term, text), uint16(len(part))), part...)
		}
	}
	digest := md5.Sum(term)
	return c.head.Text(stomp.QueueName, subscriptionPrefix+base64.RawURLEncoding.EncodeToString(digest[:]))
}

// redirectReplies returns what a reply-to header stands for. The first use of a
// /temp-queue subscribes to a new queue, and has the frame given again.
func (c *connection) redirectReplies(replyTo []byte) ([]byte, error) {
	if string(replyTo) == front.ReplyQueue {
		if c.replies == nil {
			return nil, front.ErrNoReplyConsumer
		}
		return c.replies.queue, nil
	}
	if !bytes.HasPrefix(replyTo, []byte(stomp.TempQueuePrefix)) {
		return replyTo, nil
	}
	var room [len(byID) + math.MaxUint8]byte
	if s := c.subscriptions[string(append(append(room[:0], byID...), replyTo...))]; s != nil {
		return s.queue, nil
	}
	spec := meta.QueueSpec{Name: c.queues.makeUpName("amq.gen-"), AutoDelete: true, Owner: c.Session.Owner()}
	plan := plan{tag: byID + string(replyTo), consumer: shard.ConsumerSpec{Queue: spec.Name, NoAck: true}, queue: &spec, madeUp: true}
	return nil, cmp.Or(c.carryOut(plan, nil), errAgain)
}
