package metrics

import (
	"container/list"
	"encoding/binary"
	"slices"
	"strings"
	"time"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store"
)

// A trace holds the spans of one trace, and what has been recorded of them.
type trace struct {
	id      mcpd.TraceID
	element *list.Element // in Sink.byAge
	room
	// partial says that earlier spans of the trace have been counted and dropped.
	// dropped has the ids of those that had ended, sorted.
	partial bool
	dropped []uint64

	lastArrival time.Time
	ended       bool // its outermost span has ended
	unsettled   bool // some spans wait for the timer
	timer       *time.Timer

	recorded figures
	run      runState
}

// A room is the memory for a trace's spans, which is worth using again.
type room struct {
	spans   []mcpd.SpanRecord
	states  []spanState // for each of spans
	indexes map[mcpd.SpanID]int
}

func (r *room) empty() {
	clear(r.spans)
	clear(r.indexes)
	r.spans = r.spans[:0]
	r.states = r.states[:0]
}

// A droppedTrace is what is kept of a trace that has been counted and dropped.
type droppedTrace struct {
	run   runState
	spans []uint64 // see trace.dropped
}

func idNumber(id mcpd.SpanID) uint64 { return binary.BigEndian.Uint64(id[:]) }

// hasSpan reports whether a sorted list of ids has a span's.
func hasSpan(ids []uint64, span *mcpd.SpanRecord) bool {
	_, found := slices.BinarySearch(ids, idNumber(span.SpanID))
	return found
}

// remains returns what to keep of t when it is dropped.
func (t *trace) remains() droppedTrace {
	// Of a trace that never ends, the earlier ids go when there are too many.
	ids := t.dropped
	if len(ids)+len(t.spans) > maxDroppedIDs {
		ids = nil
	}
	ids = slices.Grow(ids, len(t.spans))
	for i := range t.spans {
		if span := &t.spans[i]; !span.Open() {
			ids = append(ids, idNumber(span.SpanID))
		}
	}
	slices.Sort(ids)
	return droppedTrace{t.run, ids}
}

type spanState struct {
	arrival time.Time
	// credited is what counted at the span when the trace was last counted.
	credited figures
}

// add keeps a span, unless the trace has a later version of it.
func (t *trace) add(span *mcpd.SpanRecord, now time.Time) {
	i, known := t.indexes[span.SpanID]
	if !known {
		i = len(t.spans)
		t.indexes[span.SpanID] = i
		t.spans = append(t.spans, mcpd.SpanRecord{})
		t.states = append(t.states, spanState{})
	} else if isEarlier(span, &t.spans[i]) {
		return
	}
	t.states[i].arrival = now
	t.lastArrival = now
	t.ended = t.ended || endsTrace(span)

	kept := &t.spans[i]
	*kept = *span
	dropContent(kept)
	if t.partial && !isRoundTrip(kept) {
		// The span's usage may repeat that of calls which have been dropped from the trace.
		kept.Usage = nil
		kept.CostUSD = nil
		if kept.Kind.Billing() {
			kept.Kind = mcpd.KindGeneric
		}
	}
}

func (t *trace) tree() []*store.Node { return (&store.Trace{Spans: t.spans}).Tree() }

func (t *trace) stopTimer() {
	if t.timer != nil {
		t.timer.Stop()
	}
}

// isEarlier compares two versions of a span.
func isEarlier(a, b *mcpd.SpanRecord) bool {
	switch {
	case a.Open() != b.Open():
		return a.Open()
	case a.Revision != b.Revision:
		return a.Revision < b.Revision
	}
	return a.End.Before(b.End)
}

// endsTrace reports whether a span is the outermost of its trace, and has ended. A model
// call beneath another tracer's span, or one that may begin an inferred run, is not.
func endsTrace(s *mcpd.SpanRecord) bool {
	if s.Open() || !s.ParentSpanID.IsZero() {
		return false
	}
	family := s.Kind.Family()
	return s.ExternalParentSpanID.IsZero() || !s.Kind.Billing() && family != mcpd.FamilyTool && family != mcpd.FamilyRetrieval
}

func isRoundTrip(s *mcpd.SpanRecord) bool {
	return s.Kind == mcpd.KindModelInference || s.Kind == mcpd.KindRAGEmbedding
}

// dropContent takes off the large parts that no rule of counting reads. It writes to
// nothing that the span points to.
func dropContent(kept *mcpd.SpanRecord) {
	kept.Input = mcpd.Payload{}
	kept.Output = mcpd.Payload{}
	kept.Tools = nil
	kept.Parameters = nil
	kept.Links = nil
	kept.Tags = nil
	kept.Labels = nil

	// These tell an inferred span, and a call that was refused and so is free.
	all := kept.Attributes
	kept.Attributes = nil
	for _, a := range all {
		if a.Key == "http.response.status_code" || a.Key == "mcpd.content_filter" || strings.HasPrefix(a.Key, mcpd.AttrInferred) {
			kept.Attributes = append(kept.Attributes, a)
		}
	}
	if e := kept.Error; e != nil {
		const maxMessage = 1024
		message := e.Message[:min(len(e.Message), maxMessage)]
		kept.Error = &mcpd.SpanError{Type: e.Type, Message: strings.Clone(message)}
	}
}
