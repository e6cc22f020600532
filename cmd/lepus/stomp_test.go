package main

import (
	"bufio"
	"fmt"
	"net"
	"regexp"
	"strings"
	"testing"
)

func TestWhatASTOMPReceiptAcknowledgesSurvivesSIGKILL(t *testing.T) {
	t.Chdir(t.TempDir())
	const count = 200
	sends := func(headers string) string {
		return strings.Repeat("SEND\ndestination:/queue/q\npersistent:true\n"+headers+"\nbody\x00", count)
	}
	left := 0
	for _, life := range []struct {
		frames string
		gain   int
	}{
		{sends("receipt:r\n") + "SEND\ndestination:/queue/q\npersistent:true\nreceipt:last\n\n\x00", count + 1},
		{"BEGIN\ntransaction:t\n\n\x00" + sends("transaction:t\n") + "COMMIT\ntransaction:t\nreceipt:last\n\n\x00", count},
		{sends("") + "DISCONNECT\nreceipt:last\n\n\x00", count},
		{"SUBSCRIBE\nid:s\nack:client\nprefetch-count:1\ndestination:/queue/q\n\n\x00", -1},
	} {
		process := serveProcess(t, ".", "--set", "stomp.listeners.tcp.1=127.0.0.1:0")
		line := awaitListener(t, process)("protocol=stomp")
		conn, err := net.Dial("tcp", regexp.MustCompile(`address=(\S+)`).FindStringSubmatch(line)[1])
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprint(conn, "CONNECT\naccept-version:1.2\n\n\x00", life.frames)
		for in, frame := bufio.NewReader(conn), ""; !strings.Contains(frame, "RECEIPT\nreceipt-id:last"); {
			if frame, err = in.ReadString(0); err != nil {
				t.Fatal(err)
			} else if id := regexp.MustCompile(`\nack:(.*)`).FindStringSubmatch(frame); id != nil && strings.HasSuffix(id[1], "@@1") {
				fmt.Fprintf(conn, "ACK\nid:%s\nreceipt:last\n\n\x00", id[1])
			}
		}
		_, _, _ = process.Process.Kill(), process.Wait(), conn.Close()

		s := serveQueue(t, 1)
		if left += life.gain; s.depth != left {
			t.Fatalf("after %.40q: %d messages are left, want %d", life.frames, s.depth, left)
		}
		_, _ = s.Process.Kill(), s.Wait()
	}
}
