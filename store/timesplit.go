package store

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/mcpd-go/mcpd"
)

// A claim is a stretch of the run that a span spends at a provider or in a tool.
type claim struct {
	from, to int64
	rank     int // twice the depth, plus one for a provider
}

// splitTime gives each instant between from and to to the deepest span that is a
// round trip or a tool. What is left is the program's own.
func splitTime(nodes []*Node, from, to int64) (provider, tool time.Duration) {
	claims := make([]claim, 0, 32)
	for _, n := range nodes {
		c := claim{max(n.start, from), min(n.end, to), 2 * n.Depth}
		if n.Span.Open() {
			c.to = to
		}
		switch {
		case n.roundTrip() || n.Own.ModelCalls > 0:
			c.rank++
		case n.family != mcpd.FamilyTool && n.family != mcpd.FamilyRetrieval:
			continue
		}
		if c.from < c.to {
			claims = append(claims, c)
		}
	}
	slices.SortFunc(claims, func(a, b claim) int { return cmp.Compare(a.from, b.from) })

	var spent [2]int64
	open := make([]claim, 0, 8) // by rank; ended ones linger until they are on top
	now := from
	advance := func(until int64) {
		for len(open) > 0 && now < until {
			top := open[len(open)-1]
			if top.to <= now {
				open = open[:len(open)-1]
				continue
			}
			next := min(top.to, until)
			spent[top.rank&1] += next - now
			now = next
		}
		now = until
	}
	for _, c := range claims {
		advance(c.from)
		open = slices.Insert(open, sort.Search(len(open), func(i int) bool { return open[i].rank > c.rank }), c)
	}
	advance(to)
	return time.Duration(spent[1]), time.Duration(spent[0])
}
