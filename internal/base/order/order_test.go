package order

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSortAgreesWithTheLibrarysStableSort(t *testing.T) {
	type item struct{ key, place int }
	byKey := func(a, b item) int { return a.key - b.key }
	random := rand.New(rand.NewPCG(1, 2))
	for count := range 200 {
		var items []item
		for place := range count {
			items = append(items, item{key: random.IntN(20), place: place})
		}
		before := slices.Clone(items)
		want := slices.SortedStableFunc(slices.Values(items), byKey)
		if got := Sorted(items, byKey); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
		if !slices.Equal(items, before) {
			t.Fatal("Sorted changed its argument")
		}
	}
}
