package store

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store/internal/codec"
)

// A Projection is all that queries and statistics need of a trace.
type Projection struct {
	Summary
	// Facts has an entry for each span that is not an event, in tree order.
	Facts []Fact
}

// A Fact is what one span adds to statistics.
type Fact struct {
	Family       mcpd.Family
	Open, Failed bool
	Duration     time.Duration
	// Correlation is the span's own, as an argument to [Summary.CorrelationAt].
	Correlation int
	// Totals is what counts at this span. Those of a trace add up to its summary's.
	Totals
	// Tool is set on a tool call.
	Tool string
	// These are set on a model call, and on any other span whose usage counts.
	Provider, Model  string
	TimeToFirstToken time.Duration
}

// CorrelationAt returns the trace's correlation for 0, and then the other ones.
func (s *Summary) CorrelationAt(i int) *mcpd.Correlation {
	if i == 0 {
		return &s.Correlation
	}
	return &s.OtherCorrelations[i-1]
}

// Project derives the projection of one trace from all its records. It needs no
// payloads. The State is left empty, since it depends on the time of reading;
// see [Summary.StateAt].
func Project(id mcpd.TraceID, records mcpd.Batch) Projection {
	signals := mergeSignals(&records)
	nodes := buildTree(mergeSpans(records.Spans))
	p := Projection{Summary: summarize(id, nodes, &signals), Facts: make([]Fact, 0, len(nodes))}
	for _, n := range nodes {
		s := n.Span
		if s.IsEvent && !n.counts() {
			continue
		}
		f := Fact{
			Family: n.family, Open: s.Open(), Failed: s.Status == mcpd.StatusError,
			Duration: time.Duration(n.end - n.start), Correlation: n.correlation, Totals: n.Own,
		}
		if n.Own.ToolCalls > 0 {
			f.Tool = s.Name
		}
		if n.Own.ModelCalls > 0 || n.Metered || n.Priced {
			f.Provider, f.Model, f.TimeToFirstToken = s.Provider, n.Model, s.TimeToFirstToken
		}
		p.Facts = append(p.Facts, f)
	}
	return p
}

// summarize bills the nodes and sums them up with the other signals, which are merged.
func summarize(id mcpd.TraceID, nodes []*Node, signals *mcpd.Batch) Summary {
	s := Summary{TraceID: id, Status: mcpd.StatusUnset, SpanCount: len(nodes)}
	if len(nodes) > 0 {
		s.Approximate = bill(nodes)
		s.describe(nodes)
		s.count(nodes)
		s.measure(nodes)
	}
	s.addSignals(signals)
	s.correlate(nodes, signals)
	return s
}

// describe takes name, kind, tags and correlation from the earliest root, and
// what that lacks from the earliest span that has it.
func (s *Summary) describe(nodes []*Node) {
	order := slices.Clone(nodes)
	slices.SortFunc(order, func(a, b *Node) int {
		if a.root != b.root {
			return compareBools(b.root, a.root)
		}
		return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(a.Depth, b.Depth), compareStarts(a, b))
	})
	s.Kind = order[0].Span.Kind
	for _, n := range order {
		s.Name = cmp.Or(s.Name, n.Span.Name)
		if len(s.Tags) == 0 {
			s.Tags = orNil(slices.Clone(n.Span.Tags))
		}
		if n.Span.Correlation != s.Correlation {
			s.Correlation = s.Correlation.Or(n.Span.Correlation)
		}
	}
}

var statusesByGravity = [...]mcpd.Status{mcpd.StatusOK, mcpd.StatusUnset, mcpd.StatusCancelled, mcpd.StatusError}

func (s *Summary) count(nodes []*Node) {
	gravity := -1
	for _, n := range nodes {
		span := n.Span
		s.Add(&n.Own)
		if span.Open() {
			s.OpenSpans++
		}
		if span.Status == mcpd.StatusError {
			s.ErrorCount++
		}
		s.Incomplete = s.Incomplete || span.PayloadLost
		if n.root {
			s.RootEnded = s.RootEnded || !span.Open()
			gravity = max(gravity, slices.Index(statusesByGravity[:], cmp.Or(span.Status, mcpd.StatusUnset)))
		}
		if n.Own.ToolCalls > 0 {
			s.Tools = appendNew(s.Tools, span.Name)
		}
		if n.Own.ModelCalls > 0 || n.Metered && n.beneath[n.class()] == (tally{}) {
			s.Models = appendNew(s.Models, n.Model)
		}
	}
	if gravity >= 0 {
		s.Status = statusesByGravity[gravity]
	}
	slices.Sort(s.Tools)
	slices.Sort(s.Models)
	s.Tools, s.Models = slices.Compact(s.Tools), slices.Compact(s.Models)
}

// appendNew skips only the repeats that are cheap to see.
func appendNew(names []string, name string) []string {
	if name == "" || slices.Contains(names[:min(len(names), 8)], name) {
		return names
	}
	return append(names, name)
}

// measure finds the run's extent: that of its roots, or of all spans if it has
// none. An open root lasts until the last sign of life.
func (s *Summary) measure(nodes []*Node) {
	rooted := slices.ContainsFunc(nodes, func(n *Node) bool { return n.root })
	from, to, last, open := int64(math.MaxInt64), int64(math.MinInt64), int64(math.MinInt64), !rooted
	for _, n := range nodes {
		last = max(last, n.end, codec.Nanos(n.Span.Renewed))
		if n.root || !rooted {
			from, to, open = min(from, n.start), max(to, n.end), open || n.Span.Open()
		}
	}
	if open {
		to = last
	}
	s.Start, s.LastActive = codec.FromNanos(from), codec.FromNanos(last)
	s.Duration = codec.FromNanos(to).Sub(s.Start)
	s.ProviderTime, s.ToolTime = splitTime(nodes, from, to)
	s.OwnTime = s.Duration - s.ProviderTime - s.ToolTime
}

func (s *Summary) addSignals(b *mcpd.Batch) {
	s.LogCount, s.MetricCount, s.NoteCount = len(b.Logs), len(b.Metrics), len(b.Notes)
	for _, score := range b.Scores {
		s.Scores = append(s.Scores, ScoreValue{score.Scorer, score.Value, score.Scale, score.Time.UTC()})
	}
	for _, f := range b.Feedback {
		s.Feedback = append(s.Feedback, FeedbackValue{f.Kind, f.Value, f.Scale})
	}
	for _, note := range b.Notes {
		if note.Aspect == mcpd.AspectLoss {
			s.Incomplete, s.Approximate = true, true
		}
	}
	if s.SpanCount > 0 {
		return
	}
	s.Kind = mcpd.KindGeneric
	for h := range b.Headers() {
		if s.Start.IsZero() || h.Time.Before(s.Start) {
			s.Start = h.Time.UTC()
		}
		if h.Time.After(s.LastActive) {
			s.LastActive = h.Time.UTC()
		}
		s.Correlation = s.Correlation.Or(h.Correlation)
	}
}

// correlate gives each node its own correlation, filled from its parent's, and
// lists those that differ from the trace's. Erasure finds a trace by any of them.
func (s *Summary) correlate(nodes []*Node, signals *mcpd.Batch) {
	var known map[mcpd.Correlation]int
	place := func(c mcpd.Correlation) int {
		if c == s.Correlation {
			return 0
		}
		if known[c] == 0 {
			if known == nil {
				known = map[mcpd.Correlation]int{}
			}
			s.OtherCorrelations = append(s.OtherCorrelations, c)
			known[c] = len(s.OtherCorrelations)
		}
		return known[c]
	}
	for _, n := range nodes {
		if n.Parent != nil {
			n.correlation = n.Parent.correlation
		}
		if inherited := s.CorrelationAt(n.correlation); n.Span.Correlation != *inherited {
			n.correlation = place(n.Span.Correlation.Or(*inherited))
		}
	}
	for h := range signals.Headers() {
		// A judgement by id carries the judge's project, which is not the trace's.
		if c := h.Correlation.Or(s.Correlation); c.UserID != s.Correlation.UserID || c.Session() != s.Correlation.Session() {
			place(c)
		}
	}
}
