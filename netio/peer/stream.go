package peer

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/lepusmq/lepus/engine/link"
)

// A link carries pieces, and heartbeats of one byte, as an S2 stream if it is compressed.
//
//	+-------+--------------------------------------------+-----------------------+
//	| topic | the payload's size, before its first piece | up to 64 KiB of bytes |
//	+-------+--------------------------------------------+-----------------------+
//	    1                      varint
const (
	pieceBytes = 64 << 10
	heartbeat  = 0xff
	// recordBytes is the most in a record of TLS. Whole ones pass the buffers above it by.
	recordBytes = 16 << 10

	heartbeatsInTimeout = 5
	// mostPayloadBytes is twice the largest message that can be configured.
	mostPayloadBytes = 1 << 30
	// mostBacklogBytes on one topic cuts the link, should a sender not keep its own bound.
	mostBacklogBytes = 2 * mostPayloadBytes
)

var errBacklog = errors.New("the node does not keep up with what is sent to it")

// An outbox holds what waits to be written to one node.
type outbox struct {
	mu      sync.Mutex
	open    bool
	waiting [link.Topics][][]byte
	backlog [link.Topics]atomic.Int64
	filled  chan struct{}
}

func (o *outbox) add(topic link.Topic, payload []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.open {
		o.waiting[topic] = append(o.waiting[topic], payload)
		o.backlog[topic].Add(int64(len(payload)))
		signal(o.filled)
	}
}

// reset comes while nothing is being written.
func (o *outbox) reset(open bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.open = open
	for topic := range o.waiting {
		o.waiting[topic] = nil
		o.backlog[topic].Store(0)
	}
}

// A run is the payloads of a topic that have been taken to be written.
type run struct {
	payloads [][]byte
	next     int
	sent     int // of the next
}

func (r *run) isDone() bool { return r.next == len(r.payloads) }

// pop takes the next payload out.
func (r *run) pop() (payload []byte) {
	payload, r.payloads[r.next] = r.payloads[r.next], nil
	r.next, r.sent = r.next+1, 0
	return payload
}

// take moves what waits to those topics that have nothing left.
func (o *outbox) take(taken *[link.Topics]run) (err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for topic := range taken {
		if r := &taken[topic]; r.isDone() {
			*r, o.waiting[topic] = run{payloads: o.waiting[topic]}, r.payloads[:0]
		}
		if o.backlog[topic].Load() > mostBacklogBytes {
			err = errBacklog
		}
	}
	return err
}

type flushWriter interface {
	io.Writer
	Flush() error
}

// writeTo gives each topic about a piece in turn, and flushes when none has more.
func (o *outbox) writeTo(conn flushWriter, compress bool, beat time.Duration, ended <-chan struct{}) error {
	var w flushWriter
	if compress {
		w = s2.NewWriter(conn, s2.WriterConcurrency(1), s2.WriterBlockSize(2*pieceBytes))
	} else {
		w = bufio.NewWriterSize(conn, recordBytes)
	}
	ticker := time.NewTicker(beat)
	defer ticker.Stop()
	var taken [link.Topics]run
	header := make([]byte, 0, 1+binary.MaxVarintLen64)
	for {
		err, idle := o.take(&taken), true
		for topic := range taken {
			for r, turn := &taken[topic], 0; turn < pieceBytes && !r.isDone() && err == nil; idle = false {
				payload := r.payloads[r.next]
				if header = append(header[:0], byte(topic)); r.sent == 0 {
					header = binary.AppendUvarint(header, uint64(len(payload)))
				}
				piece := payload[r.sent:min(r.sent+pieceBytes, len(payload))]
				if _, err = w.Write(header); err == nil {
					_, err = w.Write(piece)
				}
				o.backlog[topic].Add(-int64(len(piece)))
				if turn, r.sent = turn+len(header)+len(piece), r.sent+len(piece); r.sent < len(payload) {
					continue
				}
				if r.pop(); link.Topic(topic).Recycles() {
					link.Recycle(payload)
				}
			}
		}
		if err == nil && idle {
			err = cmp.Or(w.Flush(), conn.Flush())
		}
		if err != nil {
			return err
		}
		if idle {
			select {
			case <-ended:
				return nil
			case <-o.filled:
			case <-ticker.C:
				_, _ = w.Write(append(header[:0], heartbeat)) // the flush has the error
			}
		}
	}
}

// readFrom delivers payloads until the connection fails.
func readFrom(conn io.Reader, compressed bool, deliver func(link.Topic, []byte)) error {
	if compressed {
		conn = s2.NewReader(conn, s2.ReaderMaxBlockSize(2*pieceBytes))
	}
	r := bufio.NewReaderSize(conn, recordBytes/4)
	var partial [link.Topics][]byte
	var sizes [link.Topics]int // that those will have
	for {
		topic, err := r.ReadByte()
		switch {
		case err != nil:
			return err
		case topic == heartbeat:
			continue
		case topic >= byte(link.Topics):
			return fmt.Errorf("there is no topic %d", topic)
		}
		payload := partial[topic]
		if payload == nil {
			size, err := binary.ReadUvarint(r)
			if err != nil {
				return err
			}
			if size > mostPayloadBytes {
				return fmt.Errorf("a payload of %d bytes is too large", size)
			}
			sizes[topic] = int(size)
		}
		start, end := len(payload), min(len(payload)+pieceBytes, sizes[topic])
		if payload == nil || end > cap(payload) {
			// A size is only a claim, so memory keeps in proportion to what arrives.
			if room := min(16*end, sizes[topic]); link.Topic(topic).Recycles() && room > 0 {
				payload = link.Grow(payload, room-start)
			} else {
				payload = append(make([]byte, 0, room), payload...)
			}
		}
		if _, err := io.ReadFull(r, payload[start:end]); err != nil {
			return err
		}
		if partial[topic] = payload[:end]; end == sizes[topic] {
			partial[topic] = nil
			deliver(link.Topic(topic), payload[:end])
		}
	}
}
