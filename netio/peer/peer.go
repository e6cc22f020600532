// Package peer links the nodes of a cluster: one TCP connection for each pair,
// under TLS 1.3, on which the topics take turns.
//
// Each link has a goroutine that reads and calls the receivers, and one that
// writes whatever has collected meanwhile. Any goroutine may call a [Network].
package peer

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lepusmq/lepus/engine/link"
)

// Options are what a network is made from.
type Options struct {
	Listen string
	Key    *Key
	// Compress applies to what this node sends.
	Compress bool
	// Timeout is how long a link may be silent.
	Timeout time.Duration
	// Answer replies to [Key.Call], on a goroutine for each call.
	Answer func(request []byte) []byte
	Log    *slog.Logger
}

// An Identity is what a member says of itself.
type Identity struct {
	Cluster string      `json:"cluster"`
	ID      link.NodeID `json:"id"`
	Address string      `json:"address"`
}

// A Network is a [link.Network]. It answers calls from the start, and links once it has been given members.
type Network struct {
	options   Options
	listener  net.Listener
	self      Identity
	receivers [link.Topics]link.Receiver
	peers     atomic.Pointer[map[link.NodeID]*peer] // replaced whole

	mu     sync.Mutex // is held to replace peers
	lastID link.NodeID

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// Listen opens the port on which other nodes reach this one.
func Listen(options Options) (*Network, error) {
	listener, err := net.Listen("tcp", options.Listen)
	if err != nil {
		return nil, fmt.Errorf("listen for other nodes: %w", err)
	}
	n := &Network{options: options, listener: listener}
	n.peers.Store(new(map[link.NodeID]*peer))
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.running.Go(n.accept)
	return n, nil
}

// Addr returns the address that it listens on.
func (n *Network) Addr() *net.TCPAddr { return n.listener.Addr().(*net.TCPAddr) }

// Identify comes once, before [Network.Self] and [Network.SetMembers].
func (n *Network) Identify(self Identity) { n.self = self }

// Self implements [link.Network].
func (n *Network) Self() link.NodeID { return n.self.ID }

// Serve implements [link.Network].
func (n *Network) Serve(topic link.Topic, r link.Receiver) { n.receivers[topic] = r }

// Send implements [link.Network].
func (n *Network) Send(to link.NodeID, topic link.Topic, payload []byte) {
	if p := (*n.peers.Load())[to]; p != nil {
		p.out.add(topic, payload)
	}
}

// Backlog implements [link.Network].
func (n *Network) Backlog(to link.NodeID, topic link.Topic) int {
	if p := (*n.peers.Load())[to]; p != nil {
		return int(p.out.backlog[topic].Load())
	}
	return 0
}

// SetMembers says whom to link with, and where they are. Any other node up to lastID
// has been forgotten. One beyond it has joined unbeknown to this one, and is let in.
func (n *Network) SetMembers(addresses map[link.NodeID]string, lastID link.NodeID) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lastID = lastID
	n.peerLocked(n.self.ID)
	for id, address := range addresses {
		// What a node has said of itself is newer than what this one has stored.
		if p := n.peerLocked(id); p.listed != address {
			p.listed = address
			p.address.Store(&address)
			signal(p.knocked)
		}
	}
	peers := maps.Clone(*n.peers.Load())
	for id, p := range peers {
		if _, member := addresses[id]; !member && id <= lastID && id != n.self.ID {
			p.cancel()
			delete(peers, id)
		}
	}
	n.peers.Store(&peers)
}

func (n *Network) peerLocked(id link.NodeID) *peer {
	if p := (*n.peers.Load())[id]; p != nil {
		return p
	}
	p := n.newPeer(id)
	peers := map[link.NodeID]*peer{id: p}
	maps.Copy(peers, *n.peers.Load())
	if n.peers.Store(&peers); n.ctx.Err() == nil {
		n.running.Go(p.run)
	}
	return p
}

// Close ends all links. No receiver is called after it.
func (n *Network) Close() error {
	n.mu.Lock()
	n.cancel()
	n.mu.Unlock()
	err := n.listener.Close()
	n.running.Wait()
	return err
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
