package bridge

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	nodes "github.com/lepusmq/lepus/engine/link"
)

// Nodes miss petitions and answers, and the leader changes. A link that has lost its lease takes two beats to stop.
func TestNoTwoNodesRunALinkAtOnceAndEveryLinkComesToRun(t *testing.T) {
	const beat, beats, calm = time.Second, 200, 30
	ids, members := []string{"a", "b", "c", "d"}, []nodes.NodeID{1, 2, 3}
	for seed := range uint64(100) {
		random, a, now := rand.New(rand.NewPCG(seed, 0)), new(arbiter), time.Unix(0, 0)
		since, cutUntil := now, map[nodes.NodeID]int{}
		stopsAt := map[nodes.NodeID]map[string]time.Time{1: {}, 2: {}, 3: {}}
		for turn := range beats {
			faulty := turn < beats-calm
			if now = now.Add(beat); faulty && random.IntN(25) == 0 {
				since = now
			}
			runners := map[string]int{}
			for _, node := range members {
				running := stopsAt[node]
				maps.DeleteFunc(running, func(_ string, at time.Time) bool { return !now.Before(at) })
				if faulty && random.IntN(15) == 0 {
					cutUntil[node] = turn + random.IntN(12)
				}
				if turn >= cutUntil[node] {
					granted := a.grant(petition{node, ids, slices.Collect(maps.Keys(running))}, members, since, now, beat)
					if !faulty || random.IntN(5) > 0 {
						for _, id := range granted {
							running[id] = now.Add((heldFor + 2) * beat)
						}
					}
				}
				for id := range running {
					runners[id]++
				}
			}
			for _, id := range ids {
				if runners[id] > 1 || turn == beats-1 && runners[id] == 0 {
					t.Fatalf("seed %d, turn %d: %d nodes run %s", seed, turn, runners[id], id)
				}
			}
		}
	}
}
