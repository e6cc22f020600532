package main

import (
	"bytes"
	"net"
	"testing"

	"github.com/Azure/go-amqp"
)

func session10(t *testing.T) *amqp.Session {
	t.Helper()
	socket, err := net.Dial("unix", "amqp.sock")
	if err != nil {
		t.Fatal(err)
	}
	conn, err := amqp.NewConn(t.Context(), socket, &amqp.ConnOptions{SASLType: amqp.SASLTypeAnonymous()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	session, err := conn.NewSession(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	return session
}

func TestAcceptedMessagesOfAMQP10SurviveSIGKILL(t *testing.T) {
	t.Chdir(t.TempDir())
	const accepted, sent = 200, 400
	broker := serveQueue(t, 2)
	sender, err := session10(t).NewSender(t.Context(), "/queues/q", nil)
	var receipts []amqp.SendReceipt
	for n := 0; n < sent && err == nil; n++ {
		var receipt amqp.SendReceipt
		receipt, err = sender.SendWithReceipt(t.Context(), &amqp.Message{Header: &amqp.MessageHeader{Durable: true}, Data: [][]byte{bodyOf(n)}}, nil)
		receipts = append(receipts, receipt)
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, receipt := range receipts[:accepted] {
		state, err := receipt.Wait(t.Context())
		if _, ok := state.(*amqp.StateAccepted); !ok {
			t.Fatalf("got %v, %v", state, err)
		}
	}
	_ = broker.Process.Kill()
	_ = broker.Wait()

	if depth := serveQueue(t, 1).depth; depth < accepted {
		t.Fatalf("%d messages are left of %d accepted", depth, accepted)
	}
	receiver, err := session10(t).NewReceiver(t.Context(), "/queues/q", &amqp.ReceiverOptions{Credit: accepted})
	if err != nil {
		t.Fatal(err)
	}
	for n := range accepted {
		if m, err := receiver.Receive(t.Context(), nil); err != nil || !bytes.Equal(m.GetData(), bodyOf(n)) || !m.Header.Durable {
			t.Fatalf("message %d: got %v, %v", n, m, err)
		}
	}
}
