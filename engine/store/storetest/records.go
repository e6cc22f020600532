package storetest

import (
	"math"
	"slices"

	"github.com/lepusmq/lepus/engine/store"
)

// Records returns all that has been written to a catalog.
func Records(catalog *store.Catalog) (map[uint64][]byte, error) {
	view, err := catalog.View()
	if err != nil {
		return nil, err
	}
	defer view.Close()
	if err := view.Index(); err != nil {
		return nil, err
	}
	records := map[uint64][]byte{}
	for key := range view.Keys(0, math.MaxUint64) {
		record, err := view.Record(key)
		if err != nil {
			return nil, err
		}
		records[key] = slices.Clone(record)
	}
	return records, nil
}
