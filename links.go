package lepus

import (
	"github.com/lepusmq/lepus/engine/cluster/council"
	"github.com/lepusmq/lepus/engine/cluster/quorum"
	"github.com/lepusmq/lepus/netio/bridge"
)

// startLinks starts the shovels and the federation links.
func (b *Broker) startLinks() *bridge.Manager {
	options := bridge.Options{Engine: b.engine, Access: b.access, Settings: b.settings, Log: b.log}
	if b.cluster != nil {
		options.Cluster = struct {
			*council.Group
			*quorum.Replicas
		}{b.cluster.council, b.cluster.replicas}
	}
	links := bridge.Start(options)
	b.undo = append(b.undo, links.Close)
	return links
}
