package receiver_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/exporter"
	"github.com/mcpd-go/mcpd/receiver"
	"github.com/mcpd-go/mcpd/store"
	"github.com/mcpd-go/mcpd/store/memory"
)

func tracerFor(t *testing.T, p sdktrace.SpanProcessor) trace.Tracer {
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(p))
	t.Cleanup(func() { assert.NoError(t, provider.Shutdown(context.Background())) })
	return provider.Tracer("app")
}

func TestProcessorMakesOneTree(t *testing.T) {
	r := newRig(t)
	tracer := tracerFor(t, receiver.SpanProcessor(r.rec, &receiver.Options{Keep: func(_, name string) bool { return name != "noise" }}))
	ctx, served := tracer.Start(t.Context(), "POST /ask", trace.WithAttributes(attribute.String("http.request.method", "POST")))
	id := served.SpanContext().TraceID().String()
	ctx, run := r.rec.StartAgent(ctx, "agent", mcpd.Correlation{SessionID: "s-1"})
	_, noise := tracer.Start(ctx, "noise")
	noise.End()
	_, call := tracer.Start(ctx, "chat")
	require.NoError(t, r.rec.Flush(ctx))
	assert.Equal(t, []any{store.StateRunning, 3}, []any{r.trace(id).Summary.State, r.trace(id).Summary.OpenSpans})

	call.SetAttributes(attribute.String("gen_ai.operation.name", "chat"), attribute.Int("gen_ai.usage.input_tokens", 9),
		attribute.StringSlice("gen_ai.response.finish_reasons", []string{"stop"}), attribute.String("key", fakeKey))
	call.End()
	run.End(nil)
	served.End()
	require.NoError(t, r.rec.Flush(ctx))

	got := r.trace(id)
	require.Len(t, got.Spans, 3)
	for i, kind := range []mcpd.Kind{mcpd.KindHTTPRequest, mcpd.KindAgentRun, mcpd.KindModelInference} {
		assert.Equal(t, kind, got.Spans[i].Kind)
		assert.True(t, i == 0 || got.Spans[i].ParentSpanID == got.Spans[i-1].SpanID)
	}
	assert.Equal(t, []any{store.StateComplete, "s-1", int64(9), "stop"},
		[]any{got.Summary.State, got.Summary.Correlation.SessionID, got.Summary.Usage.InputTokens, got.Spans[2].FinishReason})
	assert.NotContains(t, encode(got), "Zq7x")
}

func TestProcessorRenewsAnOpenRootForAnHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		_, root := tracerFor(t, receiver.SpanProcessor(r.rec, nil)).Start(t.Context(), "slow")
		id := root.SpanContext().TraceID().String()
		time.Sleep(10 * time.Minute)
		assert.Equal(t, store.StateRunning, r.trace(id).Summary.State)
		time.Sleep(time.Hour)
		assert.Equal(t, store.StateInterrupted, r.trace(id).Summary.State)
	})
}

// loopback is an exporter that is itself traced, and hands its spans to the processor.
type loopback struct {
	sdktrace.SpanExporter
	tracer    trace.Tracer
	processor sdktrace.SpanProcessor
}

func (l *loopback) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	_, own := l.tracer.Start(ctx, "export")
	defer own.End()
	for _, s := range spans {
		l.processor.OnEnd(s)
	}
	return nil
}

func TestExportedSpansDoNotLoop(t *testing.T) {
	loop := new(loopback)
	sink, err := exporter.Spans(loop, nil)
	require.NoError(t, err)
	rec := newRecorder(t, mcpd.Options{}, memory.New(nil), sink)
	loop.processor = receiver.SpanProcessor(rec, nil)
	loop.tracer = tracerFor(t, loop.processor)

	_, s := loop.tracer.Start(t.Context(), "work")
	s.End()
	for range 3 {
		require.NoError(t, rec.Flush(t.Context()))
	}
	assert.EqualValues(t, 1, rec.Stats().Recorded)
}
