package front

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/lepusmq/lepus/engine/shard"
)

func TestUnackedAgreesWithASortedList(t *testing.T) {
	from := new(shard.Consumer)
	rapid.Check(t, func(t *rapid.T) {
		var u Unacked
		var want []Receipt
		var last uint64
		take := func(position, index int) {
			if got := u.Take(position); got != want[index] {
				t.Fatalf("took %+v, want %+v", got, want[index])
			}
			want = slices.Delete(want, index, index+1)
		}
		t.Repeat(map[string]func(*rapid.T){
			"deliver": func(t *rapid.T) {
				for _, step := range rapid.SliceOf(rapid.SampledFrom([]uint64{1, 1, 1, 2, 7})).Draw(t, "steps") {
					last += step
					want = append(want, Receipt{Tag: last, From: from, Slot: uint32(last * 3)})
					*u.Next() = want[len(want)-1]
				}
			},
			"settle": func(t *rapid.T) {
				for _, tag := range rapid.SliceOfN(rapid.OneOf(rapid.Uint64Range(0, last+1), rapid.Uint64()), 1, 60).Draw(t, "tags") {
					index := slices.IndexFunc(want, func(r Receipt) bool { return r.Tag == tag })
					if position, found := u.Find(tag); found != (index >= 0) {
						t.Fatalf("tag %d: found is %t", tag, found)
					} else if found {
						take(position, index)
					}
				}
			},
			"settle up to": func(t *rapid.T) {
				tag := rapid.Uint64Range(0, last).Draw(t, "tag")
				for len(want) > 0 && want[0].Tag <= tag {
					if !u.HasUpTo(tag) {
						t.Fatalf("tag %d is missing", want[0].Tag)
					}
					take(0, 0)
				}
				if u.HasUpTo(tag) {
					t.Fatalf("a tag up to %d is left", tag)
				}
			},
			"": func(t *rapid.T) {
				var got []Receipt
				for r := range u.All() {
					got = append(got, *r)
				}
				if !slices.Equal(got, want) || u.receipts.Len() > 2*len(want) {
					t.Fatalf("has %v in %d places, want %v", got, u.receipts.Len(), want)
				}
			},
		})
	})
}

func TestOneForgottenDeliveryDoesNotKeepThePlacesOfLaterOnes(t *testing.T) {
	var u Unacked
	from := new(shard.Consumer)
	*u.Next() = Receipt{Tag: 1, From: from}
	for tag := uint64(2); tag < 1000; tag++ {
		*u.Next() = Receipt{Tag: tag, From: from}
		position, _ := u.Find(tag)
		u.Take(position)
	}
	if _, found := u.Find(1); !found || u.receipts.Len() > 2 {
		t.Errorf("found is %t, in %d places", found, u.receipts.Len())
	}
}
