package mcpd_test

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpd-go/mcpd"
)

// cent records a call that costs $0.01 and takes 1,400 tokens.
func cent(ctx context.Context) {
	_, call := mcpd.StartInference(ctx, mcpd.ModelRequest{Model: "m"})
	call.SetUsage(mcpd.Usage{InputTokens: 500, OutputTokens: 900})
	call.End(nil)
}

func TestBudgetStopsALoop(t *testing.T) {
	for budget, want := range map[mcpd.Budget]int{
		{USD: 0.10}: 10, {USD: 0.105}: 11, {Calls: 3}: 3, {Tokens: 2801}: 3, {USD: 1, Calls: 2}: 2,
		{}: 50, {USD: -1}: 0, {USD: math.NaN()}: 0, {Calls: -1}: 0,
	} {
		r := newRig(t, mcpd.Options{})
		ctx, run := r.StartAgent(mcpd.WithBudget(t.Context(), budget), "agent", mcpd.Correlation{})
		for range 50 {
			if mcpd.CheckBudget(ctx) == nil {
				cent(ctx)
			}
		}
		spent := run.Spent()
		assert.Equal(t, want, spent.Calls, "%+v", budget)
		assert.EqualValues(t, 1400*want, spent.Tokens)

		err := mcpd.CheckBudget(ctx)
		run.End(&err)
		trace := r.trace(run.TraceID())
		assert.InDelta(t, trace.Summary.CostUSD, spent.USD, 1e-12)
		if want < 50 {
			assert.ErrorIs(t, err, mcpd.ErrBudget)
			assert.Len(t, trace.Spans, 2+want, "the refusal is shown once")
			assert.Contains(t, shape(trace), "  guardrail budget")
			assert.Equal(t, "budget", r.span(run).Error.Type)
		}
	}
}

func TestBudgetsNestAndSubAgentsShareThem(t *testing.T) {
	r := newRig(t, mcpd.Options{})
	ctx, run := r.StartAgent(mcpd.WithBudget(t.Context(), mcpd.Budget{Calls: 5}), "agent", mcpd.Correlation{})
	subAgent := func(ctx context.Context) int {
		ctx, sub := r.StartAgent(mcpd.WithBudget(ctx, mcpd.Budget{USD: 0.02}), "sub", mcpd.Correlation{})
		defer sub.End(nil)
		for mcpd.CheckBudget(ctx) == nil {
			cent(ctx)
		}
		return sub.Spent().Calls
	}
	assert.Equal(t, []int{2, 2, 1, 0}, []int{subAgent(ctx), subAgent(mcpd.Detach(ctx)), subAgent(ctx), subAgent(ctx)})
	assert.Equal(t, 3, run.Spent().Calls, "a detached run is not part of this one")
	spent, _ := mcpd.BudgetSpent(ctx)
	assert.Equal(t, 5, spent.Calls)
}

func TestAdmitCallIsExactAmongGoroutines(t *testing.T) {
	r := newRig(t, mcpd.Options{})
	ctx, run := r.start()
	ctx = mcpd.WithBudget(ctx, mcpd.Budget{Calls: 100})
	var admitted atomic.Int64
	var all sync.WaitGroup
	for range 16 {
		all.Go(func() {
			ctx := mcpd.WithBudget(ctx, mcpd.Budget{Calls: 50})
			for {
				callCtx, err := mcpd.AdmitCall(ctx)
				if err != nil {
					return
				}
				admitted.Add(1)
				cent(callCtx)
			}
		})
	}
	all.Wait()
	spent, _ := mcpd.BudgetSpent(ctx)
	assert.EqualValues(t, 100, admitted.Load())
	assert.Equal(t, 100, spent.Calls)
	assert.Equal(t, 100, run.Spent().Calls)
}

func TestCallOfUnknownCost(t *testing.T) {
	usage := func(call *mcpd.Inference) { call.SetUsage(mcpd.Usage{InputTokens: 1}) }
	silence := func(*mcpd.Inference) {}
	for name, c := range map[string]struct {
		model  string
		answer func(*mcpd.Inference)
		err    error
		reason string
	}{
		"unpriced":         {"other", usage, nil, `"other" is unpriced`},
		"unmetered":        {"m", silence, nil, "unmetered"},
		"abandoned stream": {"m", func(call *mcpd.Inference) { call.Chunk(mcpd.PartText, "a") }, context.Canceled, "unmetered"},
		"reported cost":    {"other", func(call *mcpd.Inference) { call.SetResponse(mcpd.ModelResponse{CostUSD: new(0.1)}) }, nil, ""},
		"failed":           {"other", silence, errors.New("503"), ""},
		"never answered":   {"m", silence, context.Canceled, ""},
	} {
		r := newRig(t, mcpd.Options{})
		onCalls := mcpd.WithBudget(t.Context(), mcpd.Budget{Calls: 10})
		ctx := mcpd.WithBudget(onCalls, mcpd.Budget{USD: 1})
		_, call := r.StartInference(ctx, mcpd.ModelRequest{Model: c.model})
		c.answer(call)
		call.End(&c.err)

		assert.NoError(t, mcpd.CheckBudget(onCalls), name)
		if c.reason == "" {
			assert.NoError(t, mcpd.CheckBudget(ctx), name)
		} else {
			assert.ErrorContains(t, mcpd.CheckBudget(ctx), c.reason, name)
		}
	}
}

func TestCallThatIsRecordedTwiceIsSpentOnce(t *testing.T) {
	r := newRig(t, mcpd.Options{})
	ctx, run := r.start()
	ctx = mcpd.WithBudget(ctx, mcpd.Budget{Calls: 1})

	// By hand around a call that package provider records too.
	callCtx, err := mcpd.AdmitCall(ctx)
	require.NoError(t, err)
	callCtx, outer := mcpd.StartInference(callCtx, mcpd.ModelRequest{Model: "m"})
	callCtx, err = mcpd.AdmitCall(callCtx)
	require.NoError(t, err)
	cent(callCtx)
	outer.SetUsage(mcpd.Usage{InputTokens: 500, OutputTokens: 900})
	outer.End(nil)

	spent, _ := mcpd.BudgetSpent(ctx)
	assert.Equal(t, run.Spent(), spent)
	assert.Equal(t, 1, spent.Calls)
	assert.InDelta(t, 0.01, spent.USD, 1e-12)
}

func TestSpentIsUpToDateWithoutABudget(t *testing.T) {
	r, other := newRig(t, mcpd.Options{}), newRig(t, mcpd.Options{})
	ctx, run := r.StartAgent(t.Context(), "agent", mcpd.Correlation{})
	nestedCtx, nested := r.StartAgent(ctx, "nested", mcpd.Correlation{})
	foreignCtx, foreign := other.StartAgent(nestedCtx, "foreign", mcpd.Correlation{})
	for i, ctx := range []context.Context{ctx, nestedCtx, foreignCtx} {
		cent(ctx)
		spent := run.Spent()
		assert.Equal(t, i+1, spent.Calls)
		assert.EqualValues(t, 1400*(i+1), spent.Tokens)
		assert.InDelta(t, 0.01*float64(i+1), spent.USD, 1e-12)
	}
	assert.Equal(t, []int{2, 1}, []int{nested.Spent().Calls, foreign.Spent().Calls})

	_, unmetered := mcpd.StartInference(ctx, mcpd.ModelRequest{Model: "m"})
	unmetered.End(nil)
	require.NoError(t, r.Close())
	assert.Equal(t, 1, run.Spent().Unpriced)
}

func TestSpentMayBeReadUnderALockThatOnErrorTakes(t *testing.T) {
	r := newRig(t, mcpd.Options{})
	ctx, run := r.start()

	r.mu.Lock()
	_, call := mcpd.StartInference(ctx, mcpd.ModelRequest{Model: "m"})
	call.SetUsage(mcpd.Usage{InputTokens: -1})
	call.End(nil)
	assert.Equal(t, 1, run.Spent().Calls)
	r.mu.Unlock()

	assert.Eventually(t, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return len(r.errs) == 1
	}, time.Minute, time.Millisecond)
}
