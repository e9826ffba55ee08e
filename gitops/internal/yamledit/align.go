package yamledit

import (
	"slices"
	"sort"

	"github.com/reverser/reverser/internal/object"
)

// none marks a new element that continues no old one.
const none = -1

// maxCells bounds the table of an exact alignment.
const maxCells = 1 << 20

func unmatched(n int) []int { return slices.Repeat([]int{none}, n) }

// bestPairs pairs n old with m new elements, in order, for the highest total
// score. It returns the old index for each new one. A score of 0 is no pair.
func bestPairs(n, m int, score func(old, fresh int) int) []int {
	best := make([]int, (n+1)*(m+1))
	cell := func(i, j int) *int { return &best[i*(m+1)+j] }
	for i := n - 1; i >= 0; i-- {
		for j := m - 1; j >= 0; j-- {
			*cell(i, j) = max(*cell(i+1, j), *cell(i, j+1), *cell(i+1, j+1)+score(i, j))
		}
	}
	from := unmatched(m)
	for i, j := 0, 0; i < n && j < m; {
		switch s := score(i, j); {
		case s > 0 && *cell(i, j) == *cell(i+1, j+1)+s:
			from[j] = i
			i, j = i+1, j+1
		case *cell(i, j) == *cell(i+1, j):
			i++
		default:
			j++
		}
	}
	return from
}

// common returns, for each new string, its old index in a common subsequence.
func common(old, fresh []string) []int {
	from := unmatched(len(fresh))
	head, n, m := 0, len(old), len(fresh)
	for ; head < n && head < m && old[head] == fresh[head]; head++ {
		from[head] = head
	}
	for ; n > head && m > head && old[n-1] == fresh[m-1]; n, m = n-1, m-1 {
		from[m-1] = n - 1
	}
	old, fresh = old[head:n], fresh[head:m]
	var middle []int
	if len(old)*len(fresh) <= maxCells {
		middle = bestPairs(len(old), len(fresh), func(i, j int) int {
			if old[i] == fresh[j] {
				return 1
			}
			return 0
		})
	} else {
		middle = unmatched(len(fresh))
		matchMoved(old, fresh, middle)
		middle = inOrder(middle)
	}
	for j, i := range middle {
		if i != none {
			from[head+j] = head + i
		}
	}
	return from
}

// matchMoved matches the equal strings that are left, in any order.
func matchMoved(old, fresh []string, from []int) {
	taken := takenBy(from, len(old))
	free := map[string][]int{}
	for i, s := range old {
		if !taken[i] {
			free[s] = append(free[s], i)
		}
	}
	for j, s := range fresh {
		if queue := free[s]; from[j] == none && len(queue) > 0 {
			from[j], free[s] = queue[0], queue[1:]
		}
	}
}

func takenBy(from []int, n int) []bool {
	taken := make([]bool, n)
	for _, i := range from {
		if i != none {
			taken[i] = true
		}
	}
	return taken
}

// inOrder keeps the most matches that need no move: a longest rising subsequence.
func inOrder(from []int) []int {
	var ends []int
	before := unmatched(len(from))
	for j, i := range from {
		if i == none {
			continue
		}
		length := sort.Search(len(ends), func(k int) bool { return from[ends[k]] >= i })
		if length > 0 {
			before[j] = ends[length-1]
		}
		if length == len(ends) {
			ends = append(ends, j)
		}
		ends[length] = j
	}
	kept := unmatched(len(from))
	if len(ends) > 0 {
		for j := ends[len(ends)-1]; j != none; j = before[j] {
			kept[j] = from[j]
		}
	}
	return kept
}

// alignItems returns, for each wanted item, the old item whose text it takes over.
func alignItems(old, want []any, shape *object.Shape) []int {
	identities := func(items []any) []string {
		ids := make([]string, len(items))
		for i, item := range items {
			if key := shape.Key(item); key != nil {
				item = key
			}
			ids[i] = string(object.Encode(item))
		}
		return ids
	}
	oldIDs, wantIDs := identities(old), identities(want)
	from := common(oldIDs, wantIDs)
	fixed := slices.Clone(from)
	matchMoved(oldIDs, wantIDs, from)
	taken := takenBy(from, len(old))

	// Between two items that stay, what went and what came are edited into one another.
	var went, came []int
	next := 0
	for j, i := range append(fixed, len(old)) {
		if i == none {
			if from[j] == none {
				came = append(came, j)
			}
			continue
		}
		for ; next < i; next++ {
			if !taken[next] {
				went = append(went, next)
			}
		}
		pairUp(went, came, from, func(i, j int) int { return likeness(old[i], want[j]) })
		went, came = nil, nil
	}
	return from
}

func pairUp(went, came, from []int, score func(old, fresh int) int) {
	if len(went)*len(came) > maxCells/16 {
		for k := range min(len(went), len(came)) {
			from[came[k]] = went[k]
		}
		return
	}
	for j, i := range bestPairs(len(went), len(came), func(i, j int) int { return 1 + score(went[i], came[j]) }) {
		if i != none {
			from[came[j]] = went[i]
		}
	}
}

// likeness rises with what two values share.
func likeness(a, b any) (score int) {
	switch a := a.(type) {
	case object.Object:
		b, _ := b.(object.Object)
		for key, value := range a {
			if other, ok := b[key]; ok && object.Equal(value, other, nil) {
				if score += 4; key == "name" {
					score += 16
				}
			}
		}
	case string:
		b, _ := b.(string)
		for score < len(a) && score < len(b) && a[score] == b[score] {
			score++
		}
	}
	return score
}
