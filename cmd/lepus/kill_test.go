package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// served is a process in the working directory, and a channel in confirm mode to its durable queue "q".
type served struct {
	*exec.Cmd
	*amqp.Channel
	depth int
}

func serveQueue(t *testing.T, cores int) served {
	t.Helper()
	process := serveProcess(t, ".", "--set", fmt.Sprint("tuning.cores=", cores), "--set", "tuning.pin=false", "--set", "store.memory_budget=262144")
	awaitListener(t, process)
	conn, err := amqp.DialConfig("amqp://localhost", amqp.Config{
		Dial: func(_, _ string) (net.Conn, error) { return net.Dial("unix", "amqp.sock") },
	})
	if err != nil {
		t.Fatal(err)
	}
	ch, err := conn.Channel()
	if err != nil {
		t.Fatal(err)
	}
	q, err := ch.QueueDeclare("q", true, false, false, false, nil)
	if err != nil || ch.Confirm(false) != nil {
		t.Fatal("no queue or no confirms: ", err)
	}
	return served{process, ch, q.Messages}
}

func bodyOf(number int) []byte {
	return bytes.Repeat(binary.BigEndian.AppendUint32(nil, uint32(number)), 1+number%500)
}

// publishAndKill publishes from a number on, kills the broker in mid-flow once that
// many are confirmed, and returns the numbers after the last confirmed and the last sent.
func (s served) publishAndKill(t *testing.T, first, wanted int) (confirmed, sent int) {
	t.Helper()
	confirms, done := s.NotifyPublish(make(chan amqp.Confirmation, 1<<16)), make(chan struct{})
	go func() {
		defer close(done)
		for sent = first; sent < first+4*wanted; {
			if sent++; s.Publish("", "q", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: bodyOf(sent - 1)}) != nil {
				return
			}
		}
	}()
	confirmed = first
	for confirm := range confirms {
		if !confirm.Ack {
			t.Error("a message was refused")
		}
		if confirmed++; confirmed == first+wanted {
			_ = s.Process.Kill()
		}
	}
	<-done
	if err := s.Wait(); confirmed < first+wanted {
		t.Fatal("the broker ended by itself: ", err)
	}
	return confirmed, sent
}

func TestConfirmedMessagesSurviveSIGKILL(t *testing.T) {
	t.Chdir(t.TempDir())
	var confirmed, sent int
	for life := range 6 {
		s := serveQueue(t, 1+life%3)
		if s.depth < confirmed || s.depth > sent {
			t.Fatalf("life %d: %d messages are left of %d confirmed and %d sent", life, s.depth, confirmed, sent)
		}
		deliveries, err := s.Consume("q", "check", false, false, false, false, nil)
		if err != nil {
			t.Fatal(err)
		}
		for number := range s.depth {
			if d := <-deliveries; !bytes.Equal(d.Body, bodyOf(number)) || !d.Redelivered {
				t.Fatalf("life %d: message %d starts %.4x; redelivered: %t", life, number, d.Body, d.Redelivered)
			}
		}
		if err := s.Channel.Cancel("check", false); err != nil {
			t.Fatal(err)
		}
		confirmed, sent = s.publishAndKill(t, s.depth, 100+life*150)
	}
}

func TestSalvageLetsADamagedBrokerStart(t *testing.T) {
	t.Chdir(t.TempDir())
	confirmed, _ := serveQueue(t, 1).publishAndKill(t, 0, 10)
	if err := os.Truncate(filepath.Join("data", "checkpoint"), 30); err != nil {
		t.Fatal(err)
	}
	if out, err := serveProcess(t, ".").CombinedOutput(); err == nil || !strings.Contains(string(out), "checkpoint is damaged at offset 24") {
		t.Fatalf("got %v:\n%s", err, out)
	}
	var out []byte
	for _, want := range []string{"checkpoint, offset 24", "no damage was found"} {
		salvage := serveProcess(t, ".")
		salvage.Args = append(salvage.Args[:1], "salvage", "--data-dir", "data")
		var err error
		if out, err = salvage.CombinedOutput(); err != nil || !strings.Contains(string(out), want) {
			t.Fatalf("got %v:\n%s", err, out)
		}
	}
	if depth := serveQueue(t, 1).depth; depth < confirmed || !strings.Contains(string(out), fmt.Sprint(depth, " messages remain")) {
		t.Errorf("%d of %d messages are left after:\n%s", depth, confirmed, out)
	}
}
