package bridge

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/lepusmq/lepus/codec/erlang"
	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/tuning"
)

// staticNames gives, for each key of a static shovel, that of a dynamic one. The keys of the
// source and the destination come after their names. The rest are those from before RabbitMQ 3.7.
var staticNames = map[string]string{
	"ack_mode": "ack-mode", "reconnect_delay": "reconnect-delay",

	"source.protocol": "src-protocol", "source.uris": "src-uri", "source.queue": "src-queue", "source.declarations": "src-declarations",
	"source.prefetch_count": "src-prefetch-count", "source.delete_after": "src-delete-after", "source.consumer_args": "src-consumer-args",

	"destination.protocol": "dest-protocol", "destination.uris": "dest-uri", "destination.declarations": "dest-declarations",
	"destination.publish_properties": "dest-publish-properties", "destination.add_forward_headers": "dest-add-forward-headers",
	"destination.add_timestamp_header":    "dest-add-timestamp-header",
	"destination.publish_fields.exchange": "dest-exchange", "destination.publish_fields.routing_key": "dest-exchange-key",

	"source.source_address": "src-address", "destination.target_address": "dest-address", "destination.properties": "dest-properties",
	"destination.application_properties": "dest-application-properties", "destination.message_annotations": "dest-message-annotations",
	"destination.delivery_annotations": "dest-delivery-annotations",

	"sources.broker": "src-uri", "sources.brokers": "src-uri", "sources.declarations": "src-declarations",
	"destinations.broker": "dest-uri", "destinations.brokers": "dest-uri", "destinations.declarations": "dest-declarations",
	"queue": "src-queue", "prefetch_count": "src-prefetch-count", "delete_after": "src-delete-after",
	"publish_properties": "dest-publish-properties", "add_forward_headers": "dest-add-forward-headers", "add_timestamp_header": "dest-add-timestamp-header",
	"publish_fields.exchange": "dest-exchange", "publish_fields.routing_key": "dest-exchange-key",
}

// CheckStatic reports the first fault in the static shovels of some settings.
func CheckStatic(settings tuning.Settings) error {
	for _, name := range slices.Sorted(maps.Keys(settings.StaticShovels)) {
		if _, err := readStatic(settings, &shovel{kind: StaticShovel, name: name}); err != nil {
			return fmt.Errorf("static shovel %q: %w", name, err)
		}
	}
	return nil
}

func readStatic(settings tuning.Settings, s *shovel) (*definition, error) {
	term, err := erlang.Parse([]byte(settings.StaticShovels[s.name] + "."))
	if err != nil {
		return nil, err
	}
	terms := map[string]erlang.Term{}
	if err := flatten(terms, "", term); err != nil {
		return nil, err
	}
	k := &keys{}
	if s.sourceNeeds, err = readDeclarations(terms["src-declarations"]); err == nil {
		s.destinationNeeds, err = readDeclarations(terms["dest-declarations"])
	}
	for _, name := range slices.Sorted(maps.Keys(terms)) {
		if t := terms[name]; !strings.HasSuffix(name, "-declarations") {
			if name == "ack-mode" {
				t.Text = strings.ReplaceAll(t.Text, "_", "-")
			}
			k.table = k.table.With(name, k.fromErlang(t, 1))
		}
	}
	d := readShovel(k, s, settings.ShovelsPredeclared)
	if d.from.Queue == "" && len(s.sourceNeeds) == 0 && d.from.Address == "" {
		k.failf("its source needs a queue, or a declaration of one")
	} else if d.from.Address != "" && len(s.sourceNeeds) > 0 || d.to.Address != "" && len(s.destinationNeeds) > 0 {
		k.failf("AMQP 1.0 has no declarations")
	}
	return d, cmp.Or(err, k.done())
}

func flatten(terms map[string]erlang.Term, prefix string, list erlang.Term) error {
	if list.Kind != erlang.List {
		return fmt.Errorf("%s must be a list of {key, value}", cmp.Or(strings.TrimSuffix(prefix, "."), "it"))
	}
	for _, item := range list.Items {
		key, value, ok := item.Property()
		if item.Kind == erlang.Atom {
			key, value, ok = item.Text, erlang.Term{Text: "true"}, true
		}
		name, known := staticNames[prefix+key]
		_, repeated := terms[name]
		switch {
		case !ok:
			return errors.New("each of its settings must be a {key, value}")
		case repeated:
			return fmt.Errorf("%s%s is given twice", prefix, key)
		case known:
			terms[name] = value
		case !slices.ContainsFunc(slices.Collect(maps.Keys(staticNames)), func(name string) bool { return strings.HasPrefix(name, prefix+key+".") }):
			return fmt.Errorf("%s%s is not a setting of a shovel", prefix, key)
		default:
			if err := flatten(terms, prefix+key+".", value); err != nil {
				return err
			}
		}
	}
	return nil
}

// fromErlang makes a table of a list of {name, value} or of {name, type, value}, and an array of any other.
func (k *keys) fromErlang(t erlang.Term, depth int) field.Value {
	switch {
	case t.Kind == erlang.Atom && (t.Text == "true" || t.Text == "false"):
		return field.Bool(t.Text == "true")
	case t.Kind == erlang.Number:
		if n, err := strconv.ParseInt(t.Text, 10, 64); err == nil {
			return field.Int(n)
		}
		f, _ := strconv.ParseFloat(t.Text, 64) // infinite, if it is out of range
		return field.Value{Kind: field.KindFloat64, Data: binary.BigEndian.AppendUint64(nil, math.Float64bits(f))}
	case t.Scalar():
		return field.String(t.Text)
	case depth >= field.MaxDepth:
		k.failf("%w", field.ErrTooDeep)
		return field.Array()
	case t.Kind == erlang.Tuple && len(t.Items) == 2: // an element of an array, after its type
		return k.fromErlang(t.Items[1], depth+1)
	}
	var table field.Table
	array := field.Array()
	for _, item := range t.Items {
		isEntry := item.Kind == erlang.Tuple && len(item.Items) >= 2 && item.Items[0].Scalar() && len(item.Items[0].Text) <= math.MaxUint8
		if isEntry && (len(item.Items) > 2 || !slices.Contains(erlangTypes, item.Items[0].Text)) {
			table = table.With(item.Items[0].Text, k.fromErlang(item.Items[len(item.Items)-1], depth+1))
		} else {
			array = array.Append(k.fromErlang(item, depth+1))
		}
	}
	if len(table) == 0 {
		return array
	} else if len(array.Data) > 0 {
		k.failf("a list has both entries and other values")
	}
	return field.Nested(table)
}

var erlangTypes = []string{"longstr", "long", "signedint", "short", "byte", "bool", "double", "float", "table", "array"}

func readDeclarations(list erlang.Term) (needs []declaration, err error) {
	if list.Kind != erlang.List && list.Line != 0 {
		return nil, errors.New("declarations must be a list")
	}
	for _, item := range list.Items {
		method, fields, hasFields := item.Property()
		k := &keys{}
		if !hasFields {
			method = item.Text
		}
		for _, f := range fields.Items {
			name, value, ok := f.Property()
			if !ok { // a flag by its name alone
				name, value = f.Text, erlang.Term{Text: "true"}
			}
			k.table = k.table.With(fmt.Sprintf("%.60s", name), k.fromErlang(value, 1))
		}
		read, known := declarations[method]
		if !known {
			return nil, fmt.Errorf("a declaration must be one of %s", strings.Join(slices.Sorted(maps.Keys(declarations)), ", "))
		}
		k.flag(false, "nowait") // it waits in any case
		if needs = append(needs, read(k)); k.done() != nil {
			return nil, fmt.Errorf("%s: %w", method, k.err)
		}
	}
	return needs, nil
}

func (k *keys) name(key string) string {
	text, _ := k.text(key)
	return text
}

var declarations = map[string]func(*keys) declaration{
	"queue.declare": func(k *keys) declaration {
		spec := meta.QueueSpec{Name: k.name("queue"), Durable: k.flag(false, "durable"), AutoDelete: k.flag(false, "auto_delete"), Args: k.object("arguments")}
		if k.flag(false, "exclusive") {
			spec.Owner = meta.Operator
		}
		passive := k.flag(false, "passive")
		return func(b broker, lastQueue *string) (err error) {
			if *lastQueue = spec.Name; passive {
				_, err = b.inspectQueue(spec.Name)
			} else {
				*lastQueue, err = b.declareQueue(spec)
			}
			return err
		}
	},
	"exchange.declare": func(k *keys) declaration {
		spec := meta.ExchangeSpec{
			Name: k.name("exchange"), Kind: cmp.Or(k.name("type"), "direct"), Durable: k.flag(false, "durable"),
			AutoDelete: k.flag(false, "auto_delete"), Internal: k.flag(false, "internal"), Args: k.object("arguments"),
		}
		passive := k.flag(false, "passive")
		return func(b broker, _ *string) error {
			if passive {
				return b.findExchange(spec.Name)
			}
			return b.change(meta.DeclareExchange{ExchangeSpec: spec})
		}
	},
	"queue.bind": func(k *keys) declaration {
		spec := meta.BindingSpec{Source: k.name("exchange"), Destination: k.name("queue"), Key: k.name("routing_key"), Args: k.object("arguments")}
		return func(b broker, lastQueue *string) error {
			spec := spec
			if spec.Destination == "" { // which AMQP takes to mean the last, also in an empty key
				spec.Destination, spec.Key = *lastQueue, cmp.Or(spec.Key, *lastQueue)
			}
			return b.change(meta.Bind{BindingSpec: spec})
		}
	},
	"exchange.bind": func(k *keys) declaration {
		spec := meta.BindingSpec{Source: k.name("source"), Destination: k.name("destination"), ToExchange: true, Key: k.name("routing_key"), Args: k.object("arguments")}
		return func(b broker, _ *string) error { return b.change(meta.Bind{BindingSpec: spec}) }
	},
}
