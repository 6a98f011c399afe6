package eval_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/eval"
	"github.com/mcpd-go/mcpd/mcpdtest"
	"github.com/mcpd-go/mcpd/store"
)

func TestRerunReplaces(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // where every result has the same time
		h := mcpdtest.New(t, nil)
		c := mcpd.Correlation{Project: "shop", SessionID: "s", UserID: "u"}
		turn(h.Recorder, c, "q", "a")
		for _, value := range []float64{0.5, 1, 0} {
			report := run(t, h, eval.Suite{
				Scorers: []eval.Scorer{constant("quality", value), constant("quality", 1).Named("other")},
				Noters: []eval.Noter{func(context.Context, *store.Trace) (mcpd.Note, error) {
					return mcpd.NewNote("quality", fmt.Sprint(value)), nil
				}},
			})
			assert.Equal(t, eval.Report{Traces: 1, Scores: 2, Notes: 1}, report)

			trace, got := h.Trace(), map[string]float64{}
			require.Len(t, trace.Scores, 2)
			for _, s := range trace.Scores {
				got[s.Scorer] = s.Value
				assert.Equal(t, c, s.Correlation)
			}
			assert.Equal(t, map[string]float64{"quality": value, "other": 1}, got)
			assert.Equal(t, 1, trace.Summary.NoteCount)
		}
		page, err := h.Store.Traces(t.Context(), store.Query{})
		require.NoError(t, err)
		assert.Len(t, page.Items, 1, "scorers that call no model leave no trace")
	})
}

func TestRunChoosesItsRuns(t *testing.T) {
	h := mcpdtest.New(t, nil)
	for n := range 600 {
		turn(h.Recorder, mcpd.Correlation{UserID: fmt.Sprint(n % 2)}, "q", "a")
	}
	_, open := h.Recorder.StartAgent(t.Context(), "still running", mcpd.Correlation{})
	defer open.End(nil)
	for want, q := range map[int]store.Query{600: {}, 300: {UserID: "1"}, 7: {Limit: 7}} {
		name := fmt.Sprint("s", want)
		report, err := eval.Run(t.Context(), h.Recorder, h.Store, q, scorers(constant(name, 1)))
		require.NoError(t, err)
		assert.Equal(t, eval.Report{Traces: want, Scores: want}, report)
		page, err := h.Store.Traces(t.Context(), store.Query{Score: store.ScoreFilter{Scorer: name}, Limit: 1000})
		require.NoError(t, err)
		assert.Len(t, page.Items, want)
	}
}

func TestBadScorerCostsOnlyItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key := "sk-" + "proj-" + "Zq7Lm2Xv9Rt4Kp8Wn3Bc6Yd1Hf5Js0Ga7Ue2Io9"
		failing := func(err error) eval.Scorer {
			return func(context.Context, *store.Trace) (mcpd.Score, error) { return mcpd.Score{}, err }
		}
		h := mcpdtest.New(t, nil)
		turn(h.Recorder, mcpd.Correlation{}, "q", "a")
		report, err := eval.Run(t.Context(), h.Recorder, h.Store, store.Query{}, scorers(
			failing(errors.New("bad key "+key)),
			func(context.Context, *store.Trace) (mcpd.Score, error) { panic("boom") },
			func(ctx context.Context, _ *store.Trace) (mcpd.Score, error) {
				<-ctx.Done()
				return mcpd.Score{}, ctx.Err()
			},
			constant("too high", 2), nil, failing(eval.ErrSkip), constant("good", 1), constant("good", 0),
		))
		assert.Equal(t, eval.Report{Traces: 1, Scores: 1, Skipped: 1, Failed: 6}, report)
		for _, want := range []string{"Scorers[0] on trace", "[REDACTED", "panic: boom", "outside its scale", `two of the name "good"`} {
			assert.ErrorContains(t, err, want)
		}
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.NotContains(t, err.Error(), key)
		h.Trace().AssertScore("good", 1)
	})
}

func TestRunRefusesBadArguments(t *testing.T) {
	h := mcpdtest.New(t, nil)
	_, err := eval.Run(t.Context(), h.Recorder, h.Store, store.Query{}, eval.Suite{})
	assert.ErrorContains(t, err, "empty")
	_, err = eval.Run(t.Context(), nil, h.Store, store.Query{}, scorers(eval.Answered()))
	assert.ErrorIs(t, err, mcpd.ErrInvalid)
	_, err = eval.Run(t.Context(), h.Recorder, h.Store, store.Query{State: "done"}, scorers(eval.Answered()))
	assert.ErrorContains(t, err, `state "done"`)
}

func TestCancelledRunKeepsWhatItHas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := mcpdtest.New(t, nil)
		for range 20 {
			turn(h.Recorder, mcpd.Correlation{}, "q", "a")
		}
		ctx, cancel := context.WithTimeout(t.Context(), 250*time.Millisecond)
		defer cancel()
		report, err := eval.Run(ctx, h.Recorder, h.Store, store.Query{}, eval.Suite{Concurrency: 2, Scorers: []eval.Scorer{slow(100 * time.Millisecond)}})
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, 4, report.Scores)
		assert.Zero(t, report.Failed)
	})
}

func slow(d time.Duration) eval.Scorer {
	return func(ctx context.Context, t *store.Trace) (mcpd.Score, error) {
		select {
		case <-time.After(d):
			return constant("slow", 1)(ctx, t)
		case <-ctx.Done():
			return mcpd.Score{}, ctx.Err()
		}
	}
}

func TestRunStopsIfResultsCannotBeKept(t *testing.T) {
	h := mcpdtest.New(t, nil)
	turn(h.Recorder, mcpd.Correlation{}, "q", "a")
	require.NoError(t, h.Recorder.Close())
	report, err := eval.Run(t.Context(), h.Recorder, h.Store, store.Query{}, scorers(eval.Answered()))
	assert.ErrorIs(t, err, mcpd.ErrClosed)
	assert.Zero(t, report.Scores)
}
