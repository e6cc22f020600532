package access

import (
	"fmt"
	"sync"

	"github.com/lepusmq/lepus/engine/meta"
)

// A census counts what the limits of the node, of virtual hosts and of users bound.
type census struct {
	mu     sync.Mutex
	counts map[counted]int64
}

// counted is a limit and whose it is. With no names, it is the node's.
type counted struct{ limit, vhost, user string }

// add changes a count. The caller holds the lock.
func (c *census) add(what counted, n int64) {
	if c.counts == nil {
		c.counts = map[counted]int64{}
	}
	if c.counts[what] += n; c.counts[what] == 0 {
		delete(c.counts, what)
	}
}

func (p *Principal) limits() meta.Limits {
	if user := p.authority.state.User(p.Name); user != nil {
		return user.Limits
	}
	return nil
}

func (p *Principal) connectionCounts(v *meta.VHost) (node, vhost, user counted) {
	return counted{limit: meta.MaxConnections}, counted{meta.MaxConnections, v.Name, ""}, counted{meta.MaxConnections, "", p.Name}
}

// Connect counts a connection, unless that would pass a limit.
func (p *Principal) Connect(v *meta.VHost) error {
	c := &p.authority.census
	c.mu.Lock()
	defer c.mu.Unlock()
	node, vhost, user := p.connectionCounts(v)
	if most := int64(p.authority.settings.ConnectionMax); most > 0 && c.counts[node] >= most {
		return fmt.Errorf("connection refused: node connection limit (%d) is reached", most)
	}
	if most, reached := v.Spec().Limits.Reached(meta.MaxConnections, c.counts[vhost]); reached {
		return fmt.Errorf("access to vhost '%s' refused for user '%s': connection limit (%d) is reached", v.Name, p.Name, most)
	}
	if most, reached := p.limits().Reached(meta.MaxConnections, c.counts[user]); reached {
		return fmt.Errorf("connection refused for user '%s': user connection limit (%d) is reached", p.Name, most)
	}
	c.add(node, 1)
	c.add(vhost, 1)
	c.add(user, 1)
	return nil
}

// Disconnect undoes [Principal.Connect], and [Principal.OpenChannel] that many times.
func (p *Principal) Disconnect(v *meta.VHost, channels int) {
	c := &p.authority.census
	c.mu.Lock()
	defer c.mu.Unlock()
	node, vhost, user := p.connectionCounts(v)
	c.add(node, -1)
	c.add(vhost, -1)
	c.add(user, -1)
	p.countChannels(-int64(channels))
}

// OpenChannel counts a channel, unless that would pass the user's limit or the node's.
func (p *Principal) OpenChannel() error {
	c, channels := &p.authority.census, counted{meta.MaxChannels, "", p.Name}
	c.mu.Lock()
	defer c.mu.Unlock()
	if most, reached := p.limits().Reached(meta.MaxChannels, c.counts[channels]); reached {
		return fmt.Errorf("number of channels opened for user '%s' has reached the maximum allowed user limit of (%d)", p.Name, most)
	}
	if most, reached := meta.Limits(p.authority.settings.Quotas.Counts).Reached("channel_max_per_node", c.counts[counted{limit: meta.MaxChannels}]); reached {
		return fmt.Errorf("number of channels opened on the node has reached the maximum allowed limit of (%d)", most)
	}
	p.countChannels(1)
	return nil
}

// countChannels is for a caller that holds the lock.
func (p *Principal) countChannels(n int64) {
	p.authority.census.add(counted{meta.MaxChannels, "", p.Name}, n)
	p.authority.census.add(counted{limit: meta.MaxChannels}, n)
}

// CloseChannel undoes [Principal.OpenChannel].
func (p *Principal) CloseChannel() {
	c := &p.authority.census
	c.mu.Lock()
	defer c.mu.Unlock()
	p.countChannels(-1)
}
