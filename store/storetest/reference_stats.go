package storetest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store"
)

// A pile is everything that falls into one group.
type pile struct {
	runs []*truth
	// counted are the spans of the unit, and summed those whose totals go here.
	counted, summed []part
}

func (r reference) statistics(o store.StatsOptions) store.Stats {
	stats := store.Stats{By: o.By, Unit: store.UnitRuns, Groups: []store.Group{}}
	for _, rule := range []struct {
		by   store.Dimension
		unit store.Unit
	}{{store.ByFamily, store.UnitSpans}, {store.ByTool, store.UnitToolCalls}, {store.ByProvider, store.UnitModelCalls}, {store.ByModel, store.UnitModelCalls}} {
		if slices.Contains(o.By, rule.by) {
			stats.Unit = rule.unit
		}
	}
	total, piles := new(pile), map[store.GroupKey]*pile{}
	into := func(t *truth, p part) []*pile {
		key := keyOf(o, t, p)
		piles[key] = cmp.Or(piles[key], new(pile))
		return []*pile{total, piles[key]}
	}
	for _, t := range r {
		for _, p := range t.parts {
			isRoot, isCall, isTool := p.ParentSpanID.IsZero(), p.totals.ModelCalls > 0, p.totals.ToolCalls > 0
			run := isRoot && stats.Unit == store.UnitRuns
			counted := map[store.Unit]bool{store.UnitSpans: true, store.UnitModelCalls: isCall, store.UnitToolCalls: isTool}[stats.Unit]
			summed := isCall || isTool && stats.Unit != store.UnitModelCalls
			if !run && !counted && !summed {
				continue
			}
			for _, g := range into(t, p) {
				g.runs, g.counted, g.summed = appendIf(run, g.runs, t), appendIf(counted, g.counted, p), appendIf(summed, g.summed, p)
			}
		}
	}
	if stats.Total = total.group(store.GroupKey{}); len(o.By) == 0 {
		return stats
	}
	for key, p := range piles {
		stats.Groups = append(stats.Groups, p.group(key))
	}
	labels := func(g *store.Group) []string { return append(each(o.By, g.Key.Value), g.Key.Project) }
	slices.SortFunc(stats.Groups, func(a, b store.Group) int {
		return cmp.Or(a.Key.Time.Compare(b.Key.Time), cmp.Compare(b.CostUSD, a.CostUSD), b.Count-a.Count, slices.Compare(labels(&a), labels(&b)))
	})
	return stats
}

func appendIf[T any](yes bool, list []T, v T) []T {
	if yes {
		return append(list, v)
	}
	return list
}

func keyOf(o store.StatsOptions, t *truth, p part) (k store.GroupKey) {
	for _, by := range o.By {
		switch c := p.Correlation; by {
		case store.ByTime:
			width := cmp.Or(o.Bucket, time.Hour)
			origin := cmp.Or(o.Origin, time.Unix(0, 0)).Add(-100 * width)
			k.Time = origin.Add(t.Start.Sub(origin).Truncate(width)).UTC()
		case store.ByName:
			k.Name = t.Name
		case store.ByProject:
			k.Project = c.Project
		case store.ByEnvironment:
			k.Environment = c.Environment
		case store.ByUser:
			k.User = c.UserID
		case store.BySession:
			k.Project, k.Session = c.Project, sessionOf(c)
		case store.ByModel:
			k.Model = p.Model
		case store.ByProvider:
			k.Provider = p.Provider
		case store.ByTool:
			if p.totals.ToolCalls > 0 {
				k.Tool = p.Name
			}
		case store.ByFamily:
			k.Family = p.Kind.Family()
		default:
			panic("storetest: no reference for the dimension " + by)
		}
	}
	return k
}

func (p *pile) group(key store.GroupKey) store.Group {
	g := store.Group{Key: key, Count: len(p.runs) + len(p.counted)}
	var latencies, firstTokens []time.Duration
	var scores, ratings []store.ScoreValue
	kinds := map[string]int{}
	for _, t := range p.runs {
		g.Errors += count(t.Status == mcpd.StatusError)
		g.ProviderTime, g.ToolTime, g.OwnTime = g.ProviderTime+t.ProviderTime, g.ToolTime+t.ToolTime, g.OwnTime+t.OwnTime
		latencies, scores = appendIf(t.RootEnded, latencies, t.Duration), append(scores, t.Scores...)
		for _, v := range t.Feedback {
			kinds[fmt.Sprint(v.Kind, " ", v.Value)]++
			ratings = appendIf(v.Kind == mcpd.FeedbackRating, ratings, store.ScoreValue{Value: v.Value, Scale: v.Scale})
		}
	}
	for _, s := range p.counted {
		g.Errors += count(s.Status == mcpd.StatusError)
		latencies = appendIf(!s.End.IsZero(), latencies, s.End.Sub(s.Start))
	}
	for _, s := range p.summed {
		g.Add(&s.totals)
		firstTokens = appendIf(s.TimeToFirstToken > 0, firstTokens, s.TimeToFirstToken)
	}
	g.ErrorRate, g.CacheHitRate = share(g.Errors, g.Count), share(int(g.Usage.CacheReadTokens), int(g.Usage.InputTokens))
	g.Latency, g.TimeToFirstToken, g.Scores = percentiles(latencies), percentiles(firstTokens), summarize(scores)
	g.Feedback = store.FeedbackStats{
		ThumbsUp: kinds["thumbs 1"], ThumbsDown: kinds["thumbs -1"],
		Corrections: kinds["correction 0"], Tags: kinds["tag 0"], Comments: kinds["comment 0"], Ratings: summarize(ratings),
	}
	return g
}

func percentiles(values []time.Duration) store.Percentiles {
	slices.Sort(values)
	least := func(percent int) time.Duration {
		for i, v := range values {
			if 100*(i+1) >= percent*len(values) {
				return v
			}
		}
		return 0
	}
	return store.Percentiles{Count: len(values), P50: least(50), P90: least(90), P95: least(95), P99: least(99), Max: least(100)}
}

func summarize(scores []store.ScoreValue) []store.ScoreStats {
	alike := map[string][]store.ScoreValue{}
	for _, s := range scores {
		key := fmt.Sprintf("%s %05.1f %05.1f %s", s.Scorer, s.Min, s.Max, s.Better)
		alike[key] = append(alike[key], s)
	}
	return each(slices.Sorted(maps.Keys(alike)), func(key string) store.ScoreStats {
		values, sum := each(alike[key], func(s store.ScoreValue) float64 { return s.Value }), 0.0
		for _, v := range values {
			sum += v
		}
		first := alike[key][0]
		return store.ScoreStats{Scorer: first.Scorer, Scale: first.Scale, Count: len(values), Mean: sum / float64(len(values)), Min: slices.Min(values), Max: slices.Max(values)}
	})
}
