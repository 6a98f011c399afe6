package mcpdtest_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/mcpdtest"
	"github.com/mcpd-go/mcpd/store"
)

// That this does not panic shows that importing mcpdtest defines no such flag.
var update = flag.Bool("update", false, "rewrite golden files")

type httpError string

func (e httpError) Error() string     { return "HTTP " + string(e) }
func (e httpError) ErrorType() string { return string(e) }

// support is a run of 3000 tokens and $0.015, with one refused call.
func support(ctx context.Context) {
	ctx, gen := mcpd.StartGeneration(ctx, "answer")
	defer gen.End(nil)
	usage := &mcpd.Usage{InputTokens: 1000}
	infer(ctx, "gpt-4o", nil, httpError("429"))
	infer(ctx, "gpt-4o", usage, nil)
	tools(ctx, "search", "lookup")
	infer(ctx, "gpt-4o", usage, nil)
	tools(ctx, "refund")
	infer(ctx, "gpt-4o", &mcpd.Usage{OutputTokens: 1000}, nil)
	_ = gen.Score(mcpd.NewScore("relevance", 0.8, mcpd.Between(0, 1)))
	_ = gen.Score(mcpd.NewScore("toxicity", 0.2, mcpd.Between(0, 1).LowerIsBetter()))
}

const supportShape = `agent_run agent
  model_generation answer
    model_step step
      model_inference gpt-4o [error]
      model_inference gpt-4o
      tool_call lookup
      tool_call search
    model_step step
      model_inference gpt-4o
      tool_call refund
    model_step step
      model_inference gpt-4o
`

type trace = *mcpdtest.Trace

// judge runs an assertion on a run, and returns the failure.
func judge(t *testing.T, work func(context.Context), assertion func(trace) bool) string {
	t.Helper()
	var holds bool
	failure := try(t, func(t testing.TB) {
		h := mcpdtest.New(t, nil)
		runAgent(h.Recorder, work)
		holds = assertion(h.Trace())
	})
	assert.Equal(t, failure == "", holds)
	if !holds {
		assert.Equal(t, 1, strings.Count(failure, "+ own code"), "a failure prints the tree, once")
	}
	return failure
}

func TestAssertionsThatHold(t *testing.T) {
	t.Parallel()
	h := mcpdtest.New(t, nil)
	runAgent(h.Recorder, support)
	run := h.Trace()
	run.AssertOK()
	run.AssertTools("search", "lookup", "refund")
	run.AssertTools("lookup", "search", "refund")
	run.AssertCalled("lookup", "refund")
	run.AssertNotCalled("delete")
	run.AssertMaxTokens(3000)
	run.AssertMaxCost(0.015)
	run.AssertScore("relevance", 0.8)
	run.AssertScore("toxicity", 0.3)
	run.AssertShape(supportShape)
	run.AssertShape(strings.NewReplacer("lookup", "search", "search", "lookup", "  ", "\t", "\n", " \r\n\n\t\t").Replace("\n" + supportShape))
	assert.Equal(t, supportShape, run.Shape())
	assert.Equal(t, 4, run.Summary.ModelCalls)
}

func TestAssertionsThatFail(t *testing.T) {
	t.Parallel()
	for want, assertion := range map[string]func(trace) bool{
		"[search, refund, lookup], got (lookup | search), refund": func(r trace) bool { return r.AssertTools("search", "refund", "lookup") },
		"want the tools [lookup, search],":                        func(r trace) bool { return r.AssertTools("lookup", "search") },
		"want the tools [lookup, lookup, refund]":                 func(r trace) bool { return r.AssertTools("lookup", "lookup", "refund") },
		"want the tools []":                                       func(r trace) bool { return r.AssertTools() },
		"want [refund, search] among":                             func(r trace) bool { return r.AssertCalled("refund", "search") },
		"want [delete] among":                                     func(r trace) bool { return r.AssertCalled("delete") },
		"want no call of the tool refund":                         func(r trace) bool { return r.AssertNotCalled("refund") },
		"at most 2999 tokens, got 3000":                           func(r trace) bool { return r.AssertMaxTokens(2999) },
		"at most $0.0149, got $0.015":                             func(r trace) bool { return r.AssertMaxCost(0.0149) },
		"relevance score of 0.9 or higher, got 0.8":               func(r trace) bool { return r.AssertScore("relevance", 0.9) },
		"toxicity score of 0.1 or lower, got 0.2":                 func(r trace) bool { return r.AssertScore("toxicity", 0.1) },
		"want a tone score, got none":                             func(r trace) bool { return r.AssertScore("tone", 0) },
		"-      tool_call pay\n+      tool_call refund":           func(r trace) bool { return r.AssertShape(strings.Replace(supportShape, "refund", "pay", 1)) },
		"-    tool_call refund\n": func(r trace) bool {
			return r.AssertShape(strings.Replace(supportShape, "  tool_call refund", "tool_call refund", 1))
		},
		"+      model_inference gpt-4o [error]": func(r trace) bool { return r.AssertShape(strings.Replace(supportShape, " [error]", "", 1)) },
		"+agent_run agent":                      func(r trace) bool { return r.AssertShape("") },
	} {
		assert.Contains(t, judge(t, support, assertion), want)
	}
	for status, err := range map[string]error{"error": errors.New("boom"), "cancelled": context.Canceled} {
		failure := judge(t, func(ctx context.Context) { mcpd.SpanFrom(ctx).End(&err) }, trace.AssertOK)
		assert.Contains(t, failure, "with status "+status)
	}
}

func TestBudgetsFailOnWhatIsNotKnown(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		work         func(context.Context)
		tokens, cost string
	}{
		{func(ctx context.Context) { infer(ctx, "gpt-4o", nil, nil) }, "unmetered", "unmetered"},
		{func(ctx context.Context) { infer(ctx, "gpt-4o", nil, context.Canceled) }, "unmetered", "unmetered"},
		{func(ctx context.Context) { infer(ctx, "gpt-4o", nil, errors.New("cut short")) }, "unmetered", "unmetered"},
		{func(ctx context.Context) { infer(ctx, "gpt-4o", nil, httpError("503")) }, "", ""},
		{func(ctx context.Context) { infer(ctx, "homemade", &mcpd.Usage{}, nil) }, "", `"homemade" is unpriced`},
		{func(ctx context.Context) {
			_, i := mcpd.StartInference(ctx, mcpd.ModelRequest{Model: "gpt-4o"})
			i.SetResponse(mcpd.ModelResponse{CostUSD: new(0.1)})
			i.End(nil)
		}, "unmetered", ""},
	} {
		tokens := judge(t, c.work, func(r trace) bool { return r.AssertMaxTokens(1e9) })
		cost := judge(t, c.work, func(r trace) bool { return r.AssertMaxCost(1e9) })
		for _, pair := range [][2]string{{tokens, c.tokens}, {cost, c.cost}} {
			assert.Equal(t, pair[1] == "", pair[0] == "")
			assert.Contains(t, pair[0], pair[1])
		}
	}
}

func TestWhatCountsAsParallel(t *testing.T) {
	for name, c := range map[string]struct {
		work     func(context.Context)
		parallel bool
	}{
		"one after another": {func(ctx context.Context) { tools(ctx, "a", "b") }, false},
		"nested": {func(ctx context.Context) {
			ctx, a := mcpd.Start(ctx, mcpd.KindToolCall, "a")
			defer a.End(nil)
			tools(ctx, "b")
			time.Sleep(time.Second)
		}, false},
		"overlapping": {func(ctx context.Context) {
			_, a := mcpd.Start(ctx, mcpd.KindToolCall, "a")
			defer a.End(nil)
			tools(ctx, "b")
			time.Sleep(time.Second)
		}, true},
		"branches": {func(ctx context.Context) {
			ctx, fork := mcpd.Start(ctx, mcpd.KindWorkflowParallel, "fork")
			defer fork.End(nil)
			tools(ctx, "a")
			ctx, branch := mcpd.Start(ctx, mcpd.KindWorkflowStep, "branch")
			defer branch.End(nil)
			tools(ctx, "b")
		}, true},
		"asked for at once": {func(ctx context.Context) {
			_, i := mcpd.StartInference(ctx, mcpd.ModelRequest{})
			i.ToolCallChunk(0, "1", "a", "{}")
			i.ToolCallChunk(1, "2", "b", "{}")
			i.End(nil)
			tools(ctx, "a", "b")
		}, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			assert.Empty(t, judge(t, c.work, func(r trace) bool { return r.AssertTools("a", "b") }), name)
			assert.Equal(t, c.parallel, judge(t, c.work, func(r trace) bool { return r.AssertTools("b", "a") }) == "", name)
		})
	}
}

func TestGolden(t *testing.T) {
	t.Setenv("MCPD_UPDATE", "")
	defer func(was bool) { *update = was }(*update)
	*update = false
	path := filepath.Join(t.TempDir(), "new", "support.golden")
	golden := func(r trace) bool { return r.AssertGolden(path) }
	assert.Contains(t, judge(t, support, golden), "MCPD_UPDATE=1 writes it")

	*update = true
	assert.Empty(t, judge(t, func(context.Context) {}, golden))
	*update = false
	assert.Contains(t, judge(t, support, golden), "+  model_generation answer")

	t.Setenv("MCPD_UPDATE", "1")
	assert.Empty(t, judge(t, support, golden))
	assert.Contains(t, judge(t, support, func(r trace) bool { return r.AssertGolden(filepath.Join(path, "under a file")) }), "support.golden")
	written, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, supportShape, string(written))

	t.Setenv("MCPD_UPDATE", "0")
	require.NoError(t, os.WriteFile(path, onWindows(written), 0o600))
	assert.Empty(t, judge(t, support, golden))
}

func onWindows(data []byte) []byte {
	return []byte("\uFEFF" + strings.ReplaceAll(string(data), "\n", "\r\n"))
}

func TestHarnessFailsTheTest(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		for want, test := range map[string]func(testing.TB, *mcpdtest.Harness){
			`tool_call "forgotten" was never ended`: func(_ testing.TB, h *mcpdtest.Harness) {
				runAgent(h.Recorder, func(ctx context.Context) { mcpd.Start(ctx, mcpd.KindToolCall, "forgotten") })
			},
			"OnError was told: mcpd: invalid metric": func(_ testing.TB, h *mcpdtest.Harness) {
				runAgent(h.Recorder, func(ctx context.Context) { mcpd.Count(ctx, "", 1) })
			},
			`"slow" is still open`: func(_ testing.TB, h *mcpdtest.Harness) {
				_, i := h.Recorder.StartInference(t.Context(), mcpd.ModelRequest{Model: "slow"})
				defer i.End(nil)
				h.Trace().AssertMaxCost(1)
			},
			"want one trace, got 0": func(_ testing.TB, h *mcpdtest.Harness) { h.Trace() },
			"trace not found":       func(_ testing.TB, h *mcpdtest.Harness) { h.TraceOf(mcpd.TraceID{1}) },
			"tool_call shown": func(t testing.TB, h *mcpdtest.Harness) {
				runAgent(h.Recorder, func(ctx context.Context) { tools(ctx, "shown") })
				assert.Fail(t, "an assertion of testify's")
			},
		} {
			assert.Contains(t, try(t, func(t testing.TB) { test(t, mcpdtest.New(t, nil)) }), want)
		}
		assert.Contains(t, try(t, func(t testing.TB) { mcpdtest.New(t, &mcpd.Options{QueueSize: -1}) }), "QueueSize")
	})
}

func TestExpectedErrors(t *testing.T) {
	t.Parallel()
	var told int
	h := mcpdtest.New(t, &mcpd.Options{Require: []mcpd.Field{mcpd.FieldUserID}, OnError: func(error) { told++ }})
	runAgent(h.Recorder, func(context.Context) {})
	assert.ErrorContains(t, errors.Join(h.Errors()...), "no user_id")
	assert.Equal(t, 1, told)
}

func TestReadsFlushUnderAFakeClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, start, runs := mcpdtest.New(t, nil), time.Now(), 0
		next := func() mcpd.TraceID {
			runs++
			_, run := h.Recorder.StartAgent(t.Context(), fmt.Sprint(runs), mcpd.Correlation{})
			run.End(nil)
			return run.TraceID()
		}
		_, err := h.Store.Trace(t.Context(), next())
		require.NoError(t, err)
		next()
		stats, err := store.Statistics(t.Context(), h.Store, store.Query{}, nil)
		require.NoError(t, err)
		assert.Equal(t, 2, stats.Total.Count)
		deleted, err := h.Store.Delete(t.Context(), store.Selector{TraceID: next()})
		require.NoError(t, err)
		assert.Equal(t, 1, deleted.Traces)
		assert.Equal(t, "4", h.TraceOf(next()).Summary.Name)
		next()
		next()

		var names []string
		for _, trace := range h.Traces() {
			names = append(names, trace.Summary.Name)
		}
		assert.Equal(t, []string{"1", "2", "4", "5", "6"}, names)
		assert.Zero(t, time.Since(start))
		assert.NoError(t, h.Store.Close())
	})
}

// One iteration is a whole test: the harness, a run, an assertion and the cleanup.
func BenchmarkTest(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		t := &trial{TB: b}
		h := mcpdtest.New(t, nil)
		runAgent(h.Recorder, func(ctx context.Context) {
			infer(ctx, "gpt-4o", &mcpd.Usage{InputTokens: 10}, nil)
			tools(ctx, "search")
		})
		h.Trace().AssertTools("search")
		t.cleanups[0]()
		require.False(b, t.Failed())
	}
}
