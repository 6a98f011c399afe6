package store

import (
	"slices"
	"sync"
	"time"

	"github.com/mcpd-go/mcpd/store/internal/codec"
)

// A grouper adds up projections. It allocates for each group, not for each trace.
type grouper struct {
	StatsOptions
	unit   Unit
	byKey  map[string]*numberedGroup
	groups []*Group
	spare  []numberedGroup
	key    codec.Writer
	// recent holds the groups of the trace at hand, whose spans have few keys.
	recent []recentGroup

	latencies, firstTokens samples
}

type numberedGroup struct {
	Group
	number int32
}

type recentGroup struct {
	fact  *Fact
	group *numberedGroup
}

func newGrouper(o StatsOptions) *grouper {
	if o.has(BySession) && !o.has(ByProject) {
		o.By = append(slices.Clip(o.By), ByProject)
	}
	return &grouper{StatsOptions: o, unit: o.Unit(), byKey: map[string]*numberedGroup{}}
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
		g.latencies.add(run.number, p.Duration)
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
			g.firstTokens.add(s.number, f.TimeToFirstToken)
		}
	}
}

func (g *grouper) addSpans(p *Projection) {
	g.recent = g.recent[:0]
	everySpan, modelCalls := g.unit == UnitSpans, g.unit == UnitModelCalls
	for i := range p.Facts {
		f := &p.Facts[i]
		counts, billed := everySpan || modelCalls && f.ModelCalls > 0 || !modelCalls && f.ToolCalls > 0, f.billed()
		if !counts && !billed {
			continue
		}
		s := g.findRecent(&p.Summary, f)
		if billed || f.ToolCalls > 0 {
			s.Add(&f.Totals)
			s.ToolCalls -= one(modelCalls) * f.ToolCalls
		}
		if billed && f.TimeToFirstToken > 0 {
			g.firstTokens.add(s.number, f.TimeToFirstToken)
		}
		if counts {
			s.Count++
			s.Errors += one(f.Failed)
			if !f.Open {
				g.latencies.add(s.number, f.Duration)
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

// findRecent spares most spans the cost of find.
func (g *grouper) findRecent(s *Summary, f *Fact) *numberedGroup {
	for _, r := range g.recent {
		if e := r.fact; f.Family == e.Family && f.Correlation == e.Correlation &&
			(g.unit == UnitSpans || f.Tool == e.Tool && f.Model == e.Model && f.Provider == e.Provider) {
			return r.group
		}
	}
	group := g.find(s, f)
	if len(g.recent) < 8 {
		g.recent = append(g.recent, recentGroup{f, group})
	}
	return group
}

// find returns the group of a fact, and makes it if it is new.
func (g *grouper) find(s *Summary, f *Fact) *numberedGroup {
	g.key.Buf = g.key.Buf[:0]
	for _, d := range g.By {
		if d == ByTime {
			g.key.Fixed(uint64(g.bucket(s.Start)))
		} else {
			g.key.String(valueOf(d, s, f))
		}
	}
	if found := g.byKey[string(g.key.Buf)]; found != nil {
		return found
	}
	if len(g.spare) == 0 {
		g.spare = make([]numberedGroup, min(1+len(g.groups), 256))
	}
	group, key := &g.spare[0], string(g.key.Buf)
	g.spare, group.number = g.spare[1:], int32(len(g.groups))
	r := codec.Reader{Data: key}
	for _, d := range g.By {
		if d == ByTime {
			group.Key.Time = r.Time()
		} else {
			*group.Key.field(d) = r.String()
		}
	}
	g.byKey[key], g.groups = group, append(g.groups, &group.Group)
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

// finish returns the groups, and a total that has only its percentiles.
func (g *grouper) finish() (groups []*Group, total Group) {
	var wg sync.WaitGroup
	wg.Go(func() { total.Latency = g.latencies.ofAll() })
	wg.Go(func() { total.TimeToFirstToken = g.firstTokens.ofAll() })
	if len(g.By) > 0 {
		wg.Go(func() {
			g.firstTokens.ofGroups(len(g.groups), func(i int) *Percentiles { return &g.groups[i].TimeToFirstToken })
		})
		g.latencies.ofGroups(len(g.groups), func(i int) *Percentiles { return &g.groups[i].Latency })
	}
	wg.Wait()
	return g.groups, total
}
