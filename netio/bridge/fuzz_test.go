package bridge

import (
	"bufio"
	"bytes"
	"net"
	"strings"
	"testing"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/tuning"
)

func TestURIs(t *testing.T) {
	for uri, want := range map[string][5]string{
		"amqp://":                    {"amqp://", "", "usual", "guest", "guest"},
		"amqp:///a%2Fb":              {"amqp:///a%2Fb", "", "a/b", "guest", "guest"},
		" AMQPS://u@h/ ":             {"amqps://h/", "h:5671", "usual", "u", "guest"},
		"amqp://u:@[::1]:7/v":        {"amqp://[::1]:7/v", "[::1]:7", "v", "u", ""},
		"amqp://u%40:p^@[#%2F@h?a=b": {"amqp://h", "h:5672", "usual", "u@", "p^@[#/"},
	} {
		e, err := parseURI(uri, "usual")
		if err != nil {
			t.Fatalf("%s: %v", uri, err)
		}
		user, password := e.login()
		if got := [5]string{e.shown, e.address, e.vhost, user, password}; got != want {
			t.Errorf("%s: got %q, want %q", uri, got, want)
		}
	}
}

func FuzzURI(f *testing.F) {
	f.Add("p", "h:1/v?heartbeat=3&verify=verify_none")
	f.Add("12/", "h")
	f.Add("1?", "[::1]")
	f.Fuzz(func(t *testing.T, password, rest string) {
		const secret = "hush"
		e, err := parseURI("amqps://u:"+password+secret+"@"+rest, "/")
		if strings.Contains(password+rest, secret) {
			return
		}
		if err != nil && strings.Contains(err.Error(), secret) || err == nil && strings.Contains(e.shown+strings.Join(e.ignored(), " "), secret) {
			t.Errorf("the password shows in %+v, %v", e, err)
		}
	})
}

func FuzzParameter(f *testing.F) {
	f.Add(`{"src-uri":["amqp://"],"src-exchange":"x","dest-uri":"amqp://h","src-delete-after":3,"dest-publish-properties":{"priority":"1"}}`)
	f.Add(`{"uri":"amqp://","expires":1,"reconnect-delay":0.5}`)
	f.Add(`[{"upstream":"a","max-hops":2}]`)
	f.Fuzz(func(t *testing.T, value string) {
		for _, component := range []string{ShovelComponent, upstreamComponent, upstreamSetComponent} {
			sides, err := sidesOf(meta.Parameter{Component: component, Value: []byte(value)})
			for _, s := range sides {
				if err == nil && len(s.endpoints) == 0 {
					t.Errorf("a %s without a URI is accepted", component)
				}
			}
		}
	})
}

func FuzzStaticShovel(f *testing.F) {
	f.Add(`[{source,[{uris,["amqp://"]},{queue,<<>>},{consumer_args,[{<<"a">>,array,[{longstr,<<"b">>}]}]},{declarations,['queue.declare',` +
		`{'queue.bind',[{exchange,<<"x">>}]}]}]},{destination,[{uris,["amqp://"]},{publish_fields,[{exchange,<<>>}]}]},{reconnect_delay,1.5}]`)
	f.Fuzz(func(t *testing.T, term string) {
		s := &shovel{kind: StaticShovel}
		if _, err := readStatic(tuning.Settings{StaticShovels: map[string]string{"": term}}, s); err == nil && s.consumerArgs.Check() != nil {
			t.Error("its consumer's arguments are not well formed")
		}
	})
}

// FuzzBrokerFrames gives what a source sends to the reader, and its messages to both kinds of federation link.
func FuzzBrokerFrames(f *testing.F) {
	var p wire091.Properties
	p.Set(wire091.UserID, []byte("u"))
	p.Set(wire091.Headers, field.Table{}.With("CC", field.Array()).With(meta.ReceivedFromHeader, field.Array(field.Nested(nil), field.Int(1))))
	b := wire091.NewDeliverStart(channel, "c").Append(nil, 1, false, []byte("\x01x\x01k"))
	b = wire091.AppendBody(wire091.AppendHeader(b, channel, 4, p.AppendTo(nil)), channel, []byte("body"), 10)
	f.Add(append(wire091.Begin(b, channel, wire091.BasicAck).LongLong(1).Bit(true).End(), closing(0, wire091.ConnectionClose)...))
	f.Fuzz(func(t *testing.T, frames []byte) {
		conn, _ := net.Pipe()
		conn.Close()
		r := &remote{socket: socket{line: newLine(t.Context(), "", &endpoint{}), conn: conn, reader: bufio.NewReader(bytes.NewReader(frames))}, frameMax: 4096, mostBody: 1 << 16}
		r.arrivals = make(chan *batch, len(frames))
		if r.listen() == nil {
			t.Error("it ended without a cause")
		}
		close(r.arrivals)
		hop := field.Nested(field.Table{}.With("uri", field.String("u")))
		tasks := []task{
			&federatedExchange{upstream: &upstream{}, downstream: meta.Downstream{MaxHops: 9}, hops: [2]field.Value{hop, hop}},
			&federatedQueue{upstream: &upstream{}, hop: hop.Table()},
		}
		for b := range r.arrivals {
			for _, m := range b.messages {
				for _, task := range tasks {
					if task.address(&m, b); convert.IsForeign(m.Properties) || p.Decode(m.Properties) != nil {
						t.Errorf("the properties became %q", m.Properties)
					}
				}
			}
		}
	})
}
