package lepus

import (
	"bytes"
	"cmp"
	"io"
	"slices"
	"testing"

	"github.com/lepusmq/lepus/codec/mqtt"
	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/codec/wire10"
)

// The message and the fault come in one read, so the fault is found before the message can have been synced.
func TestEarlierMessagesAreAnsweredBeforeAnError(t *testing.T) {
	t.Parallel()
	config := withSTOMP("1")
	config.Settings["mqtt.listeners.tcp.1"] = "127.0.0.1:0"
	b := started(t, config)
	_, ch := (&rig{b, t.Context()}).channel(t)
	must(t, declareDurable(ch, "q"))
	must(t, ch.QueueBind("q", "t", "amq.topic", false, nil))

	var persistent wire091.Properties
	persistent.Set(wire091.DeliveryMode, []byte{2})
	publish := frames{}.method(wire091.BasicPublish).Short(0).ShortStr("").ShortStr("q").Bits().End()
	publish = frames(wire091.AppendHeader(publish, 1, 1, persistent.AppendTo(nil))).body(1)
	for _, fault := range []struct {
		frames
		ends wire091.Method
	}{
		{frames{}.publish("missing", "", nil, 1), wire091.ChannelClose},
		{frames{}.method(wire091.ChannelOpen).ShortStr("").End(), wire091.ConnectionClose},
		{frames("\x01\x00\x01\xff\xff\xff\xff"), wire091.ConnectionClose},
	} {
		c := connect(t, b)
		c.send(slices.Concat(frames{}.method(wire091.ConfirmSelect).Bits(true).End(), publish, fault.frames))
		c.await(wire091.BasicAck)
		c.await(fault.ends)
	}

	var durable wire10.Writer
	header := durable.Composite(wire10.HeaderSection)
	durable.Bool(true).Close(header).DataHead(0)
	for ends, fault := range map[wire10.Descriptor]*frames10{
		wire10.DetachFrame: new(frames10).transfer(0, 1, false, false, []byte("no message")),
		wire10.EndFrame:    new(frames10).transfer(9, 1, false, false, durable.B),
		wire10.CloseFrame:  {wire10.Writer{B: []byte("\x7f\xff\xff\xff\x02\x00\x00\x00")}},
	} {
		c, f := connect10(t, b), new(wire10.Frame)
		c.send(new(frames10).attach(0, "/queues/q", false, wire10.SendUnsettled).B)
		c.await10(f, wire10.FlowFrame)
		c.send(append(new(frames10).transfer(0, 0, false, false, durable.B).B, fault.B...))
		c.await10(f, wire10.DispositionFrame)
		for f.Descriptor != ends {
			start, err := c.in.Peek(wire10.FrameHeaderSize)
			must(t, err)
			frame := make([]byte, wire10.FrameSize(start))
			_, err = io.ReadFull(c.in, frame)
			must(t, cmp.Or(err, f.Decode(frame)))
		}
	}

	d := connectDevice(t, b, "d", 600)
	d.send(slices.Concat(
		publishing(mqtt.Publish{Topic: []byte("t"), QoS: 1, ID: 1}, "x"), publishing(mqtt.Publish{Topic: []byte("t"), QoS: 2, ID: 2}, "x"),
		publishing(mqtt.Publish{Topic: []byte("#")}, "x")))
	d.await(mqtt.TypePubAck)
	d.await(mqtt.TypePubRec)
	d.await(mqtt.TypeDisconnect)

	for _, fault := range []string{"SEND\nno colon\n\n\x00", "SEND\ndestination:/exchange/missing\n\n\x00"} {
		p := connectSTOMP(t, b, "stomp")
		p.send("SEND\ndestination:/amq/queue/q\npersistent:true\nreceipt:r\n\nx\x00" + fault)
		if first, err := p.in.ReadSlice(0); !bytes.Contains(first, []byte("RECEIPT\n")) {
			t.Fatalf("got %q: %v", first, err)
		}
		p.await("ERROR")
	}
}
