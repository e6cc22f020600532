package bridge

import (
	"cmp"
	"errors"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire10"
)

const (
	// vhostPrefix starts a hostname that picks a virtual host, in RabbitMQ and in lepus.
	vhostPrefix  = "vhost:"
	priorityName = "x-priority"
	// usualIdleTime is as long as the clients of hosted brokers have it, which may refuse a shorter one.
	usualIdleTime = 30 * time.Second
)

// options10 are what the URI of an AMQP 1.0 end has beside the rest.
type options10 struct {
	mechanism           string // of SASL
	hostname, container string
}

// read10 goes on reading a URI that was given no virtual host by default.
func (e *endpoint) read10() error {
	if e.isLocal() {
		return errors.New("AMQP 1.0 needs a host; an end in this broker has the protocol amqp091 or local, which leave messages of 1.0 as they are")
	}
	host, _, _ := net.SplitHostPort(e.address)
	o, usual := &e.options10, "anon"
	if o.hostname, o.container = e.take("hostname"), e.take("container_id"); e.vhost != "" {
		if o.hostname = cmp.Or(o.hostname, vhostPrefix+e.vhost); o.hostname != vhostPrefix+e.vhost {
			return errors.New("it has both a virtual host and another hostname")
		}
	}
	e.vhost, o.hostname = strings.TrimPrefix(o.hostname, vhostPrefix), cmp.Or(o.hostname, host)
	if e.external {
		usual = "external"
	} else if e.user != nil {
		usual = "plain"
	}
	o.mechanism = map[string]string{"anon": "ANONYMOUS", "plain": "PLAIN", "external": "EXTERNAL"}[strings.ToLower(cmp.Or(e.take("sasl"), usual))]
	if o.mechanism == "" {
		return errors.New("its sasl must be plain, anon or external")
	} else if o.mechanism == "PLAIN" && e.user == nil {
		return errors.New("sasl=plain needs a user and a password")
	}
	if !e.hasHeartbeat {
		e.heartbeat = usualIdleTime
	}
	ms, idleErr := e.takeNumber("idle_time_out", int(e.heartbeat.Milliseconds()), 0, math.MaxInt32)
	frameMax, frameErr := e.takeNumber("max_frame_size", e.frameMax, wire10.MinFrameMax, 16<<20)
	e.heartbeat, e.frameMax = time.Duration(ms)*time.Millisecond, frameMax
	return cmp.Or(idleErr, frameErr)
}

// address reads one, which may be longer than a name: it can have two, percent-encoded.
func (k *keys) address(name string) string {
	const most = 2048
	k.require(name)
	_, v, given := k.value(name)
	if given && (v.Kind != field.KindString || len(v.Data) == 0 || len(v.Data) > most) {
		k.failf("%s should be a string of 1 to %d bytes", name, most)
	}
	return string(v.Data)
}

func (s *shovel) readSource10(k *keys) {
	s.from.Address = k.address("src-address")
	s.way = s.way.With("src-address", field.String(s.from.Address))
	for name, v := range s.consumerArgs.All() {
		if n, whole := v.Int(); string(name) != offsetName && (string(name) != priorityName || !whole || n != int64(int32(n))) {
			k.failf("src-consumer-args can have only %s, and a number as %s, in AMQP 1.0", offsetName, priorityName)
		}
	}
	if s.deleteAfter == queueLength {
		k.failf(`src-delete-after cannot be "queue-length", which AMQP 1.0 does not tell`)
	}
}

func (s *shovel) readDestination10(k *keys) {
	s.to.Address = k.address("dest-address")
	o := &s.overlay
	o.deliveryAnnotations, o.annotations = k.object("dest-delivery-annotations"), k.object("dest-message-annotations")
	o.application = slices.Clip(k.object("dest-application-properties"))
	for name, v := range k.object("dest-properties").All() {
		// RabbitMQ accepts any name here.
		if i := slices.IndexFunc(properties10[:], func(p property10) bool { return p.name == strings.ReplaceAll(string(name), "-", "_") }); i >= 0 {
			o.properties[i], o.hasProperties = properties10[i].read(k, v), true
		} else if _, has := o.application.Get(string(name)); !has {
			o.application = o.application.With(string(name), v)
		}
	}
	for name, v := range o.application.All() {
		if v.Kind == field.KindArray || v.Kind == field.KindTable {
			k.failf("the application property '%s' cannot be a list or an object", name)
		}
	}
	o.addsTime = k.flag(false, "dest-add-timestamp-header", "add-timestamp-header")
	if k.flag(false, "dest-add-forward-headers", "add-forward-headers") {
		for _, entry := range [][2]string{{"x-opt-shovelled-by", s.cluster}, {"x-opt-shovel-type", string(s.kind)}, {"x-opt-shovel-name", s.name}} {
			o.annotations = o.annotations.AppendWithout(nil, entry[0]).With(entry[0], field.String(entry[1]))
		}
	}
}

type property10 struct {
	name string
	kind wire10.Type
}

var properties10 = [len(wire10.Properties{})]property10{
	{"message_id", wire10.String}, {"user_id", wire10.Binary}, {"to", wire10.String}, {"subject", wire10.String}, {"reply_to", wire10.String},
	{"correlation_id", wire10.String}, {"content_type", wire10.Symbol}, {"content_encoding", wire10.Symbol},
	{"absolute_expiry_time", wire10.Timestamp}, {"creation_time", wire10.Timestamp},
	{"group_id", wire10.String}, {"group_sequence", wire10.Uint}, {"reply_to_group_id", wire10.String},
}

// read also takes a number as a string, which is all that RabbitMQ lets a dynamic shovel have.
func (p property10) read(k *keys, v field.Value) wire10.Value {
	var w wire10.Writer
	if p.kind >= wire10.Binary {
		if v.Kind != field.KindString {
			k.failf("dest-properties: %s should be a string", p.name)
		}
		return w.Bytes(p.kind, v.Data).First()
	}
	n, whole := v.Int()
	if parsed, err := strconv.ParseInt(string(v.Data), 10, 64); v.Kind == field.KindString {
		n, whole = parsed, err == nil
	}
	if !whole || n < 0 || p.kind == wire10.Uint && n > math.MaxUint32 {
		k.failf("dest-properties: %s should be a whole number that is in its range", p.name)
	}
	return w.Number(p.kind, n).First()
}
