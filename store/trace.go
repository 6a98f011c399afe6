package store

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/wording"
)

// A Trace is everything recorded under one trace id.
type Trace struct {
	Summary Summary `json:"summary"`
	// Spans is in tree order: each span is followed by all beneath it.
	Spans []mcpd.SpanRecord `json:"spans"`
	// The other signals are in order of time.
	Logs     []mcpd.Log      `json:"logs"`
	Metrics  []mcpd.Metric   `json:"metrics"`
	Scores   []mcpd.Score    `json:"scores"`
	Feedback []mcpd.Feedback `json:"feedback"`
	// Notes ends with the derived outcome, once the run is no longer running.
	Notes []mcpd.Note `json:"notes"`
}

// Assemble derives a trace from all its records, as it stands at a given time.
// The trace shares their memory.
func Assemble(id mcpd.TraceID, records mcpd.Batch, now time.Time) *Trace {
	signals := mergeSignals(&records)
	room := nodeRooms.Get().(*nodeRoom)
	defer room.release()
	nodes := deriveTree(uncountCopies(records.Spans, signals.Notes), room)
	t := &Trace{
		Summary:  summarize(id, nodes, &signals),
		Spans:    orNil(make([]mcpd.SpanRecord, len(nodes))),
		Logs:     signals.Logs,
		Metrics:  signals.Metrics,
		Scores:   signals.Scores,
		Feedback: signals.Feedback,
		Notes:    orNil(signals.Notes),
	}
	t.Summary.State = t.Summary.StateAt(now)
	for i, n := range nodes {
		t.Spans[i] = *n.Span
		if n.Parent != nil && n.Parent.Span.SpanID == n.Span.ExternalParentSpanID {
			t.Spans[i].ParentSpanID = n.Span.ExternalParentSpanID
			t.Spans[i].ExternalParentSpanID = mcpd.SpanID{}
		}
	}
	t.moveLogMessages()
	t.addOutcome()
	return t
}

// Tree returns the spans in tree order, with what counts at each.
func (t *Trace) Tree() []*Node { return deriveTree(t.Spans, new(nodeRoom)) }

// Summarize returns what the summary of a trace would be if it had only the spans of a
// [Trace.Tree]. It spares deriving that again. State, which depends on the time of
// reading, is left empty.
func Summarize(tree []*Node) Summary {
	var id mcpd.TraceID
	if len(tree) > 0 {
		id = tree[0].Span.TraceID
	}
	return summarize(id, tree, new(mcpd.Batch))
}

// Records returns the trace's records without what is derived, ready for
// [mcpd.Recorder.Ingest]. They share the trace's memory.
func (t *Trace) Records() mcpd.Batch {
	notes := orNil(slices.DeleteFunc(slices.Clone(t.Notes), isDerived))
	return mcpd.Batch{Spans: t.Spans, Logs: t.Logs, Metrics: t.Metrics, Scores: t.Scores, Feedback: t.Feedback, Notes: notes}
}

// isDerived recognises the outcome note by its id, which is the trace's.
func isDerived(n mcpd.Note) bool { return n.ID == uuid.UUID(n.TraceID) }

func (t *Trace) addOutcome() {
	s := &t.Summary
	given := slices.ContainsFunc(t.Notes, func(n mcpd.Note) bool { return n.Aspect == mcpd.AspectOutcome })
	if given || s.SpanCount == 0 || s.State == StateRunning {
		return
	}
	note := mcpd.NewNote(mcpd.AspectOutcome, s.outcome())
	note.Header = mcpd.Header{ID: uuid.UUID(s.TraceID), Target: mcpd.Target{TraceID: s.TraceID}, Time: s.LastActive, Correlation: s.Correlation}
	t.Notes = append(t.Notes, note)
}

func (s *Summary) outcome() string {
	took := wording.Duration(s.Duration)
	switch {
	case s.State == StateInterrupted:
		return fmt.Sprintf("Interrupted after %s with %s still open.", took, wording.Count(s.OpenSpans, "span"))
	case s.State == StatePartial:
		return fmt.Sprintf("Partial: %s arrived, but no root.", wording.Count(s.SpanCount, "span"))
	case s.Status == mcpd.StatusError:
		return fmt.Sprintf("Failed after %s.", took)
	case s.Status == mcpd.StatusCancelled:
		return fmt.Sprintf("Cancelled after %s.", took)
	case s.ErrorCount > 0:
		return fmt.Sprintf("Completed in %s, recovering from %s.", took, wording.Count(s.ErrorCount, "error"))
	}
	return fmt.Sprintf("Completed in %s.", took)
}

func errorText(e *mcpd.SpanError) string {
	if e == nil {
		return ""
	}
	return cmp.Or(e.Message, e.Type)
}
