// Package metrics turns records into series to alert on: tokens, cost, durations,
// failures, runs and scores. Its [Sink] feeds any OpenTelemetry MeterProvider:
//
//	series, err := metrics.New(otel.GetMeterProvider())
//	rec, err := mcpd.New(mcpd.Options{}, st, series)
//
// The series add up to what a store's statistics say of the same records, except that
// open spans are left out. A span is counted 10 to 20 seconds after it has ended, even
// while its run goes on, or else at a Flush.
package metrics

// A store's rules decide at which span a call counts, and they need the whole trace: a
// parent repeats the usage of its children, and two instrumentations report one call. So
// the sink keeps the spans of recent traces, without their payloads, and applies those
// rules to them.
//
// A span waits for settleTime, so that the spans around it can arrive. Each count then
// records only what the trace has gained since the last: see count.go. A run is counted
// with its outermost span, or after quietTime if that does not come.
//
// Past maxSpans, the trace that has been idle longest is counted and dropped. Only its
// ids are kept, so that what is sent again still adds nothing.

import (
	"container/list"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	"go.opentelemetry.io/otel/metric"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/cache"
	"github.com/mcpd-go/mcpd/store"
)

const (
	// settleTime is twice the time for which OpenTelemetry's SDKs hold a span back.
	settleTime = 10 * time.Second
	// quietTime outlasts the wait of a run that is inferred from traffic.
	quietTime = store.RunningFor + time.Minute

	maxSpans = 1 << 14
	// So many ids of scores are kept at least, and of spans that have been dropped. A
	// dropped trace takes as much room as droppedTraceSize of those.
	maxScoreIDs, maxDroppedIDs, droppedTraceSize = 1 << 17, 1 << 20, 8
	// So many rooms are used again, each of so many spans at most.
	maxSpareRooms, maxSpareSpans = 128, 64
)

// A Sink records measurements for what a recorder gives it. It needs no closing.
type Sink struct {
	mu          sync.Mutex
	instruments *instruments

	traces map[mcpd.TraceID]*trace
	byAge  list.List // of *trace, the longest idle first
	spans  int       // in all traces
	spare  []room

	// excess is what the series have too much, by project.
	excess map[string]figures

	dropped cache.Cache[mcpd.TraceID, droppedTrace]
	scores  cache.Cache[uuid.UUID, struct{}] // that have been counted
}

// New returns a sink that records with the provider's meter.
func New(provider metric.MeterProvider) (*Sink, error) {
	if provider == nil {
		return nil, fmt.Errorf("metrics: %w MeterProvider: it is nil", mcpd.ErrInvalid)
	}
	instruments, err := newInstruments(provider.Meter("github.com/mcpd-go/mcpd/metrics"))
	if err != nil {
		return nil, fmt.Errorf("metrics: %w", err)
	}
	return &Sink{
		instruments: instruments,
		traces:      map[mcpd.TraceID]*trace{},
		dropped:     cache.Cache[mcpd.TraceID, droppedTrace]{Limit: maxDroppedIDs},
		scores:      cache.Cache[uuid.UUID, struct{}]{Limit: maxScoreIDs},
		excess:      map[string]figures{},
	}, nil
}

// Write implements [mcpd.Sink]. It never fails.
func (s *Sink) Write(_ context.Context, b mcpd.Batch) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for i := range b.Spans {
		s.addSpan(&b.Spans[i], now)
	}
	for s.spans > maxSpans {
		s.drop(s.byAge.Front().Value.(*trace), now)
	}
	for i := range b.Scores {
		s.addScore(&b.Scores[i])
	}
	return nil
}

// Flush counts every span that has ended. [mcpd.Recorder.Flush] and Close call it.
// It never fails.
func (s *Sink) Flush(context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for _, t := range s.traces {
		if t.unsettled {
			s.count(t, now)
		}
	}
	return nil
}

func (s *Sink) addSpan(span *mcpd.SpanRecord, now time.Time) {
	isChunkOrMark := span.IsEvent && !span.ParentSpanID.IsZero() && !span.Kind.Billing() && span.Usage == nil && span.CostUSD == nil
	if isChunkOrMark {
		return
	}
	t := s.traces[span.TraceID]
	if t == nil {
		t = s.openTrace(span)
	}
	if t == nil || hasSpan(t.dropped, span) {
		return
	}
	s.byAge.MoveToBack(t.element)
	before := len(t.spans)
	t.add(span, now)
	s.spans += len(t.spans) - before
	if !t.unsettled {
		t.unsettled = true
		s.wakeAfter(t, settleTime)
	}
}

// openTrace begins to keep a span's trace. It returns nil if the span has been counted
// and dropped before.
func (s *Sink) openTrace(span *mcpd.SpanRecord) *trace {
	earlier, partial := s.dropped.Get(span.TraceID)
	if hasSpan(earlier.spans, span) {
		return nil
	}
	t := &trace{id: span.TraceID, run: earlier.run, partial: partial, dropped: earlier.spans}
	if last := len(s.spare) - 1; last >= 0 {
		t.room = s.spare[last]
		s.spare = slices.Delete(s.spare, last, last+1)
	} else {
		t.indexes = map[mcpd.SpanID]int{}
	}
	t.element = s.byAge.PushBack(t)
	s.traces[t.id] = t
	return t
}

func (s *Sink) addScore(score *mcpd.Score) {
	if _, counted := s.scores.Get(score.ID); !counted {
		s.scores.Put(score.ID, struct{}{}, 1)
		s.instruments.recordScore(score)
	}
}

// count counts the spans that had arrived by a time, and sees to the rest.
func (s *Sink) count(t *trace, arrivedBy time.Time) {
	nodes := t.tree()
	s.countCalls(t, nodes, arrivedBy)
	t.unsettled = t.lastArrival.After(arrivedBy)
	untilQuiet := quietTime - time.Since(t.lastArrival)
	switch {
	case t.unsettled:
		s.wakeAfter(t, settleTime)
	case t.ended || untilQuiet <= 0:
		s.countRun(t, nodes)
		t.stopTimer()
	default:
		s.wakeAfter(t, untilQuiet)
	}
}

func (s *Sink) wakeAfter(t *trace, wait time.Duration) {
	t.stopTimer()
	t.timer = time.AfterFunc(wait, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.traces[t.id] == t {
			s.count(t, time.Now().Add(-settleTime))
		}
	})
}

// drop counts what is left of a trace, and keeps only its ids.
func (s *Sink) drop(t *trace, now time.Time) {
	if t.unsettled || !t.ended {
		nodes := t.tree()
		s.countCalls(t, nodes, now)
		s.countRun(t, nodes)
	}
	t.stopTimer()

	remains := t.remains()
	s.dropped.Put(t.id, remains, droppedTraceSize+len(remains.spans))
	s.spans -= len(t.spans)
	s.byAge.Remove(t.element)
	delete(s.traces, t.id)

	if len(s.spare) < maxSpareRooms && cap(t.spans) <= maxSpareSpans {
		t.empty()
		s.spare = append(s.spare, t.room)
	}
}
