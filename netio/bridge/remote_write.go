package bridge

import (
	"fmt"
	"slices"

	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
)

const (
	// changesAtOnce is how many commands go out before an answer is awaited.
	changesAtOnce = 512
	// waryTag names the consumer of a wary source, which must be able to cancel it.
	waryTag = "one message"
)

type reply struct {
	payload []byte
	refusal error // which has closed the channel
}

func refusalOf(code wire091.ReplyCode, text string) error {
	refusal, known := map[wire091.ReplyCode]meta.Refusal{
		wire091.NotFound: meta.NotFound, wire091.AccessRefused: meta.AccessRefused, wire091.PreconditionFailed: meta.PreconditionFailed,
	}[code]
	if !known {
		refusal = meta.Failed
	}
	return &meta.Error{Refusal: refusal, Text: text}
}

// call sends frames, of which the last has an answer.
func (r *remote) call(frames []byte) (*wire091.Reader, error) {
	r.calling.Lock()
	defer r.calling.Unlock()
	if !r.isOpen {
		if _, err := r.ask(wire091.Begin(nil, channel, wire091.ChannelOpen).ShortStr("").End()); err != nil {
			return nil, err
		}
	}
	return r.ask(frames)
}

func (r *remote) ask(frames []byte) (*wire091.Reader, error) {
	r.expecting.Store(true)
	if err := r.write(frames); err != nil {
		return nil, err
	}
	select {
	case reply := <-r.replies:
		_, args := wire091.ReadMethod(reply.payload)
		r.isOpen = reply.refusal == nil
		return &args, reply.refusal
	case <-r.Done():
		return nil, r.cause()
	}
}

// begin starts a method whose first field is the reserved ticket.
func begin(b []byte, method wire091.Method) wire091.Writer {
	return wire091.Begin(b, channel, method).Short(0)
}

func (r *remote) declare(spec meta.QueueSpec, passive bool) (name string, status shard.Status, err error) {
	ok, err := r.call(begin(nil, wire091.QueueDeclare).ShortStr(spec.Name).Bits(passive, spec.Durable, spec.Owner != 0, spec.AutoDelete).Table(spec.Args).End())
	if err != nil {
		return "", status, err
	}
	return string(ok.ShortStr()), shard.Status{Messages: int(ok.Long()), Consumers: int(ok.Long())}, nil
}

func (r *remote) declareQueue(spec meta.QueueSpec) (string, error) {
	name, _, err := r.declare(spec, false)
	return name, err
}

func (r *remote) inspectQueue(name string) (shard.Status, error) {
	_, status, err := r.declare(meta.QueueSpec{Name: name}, true)
	return status, err
}

func (r *remote) deleteQueue(name string) error {
	_, err := r.call(begin(nil, wire091.QueueDelete).ShortStr(name).Bit(false).End())
	return err
}

func (r *remote) findExchange(name string) error {
	_, err := r.call(begin(nil, wire091.ExchangeDeclare).ShortStr(name).ShortStr("direct").Bit(true).Table(nil).End())
	return err
}

func (r *remote) change(commands ...meta.Command) error {
	for some := range slices.Chunk(commands, changesAtOnce) {
		var frames []byte
		for i, c := range some {
			frames = appendCommand(frames, c, i < len(some)-1)
		}
		if _, err := r.call(frames); err != nil {
			return err
		}
	}
	return nil
}

func appendCommand(b []byte, c meta.Command, noWait bool) []byte {
	binding := func(method wire091.Method, s meta.BindingSpec) []byte {
		return begin(b, method).ShortStr(s.Destination).ShortStr(s.Source).ShortStr(s.Key).Bit(noWait).Table(s.Args).End()
	}
	switch c := c.(type) {
	case meta.DeclareExchange:
		return begin(b, wire091.ExchangeDeclare).ShortStr(c.Name).ShortStr(c.Kind).Bits(false, c.Durable, c.AutoDelete, c.Internal, noWait).Table(c.Args).End()
	case meta.DeleteExchange:
		return begin(b, wire091.ExchangeDelete).ShortStr(c.Name).Bits(c.IfUnused, noWait).End()
	case meta.Bind:
		if c.ToExchange {
			return binding(wire091.ExchangeBind, c.BindingSpec)
		}
		return binding(wire091.QueueBind, c.BindingSpec)
	case meta.Unbind:
		return binding(wire091.ExchangeUnbind, c.BindingSpec)
	}
	panic(fmt.Sprintf("bridge: a link has no use for %T", c))
}

// limit sets the prefetch of the consumers to come, and commits the channel to their messages.
func (r *remote) limit(prefetch int) error {
	_, err := r.call(wire091.Begin(nil, channel, wire091.BasicQos).Long(0).Short(uint16(prefetch)).Bit(false).End())
	r.committed.Store(true)
	return err
}

// pull asks for that many messages, with no consumer. Those that the queue has arrive as deliveries do.
func (r *remote) pull(queue string, count int) error {
	return r.write(slices.Repeat(begin(nil, wire091.BasicGet).ShortStr(queue).Bit(false).End(), count))
}

func (r *remote) subscribe(s subscription) (err error) {
	if r.isWary {
		s.prefetch, s.tag = 1, waryTag
	}
	if !r.committed.Load() {
		if err := r.limit(s.prefetch); err != nil {
			return err
		}
	}
	r.subscription = s
	frame := begin(nil, wire091.BasicConsume).ShortStr(s.queue).ShortStr(s.tag).Bits(false, s.noAck, false, s.noWait).Table(s.args).End()
	if s.noWait {
		return r.write(frame)
	}
	_, err = r.call(frame)
	return err
}

func (r *remote) unsubscribe() error { return r.cancel(r.subscription.tag) }

func (r *remote) cancel(tag string) error {
	return r.write(wire091.Begin(nil, channel, wire091.BasicCancel).ShortStr(tag).Bit(true).End())
}

func (r *remote) settle(last uint64) error {
	if r.isWary { // or the acknowledgement would bring the next
		if err := r.cancel(waryTag); err != nil {
			return err
		}
	}
	r.out = wire091.Begin(r.out[:0], channel, wire091.BasicAck).LongLong(last).Bit(true).End()
	return r.write(r.out)
}

func (r *remote) beginSending(s sending) error {
	frame := wire091.Begin(nil, channel, wire091.ConfirmSelect).Bit(false).End()
	if !s.confirms { // anything that has the channel open
		frame = wire091.Begin(nil, channel, wire091.BasicQos).Long(0).Short(0).Bit(false).End()
	}
	_, err := r.call(frame)
	r.sending = s
	r.committed.Store(true)
	return err
}

func (r *remote) send(messages []*Message) error {
	b := r.out[:0]
	for _, m := range messages {
		b = begin(b, wire091.BasicPublish).Octet(byte(len(m.Exchange))).Raw(m.Exchange).Octet(byte(len(m.Key))).Raw(m.Key).Bit(r.sending.mandatory).End()
		b = wire091.AppendHeader(b, channel, len(m.Body), r.converter.To091(m.Properties, r.frameMax))
		b = wire091.AppendBody(b, channel, m.Body, r.frameMax)
	}
	if r.out = b; cap(b) > 4*batchBytes {
		r.out = nil
	}
	return r.write(b)
}
