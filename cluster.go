package lepus

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lepusmq/lepus/engine/cluster/council"
	"github.com/lepusmq/lepus/engine/cluster/quorum"
	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/store"
	"github.com/lepusmq/lepus/netio/peer"
	"github.com/lepusmq/lepus/tuning"
)

const (
	// joinTime is how long a new member waits to be given its vote before it starts without.
	joinTime = 30 * time.Second
	// heirsTime is how long one that leaves waits for others to catch up with its queues.
	heirsTime     = 5 * time.Minute
	heirsInterval = 50 * time.Millisecond
	// leaveTimeouts is for how many link timeouts it waits for members that are down, and then asks to be
	// removed. Members that are being reset at the same time run only for that, and may do so a moment later.
	leaveTimeouts = 3
)

// A membership is the part of a broker that has cluster.listen, for one run of its engine.
type membership struct {
	net      *peer.Network
	address  string // at which the others reach it
	seat     *council.Seat
	council  *council.Group
	replicas *quorum.Replicas

	// What calls from other nodes see.
	running atomic.Pointer[council.Group]
	forming atomic.Bool
}

func clusterKey(c tuning.Cluster) (*peer.Key, error) {
	secret := c.Secret
	if c.SecretFile != "" {
		text, err := os.ReadFile(c.SecretFile)
		if err != nil {
			return nil, fmt.Errorf("read cluster.secret_file: %w", err)
		}
		if secret = strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff")); secret == "" {
			return nil, fmt.Errorf("cluster.secret_file %q is empty", c.SecretFile)
		}
	}
	if c.Listen == "" {
		return nil, nil
	}
	return peer.NewKey(secret)
}

// listenForNodes opens the cluster's port, on which the node for now only says that it is there.
func (b *Broker) listenForNodes() (err error) {
	c, m := b.settings.Cluster, new(membership)
	if m.net, err = peer.Listen(peer.Options{
		Listen: c.Listen, Key: b.app.key, Compress: c.Compress, Timeout: c.LinkTimeout, Log: b.log,
		Answer: func(request []byte) []byte {
			return council.Answer(m.running.Load(), b.settings.NodeName, m.forming.Load(), request)
		},
	}); err != nil {
		return err
	}
	b.undo = append(b.undo, m.net.Close)
	addr := m.net.Addr()
	name, host, _ := strings.Cut(b.settings.NodeName, "@")
	if !addr.IP.IsUnspecified() {
		host = addr.IP.String()
	}
	b.cluster, m.address = m, net.JoinHostPort(host, strconv.Itoa(addr.Port))
	b.app.node.Store(new(name + "@" + m.address))
	b.log.Info("listening", "protocol", "clustering", "address", addr.String(), "tls", true)
	return nil
}

// ClusterNode returns what another node can join this one by, such as n0@127.0.0.1:25672.
// It is empty without cluster.listen.
func (b *Broker) ClusterNode() string {
	if node := b.app.node.Load(); node != nil {
		return *node
	}
	return ""
}

// restore fills a new state from the catalog. A node that is to be in a cluster and is in none first joins or founds one.
func (b *Broker) restore(state *meta.State, catalog *store.Catalog, how formation) error {
	seat, err := council.ReadSeat(catalog)
	switch m := b.cluster; {
	case err != nil:
		return err
	case m == nil && seat != nil:
		return fmt.Errorf("the data directory is that of %s, a member of a cluster, and needs cluster.listen; `lepus detach` makes it a single node", seat.Name)
	case m == nil:
		return state.Restore(catalog, nil)
	case seat == nil:
		if seat, err = b.takeSeat(catalog, how); err != nil {
			return err
		}
	case seat.Name != b.settings.NodeName:
		return fmt.Errorf("the data directory is that of %s, and a member of a cluster cannot be renamed to %s; set node.name", seat.Name, b.settings.NodeName)
	}
	m := b.cluster
	m.seat, state.DefaultLocator, state.DefaultGroupSize = seat, b.settings.Cluster.Locator, b.settings.Cluster.GroupSize
	m.net.Identify(peer.Identity{Cluster: seat.Cluster, ID: seat.ID, Address: m.address})
	return seat.Restore(state, catalog, m.address)
}

// network returns nil on a single node.
func (b *Broker) network() link.Network {
	if b.cluster == nil {
		return nil
	}
	return b.cluster.net
}

// replicas returns nil on a single node.
func (b *Broker) replicas() *quorum.Replicas {
	if b.cluster == nil {
		return nil
	}
	return b.cluster.replicas
}

// wireCluster comes when the engine has been opened, before the loops start and before any link is up.
func (b *Broker) wireCluster() (err error) {
	m, engine := b.cluster, b.engine
	m.replicas = quorum.Start(engine, m.net, rand.Uint64())
	m.council, err = council.New(council.Options{
		State: engine.State, Catalog: engine.Store.Catalog, Seat: m.seat, Network: m.net,
		Address: m.address, Timeout: b.settings.Cluster.LinkTimeout, Log: b.log,
		Applied: func(effects meta.Effects) {
			if engine.Applied(effects); effects.Members {
				m.linkMembers(engine.State)
			}
		},
	})
	return err
}

func (m *membership) linkMembers(state *meta.State) {
	addresses := map[link.NodeID]string{}
	for _, other := range state.Members() {
		addresses[other.ID] = other.Address
	}
	m.net.SetMembers(addresses, state.LastNodeID())
}

// enterCluster brings up the links, and waits until the node has caught up or plainly
// cannot: nodes that start one after another must not wait for each other.
func (b *Broker) enterCluster() {
	m := b.cluster
	m.linkMembers(b.engine.State)
	err := errStopped
	select {
	case err = <-m.council.Start():
	case <-b.app.ctx.Done():
	}
	if self := b.engine.State.Member(m.seat.ID); err != nil && self != nil && !self.Voter {
		// It has just been admitted, so there is a majority, however slow.
		select {
		case <-m.council.CaughtUp():
			err = nil
		case <-b.app.ctx.Done():
		case <-time.After(joinTime):
		}
	}
	if err != nil {
		b.log.Warn("starting with the metadata that this node last had", "cause", err)
	}
	m.running.Store(m.council)
}

// leaveOff comes once the loops have ended, so that connections have had their exclusive queues deleted.
func (m *membership) leaveOff() error {
	if m.running.Swap(nil) == nil {
		return nil
	}
	return m.council.Close()
}

// seedWhenCaughtUp leaves the definitions of a node that has started in a minority for later.
func (b *Broker) seedWhenCaughtUp() error {
	if b.cluster == nil {
		return b.seed()
	}
	caughtUp := b.cluster.council.CaughtUp()
	select {
	case <-caughtUp:
		return b.seed()
	default:
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		select {
		case <-ctx.Done():
		case <-caughtUp:
			if err := b.seed(); err != nil {
				b.log.Error("the definitions have not been imported", "error", err)
			}
		}
	}()
	b.undo = append(b.undo, func() error { cancel(); <-done; return nil })
	return nil
}

// awaitHeirs waits until the other members of this node's replicated queues can do without it.
func (b *Broker) awaitHeirs() error {
	state, timeout := b.engine.State, b.settings.Cluster.LinkTimeout
	for start, hoped := time.Now(), time.Now(); ; {
		queues, lasting, err := b.cluster.replicas.Dependants()
		if err != nil || len(queues) == 0 {
			return err
		} else if !lasting {
			hoped = time.Now()
		}
		isHelped := func(q *meta.Queue) bool {
			return slices.ContainsFunc(q.Placement().Members, func(node link.NodeID) bool { return node != state.Self && state.Proposer.Reaches(node) })
		}
		if waited := time.Since(start); waited > heirsTime || time.Since(hoped) > leaveTimeouts*timeout || waited > timeout && !slices.ContainsFunc(queues, isHelped) {
			err = fmt.Errorf("it would lose %d replicated queues whose other members are down or catching up, such as %s", len(queues), queues[0])
			return b.cluster.council.WithRemedy(err, state.Self)
		}
		select {
		case <-b.app.ctx.Done():
			return errStopped
		case <-time.After(heirsInterval):
		}
	}
}

// leave has the cluster remove this node, unless it has done so.
func (b *Broker) leave() (err error) {
	call, group := council.Caller(b.app.key.Call), b.cluster.council
	var deadline time.Time
	for count := 0; ; time.Sleep(heirsInterval) {
		members := b.engine.State.Members()
		if err = b.awaitHeirs(); err != nil {
			break
		}
		if len(members) != count {
			count, deadline = len(members), time.Now().Add(leaveTimeouts*b.settings.Cluster.LinkTimeout)
		}
		if err = call.Leave(b.app.ctx, group, members); err == nil || b.app.ctx.Err() != nil || time.Now().After(deadline) {
			break
		}
	}
	if err != nil && call.IsForgotten(b.app.ctx, group) {
		return nil
	}
	return err
}
