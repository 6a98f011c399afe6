package mcpd_test

import (
	"context"
	"errors"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/price"
	"github.com/mcpd-go/mcpd/store"
)

func TestGenerationFindsItsSteps(t *testing.T) {
	r := newRig(t, mcpd.Options{})
	ctx, run := r.start()
	ctx, gen := mcpd.StartGeneration(ctx, "answer")
	work(ctx, mcpd.KindToolCall, "early", nil)
	failed := infer(ctx, "m", errors.New("overloaded"))
	retry := infer(ctx, "fallback", nil)
	work(ctx, mcpd.KindToolCall, "search", nil)
	work(ctx, mcpd.KindMCPToolCall, "fetch", nil)
	infer(ctx, "m", errors.New("cut short"))
	work(ctx, mcpd.KindToolCall, "between", nil)
	last := infer(ctx, "m", nil)
	work(ctx, mcpd.KindGuardrail, "check", nil)
	gen.End(nil)
	run.End(nil)

	trace := r.trace(run.TraceID())
	assert.Equal(t, []string{
		"agent_run agent",
		"  model_generation answer",
		"    tool_call early",
		"    model_step step",
		"      model_inference m",
		"      model_inference fallback",
		"      tool_call search",
		"      mcp_tool_call fetch",
		"    model_step step",
		"      model_inference m",
		"      tool_call between",
		"    model_step step",
		"      model_inference m",
		"    guardrail check",
	}, shape(trace))
	assert.Equal(t, []mcpd.Link{{Relation: mcpd.LinkRetryOf, Target: failed.Target()}}, r.span(retry).Links)
	assert.Empty(t, r.span(last).Links)
	assert.Equal(t, int64(3), trace.Spans[11].Attributes.Get("step"))
	assert.Equal(t, store.StateComplete, trace.Summary.State)
	assert.Equal(t, 2, trace.Summary.ErrorCount)
}

func TestExplicitSteps(t *testing.T) {
	r := newRig(t, mcpd.Options{})
	ctx, run := r.start()
	ctx, gen := mcpd.StartGeneration(ctx, "answer")
	infer(ctx, "implicit", nil)
	stepCtx, step := gen.StartStep(ctx)
	failed := infer(stepCtx, "a", errors.New("boom"))
	retry := infer(stepCtx, "b", nil)
	infer(ctx, "c", nil)
	work(ctx, mcpd.KindToolCall, "search", nil)
	step.End(nil)
	gen.End(nil)
	infer(ctx, "late", nil)
	run.End(nil)

	trace := r.trace(run.TraceID())
	assert.Equal(t, []string{
		"    model_step step", "      model_inference implicit",
		"    model_step step", "      model_inference a", "      model_inference b", "      model_inference c", "      tool_call search",
		"    model_step step", "      model_inference late",
	}, shape(trace)[2:])
	assert.Equal(t, failed.Target(), r.span(retry).Links[0].Target)
	assert.Zero(t, trace.Summary.OpenSpans)
}

func TestInferenceOutsideARun(t *testing.T) {
	r := newRig(t, mcpd.Options{})
	assert.False(t, infer(t.Context(), "m", nil).Recording())

	_, i := r.StartInference(t.Context(), mcpd.ModelRequest{})
	i.SetRequest(mcpd.ModelRequest{Provider: "p", Model: "asked", Parameters: mcpd.Attrs{{Key: "max_tokens", Value: 5}}})
	i.SetResponse(mcpd.ModelResponse{ID: "r1", Model: "m"})
	i.SetResponse(mcpd.ModelResponse{FinishReason: "stop"})
	i.End(nil)
	got := r.span(i)
	assert.Equal(t, []string{"p", "asked", "asked", "m", "r1", "stop"}, []string{got.Provider, got.Name, got.RequestModel, got.Model, got.ResponseID, got.FinishReason})
	assert.Equal(t, int64(5), got.Parameters.Get("max_tokens"))
	assert.Equal(t, store.StateComplete, r.trace(i.TraceID()).Summary.State)

	_, e := r.StartEmbedding(t.Context(), mcpd.ModelRequest{Model: "m"})
	e.SetUsage(mcpd.Usage{InputTokens: 12})
	e.End(nil)
	assert.Equal(t, []string{"rag_embedding m"}, shape(r.trace(e.TraceID())))
	assert.InDelta(t, 24e-6, *r.span(e).CostUSD, 1e-12)
}

func TestFirstToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, mcpd.Options{})
		ctx, _ := r.start()
		_, i := mcpd.StartInference(ctx, mcpd.ModelRequest{Model: "m"})
		time.Sleep(10 * time.Millisecond)
		i.Chunk(mcpd.PartText, "") // a ping
		time.Sleep(190 * time.Millisecond)
		i.Chunk(mcpd.PartText, "Hello")
		time.Sleep(700 * time.Millisecond)
		i.Chunk(mcpd.PartReasoning, "hm")
		i.End(nil)

		got := r.span(i)
		assert.Equal(t, 200*time.Millisecond, got.TimeToFirstToken)
		assert.Equal(t, 900*time.Millisecond, got.Duration())
		assert.Zero(t, r.span(infer(ctx, "m", nil)).TimeToFirstToken)
	})
}

func TestChunksAreGathered(t *testing.T) {
	for every, events := range map[bool]int{false: 4, true: 7} {
		r := newRig(t, mcpd.Options{EveryChunk: every})
		_, i := r.StartInference(t.Context(), mcpd.ModelRequest{Model: "m"})
		i.Chunk(mcpd.PartReasoning, "think")
		i.Chunk(mcpd.PartText, "Hel")
		i.ToolCallChunk(0, "c0", "a", `{"x":`)
		i.ToolCallChunk(1, "c1", "b", `{"cut`)
		i.ToolCallChunk(0, "", "", `1}`)
		i.Chunk(mcpd.PartText, "lo")
		i.Chunk(mcpd.PartText, "!")
		assert.NotContains(t, toJSON(t, r.flushed()), "Hel", "neither the events nor the open span hold text")
		i.End(nil)

		trace := r.trace(i.TraceID())
		assert.Len(t, trace.Spans, 1+events)
		assert.Equal(t, 7, trace.Spans[0].Chunks)
		assert.JSONEq(t, `[{"role": "assistant", "parts": [
			{"type": "reasoning", "content": "think"}, {"type": "text", "content": "Hello!"},
			{"type": "tool_call", "id": "c0", "name": "a", "arguments": {"x": 1}},
			{"type": "tool_call", "id": "c1", "name": "b", "arguments": "{\"cut"}]}]`, toJSON(t, trace.Spans[0].Output))
	}
}

func TestResponseReplacesChunks(t *testing.T) {
	r := newRig(t, mcpd.Options{})
	_, i := r.StartInference(t.Context(), mcpd.ModelRequest{})
	i.Chunk(mcpd.PartText, "draft")
	i.SetResponse(mcpd.ModelResponse{Messages: []mcpd.Message{mcpd.TextMessage(mcpd.RoleAssistant, "final")}})
	i.End(new(context.Canceled))
	assert.Equal(t, "final", r.span(i).Output.String())
}

func TestEndlessStreamIsCut(t *testing.T) {
	r := newRig(t, mcpd.Options{MaxValueSize: 100})
	_, i := r.StartInference(t.Context(), mcpd.ModelRequest{})
	for n := range 5000 {
		i.Chunk(mcpd.PartText, "word ")
		i.ToolCallChunk(n, "", "tool", "{}")
	}
	i.End(nil)
	parts := r.span(i).Output.Messages[0].Parts
	require.Len(t, parts, 4097)
	assert.Len(t, parts[0].Content, 100)
	assert.True(t, strings.HasSuffix(parts[0].Content, "[cut: too long]"))
	assert.Contains(t, parts[4096].Content, "[cut: too long]")
}

func TestCost(t *testing.T) {
	usage := &mcpd.Usage{InputTokens: 1000, CacheReadTokens: 800}
	for name, c := range map[string]struct {
		model       string
		usage       *mcpd.Usage
		response    mcpd.ModelResponse
		want        store.Totals
		source      mcpd.CostSource
		approximate bool
		told        string
	}{
		"cache inside input": {model: "m", usage: usage, want: store.Totals{Usage: *usage, CostUSD: 0.00056}, source: mcpd.CostCustom},
		"built in":           {model: "gpt-4o", usage: &mcpd.Usage{InputTokens: 1e6}, want: store.Totals{Usage: mcpd.Usage{InputTokens: 1e6}, CostUSD: 2.5}, source: mcpd.CostTable},
		"zero":               {model: "m", usage: &mcpd.Usage{}, source: mcpd.CostCustom},
		"unknown":            {model: "m", want: store.Totals{UnmeteredCalls: 1}},
		"near name":          {model: "m-nano", usage: usage, want: store.Totals{Usage: *usage, UnpricedCalls: 1}},
		"reported":           {model: "m", usage: usage, response: mcpd.ModelResponse{CostUSD: new(3.0)}, want: store.Totals{Usage: *usage, CostUSD: 3}, source: mcpd.CostReported},
		"unpriced tier":      {model: "m", usage: &mcpd.Usage{}, response: mcpd.ModelResponse{ServiceTier: "priority"}, source: mcpd.CostCustom, approximate: true},
		"usage in doubt":     {model: "m", usage: &mcpd.Usage{}, response: mcpd.ModelResponse{CostApproximate: true}, source: mcpd.CostCustom, approximate: true},
		"negative usage":     {model: "m", usage: &mcpd.Usage{OutputTokens: -1}, want: store.Totals{UnmeteredCalls: 1}, told: "usage count -1"},
		"NaN cost":           {model: "m", usage: &mcpd.Usage{}, response: mcpd.ModelResponse{CostUSD: new(math.NaN())}, source: mcpd.CostCustom, told: "cost NaN"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, mcpd.Options{})
				_, i := r.StartInference(t.Context(), mcpd.ModelRequest{Model: c.model})
				i.SetResponse(c.response)
				if c.usage != nil {
					i.SetUsage(*c.usage)
				}
				i.End(nil)
				got := r.trace(i.TraceID()).Summary
				assert.InDelta(t, c.want.CostUSD, got.CostUSD, 1e-12)
				c.want.ModelCalls, c.want.CostUSD = 1, got.CostUSD
				assert.Equal(t, c.want, got.Totals)
				assert.Equal(t, c.approximate, got.Approximate)
				assert.Equal(t, c.source, r.span(i).CostSource)
				assert.Equal(t, c.source == "", r.span(i).CostUSD == nil)
				if c.told != "" {
					r.toldOnce(c.told)
				}
			})
		})
	}
}

func TestReprice(t *testing.T) {
	prices, err := price.New(price.Model{Name: "m", Rates: price.Rates{Input: 5}})
	require.NoError(t, err)
	r := newRig(t, mcpd.Options{Prices: prices})
	s := mcpd.SpanRecord{Start: time.Now(), End: time.Now(), Model: "m", Usage: &mcpd.Usage{InputTokens: 1e6}, CostUSD: new(2.0), CostSource: mcpd.CostReported}
	assert.False(t, reprice(t, r.Recorder, &s))
	s.CostSource = mcpd.CostTable
	assert.True(t, reprice(t, r.Recorder, &s))
	assert.InDelta(t, 5, *s.CostUSD, 1e-9)
	assert.Equal(t, 1, s.Revision)
	assert.False(t, reprice(t, r.Recorder, &s))
	s.Model = "m-nano"
	assert.False(t, reprice(t, r.Recorder, &s))
	assert.NotNil(t, s.CostUSD)
}

func reprice(t *testing.T, rec *mcpd.Recorder, s *mcpd.SpanRecord) bool {
	t.Helper()
	changed, err := rec.Reprice(s)
	require.NoError(t, err)
	return changed
}

func TestRepriceKeepsPayloads(t *testing.T) {
	rec, err := mcpd.New(mcpd.Options{NoPayloads: true})
	require.NoError(t, err)
	defer rec.Close()
	s := outsideSpan(1)
	s.Model, s.Usage, s.Input.Text = "gpt-4o", &mcpd.Usage{InputTokens: 1}, "a stored prompt"
	_, err = rec.Reprice(&s)
	assert.ErrorContains(t, err, "NoPayloads")
	s.Input.Text = ""
	assert.True(t, reprice(t, rec, &s))
}
