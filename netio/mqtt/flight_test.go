package mqtt

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestFlightsFollowAList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		table := flights{lastID: rapid.SampledFrom([]uint16{0, math.MaxUint16 - 3}).Draw(t, "last")}
		var model []uint16
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				wanted := rapid.SampledFrom([]uint16{0, 0, 0, 1, 2, 65, 129}).Draw(t, "wanted")
				id := table.add(wanted, awaitingAck).id
				if id == 0 || slices.Contains(model, id) || wanted != 0 && !slices.Contains(model, wanted) && id != wanted {
					t.Fatalf("wanted %d, and got %d beside %v", wanted, id, model)
				}
				model = append(model, id)
			},
			"remove": func(t *rapid.T) {
				if len(model) == 0 {
					t.Skip()
				}
				at := rapid.IntRange(0, len(model)-1).Draw(t, "at")
				if table.remove(table.find(model[at])); table.find(model[at]) != nil {
					t.Fatal("it is still there")
				}
				model = slices.Delete(model, at, at+1)
			},
			"": func(t *rapid.T) {
				if !slices.EqualFunc(table.inOrder(), model, func(f *flight, id uint16) bool { return f.id == id }) {
					t.Fatalf("the table differs from %v", model)
				}
			},
		})
	})
}

func TestEveryIdentifierCanBeInFlight(t *testing.T) {
	var table flights
	for !table.isFull() {
		table.add(0, awaitingAck)
	}
	if table.remove(table.find(777)); table.add(0, awaitingAck).id != 777 {
		t.Fatal("the only free identifier was not found")
	}
}
