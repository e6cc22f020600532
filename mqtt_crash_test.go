package lepus

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/lepusmq/lepus/engine/store/storetest"
)

// A life of a broker ends at the first error of its disk, and its clients' calls then fail.
type life struct {
	*rig
	disk *storetest.Disk
}

func beginLife(t *testing.T, disk *storetest.Disk, cores int) life {
	config := withCores(cores, 0)
	config.Settings["mqtt.listeners.tcp.1"] = "127.0.0.1:0"
	return life{startedOn(t, disk, 0, config), disk}
}

// stopAfter has the disk stop after that many more writes and syncs.
func (l life) stopAfter(operations int) {
	var done atomic.Int64
	l.disk.Intercept(func(op storetest.Op) error {
		if (op.Kind == "write" || op.Kind == "sync") && done.Add(1) > int64(operations) {
			return storetest.ErrStopped
		}
		return nil
	})
}

func (l life) end(random *rand.Rand) *storetest.Disk {
	l.stopAfter(0)
	_ = l.Close() // it fails
	return l.disk.AfterPowerCut(random, float64(random.IntN(3))/2)
}

// resume connects with a session that is kept, sends those packets, and then answers each that comes, until respond says that it is done.
func (l life) resume(p packets.Connect, first []packets.Packet, respond func(packets.Packet) (answers []packets.Packet, done bool)) error {
	conn, err := net.Dial("tcp", l.AddrsOf("mqtt")[0].String())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(l.alive, patience)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })
	defer func() { _ = conn.Close() }()
	p.ProtocolName, p.ProtocolVersion, p.Properties = "MQTT", 5, &packets.Properties{SessionExpiryInterval: new(uint32(600))}
	for out, done := append([]packets.Packet{&p}, first...), false; ; {
		for _, packet := range out {
			if _, err := packet.WriteTo(conn); err != nil {
				return err
			}
		}
		if done {
			return nil
		}
		in, err := packets.ReadPacket(conn)
		if err != nil {
			return err
		}
		out, done = respond(in.Content)
	}
}

func untilA[P packets.Packet](p packets.Packet) ([]packets.Packet, bool) {
	_, is := p.(P)
	return nil, is
}

// An exactSender has a few identifiers, and uses each again as soon as it is free.
type exactSender struct {
	unfinished []packets.Packet // a PUBLISH or a PUBREL for each that is in use, oldest first
	next, end  int
}

func (s *exactSender) publish(id uint16) []packets.Packet {
	if s.next == s.end {
		return nil
	}
	s.next++
	s.unfinished = append(s.unfinished, &packets.Publish{Topic: "t", QoS: 2, PacketID: id, Payload: []byte(strconv.Itoa(s.next - 1))})
	return s.unfinished[len(s.unfinished)-1:]
}

func (s *exactSender) run(l life) error {
	if len(s.unfinished) == 0 {
		return nil
	}
	return l.resume(packets.Connect{ClientID: "sender"}, s.unfinished, func(p packets.Packet) (answers []packets.Packet, done bool) {
		switch p := p.(type) {
		case *packets.Pubrec:
			at := slices.IndexFunc(s.unfinished, func(u packets.Packet) bool { _, is := u.(*packets.Publish); return is })
			s.unfinished[at] = &packets.Pubrel{PacketID: p.PacketID}
			answers = s.unfinished[at : at+1]
		case *packets.Pubcomp:
			s.unfinished = s.unfinished[1:]
			answers = s.publish(p.PacketID)
		}
		return answers, len(s.unfinished) == 0
	})
}

type exactReceiver struct {
	name string
	held map[uint16]bool
	got  []string
}

func newExactReceiver(t *testing.T, l life, name string) *exactReceiver {
	subscribe := &packets.Subscribe{PacketID: 1, Subscriptions: []packets.SubOptions{{Topic: "t", QoS: 2}}}
	must(t, l.resume(packets.Connect{ClientID: name}, []packets.Packet{subscribe}, untilA[*packets.Suback]))
	return &exactReceiver{name: name, held: map[uint16]bool{}}
}

const lastWord = "last"

func (r *exactReceiver) run(l life) error {
	return l.resume(packets.Connect{ClientID: r.name}, nil, func(p packets.Packet) ([]packets.Packet, bool) {
		switch p := p.(type) {
		case *packets.Publish:
			if string(p.Payload) == lastWord {
				return nil, true
			} else if !r.held[p.PacketID] {
				r.held[p.PacketID], r.got = true, append(r.got, string(p.Payload))
			}
			return []packets.Packet{&packets.Pubrec{PacketID: p.PacketID}}, false
		case *packets.Pubrel:
			delete(r.held, p.PacketID)
			return []packets.Packet{&packets.Pubcomp{PacketID: p.PacketID}}, false
		}
		return nil, false
	})
}

func (r *exactReceiver) expect(t *testing.T, l life, want []string) {
	t.Helper()
	if must(t, r.run(l)); !slices.Equal(r.got, want) {
		t.Fatalf("the %s subscriber got %v", r.name, r.got)
	}
}

func sayLastWord(t *testing.T, l life) {
	last := &packets.Publish{Topic: "t", QoS: 1, PacketID: 1, Payload: []byte(lastWord)}
	must(t, l.resume(packets.Connect{ClientID: lastWord}, []packets.Packet{last}, untilA[*packets.Puback]))
}

func TestMQTTQoS2IsExactlyOnceWhereverThePowerIsCut(t *testing.T) {
	t.Parallel()
	for seed := range uint64(6) {
		random, l := rand.New(rand.NewPCG(seed, 0)), beginLife(t, new(storetest.Disk), 1)
		present, absent, sender := newExactReceiver(t, l, "present"), newExactReceiver(t, l, "absent"), &exactSender{end: 1 << 30}
		for id := range uint16(1 + seed) {
			sender.publish(id + 1)
		}
		for range 10 {
			var clients sync.WaitGroup
			l.stopAfter(random.IntN(60))
			clients.Go(func() { _ = sender.run(l) })
			clients.Go(func() { _ = present.run(l) })
			clients.Wait()
			l = beginLife(t, l.end(random), 1+random.IntN(3))
		}
		sender.end = sender.next
		must(t, sender.run(l))
		sayLastWord(t, l)
		var want []string
		for n := range sender.end {
			want = append(want, strconv.Itoa(n))
		}
		present.expect(t, l, want)
		absent.expect(t, l, want)
	}
}

func TestMQTTWillComesOnceWhereverThePowerIsCut(t *testing.T) {
	t.Parallel()
	for operations := range 16 {
		t.Run(fmt.Sprint("after ", operations), func(t *testing.T) {
			l := beginLife(t, new(storetest.Disk), 1)
			receiver := newExactReceiver(t, l, "absent")
			willing := packets.Connect{ClientID: "d", WillFlag: true, WillTopic: "t", WillQOS: 2, WillMessage: []byte("gone"), WillProperties: &packets.Properties{}}
			must(t, l.resume(willing, nil, func(packets.Packet) ([]packets.Packet, bool) {
				l.stopAfter(operations)
				return nil, true
			}))
			// A clean start follows the will, unless the disk has stopped.
			cleanStart := packets.Connect{ClientID: "d", CleanStart: true}
			_ = l.resume(cleanStart, nil, untilA[*packets.Connack])
			l = beginLife(t, l.end(rand.New(rand.NewPCG(uint64(operations), 0))), 1)
			must(t, l.resume(cleanStart, nil, untilA[*packets.Connack]))
			sayLastWord(t, l)
			receiver.expect(t, l, []string{"gone"})
		})
	}
}
