package mcpd_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/redact"
	"github.com/mcpd-go/mcpd/store"
)

func TestNewRefusesBadOptions(t *testing.T) {
	for text, o := range map[string]mcpd.Options{
		`"userid"`:  {Require: []mcpd.Field{"userid"}},
		"QueueSize": {QueueSize: -1},
		"HashKey":   {Redact: &redact.Options{Mode: redact.Hash}},
	} {
		_, err := mcpd.New(o)
		assert.ErrorContains(t, err, text)
	}
	_, err := mcpd.New(mcpd.Options{}, discard, nil)
	assert.ErrorContains(t, err, "sink 1")
}

func TestSpanHoldsWhatItWasGiven(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, mcpd.Options{})
		ctx, run := r.start()
		start := time.Now().UTC()
		ctx, s := mcpd.Start(ctx, mcpd.KindToolCall, "search")
		assert.Same(t, s, mcpd.SpanFrom(context.WithoutCancel(ctx)))
		s.SetInput(map[string]int{"k": 3})
		s.SetOutput("found")
		s.SetAttr("n", 1)
		s.SetAttr("took", time.Second)
		s.SetAttr("n", uint8(2))
		s.SetAttr("list", []string{"a"})
		s.SetToolCallID("call_1")
		s.Link("caused_by", run.Target())
		s.Link("caused_by", run.Target())
		s.Link("nothing", mcpd.Target{})
		time.Sleep(5 * time.Millisecond)
		s.End(nil)

		assert.Equal(t, mcpd.SpanRecord{
			TraceID: run.TraceID(), SpanID: s.Target().SpanID, ParentSpanID: run.Target().SpanID,
			Name: "search", Kind: mcpd.KindToolCall, Status: mcpd.StatusOK, Scope: "github.com/mcpd-go/mcpd",
			Start: start, End: start.Add(5 * time.Millisecond), Correlation: mcpd.Correlation{Project: "default"},
			Input: mcpd.Payload{JSON: `{"k":3}`}, Output: mcpd.Payload{Text: "found"}, ToolCallID: "call_1",
			Attributes: mcpd.Attrs{{Key: "n", Value: int64(2)}, {Key: "took", Value: "1s"}, {Key: "list", Value: mcpd.RawJSON(`["a"]`)}},
			Links:      []mcpd.Link{{Relation: "caused_by", Target: run.Target()}},
		}, r.span(s))
		assert.Empty(t, r.told())
	})
}

type statusError struct{}

func (statusError) Error() string     { return "slow down" }
func (statusError) ErrorType() string { return "429" }

func TestEndRecordsTheError(t *testing.T) {
	r := newRig(t, mcpd.Options{})
	ctx, _ := r.start()
	for _, c := range []struct {
		err    error
		status mcpd.Status
		want   *mcpd.SpanError
	}{
		{nil, mcpd.StatusOK, nil},
		{errors.New("boom"), mcpd.StatusError, &mcpd.SpanError{Type: "*errors.errorString", Message: "boom"}},
		{fmt.Errorf("call: %w", context.Canceled), mcpd.StatusCancelled, &mcpd.SpanError{Type: "*fmt.wrapError", Message: "call: context canceled"}},
		{context.DeadlineExceeded, mcpd.StatusError, &mcpd.SpanError{Type: "context.deadlineExceededError", Message: "context deadline exceeded"}},
		{fmt.Errorf("call: %w", statusError{}), mcpd.StatusError, &mcpd.SpanError{Type: "429", Message: "call: slow down"}},
		{(*url.Error)(nil), mcpd.StatusError, &mcpd.SpanError{Type: "*url.Error", Message: "<nil>"}},
	} {
		got := r.span(work(ctx, mcpd.KindGeneric, "work", c.err))
		assert.Equal(t, c.status, got.Status)
		assert.Equal(t, c.want, got.Error)
	}
}

func TestEndRecordsAPanicAndLetsItGoOn(t *testing.T) {
	r := newRig(t, mcpd.Options{})
	var id mcpd.TraceID
	assert.PanicsWithValue(t, "boom", func() {
		var err error
		ctx, run := r.start()
		defer run.End(&err)
		id = run.TraceID()
		ctx, gen := mcpd.StartGeneration(ctx, "answer")
		defer gen.End(&err)
		ctx, step := gen.StartStep(ctx)
		defer step.End(&err)
		ctx, inference := mcpd.StartInference(ctx, mcpd.ModelRequest{})
		defer inference.End(nil)
		_, _ = mcpd.Do(ctx, mcpd.KindToolCall, "tool", 0, func(context.Context, int) (int, error) { panic("boom") })
	})
	spans := r.trace(id).Spans
	require.Len(t, spans, 5)
	for _, s := range spans {
		require.Equal(t, mcpd.StatusError, s.Status, s.Kind)
		assert.Equal(t, "panic", s.Error.Type)
		assert.Equal(t, "boom", s.Error.Message)
		assert.Contains(t, s.Error.Stack, t.Name())
	}
	assert.PanicsWithValue(t, "boom", func() {
		defer mcpd.SpanFrom(t.Context()).End(nil)
		panic("boom")
	}, "a handle that records nothing")
}

func TestChangesAfterEndAreIgnored(t *testing.T) {
	r := newRig(t, mcpd.Options{})
	_, run := r.start()
	run.End(nil)
	run.SetInput("late")
	run.SetAttr("late", true)
	run.Tag("late")
	run.Correlate(mcpd.Correlation{UserID: "late"})
	run.End(new(errors.New("late")))
	b := r.flushed()
	assert.EqualValues(t, 1, r.tap.finished())
	assert.NotContains(t, toJSON(t, b), `late"`)
}

func TestDo(t *testing.T) {
	r := newRig(t, mcpd.Options{})
	ctx, run := r.start()
	half := func(_ context.Context, n int) (int, error) {
		if n%2 != 0 {
			return -1, errors.New("odd")
		}
		return n / 2, nil
	}
	for _, ctx := range []context.Context{ctx, t.Context()} {
		out, err := mcpd.Do(ctx, mcpd.KindToolCall, "half", 4, half)
		require.NoError(t, err)
		assert.Equal(t, 2, out)
		out, err = mcpd.Do(ctx, mcpd.KindToolCall, "half", 3, half)
		require.EqualError(t, err, "odd")
		assert.Equal(t, -1, out)
	}
	spans := r.trace(run.TraceID()).Spans
	require.Len(t, spans, 3)
	assert.Equal(t, []string{"4", "2", "3", ""}, []string{spans[1].Input.String(), spans[1].Output.String(), spans[2].Input.String(), spans[2].Output.String()})
	assert.Equal(t, "odd", spans[2].Error.Message)
}

func TestWrongKindIsToldAndTheSpanKept(t *testing.T) {
	r := newRig(t, mcpd.Options{})
	ctx, _ := r.start()
	assert.Equal(t, mcpd.KindGeneric, r.span(work(ctx, "tool", "typo", nil)).Kind)
	r.toldOnce(`kind "tool"`)
	assert.Equal(t, mcpd.KindModelInference, r.span(work(ctx, mcpd.KindModelInference, "by hand", nil)).Kind)
	r.toldOnce("StartInference")
}

func TestEvent(t *testing.T) {
	r := newRig(t, mcpd.Options{})
	_, run := r.start()
	run.Event("cache_miss", slog.Group("cache", slog.Int("size", 3)))
	run.End(nil)
	trace := r.trace(run.TraceID())
	require.Len(t, trace.Spans, 2)
	e := trace.Spans[1]
	assert.True(t, e.IsEvent)
	assert.Equal(t, e.Start, e.End)
	assert.Equal(t, run.Target().SpanID, e.ParentSpanID)
	assert.Equal(t, mcpd.Attrs{{Key: "cache.size", Value: int64(3)}}, e.Attributes)
	assert.Equal(t, store.StateComplete, trace.Summary.State)
}

func TestCorrelationIsInherited(t *testing.T) {
	r := newRig(t, mcpd.Options{Project: "shop", Environment: "prod", ServiceName: "api", ServiceVersion: "1"})
	ctx, run := r.StartAgent(t.Context(), "outer", mcpd.Correlation{SessionID: "s", RunID: "1", Environment: "test"})
	run.Tag("a", "", "b", "a")
	run.Correlate(mcpd.Correlation{UserID: "u"})
	child := work(ctx, mcpd.KindGeneric, "child", nil)
	ctx, nested := r.StartWorkflow(ctx, "inner", mcpd.Correlation{RunID: "2"})
	mcpd.Count(ctx, "n", 1)

	want := mcpd.Correlation{Project: "shop", Environment: "test", ServiceName: "api", ServiceVersion: "1", SessionID: "s", UserID: "u", RunID: "1"}
	assert.Equal(t, want, r.span(run).Correlation)
	assert.Equal(t, want, r.span(child).Correlation)
	want.RunID = "2"
	assert.Equal(t, want, r.span(nested).Correlation)
	trace := r.trace(run.TraceID())
	assert.Equal(t, want, trace.Metrics[0].Correlation)
	assert.Equal(t, []string{"a", "b"}, trace.Summary.Tags)
	assert.Equal(t, []string{"agent_run outer", "  generic child", "  workflow_run inner"}, shape(trace))
}

func TestRequire(t *testing.T) {
	r := newRig(t, mcpd.Options{Require: []mcpd.Field{mcpd.FieldUserID, mcpd.FieldProject}})
	_, late := r.start()
	late.Correlate(mcpd.Correlation{UserID: "u"})
	late.End(nil)
	_, judge := r.StartScorer(t.Context(), "judge", mcpd.Correlation{})
	judge.End(nil)
	assert.Empty(t, r.told())

	_, run := r.start()
	run.End(nil)
	assert.Equal(t, mcpd.StatusOK, r.span(run).Status)
	r.toldOnce("no user_id")
}

func TestDetach(t *testing.T) {
	r := newRig(t, mcpd.Options{})
	ctx, first := r.start()
	ctx, second := r.StartAgent(mcpd.Detach(ctx), "later", mcpd.Correlation{})
	_, nested := r.StartAgent(ctx, "nested", mcpd.Correlation{})

	assert.NotEqual(t, first.TraceID(), second.TraceID())
	assert.Equal(t, second.TraceID(), nested.TraceID(), "only the next run is detached")
	got := r.span(second)
	assert.Equal(t, []mcpd.Link{{Relation: mcpd.LinkFollowsFrom, Target: first.Target()}}, got.Links)
	assert.Zero(t, got.ParentSpanID)
	assert.Zero(t, got.ExternalParentSpanID)
}

func TestRunContinuesTheTraceOfOpenTelemetry(t *testing.T) {
	const traceID, parentID = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
	r := newRig(t, mcpd.Options{})
	var w3c propagation.TraceContext
	ctx := w3c.Extract(t.Context(), propagation.MapCarrier{"traceparent": "00-" + traceID + "-" + parentID + "-00", "tracestate": "a=b"})
	ctx, run := r.StartAgent(ctx, "agent", mcpd.Correlation{})
	ctx, s := mcpd.Start(ctx, mcpd.KindHTTPRequest, "fetch")

	got := r.span(run)
	assert.Equal(t, traceID, got.TraceID.String())
	assert.Equal(t, parentID, got.ExternalParentSpanID.String())
	assert.Zero(t, got.ParentSpanID)
	sent := propagation.MapCarrier{}
	w3c.Inject(ctx, sent)
	assert.Equal(t, propagation.MapCarrier{"traceparent": "00-" + traceID + "-" + s.Target().SpanID.String() + "-00", "tracestate": "a=b"}, sent)
}

func TestOpenTelemetryContinuesTheTraceOfARun(t *testing.T) {
	r := newRig(t, mcpd.Options{})
	provider := sdktrace.NewTracerProvider()
	tracer := provider.Tracer("host")

	ctx, run := r.start()
	_, child := tracer.Start(ctx, "query")
	parent := child.(sdktrace.ReadOnlySpan).Parent()
	assert.Equal(t, run.Target(), mcpd.Target{TraceID: mcpd.TraceID(parent.TraceID()), SpanID: mcpd.SpanID(parent.SpanID())})

	ctx, host := tracer.Start(t.Context(), "request")
	ctx, _ = r.StartAgent(ctx, "agent", mcpd.Correlation{})
	trace.SpanFromContext(ctx).AddEvent("the host's")
	assert.Len(t, host.(sdktrace.ReadOnlySpan).Events(), 1)
	assert.Same(t, provider, trace.SpanFromContext(ctx).TracerProvider())
}

func TestContextKeepsDeadlineAndValues(t *testing.T) {
	type key struct{}
	r := newRig(t, mcpd.Options{})
	deadline := time.Now().Add(time.Hour)
	ctx, cancel := context.WithDeadline(context.WithValue(t.Context(), key{}, 7), deadline)
	ctx, run := r.StartAgent(ctx, secret, mcpd.Correlation{})
	run.SetInput(secret)
	got, _ := ctx.Deadline()
	assert.Equal(t, deadline, got)
	assert.Equal(t, 7, ctx.Value(key{}))
	assert.NotContains(t, fmt.Sprintf("%v %+v", ctx, context.WithoutCancel(ctx)), secretBody)
	cancel()
	<-ctx.Done()
	assert.ErrorIs(t, ctx.Err(), context.Canceled)
}

func TestOpenSpanIsWrittenAtAFlushAndAgainAtItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, mcpd.Options{})
		_, run := r.start()
		r.flushed()
		require.Len(t, r.flushed().Spans, 1, "nothing has changed")
		run.SetInput("question")
		r.flushed()
		run.End(nil)

		var got []string
		for _, s := range r.flushed().Spans {
			got = append(got, fmt.Sprintf("%d %v %s %s", s.Revision, s.Open(), s.Status, s.Input))
		}
		assert.Equal(t, []string{"0 true unset ", "1 true unset question", "2 false ok question"}, got)
	})
}

func TestOpenRunIsRenewedUntilItIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, mcpd.Options{})
		_, held := r.start()
		dropped := func() mcpd.TraceID {
			_, run := r.start()
			return run.TraceID()
		}()
		time.Sleep(1500 * time.Millisecond) // between two sweeps, which would hold it
		assert.Len(t, r.tap.Records().Spans, 2, "open spans are written with no flush")
		runtime.GC()
		time.Sleep(10 * time.Minute)
		assert.Equal(t, store.StateRunning, r.trace(held.TraceID()).Summary.State)
		assert.Equal(t, store.StateInterrupted, r.trace(dropped).Summary.State)
		held.End(nil)
	})
}

func TestKinds(t *testing.T) {
	families, meanings := map[mcpd.Family]int{}, map[string]bool{}
	var billing []mcpd.Kind
	for _, k := range mcpd.Kinds() {
		assert.True(t, k.Valid())
		families[k.Family()]++
		meanings[k.Meaning()] = true
		if k.Billing() {
			billing = append(billing, k)
		}
	}
	assert.Len(t, meanings, 33)
	assert.Equal(t, map[mcpd.Family]int{"agent": 1, "model": 4, "tool": 4, "workflow": 8, "retrieval": 7, "evaluation": 4, "other": 5}, families)
	assert.Equal(t, []mcpd.Kind{"model_generation", "model_step", "model_inference", "rag_embedding"}, billing)
	assert.False(t, mcpd.Kind("llm").Valid())
	assert.Equal(t, mcpd.FamilyOther, mcpd.Kind("llm").Family())
	assert.Empty(t, mcpd.Kind("llm").Meaning())
}
