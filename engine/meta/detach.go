package meta

import (
	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/store"
)

// IsOfMember reports whether a catalog, which has just been read, has any record that only a member of a cluster keeps.
func IsOfMember(catalog *store.Catalog) bool {
	for key := range catalog.Records() {
		if key >= countersKey {
			return true
		}
	}
	return false
}

// Detach leaves in such a catalog what a single node would have kept: all that is durable, on whichever
// node it was. It returns the queues' placements, by their keys, and the members' names.
func Detach(catalog *store.Catalog) (placements map[uint64]Placement, names map[link.NodeID]string) {
	type object struct {
		vhost, name string
		isExchange  bool
	}
	placements, names = map[uint64]Placement{}, map[link.NodeID]string{}
	kept, transient := map[uint64][]byte{}, map[object]bool{}
	for key, record := range catalog.Records() {
		stays := key < countersKey
		switch c, vhost, _ := readRecord(record, 0); c := c.(type) { // a restore tells of what cannot be read
		case Member:
			names[c.ID], stays = c.Name, false
		case placed:
			placements[c.Key] = c.Placement
		case DeclareQueue:
			transient[object{vhost, c.Name, false}], stays = !c.Durable, c.Durable
		case DeclareExchange:
			transient[object{vhost, c.Name, true}], stays = !c.Durable, c.Durable
		case Bind:
			stays = !transient[object{vhost, c.Source, true}] && !transient[object{vhost, c.Destination, c.ToExchange}]
		}
		if stays {
			kept[key] = record
		}
	}
	catalog.Import(kept)
	return placements, names
}
