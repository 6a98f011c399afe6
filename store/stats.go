package store

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/mcpd-go/mcpd/store/internal/codec"
)

// A Dimension is something by which statistics are grouped.
type Dimension string

// The dimensions. The last four belong to spans, and change the [Unit].
const (
	ByTime        Dimension = "time" // the bucket in which the run started
	ByName        Dimension = "name" // the run's
	ByProject     Dimension = "project"
	ByEnvironment Dimension = "environment"
	ByUser        Dimension = "user"
	BySession     Dimension = "session" // and by project, which a session belongs to
	ByModel       Dimension = "model"
	ByProvider    Dimension = "provider"
	ByTool        Dimension = "tool"
	ByFamily      Dimension = "family"
)

// Dimensions returns every dimension.
func Dimensions() []Dimension {
	return []Dimension{ByTime, ByName, ByProject, ByEnvironment, ByUser, BySession, ByModel, ByProvider, ByTool, ByFamily}
}

// A Unit says what a [Group]'s Count, Errors and Latency are about.
type Unit string

// The units.
const (
	UnitRuns       Unit = "runs"
	UnitModelCalls Unit = "model_calls" // by model or provider
	UnitToolCalls  Unit = "tool_calls"  // by tool
	UnitSpans      Unit = "spans"       // by family, and by none of those
)

// StatsOptions says how [Statistics] groups. Each zero field means its default.
type StatsOptions struct {
	// By lists the dimensions. With none there is only the total.
	By []Dimension
	// Bucket is the width of a group by time. The default is an hour.
	Bucket time.Duration
	// Origin is the start of any one bucket, such as a local midnight. The default
	// is the start of 1970 in UTC.
	Origin time.Time
}

// Unit returns the unit that o's dimensions call for.
func (o *StatsOptions) Unit() Unit {
	switch {
	case o.has(ByModel) || o.has(ByProvider):
		return UnitModelCalls
	case o.has(ByTool):
		return UnitToolCalls
	case o.has(ByFamily):
		return UnitSpans
	}
	return UnitRuns
}

func (o *StatsOptions) has(d Dimension) bool { return slices.Contains(o.By, d) }

func (o *StatsOptions) complete() error {
	for i, d := range o.By {
		if !slices.Contains(Dimensions(), d) {
			return invalid("grouping %q; want one of %v", d, Dimensions())
		}
		if slices.Contains(o.By[:i], d) {
			return invalid("grouping: %s is given twice", d)
		}
	}
	switch {
	case o.has(ByTool) && o.Unit() != UnitToolCalls:
		return invalid("grouping: a call has a tool or a model, never both")
	case o.Bucket < 0:
		return invalid("bucket %v; it cannot be negative", o.Bucket)
	case !o.Origin.IsZero() && (o.Origin.Year() < 1970 || o.Origin.Year() > 2261):
		return invalid("origin of the buckets; want a time between 1970 and 2262")
	}
	o.Bucket = cmp.Or(o.Bucket, time.Hour)
	// The first start in 1970 stands for any other, and keeps arithmetic in range.
	var offset int64
	if !o.Origin.IsZero() {
		offset = o.Origin.UnixNano() % int64(o.Bucket)
	}
	o.Origin = time.Unix(0, offset).UTC()
	return nil
}

// Stats is the answer of [Statistics].
type Stats struct {
	By   []Dimension `json:"by"`
	Unit Unit        `json:"unit"`
	// Total is the sum of the groups, with percentiles over them all.
	Total Group `json:"total"`
	// Groups runs from the oldest bucket, and then from the greatest cost and
	// count. No group is empty, so there may be gaps in time.
	Groups []Group `json:"groups"`
}

// An Aggregator is a store that can add up statistics where the data is.
type Aggregator interface {
	// Aggregate gets a valid query and options with their defaults filled in. It
	// returns Groups, in any order and without their rates, and the two Percentiles
	// of Total. Groups that share a key are added, so runs, calls and scores may
	// come apart, as long as each Percentiles comes in one of them.
	//
	// With [UnitRuns], a run counts under its own correlation, and every [Fact]
	// adds its Totals and any time to first token under the fact's correlation.
	// With another unit only facts count: those of the unit in full, and those that
	// have a model call, tokens or a cost with their Totals and time to first token.
	Aggregate(context.Context, Query, StatsOptions) (*Stats, error)
}

// Statistics adds up the runs that match q, ignoring its Sort, Limit, Cursor and
// Spanless. A call's tokens and cost go to the group of its own model and
// correlation, and come to the same total however they are grouped.
func Statistics(ctx context.Context, st Store, q Query, options *StatsOptions) (*Stats, error) {
	o := orZero(options)
	if err := cmp.Or(q.Validate(), o.complete()); err != nil {
		return nil, err
	}
	q.Spanless = false
	groups, total, err := aggregate(ctx, st, unpaged(q), o)
	if err != nil {
		return nil, err
	}
	for _, g := range groups {
		total.add(g)
		g.finish()
	}
	total.finish()
	if len(o.By) == 0 {
		groups = nil
	}
	return &Stats{By: orEmpty(slices.Clone(o.By)), Unit: o.Unit(), Total: total, Groups: sortedGroups(groups, o.By)}, nil
}

// aggregate returns one group for each key, and a total that has only its percentiles.
func aggregate(ctx context.Context, st Store, q Query, o StatsOptions) (groups []*Group, total Group, err error) {
	a, ok := st.(Aggregator)
	if !ok {
		g := newGrouper(o)
		if err = scanProjections(ctx, st, q, g.add); err == nil {
			groups, total = g.finish()
		}
		return groups, total, err
	}
	parts, err := a.Aggregate(ctx, q, o)
	if err != nil {
		return nil, total, err
	}
	byKey := map[GroupKey]*Group{}
	for _, part := range parts.Groups {
		part.Key.Time = part.Key.Time.UTC()
		g := byKey[part.Key]
		if g == nil {
			g = &Group{Key: part.Key}
			byKey[part.Key], groups = g, append(groups, g)
		}
		g.add(&part)
		g.Latency, g.TimeToFirstToken = cmp.Or(g.Latency, part.Latency), cmp.Or(g.TimeToFirstToken, part.TimeToFirstToken)
	}
	return groups, Group{Latency: parts.Total.Latency, TimeToFirstToken: parts.Total.TimeToFirstToken}, nil
}

func sortedGroups(groups []*Group, by []Dimension) []Group {
	type entry struct {
		start, cost int64
		*Group
	}
	order := make([]entry, len(groups))
	for i, g := range groups {
		order[i] = entry{codec.Nanos(g.Key.Time), picodollars(g.CostUSD), g}
	}
	slices.SortFunc(order, func(a, b entry) int {
		if c := cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(b.cost, a.cost)); c != 0 {
			return c
		}
		c := cmp.Compare(b.Count, a.Count)
		for i := 0; c == 0 && i < len(by); i++ {
			c = cmp.Compare(orZero(a.Key.field(by[i])), orZero(b.Key.field(by[i])))
		}
		return cmp.Or(c, cmp.Compare(a.Key.Project, b.Key.Project))
	})
	sorted := make([]Group, len(groups))
	for i, e := range order {
		sorted[i] = *e.Group
	}
	return sorted
}

// picodollars orders sums of costs alike in whatever order they were added.
func picodollars(usd float64) int64 { return int64(min(usd, 9e6)*1e12 + 0.5) }
