package mcpd_test

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/testkit"
)

// A handles value is one of every handle, with the context of the generation.
type handles struct {
	ctx       context.Context
	run       *mcpd.Run
	span      *mcpd.Span
	gen       *mcpd.Generation
	step      *mcpd.Step
	inference *mcpd.Inference
	embedding *mcpd.Embedding
}

func startAll(ctx context.Context, rec *mcpd.Recorder) (h handles) {
	ctx, h.run = rec.StartAgent(ctx, "agent", mcpd.Correlation{})
	_, h.span = mcpd.Start(ctx, mcpd.KindGeneric, "span")
	h.ctx, h.gen = mcpd.StartGeneration(ctx, "answer")
	_, h.step = h.gen.StartStep(h.ctx)
	_, h.inference = mcpd.StartInference(h.ctx, mcpd.ModelRequest{Model: "m"})
	_, h.embedding = mcpd.StartEmbedding(h.ctx, mcpd.ModelRequest{Model: "m"})
	return h
}

// uses returns every way to use the handles, and apart from those the ways to end them.
func (h handles) uses() (uses, ends []func()) {
	messages := []mcpd.Message{mcpd.TextMessage("user", "hello "+secret)}
	uses = []func(){
		func() { h.run.Tag("tag") },
		func() { h.run.Correlate(mcpd.Correlation{UserID: "u"}) },
		func() { _, step := h.gen.StartStep(h.ctx); step.End(nil) },
		func() { infer(h.ctx, "m", nil) },
		func() { infer(h.ctx, "m", errors.New("boom")) },
		func() { work(h.ctx, mcpd.KindToolCall, "tool", nil) },
		func() { h.inference.Chunk(mcpd.PartText, "word") },
		func() { h.inference.ToolCallChunk(0, "id", "name", "{") },
		func() { h.inference.SetRequest(mcpd.ModelRequest{Messages: messages}) },
		func() { h.inference.SetResponse(mcpd.ModelResponse{Messages: messages}) },
		func() { h.inference.SetUsage(mcpd.Usage{InputTokens: 1}) },
		func() { h.embedding.SetRequest(mcpd.ModelRequest{Messages: messages}) },
		func() { h.embedding.SetResponse(mcpd.ModelResponse{ID: "id"}) },
		func() { h.embedding.SetUsage(mcpd.Usage{InputTokens: 1}) },
		func() { mcpd.Count(h.ctx, "n", 1) },
		func() { slog.New(mcpd.LogHandler(nil)).InfoContext(h.ctx, "line") },
	}
	for _, s := range []*mcpd.Span{h.span, &h.embedding.Span, &h.inference.Span, &h.step.Span, &h.gen.Span, &h.run.Span} {
		uses = append(uses,
			func() { s.SetInput(messages) },
			func() { s.SetOutput(messages) },
			func() { s.SetAttr("k", secret) },
			func() { s.SetToolCallID("id") },
			func() { s.Event("event") },
			func() { s.Link("self", s.Target()) },
			func() { _ = s.Score(mcpd.NewScore("s", 1, mcpd.Between(0, 1))) },
			func() { _ = s.Feedback(mcpd.ThumbsUp()) })
		ends = append(ends, func() { s.End(nil) })
	}
	return uses, ends
}

func (h handles) useEndAndUseAgain() {
	uses, ends := h.uses()
	for _, list := range [][]func(){uses, ends, uses, ends} {
		for _, use := range list {
			use()
		}
	}
}

func TestHandlesWithoutARecorderDoNothing(t *testing.T) {
	var rec *mcpd.Recorder
	for _, h := range []handles{
		startAll(t.Context(), rec),
		{t.Context(), new(mcpd.Run), nil, new(mcpd.Generation), new(mcpd.Step), new(mcpd.Inference), new(mcpd.Embedding)},
	} {
		assert.NotPanics(t, h.useEndAndUseAgain)
		assert.Zero(t, h.run.TraceID())
		assert.Equal(t, t.Context(), h.ctx)
	}
	rec.Submit(mcpd.Batch{Logs: make([]mcpd.Log, 1)})
	assert.ErrorIs(t, rec.Score(t.Context(), mcpd.Target{}, mcpd.Score{}), mcpd.ErrInvalid)
	assert.False(t, reprice(t, rec, new(outsideSpan(1))))
	assert.Zero(t, rec.Stats())
	assert.NoError(t, rec.Flush(t.Context()))
	assert.NoError(t, rec.Close())
}

func TestUseAfterCloseIsCountedAsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, mcpd.Options{})
		before := startAll(t.Context(), r.Recorder)
		require.NoError(t, r.Close())
		assert.Len(t, r.tap.Records().Spans, 6, "Close writes the open spans")

		before.useEndAndUseAgain()
		startAll(t.Context(), r.Recorder).useEndAndUseAgain()
		stats := r.Stats()
		assert.Positive(t, stats.Recorded)
		assert.Equal(t, stats.Recorded, stats.Sinks[0].Lost)
		assert.ErrorIs(t, r.told()[0], mcpd.ErrClosed)
		assert.ErrorIs(t, r.Flush(t.Context()), mcpd.ErrClosed)
		assert.Len(t, r.tap.Records().Spans, 6)
	})
}

func TestEveryHandleFromManyGoroutines(t *testing.T) {
	for seed := range uint64(30) {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, mcpd.Options{QueueSize: 1 << (14 + seed%10), MaxWait: time.Duration(seed%2) - 1})
			h := startAll(t.Context(), r.Recorder)
			uses, ends := h.uses()
			uses = append(uses, func() { _ = r.Flush(t.Context()) }, func() { r.Stats() },
				func() { _ = r.Note(t.Context(), h.run.Target(), mcpd.NewNote("a", "t")) })
			if seed%3 == 0 {
				ends = append(ends, func() { _ = r.Close() })
			}
			var wg sync.WaitGroup
			for g := range uint64(8) {
				wg.Go(func() {
					random := rand.New(rand.NewPCG(seed, g))
					for range 100 {
						uses[random.IntN(len(uses))]()
						if random.IntN(100) == 0 {
							ends[random.IntN(len(ends))]()
						}
					}
				})
			}
			wg.Wait()
			_ = r.Close()
			stats := r.Stats()
			assert.Equal(t, stats.Recorded, r.tap.finished()+stats.Sinks[0].Lost+stats.Sinks[0].TurnedAway, "seed %d", seed)
			assert.NotContains(t, toJSON(t, r.tap.Records()), secretBody)
		})
	}
}

func TestHeapLevelsOff(t *testing.T) {
	runs := 100_000
	if os.Getenv("MCPD_SOAK") == "1" {
		runs = 1_000_000
	} else if race {
		runs = 20_000
	}
	for name, c := range map[string]struct {
		sink mcpd.Sink
		end  bool
	}{"working sink": {discard, true}, "dead sink": {dead, true}, "never ended": {discard, false}} {
		t.Run(name, func(t *testing.T) {
			rec, err := mcpd.New(mcpd.Options{QueueSize: 4 << 20, MaxWait: 10 * time.Millisecond, CloseTimeout: time.Millisecond, OnError: func(error) {}}, c.sink)
			require.NoError(t, err)
			defer rec.Close()
			base, peak := testkit.LiveHeap(), int64(0)
			for n := range runs {
				ctx, run := rec.StartAgent(t.Context(), "agent", mcpd.Correlation{})
				run.SetInput(strings.Repeat("text ", 100))
				if _, s := mcpd.Start(ctx, mcpd.KindToolCall, "tool"); c.end {
					s.End(nil)
					run.End(nil)
				}
				if (n+1)%(runs/10) == 0 {
					peak = max(peak, testkit.LiveHeap()-base)
				}
			}
			t.Logf("%d runs: the live heap grew by at most %d KiB", runs, peak>>10)
			assert.Less(t, peak, int64(40<<20), "holding every run would take over a kilobyte each")
		})
	}
}

func TestContextDoesNotKeepPayloadsAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, mcpd.Options{}, discard)
		base := testkit.LiveHeap()
		ctx, run := r.start()
		run.SetInput(strings.Repeat("text ", 1<<20))
		run.End(nil)
		require.NoError(t, r.Close())
		assert.Less(t, testkit.LiveHeap()-base, int64(1<<20))
		runtime.KeepAlive(ctx)
	})
}
