package store

import (
	"time"

	"github.com/mcpd-go/mcpd"
)

// RulesVersion is the version of the rules by which [Project] derives a projection,
// and package backend its index keys and folded text. Records are the truth: a
// store that keeps anything derived from them keeps this number with it, and
// derives it again when the number is lower, never when it is higher.
//
// Raise it whenever a change makes the same records give another result.
// [Summary.Start], and the index key of an id, mean the same under every version,
// so that a store can find a trace that it has not yet derived again.
const RulesVersion = 3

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
	// Correlation and Labels are the span's own, as arguments to
	// [Summary.CorrelationAt] and [Summary.LabelsAt].
	Correlation, Labels int
	// Agent is the name of the nearest agent span at or above this one.
	Agent string
	// Totals is what counts at this span. Those of a trace add up to its summary's.
	Totals
	// Tool is set on a tool call.
	Tool string
	// These are set on a model call, and on any other span whose usage counts.
	Provider, Model  string
	TimeToFirstToken time.Duration
}

// Project derives the projection of one trace from all its records. It needs no
// payloads. The State is left empty, since it depends on the time of reading;
// see [Summary.StateAt].
func Project(id mcpd.TraceID, records mcpd.Batch) Projection {
	signals := mergeSignals(&records)
	room := nodeRooms.Get().(*nodeRoom)
	defer room.release()
	nodes := deriveTree(uncountCopies(records.Spans, signals.Notes), room)
	p := Projection{Summary: summarize(id, nodes, &signals), Facts: make([]Fact, 0, len(nodes))}
	for _, n := range nodes {
		if !n.Span.IsEvent || n.counts() {
			p.Facts = append(p.Facts, n.fact())
		}
	}
	return p
}

func (n *Node) fact() Fact {
	f := Fact{
		Family:      n.family,
		Open:        n.Span.Open(),
		Failed:      n.Span.Status == mcpd.StatusError,
		Duration:    time.Duration(n.end - n.start),
		Correlation: n.correlationIndex,
		Labels:      n.labelsIndex,
		Totals:      n.Own,
	}
	if n.agent != nil {
		f.Agent = n.agent.Span.Name
	}
	if n.Own.ToolCalls > 0 {
		f.Tool = n.Span.Name
	}
	if n.Own.ModelCalls > 0 || n.Metered || n.Priced {
		f.Provider = n.Span.Provider
		f.Model = n.Model
		f.TimeToFirstToken = n.Span.TimeToFirstToken
	}
	return f
}
