package lepus

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"

	"github.com/lepusmq/lepus/engine/cluster/council"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/store"
)

// Salvage checks every file in the data directory of a broker that is not
// running, and leaves out what is damaged so that a broker can start on the
// rest. It tells report of each loss, and returns how many messages remain.
//
// Messages whose queue's definition is lost get a queue named salvaged-N, in the virtual host "/".
func Salvage(dataDir string, report func(string)) (messages int64, err error) {
	if _, err := os.Stat(dataDir); err != nil {
		return 0, err
	}
	lock, err := lockDataDir(dataDir)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	dir, err := store.OpenDir(dataDir)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, dir.Close()) }()

	damaged := false
	files, err := store.Open(store.Options{FS: dir, Log: slog.New(slog.DiscardHandler), Salvage: func(d *store.Damage) {
		damaged = true
		report(fmt.Sprintf("%s, offset %d: %s", d.Path, d.Offset, d.Problem))
	}})
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, files.Close()) }()
	// Were it to lead a queue afterwards, what it has lost would be taken from the others too.
	if seat, err := council.ReadSeat(files.Catalog); seat != nil || err != nil {
		return 0, errors.Join(err, errors.New("a member of a cluster cannot be salvaged: forget the node, and let it join again with an empty directory"))
	}
	definitionsDamaged, state := damaged, meta.New(1)
	if err := state.Restore(files.Catalog, func(err error) { report("dropped a definition: " + err.Error()) }); err != nil {
		return 0, err
	}

	queues := state.DurableQueues()
	var failure error
	lanes, err := files.Recover(1, func(lane store.LaneID) (store.Home, bool) {
		if q := queues[lane.Queue]; lane.Lane > math.MaxUint8 && (q == nil || q.Feeds == nil) {
			if definitionsDamaged {
				report("dropped delayed messages whose exchange has no definition")
			}
			return store.Home{}, false
		}
		// Otherwise a queue that is not in the catalog has been deleted.
		if queues[lane.Queue] == nil && definitionsDamaged && failure == nil {
			name := fmt.Sprintf("salvaged-%d", lane.Queue)
			report(fmt.Sprintf("messages of a queue with no definition go to '%s'", name))
			queues[lane.Queue], failure = state.Adopt(lane.Queue, name)
		}
		return store.Home{}, queues[lane.Queue] != nil || failure != nil
	})
	for _, lane := range lanes {
		messages += lane.Count
	}
	return messages, errors.Join(err, failure)
}
