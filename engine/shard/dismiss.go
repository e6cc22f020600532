package shard

import (
	"slices"

	"github.com/lepusmq/lepus/engine/meta"
)

// Dismiss closes the connections that have those IDs.
func (g *Group) Dismiss(reason string, ids ...meta.Owner) error {
	chosen := map[meta.Owner]bool{}
	for _, id := range ids {
		chosen[id] = true
	}
	return g.dismiss(reason, func(id meta.Owner) bool { return chosen[id] })
}

// DismissAll closes all the node's connections.
func (g *Group) DismissAll(reason string) error {
	return g.dismiss(reason, func(meta.Owner) bool { return true })
}

func (g *Group) dismiss(reason string, isChosen func(meta.Owner) bool) error {
	defer g.KeepSessions()()
	for id, s := range g.shards {
		var sessions []*Session
		if err := g.Do(id, func() { sessions = s.Connections() }); err != nil {
			return err
		}
		// The owner of a listed session never changes.
		sessions = slices.DeleteFunc(sessions, func(se *Session) bool { return !isChosen(se.owner) })
		if err := inChunks(g, id, sessions, dismissedAtOnce, func(se *Session) {
			if !se.closed {
				se.client.(Connection).Dismiss(reason)
			}
		}); err != nil {
			return err
		}
	}
	return nil
}
