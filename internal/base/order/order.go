// Package order sorts slices. It stands in for [slices.SortFunc], whose code the
// compiler repeats for each type of element: that would cost the binary 0.6 MB.
package order

import "slices"

// Sort puts items in the order that compare gives. Equal items keep theirs.
func Sort[T any](items []T, compare func(a, b T) int) {
	if slices.IsSortedFunc(items, compare) {
		return
	}
	unsorted := slices.Clone(items)
	indexes := sortedIndexes(len(items), func(i, j int) int { return compare(unsorted[i], unsorted[j]) })
	for to, from := range indexes {
		items[to] = unsorted[from]
	}
}

// Sorted is like [Sort], but returns a copy.
func Sorted[T any](items []T, compare func(a, b T) int) []T {
	sorted := slices.Clone(items)
	Sort(sorted, compare)
	return sorted
}

// sortedIndexes does the work on numbers, so that one copy of it serves all types.
func sortedIndexes(count int, compare func(i, j int) int) []int {
	indexes := make([]int, count)
	for i := range indexes {
		indexes[i] = i
	}
	slices.SortFunc(indexes, func(i, j int) int {
		if result := compare(i, j); result != 0 {
			return result
		}
		return i - j
	})
	return indexes
}
