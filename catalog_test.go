package lepus

import (
	"log/slog"
	"testing"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/store"
	"github.com/lepusmq/lepus/engine/store/storetest"
)

// Whatever a record holds, a start takes it or names it, and a salvage drops exactly what a start refuses.
func FuzzCatalogRecord(f *testing.F) {
	disk := new(storetest.Disk)
	r := startedOn(f, disk, 0, withCores(1, 0))
	_, ch := r.channel(f)
	must(f, declareCourses(ch))
	must(f, r.Close())
	open := func(t testing.TB, disk store.FS) *store.Store {
		s, err := store.Open(store.Options{FS: disk, Log: slog.New(slog.DiscardHandler)})
		must(t, err)
		return s
	}
	for _, record := range open(f, disk).Catalog.Records() {
		f.Add(record)
	}
	files := disk.Files()
	f.Fuzz(func(t *testing.T, record []byte) {
		disk := storetest.NewDisk(files)
		s := open(t, disk)
		s.Catalog.Write([]store.Change{{Key: 1000, Record: record}})
		_, err := s.Recover(1, func(store.LaneID) (store.Home, bool) { return store.Home{}, false })
		must(t, err)
		must(t, s.Close())

		dropped := 0
		err = meta.New(1).Restore(open(t, disk).Catalog, nil)
		must(t, meta.New(1).Restore(open(t, disk).Catalog, func(error) { dropped++ }))
		if dropped > 1 || (err != nil) != (dropped == 1) {
			t.Errorf("a start got %v, and a salvage dropped %d records", err, dropped)
		}
	})
}
