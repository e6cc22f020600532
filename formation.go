package lepus

import (
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/lepusmq/lepus/engine/cluster/council"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/store"
)

// A formation is how an empty node comes by a cluster. The zero value is as the settings say.
type formation struct {
	alone     bool
	admission council.Admission
}

func (b *Broker) takeSeat(catalog *store.Catalog, how formation) (*council.Seat, error) {
	c, m, name := b.settings.Cluster, b.cluster, b.settings.NodeName
	call, self := council.Caller(b.app.key.Call), meta.Member{Name: name, Address: m.address}
	for range catalog.Records() {
		b.log.Info("this node becomes the first member of a cluster, with all its data")
		return council.FirstSeat(name), nil
	}
	if how.admission != nil {
		return how.admission.Take(catalog)
	}
	if how.alone || len(c.Nodes) == 0 && c.DNSName == "" {
		return council.FirstSeat(name), nil
	}
	m.forming.Store(true)
	for tries := 1; ; tries++ {
		var members []string
		addresses, err := b.listedNodes()
		if err == nil {
			members, err = call.Discover(b.app.ctx, addresses, name)
		}
		if err == nil && len(members) == 0 {
			return council.FirstSeat(name), nil
		}
		for _, address := range members {
			if how.admission, err = call.Join(b.app.ctx, address, self); err == nil {
				return how.admission.Take(catalog)
			}
		}
		if tries >= c.RetryLimit {
			return nil, fmt.Errorf("form the cluster: %w", err)
		} else if tries%10 == 1 {
			b.log.Info("waiting for the cluster", "cause", err)
		}
		select {
		case <-b.app.ctx.Done():
			return nil, errStopped
		case <-time.After(c.RetryInterval):
		}
	}
}

func (b *Broker) listedNodes() (addresses []string, err error) {
	c := b.settings.Cluster
	if c.DNSName == "" {
		return c.Nodes, nil
	}
	hosts, err := net.DefaultResolver.LookupHost(b.app.ctx, c.DNSName)
	for _, host := range hosts {
		addresses = append(addresses, net.JoinHostPort(host, strconv.Itoa(b.cluster.net.Addr().Port)))
	}
	return addresses, err
}
