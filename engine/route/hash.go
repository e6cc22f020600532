package route

import (
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/lepusmq/lepus/codec/field"
)

// Where a key goes must outlast a restart and an upgrade, so nothing in this
// file is seeded, and neither these numbers nor the hashes may change.
const (
	bucketBits = 15
	maxWeight  = math.MaxUint16
)

// consistentHash matches one binding, chosen by the hash of the key.
//
// Keys fall into a fixed number of buckets, and the bindings race for each:
// every one draws an exponentially distributed time from its ID and the
// bucket's number, at a rate that is its weight, and the soonest wins. So a
// binding wins in proportion to its weight, a change moves only the buckets
// that the changed binding wins, and the order of changes does not matter.
//
// A match is one lookup. A change visits every bucket, whatever the weights
// and the number of bindings. The price is that shares come in whole buckets:
// a binding that is owed k of them gets about k ± √k.
type consistentHash[T any] struct {
	current atomic.Pointer[buckets[T]] // nil without bindings

	// Only the writer touches these.
	entrants []*entrant[T] // in order of ID, which settles a tie
	times    []float32     // the winner's, by bucket
}

type buckets[T any] [1 << bucketBits]*entrant[T]

type entrant[T any] struct {
	id     uint64
	pace   float64 // the inverse of the weight
	target T
}

// parseWeight reads a binding key. The errors are RabbitMQ's, which has no upper bound.
func parseWeight(key string) (int, error) {
	switch weight, err := strconv.Atoi(key); {
	case errors.Is(err, strconv.ErrSyntax):
		return 0, errors.New("The binding key must be an integer: " + erlangBinary([]byte(key)))
	case weight < 1:
		return 0, errors.New("The binding key must be greater than 0") //nolint:staticcheck // RabbitMQ's text
	case weight > maxWeight:
		return 0, fmt.Errorf("The binding key must be at most %d", maxWeight) //nolint:staticcheck // like its neighbours
	default:
		return weight, nil
	}
}

func (h *consistentHash[T]) Add(b Binding[T]) {
	weight, _ := parseWeight(b.Key)
	added, next := &entrant[T]{b.ID, 1 / float64(weight), b.Target}, new(buckets[T])
	if current := h.current.Load(); current != nil {
		*next = *current
	} else {
		h.times = make([]float32, len(next))
	}
	h.entrants = append(h.entrants, added)
	for bucket := range next {
		h.race(next, bucket, added)
	}
	h.current.Store(next)
}

func (h *consistentHash[T]) Remove(b Binding[T]) {
	h.entrants = slices.DeleteFunc(h.entrants, func(e *entrant[T]) bool { return e.id == b.ID })
	if len(h.entrants) == 0 {
		h.current.Store(nil)
		h.entrants, h.times = nil, nil
		return
	}
	next := new(*h.current.Load())
	for bucket, winner := range next {
		if winner.id == b.ID {
			next[bucket] = nil
			for _, e := range h.entrants {
				h.race(next, bucket, e)
			}
		}
	}
	h.current.Store(next)
}

// race gives e the bucket if it is free, or if e beats the winner so far.
func (h *consistentHash[T]) race(winners *buckets[T], bucket int, e *entrant[T]) {
	free := winners[bucket] == nil
	draw := float64(int64(scramble(e.id<<bucketBits|uint64(bucket))>>11)) / (1 << 53)
	// The time is never below this bound, which spares most entrants the logarithm.
	if !free && float32(draw*e.pace) >= h.times[bucket] {
		return
	}
	if time := float32(-math.Log1p(-draw) * e.pace); free || time < h.times[bucket] {
		winners[bucket], h.times[bucket] = e, time
	}
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (h *consistentHash[T]) Match(dst []T, key []byte, _ field.Table, _ *Scratch[T]) []T {
	if winners := h.current.Load(); winners != nil {
		return append(dst, winners[scramble(uint64(crc32.Checksum(key, castagnoli)))>>(64-bucketBits)].target)
	}
	return dst
}

// scramble returns output number x of the SplitMix64 generator.
func scramble(x uint64) uint64 {
	x *= golden
	x = (x ^ x>>30) * 0xBF58476D1CE4E5B9
	x = (x ^ x>>27) * 0x94D049BB133111EB
	return x ^ x>>31
}
