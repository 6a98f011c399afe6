package exporter_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/exporter"
)

var epoch = time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC)

func traceID(n int) (id mcpd.TraceID) {
	binary.BigEndian.PutUint64(id[8:], uint64(n))
	return id
}

func spanID(n int) (id mcpd.SpanID) {
	binary.BigEndian.PutUint64(id[:], uint64(n))
	return id
}

// span lasts a second in trace 1, and is named after its kind.
func span(id, parent int, kind mcpd.Kind, edits ...func(*mcpd.SpanRecord)) mcpd.SpanRecord {
	s := mcpd.SpanRecord{
		TraceID: traceID(1), SpanID: spanID(id), ParentSpanID: spanID(parent), Name: string(kind), Kind: kind, Status: mcpd.StatusOK,
		Start: epoch, End: epoch.Add(time.Second), Correlation: mcpd.Correlation{Project: "shop"},
	}
	for _, edit := range edits {
		edit(&s)
	}
	return s
}

func tokens(input, output int64) func(*mcpd.SpanRecord) {
	return func(s *mcpd.SpanRecord) { s.Usage = &mcpd.Usage{InputTokens: input, OutputTokens: output} }
}

func open(s *mcpd.SpanRecord) { s.End = time.Time{} }

func batch(spans ...mcpd.SpanRecord) mcpd.Batch { return mcpd.Batch{Spans: spans} }

func newRecorder(t testing.TB, o mcpd.Options, sinks ...mcpd.Sink) *mcpd.Recorder {
	if o.OnError == nil {
		o.OnError = func(err error) { t.Error(err) }
	}
	rec, err := mcpd.New(o, sinks...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = rec.Close() })
	return rec
}

// A keeper is a sink that holds what it is given, unless fail says otherwise.
type keeper struct {
	mu   sync.Mutex
	got  mcpd.Batch
	fail func(mcpd.Batch) error
}

func (k *keeper) Write(_ context.Context, b mcpd.Batch) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.fail != nil {
		if err := k.fail(b); err != nil {
			return err
		}
	}
	k.got.Append(b)
	return nil
}

// export writes each batch in turn, and returns the spans as another backend sees them.
func export(t *testing.T, o *exporter.Options, batches ...mcpd.Batch) (spans []ptrace.Span) {
	var file bytes.Buffer
	sink, err := exporter.OTLPLines(&file, o)
	require.NoError(t, err)
	for _, b := range batches {
		require.NoError(t, sink.Write(t.Context(), b))
	}
	for line := range bytes.Lines(file.Bytes()) {
		data, err := new(ptrace.JSONUnmarshaler).UnmarshalTraces(line)
		require.NoError(t, err)
		spans = append(spans, spansOf(data)...)
	}
	return spans
}

func spansOf(data ptrace.Traces) (spans []ptrace.Span) {
	for _, resource := range data.ResourceSpans().All() {
		for _, scope := range resource.ScopeSpans().All() {
			for _, s := range scope.Spans().All() {
				spans = append(spans, s)
			}
		}
	}
	return spans
}
