package amqp091

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/lepusmq/lepus/engine/shard"
)

func TestUnackedAgreesWithASortedList(t *testing.T) {
	from := new(shard.Consumer)
	rapid.Check(t, func(t *rapid.T) {
		var u unacked
		var want []receipt
		var last uint64
		take := func(position, index int) {
			if got := u.take(position); got != want[index] {
				t.Fatalf("took %+v, want %+v", got, want[index])
			}
			want = slices.Delete(want, index, index+1)
		}
		t.Repeat(map[string]func(*rapid.T){
			"deliver": func(t *rapid.T) {
				for _, step := range rapid.SliceOf(rapid.SampledFrom([]uint64{1, 1, 1, 2, 7})).Draw(t, "steps") {
					last += step
					want = append(want, receipt{tag: last, from: from, slot: uint32(last * 3)})
					u.add(want[len(want)-1])
				}
			},
			"settle": func(t *rapid.T) {
				for _, tag := range rapid.SliceOfN(rapid.OneOf(rapid.Uint64Range(0, last+1), rapid.Uint64()), 1, 60).Draw(t, "tags") {
					index := slices.IndexFunc(want, func(r receipt) bool { return r.tag == tag })
					if position, found := u.find(tag); found != (index >= 0) {
						t.Fatalf("tag %d: found is %t", tag, found)
					} else if found {
						take(position, index)
					}
				}
			},
			"settle up to": func(t *rapid.T) {
				tag := rapid.Uint64Range(0, last).Draw(t, "tag")
				for len(want) > 0 && want[0].tag <= tag {
					if !u.hasUpTo(tag) {
						t.Fatalf("tag %d is missing", want[0].tag)
					}
					take(0, 0)
				}
				if u.hasUpTo(tag) {
					t.Fatalf("a tag up to %d is left", tag)
				}
			},
			"": func(t *rapid.T) {
				var got []receipt
				for r := range u.all() {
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
	var u unacked
	from := new(shard.Consumer)
	u.add(receipt{tag: 1, from: from})
	for tag := uint64(2); tag < 1000; tag++ {
		u.add(receipt{tag: tag, from: from})
		position, _ := u.find(tag)
		u.take(position)
	}
	if _, found := u.find(1); !found || u.receipts.Len() > 2 {
		t.Errorf("found is %t, in %d places", found, u.receipts.Len())
	}
}
