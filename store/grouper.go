package store

import (
	"encoding/binary"
	"slices"
	"strings"
	"time"
)

// A grouper adds up projections. It allocates for each group, not for each trace.
type grouper struct {
	StatsOptions
	unit   Unit
	byKey  map[string]*samples
	groups []*samples
	key    []byte
}

// samples is a group with the durations that its percentiles will come from.
type samples struct {
	Group
	latencies, firstTokens []time.Duration
}

func newGrouper(o StatsOptions) *grouper {
	if o.has(BySession) && !o.has(ByProject) {
		o.By = append(slices.Clip(o.By), ByProject)
	}
	return &grouper{StatsOptions: o, unit: o.Unit(), byKey: map[string]*samples{}}
}

func (g *grouper) add(p *Projection) {
	if g.unit == UnitRuns {
		g.addRun(p)
	} else {
		g.addSpans(p)
	}
}

func (g *grouper) addRun(p *Projection) {
	run := g.find(&p.Summary, &Fact{})
	run.addRun(&p.Summary)
	if p.RootEnded {
		run.latencies = append(run.latencies, p.Duration)
	}
	whole := len(p.OtherCorrelations) == 0
	if whole {
		run.Add(&p.Totals)
	}
	for i := range p.Facts {
		f, s := &p.Facts[i], run
		if !whole && (f.ToolCalls > 0 || f.billed()) {
			s = g.find(&p.Summary, f)
			s.Add(&f.Totals)
		}
		if f.TimeToFirstToken > 0 && f.billed() {
			s.firstTokens = append(s.firstTokens, f.TimeToFirstToken)
		}
	}
}

func (g *grouper) addSpans(p *Projection) {
	var last *Fact
	var s *samples
	everySpan, modelCalls := g.unit == UnitSpans, g.unit == UnitModelCalls
	for i := range p.Facts {
		f := &p.Facts[i]
		counts, billed := everySpan || modelCalls && f.ModelCalls > 0 || !modelCalls && f.ToolCalls > 0, f.billed()
		if !counts && !billed {
			continue
		}
		if last == nil || f.Correlation != last.Correlation || f.Family != last.Family ||
			f.Model != last.Model || f.Tool != last.Tool || f.Provider != last.Provider {
			last, s = f, g.find(&p.Summary, f)
		}
		if billed || f.ToolCalls > 0 {
			s.Add(&f.Totals)
			s.ToolCalls -= one(modelCalls) * f.ToolCalls
		}
		if billed && f.TimeToFirstToken > 0 {
			s.firstTokens = append(s.firstTokens, f.TimeToFirstToken)
		}
		if counts {
			s.Count++
			s.Errors += one(f.Failed)
			if !f.Open {
				s.latencies = append(s.latencies, f.Duration)
			}
		}
	}
}

// billed reports whether a model call, tokens or a cost count at the span.
func (f *Fact) billed() bool {
	u := &f.Usage
	return f.CostUSD != 0 || int64(f.ModelCalls|f.UnpricedCalls)|u.InputTokens|u.OutputTokens|u.CacheReadTokens|u.CacheWriteTokens|
		u.ReasoningTokens|u.CacheWrite1hTokens|u.InputAudioTokens|u.OutputAudioTokens|u.WebSearches != 0
}

// find returns the group of a fact, and makes it if it is new.
func (g *grouper) find(s *Summary, f *Fact) *samples {
	g.key = g.key[:0]
	for _, d := range g.By {
		if d == ByTime {
			g.key = binary.LittleEndian.AppendUint64(g.key, uint64(g.bucket(s.Start)))
			continue
		}
		value := valueOf(d, s, f)
		g.key = append(binary.AppendUvarint(g.key, uint64(len(value))), value...)
	}
	if found := g.byKey[string(g.key)]; found != nil {
		return found
	}
	group := new(samples)
	for _, d := range g.By {
		if d == ByTime {
			group.Key.Time = time.Unix(0, g.bucket(s.Start)).UTC()
		} else {
			*group.Key.field(d) = strings.Clone(valueOf(d, s, f))
		}
	}
	g.byKey[string(g.key)], g.groups = group, append(g.groups, group)
	return group
}

// bucket returns the start of t's bucket, in nanoseconds.
func (g *grouper) bucket(t time.Time) int64 {
	at := t.UnixNano()
	into := (at - g.Origin.UnixNano()) % int64(g.Bucket)
	if into < 0 {
		into += int64(g.Bucket)
	}
	return at - into
}

func valueOf(d Dimension, s *Summary, f *Fact) string {
	switch d {
	case ByModel:
		return f.Model
	case ByProvider:
		return f.Provider
	case ByTool:
		return f.Tool
	case ByFamily:
		return string(f.Family)
	case ByName:
		return s.Name
	case ByProject:
		return s.CorrelationAt(f.Correlation).Project
	case ByEnvironment:
		return s.CorrelationAt(f.Correlation).Environment
	case ByUser:
		return s.CorrelationAt(f.Correlation).UserID
	}
	return s.CorrelationAt(f.Correlation).Session()
}

func (g *grouper) stats() *Stats {
	stats := &Stats{Groups: make([]Group, len(g.groups))}
	latencies, firstTokens := make([][]time.Duration, len(g.groups)), make([][]time.Duration, len(g.groups))
	for i, s := range g.groups {
		s.Latency, s.TimeToFirstToken = percentilesOf(s.latencies), percentilesOf(s.firstTokens)
		stats.Groups[i], latencies[i], firstTokens[i] = s.Group, s.latencies, s.firstTokens
	}
	if total := &stats.Total; len(g.groups) == 1 {
		total.Latency, total.TimeToFirstToken = g.groups[0].Latency, g.groups[0].TimeToFirstToken
	} else {
		total.Latency, total.TimeToFirstToken = percentilesOf(slices.Concat(latencies...)), percentilesOf(slices.Concat(firstTokens...))
	}
	return stats
}
