package lepus

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/engine/cluster/council"
	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/store"
)

// Salvage checks every file in the data directory of a broker that is not
// running, and leaves out what is damaged so that a broker can start on the
// rest. It tells report of each loss, and returns how many messages remain.
//
// Messages whose queue's definition is lost get a queue named salvaged-N, in the virtual host "/".
func Salvage(dataDir string, report func(string)) (messages int64, err error) {
	return salvage(dataDir, false, report)
}

// Detach is [Salvage] for a member of a cluster, which becomes a single node. It keeps all durable
// definitions, its classic queues and its copies of replicated ones. It tells report of each queue that
// it has no whole copy of. It can then start a new cluster, but never be the same member again.
func Detach(dataDir string, report func(string)) (messages int64, err error) {
	return salvage(dataDir, true, report)
}

func salvage(dataDir string, detach bool, report func(string)) (messages int64, err error) {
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
	var leaving *detachment
	if detach {
		leaving = beginDetaching(files)
	} else if meta.IsOfMember(files.Catalog) {
		// Were it to lead a queue afterwards, what it has lost would be taken from the others too.
		return 0, errors.New("a member of a cluster cannot be salvaged and stay one; `lepus detach` salvages it as a single node")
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
	if err = errors.Join(err, failure); err == nil && detach {
		leaving.finish(queues, report)
	}
	return messages, err
}

// A detachment is what a member knew of its cluster, for the report.
type detachment struct {
	self       link.NodeID
	placements map[uint64]meta.Placement
	names      map[link.NodeID]string
	whole      map[uint64]bool // the replicas that it had
	leaveSeat  func()
}

func beginDetaching(files *store.Store) *detachment {
	d := &detachment{whole: map[uint64]bool{}}
	d.self, d.leaveSeat = council.Detach(files.Catalog)
	d.placements, d.names = meta.Detach(files.Catalog)
	files.Fold = func(queue uint64, whole bool) { d.whole[queue] = whole }
	return d
}

func (d *detachment) finish(queues map[uint64]*meta.Queue, report func(string)) {
	d.leaveSeat()
	for _, key := range slices.Sorted(maps.Keys(queues)) {
		var what fmt.Stringer = queues[key]
		if x := queues[key].Feeds; x != nil {
			what = x
		}
		switch p, placed := d.placements[key]; {
		case !placed || d.whole[key]:
		case !p.Has(d.self):
			var names []string
			for _, node := range p.Members {
				names = append(names, d.names[node])
			}
			report(fmt.Sprintf("%s has its messages on %s", what, strings.Join(names, ", ")))
		case p.Replicated:
			report(fmt.Sprintf("%s may lack messages: this node's copy had not caught up, or is damaged", what))
		}
	}
}
