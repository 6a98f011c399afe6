package metrics

// A late span can move a call from one span to another: from a parent to its children,
// or to the twin that says more. A series cannot take a measurement back. So a count
// records what each span has gained, but never more than the trace as a whole has.
//
// Seldom, a trace even comes to less than it did, as when a late twin knows of cached
// tokens. That excess is taken off the next calls of the project, so the sums stay right.

import (
	"time"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store"
)

// figures holds what counts at a span, or in a trace, by the constants below.
type figures [figureCount]float64

const (
	modelCalls = iota
	inputTokens
	outputTokens
	costUSD
	unknownCostCalls
	figureCount
)

func (f figures) plus(g figures) figures {
	for i := range f {
		f[i] += g[i]
	}
	return f
}

// beyond returns by how much each figure of f exceeds that of g, or zero.
func (f figures) beyond(g figures) figures {
	for i := range f {
		f[i] = max(0, f[i]-g[i])
	}
	return f
}

func (f figures) atMost(g figures) figures {
	for i := range f {
		f[i] = min(f[i], g[i])
	}
	return f
}

func figuresOf(n *store.Node) figures {
	if n.Span.Open() {
		return figures{}
	}
	return figures{
		modelCalls:       float64(n.Own.ModelCalls),
		inputTokens:      float64(n.Own.Usage.InputTokens),
		outputTokens:     float64(n.Own.Usage.OutputTokens),
		costUSD:          n.Own.CostUSD,
		unknownCostCalls: float64(n.Own.UnpricedCalls + n.Own.UnmeteredCalls),
	}
}

// countCalls records what is new at the spans that had arrived by a time.
func (s *Sink) countCalls(t *trace, nodes []*store.Node, arrivedBy time.Time) {
	var total figures
	for _, n := range nodes {
		total = total.plus(figuresOf(n))
	}
	lost := t.recorded.beyond(total)
	t.recorded = t.recorded.atMost(total)
	project := nodes[0].Correlation().Project
	excess := s.excess[project].plus(lost)

	for _, n := range nodes {
		state := &t.states[t.indexes[n.Span.SpanID]]
		if state.arrival.After(arrivedBy) {
			continue
		}
		own := figuresOf(n)
		gained := own.beyond(state.credited).atMost(total.beyond(t.recorded))
		state.credited = own
		if gained == (figures{}) {
			continue
		}
		t.recorded = t.recorded.plus(gained)
		s.instruments.recordCall(n, gained.beyond(excess))
		excess = excess.beyond(gained)
	}

	delete(s.excess, project)
	if excess != (figures{}) && len(s.excess) < maxAttributeSets {
		s.excess[project] = excess
	}
}

// A runState says what has been recorded of a trace's run.
type runState struct{ counted, failed bool }

// countRun records the trace's run once, and its failure once, however late that shows.
func (s *Sink) countRun(t *trace, nodes []*store.Node) {
	summary := store.Summarize(nodes)
	if !summary.IsRun() || !t.ended && summary.OpenSpans > 0 {
		return
	}
	failed := summary.Status == mcpd.StatusError
	s.instruments.recordRun(&summary, !t.run.counted, failed && !t.run.failed)
	t.run = runState{counted: true, failed: failed || t.run.failed}
}
