package amqp091

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/access"
	"github.com/lepusmq/lepus/netio/front"
)

func readName(args *wire091.Reader) string { return meta.CleanName(string(args.ShortStr())) }

// orLastQueue applies the rule that an empty name means the queue that the channel last declared.
func (ch *channel) orLastQueue(name string) (string, error) {
	if name == "" && ch.lastQueue == "" {
		return "", exceptionf(wire091.NotFound, "no previously declared queue")
	}
	return cmp.Or(name, ch.lastQueue), nil
}

// permittedQueue is orLastQueue for a queue that the user needs a right to.
func (ch *channel) permittedQueue(name string, right meta.Right) (string, error) {
	name, err := ch.orLastQueue(name)
	if err == nil {
		err = ch.Permit(access.OnQueue(ch.VHost(), name, right))
	}
	return name, err
}

// answer returns what to do when a method whose answer has no fields is done.
func (ch *channel) answer(method, ok wire091.Method, noWait bool) func(error) {
	return func(err error) {
		if ch.check(method, err) && !noWait {
			ch.send(ch.reply(ok))
		}
	}
}

func (ch *channel) declareExchange(method wire091.Method, args *wire091.Reader) error {
	args.Short()
	name, kind, bits, arguments := readName(args), string(args.ShortStr()), args.Bits(), args.Table()
	if err := args.Done(); err != nil {
		return err
	}
	passive, done := bits.Has(0), ch.answer(method, wire091.ExchangeDeclareOK, bits.Has(4))
	if passive {
		done(ch.Session.VHost().CheckExchange(name))
		return nil
	}
	command := meta.DeclareExchange{VHost: ch.VHost(), Near: ch.Shard.ID(), ExchangeSpec: meta.ExchangeSpec{
		Name: name, Kind: kind, Durable: bits.Has(1), AutoDelete: bits.Has(2), Internal: bits.Has(3), Args: slices.Clone(arguments),
	}}
	return ch.Change(command, done)
}

func (ch *channel) deleteExchange(method wire091.Method, args *wire091.Reader) error {
	args.Short()
	name, bits := readName(args), args.Bits()
	if err := args.Done(); err != nil {
		return err
	}
	return ch.Change(meta.DeleteExchange{VHost: ch.VHost(), Name: name, IfUnused: bits.Has(0)}, ch.answer(method, wire091.ExchangeDeleteOK, bits.Has(1)))
}

// bind serves the four methods that add or remove a binding.
func (ch *channel) bind(method wire091.Method, args *wire091.Reader) error {
	args.Short()
	spec := meta.BindingSpec{
		VHost: ch.VHost(), Asker: ch.Session.Owner(),
		ToExchange:  method == wire091.ExchangeBind || method == wire091.ExchangeUnbind,
		Destination: readName(args), Source: readName(args), Key: string(args.ShortStr()),
	}
	noWait := method != wire091.QueueUnbind && args.Bits().Has(0)
	spec.Args = slices.Clone(args.Table())
	err := args.Done()
	if err == nil && !spec.ToExchange && spec.Destination == "" {
		spec.Destination, err = ch.orLastQueue("")
		spec.Key = cmp.Or(spec.Key, spec.Destination)
	}
	if err != nil {
		return err
	}
	if method == wire091.QueueBind && spec.Source == RestoreExchange {
		return ch.startRestoring(spec.Destination, noWait)
	}
	command, ok := meta.Command(meta.Bind{BindingSpec: spec}), method+1
	switch method {
	case wire091.ExchangeUnbind:
		command, ok = meta.Unbind{BindingSpec: spec}, wire091.ExchangeUnbindOK
	case wire091.QueueUnbind:
		command = meta.Unbind{BindingSpec: spec}
	default:
	}
	return ch.Change(command, ch.answer(method, ok, noWait))
}

func (ch *channel) declareQueue(method wire091.Method, args *wire091.Reader) error {
	args.Short()
	name, bits, arguments := readName(args), args.Bits(), args.Table()
	if err := args.Done(); err != nil {
		return err
	}
	passive, exclusive, noWait := bits.Has(0), bits.Has(2), bits.Has(4)
	serverNamed := name == "" && !passive
	if serverNamed {
		name = cmp.Or(ch.nextName, shard.UniqueName("amq.gen-"))
		ch.nextName = name
	}
	done := func(status shard.Status, err error) {
		if !ch.check(method, err) {
			return
		}
		if ch.lastQueue = name; !noWait {
			ch.send(ch.reply(wire091.QueueDeclareOK).ShortStr(name).Long(uint32(status.Messages)).Long(uint32(status.Consumers)))
		}
	}
	switch {
	case name == front.ReplyQueue:
		done(shard.Status{Consumers: 1}, nil)
	case strings.HasPrefix(name, front.ReplyQueue):
		done(shard.Status{Consumers: 1}, ch.Session.VHost().CheckReplyQueue(name))
	case passive:
		ch.Session.InspectQueue(name, done)
	default:
		spec := meta.QueueSpec{Name: name, Durable: bits.Has(1), AutoDelete: bits.Has(3), Args: slices.Clone(arguments)}
		if exclusive {
			spec.Owner = ch.Session.Owner()
		}
		if err := ch.Permit(ch.ToDeclare(spec)...); err != nil {
			return err
		}
		ch.nextName = ""
		ch.Session.DeclareQueue(spec, serverNamed, done)
	}
	return nil
}

// emptyQueue serves queue.purge and queue.delete.
func (ch *channel) emptyQueue(method wire091.Method, args *wire091.Reader) error {
	args.Short()
	name, bits := readName(args), args.Bits()
	if err := args.Done(); err != nil {
		return err
	}
	right := meta.Configure
	if method == wire091.QueuePurge {
		right = meta.Read
	}
	name, err := ch.permittedQueue(name, right)
	if err != nil {
		return err
	}
	done := func(noWait bool) func(shard.Status, error) {
		return func(status shard.Status, err error) {
			if ch.check(method, err) && !noWait {
				ch.send(ch.reply(method + 1).Long(uint32(status.Messages)))
			}
		}
	}
	if method == wire091.QueuePurge {
		ch.Session.PurgeQueue(name, done(bits.Has(0)))
	} else {
		ch.Session.DeleteQueue(name, bits.Has(0), bits.Has(1), done(bits.Has(2)))
	}
	return nil
}
