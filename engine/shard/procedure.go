package shard

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"sync"
	"time"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
)

// callTime bounds the wait for a node that stays linked and does not answer.
const callTime = 30 * time.Second

// A Procedure is something that the operators of one node ask of another, by a name that is
// the same on both. The question and the answer go as encoding/gob has them.
//
// A payload of [link.Management] is a number, and then the name and a question, or no name, an
// error as a record of a tunnel has one, and an answer.
type Procedure[Q, A any] string

// calls are a group's procedures, and its questions that have yet to be answered.
type calls struct {
	procedures sync.Map // of func([]byte) ([]byte, error), by name

	mu      sync.Mutex
	last    uint64
	waiting map[tunnelID]chan *reader // which get nil if the link goes down
}

// Handle has a group answer the procedure, each time on a new goroutine.
func (p Procedure[Q, A]) Handle(g *Group, serve func(Q) (A, error)) {
	g.calls.procedures.Store(string(p), func(encoded []byte) ([]byte, error) {
		var question Q
		if err := gob.NewDecoder(bytes.NewReader(encoded)).Decode(&question); err != nil {
			return nil, err
		}
		answer, err := serve(question)
		if err != nil {
			return nil, err
		}
		return appendGob(nil, &answer)
	})
}

func appendGob(b []byte, value any) ([]byte, error) {
	buffer := bytes.NewBuffer(b)
	err := gob.NewEncoder(buffer).Encode(value)
	return buffer.Bytes(), err
}

// Call asks another node, and waits for its answer. It is for goroutines that drive no shard.
func (p Procedure[Q, A]) Call(g *Group, node link.NodeID, question Q) (answer A, err error) {
	err = g.call(string(p), node, &question, &answer)
	return answer, err
}

func (g *Group) call(procedure string, node link.NodeID, question, answer any) (err error) {
	c, answered := &g.calls, make(chan *reader, 1)
	c.mu.Lock()
	if c.waiting == nil {
		c.waiting, c.last = map[tunnelID]chan *reader{}, uint64(g.Now)
	}
	c.last++
	id := tunnelID{node, c.last}
	c.waiting[id] = answered
	c.mu.Unlock()
	defer c.take(id)

	var w writer
	w.numbers(id.number)
	w.bytes([]byte(procedure))
	if w.payload, err = appendGob(w.payload, question); err != nil {
		return err
	}
	if g.Network == nil || !g.Reaches(node) {
		return g.silence(node)
	}
	g.Network.Send(node, link.Management, w.payload)
	select {
	case r := <-answered:
		if r == nil {
			break
		}
		if err := r.error(); err != nil {
			return err
		}
		return gob.NewDecoder(bytes.NewReader(r.rest)).Decode(answer)
	case <-g.stopped:
		return errStopped
	case <-time.After(callTime):
	}
	return g.silence(node)
}

// callEach asks several nodes at once, and returns the answers of those that gave one.
func (p Procedure[Q, A]) callEach(g *Group, questions map[link.NodeID]Q) map[link.NodeID]A {
	var mu sync.Mutex
	var calling sync.WaitGroup
	answers := map[link.NodeID]A{}
	for node, question := range questions {
		calling.Go(func() {
			if answer, err := p.Call(g, node, question); err == nil {
				mu.Lock()
				defer mu.Unlock()
				answers[node] = answer
			}
		})
	}
	calling.Wait()
	return answers
}

// CallAll is [Procedure.callEach] with one question for all the neighbours.
func (p Procedure[Q, A]) CallAll(g *Group, question Q) map[link.NodeID]A {
	questions := map[link.NodeID]Q{}
	for node := range g.Neighbours() {
		questions[node] = question
	}
	return p.callEach(g, questions)
}

func (g *Group) silence(node link.NodeID) error {
	name := "that has left the cluster"
	if m := g.State.Member(node); m != nil {
		name = m.Name
	}
	return meta.Errorf(meta.Failed, "node %s could not be contacted", name)
}

func (c *calls) take(id tunnelID) chan *reader {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer delete(c.waiting, id)
	return c.waiting[id]
}

// switchboard is a group as the network's topic of management sees it.
type switchboard Group

func (s *switchboard) Receive(from link.NodeID, payload []byte) {
	r := &reader{rest: payload}
	switch number, name := r.number(), string(r.bytes()); {
	case r.err != nil:
	case name != "":
		go s.answer(tunnelID{from, number}, name, r.rest)
	default:
		if answered := s.calls.take(tunnelID{from, number}); answered != nil {
			answered <- r
		}
	}
}

func (s *switchboard) answer(id tunnelID, name string, question []byte) {
	var answer []byte
	err := meta.Errorf(meta.Failed, "the node is not ready to be asked for %s", name)
	if serve, known := s.calls.procedures.Load(name); known {
		answer, err = serve.(func([]byte) ([]byte, error))(question)
	}
	w := writer{append(binary.AppendUvarint(nil, id.number), 0)}
	w.error(err)
	s.Network.Send(id.node, link.Management, append(w.payload, answer...))
}

func (s *switchboard) Linked(node link.NodeID, up bool) {
	c := &s.calls
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, answered := range c.waiting {
		if id.node == node && !up {
			delete(c.waiting, id)
			answered <- nil
		}
	}
}
