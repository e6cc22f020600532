package access

import (
	"cmp"
	"fmt"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/meta"
)

// The kinds of thing that a question is about, as the HTTP back end names them.
const (
	vhostKind    = "vhost"
	queueKind    = "queue"
	exchangeKind = "exchange"
	topicKind    = "topic"
)

// A Question is whether a user may do one thing. It can be a map's key.
type Question struct {
	kind, vhost, name, key string
	right                  meta.Right
}

// Enter asks whether a user may be in a virtual host at all.
func Enter(vhost string) Question { return Question{kind: vhostKind, vhost: vhost} }

// OnQueue asks for a right to a queue.
func OnQueue(vhost, name string, right meta.Right) Question {
	return Question{kind: queueKind, vhost: vhost, name: name, right: right}
}

// OnExchange asks for a right to an exchange.
func OnExchange(vhost, name string, right meta.Right) Question {
	return Question{kind: exchangeKind, vhost: vhost, name: cmp.Or(name, "amq.default"), right: right}
}

// onTopic asks for a right to a routing key. For an exchange of another type than topic, the answer is yes.
func onTopic(vhost, exchange, key string, right meta.Right) Question {
	return Question{topicKind, vhost, exchange, key, right}
}

// ToDeclareQueue returns what a declaration needs. One that sends its dead
// messages somewhere must be able to read them and to publish there.
func ToDeclareQueue(c meta.DeclareQueue) []Question {
	return withOutlet(OnQueue(c.VHost, c.Name, meta.Configure), c.Args, "x-dead-letter-exchange")
}

// ToDeclareExchange is [ToDeclareQueue] for an exchange and its alternate.
func ToDeclareExchange(c meta.DeclareExchange) []Question {
	return withOutlet(OnExchange(c.VHost, c.Name, meta.Configure), c.Args, "alternate-exchange")
}

func withOutlet(configure Question, args field.Table, argument string) []Question {
	outlet, _ := args.Get(argument)
	if outlet.Kind != field.KindString {
		return []Question{configure}
	}
	read := configure
	read.right = meta.Read
	return []Question{configure, read, OnExchange(configure.vhost, string(outlet.Data), meta.Write)}
}

// ToBind returns what adding or removing a binding needs.
func ToBind(b meta.BindingSpec) []Question { return appendToBind(nil, &b) }

func appendToBind(dst []Question, b *meta.BindingSpec) []Question {
	destination := OnQueue(b.VHost, b.Destination, meta.Write)
	if b.ToExchange {
		destination = OnExchange(b.VHost, b.Destination, meta.Write)
	}
	return append(dst, destination, OnExchange(b.VHost, b.Source, meta.Read), onTopic(b.VHost, b.Source, b.Key, meta.Read))
}

// ToPublish returns what a publish needs, with its routing key and those of CC and BCC.
func ToPublish(vhost, exchange string, keys [][]byte) []Question {
	questions := []Question{OnExchange(vhost, exchange, meta.Write)}
	for _, key := range keys {
		questions = append(questions, onTopic(vhost, exchange, string(key), meta.Write))
	}
	return questions
}

func (q Question) refusal(user string) error {
	switch q.kind {
	case vhostKind:
		return meta.Errorf(meta.AccessRefused, "access to vhost '%s' refused for user '%s'", q.vhost, user)
	case topicKind:
		return meta.Errorf(meta.AccessRefused, "%s access to topic '%s' in exchange '%s' in vhost '%s' refused for user '%s'", q.right, q.key, q.name, q.vhost, user)
	default:
		return meta.Errorf(meta.AccessRefused, "%s access to %s '%s' in vhost '%s' refused for user '%s'", q.right, q.kind, q.name, q.vhost, user)
	}
}

// ToChange returns what a command of a client's needs: one that declares a queue, declares
// or deletes an exchange, or adds or removes a binding. Any other is the caller's fault.
func ToChange(command meta.Command) []Question {
	return appendToChange(make([]Question, 0, 3), command) // on the caller's stack
}

func appendToChange(dst []Question, command meta.Command) []Question {
	switch c := command.(type) {
	case meta.DeclareQueue:
		return append(dst, ToDeclareQueue(c)...)
	case meta.DeclareExchange:
		return append(dst, ToDeclareExchange(c)...)
	case meta.DeleteExchange:
		return append(dst, OnExchange(c.VHost, c.Name, meta.Configure))
	case meta.Bind:
		return appendToBind(dst, &c.BindingSpec)
	case meta.Unbind:
		return appendToBind(dst, &c.BindingSpec)
	}
	panic(fmt.Sprintf("access: no permission covers a %T", command))
}
