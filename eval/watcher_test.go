package eval_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/eval"
	"github.com/mcpd-go/mcpd/store"
	"github.com/mcpd-go/mcpd/store/memory"
)

func watch(t *testing.T, suite eval.Suite, o *eval.WatchOptions) (*eval.Watcher, *mcpd.Recorder, store.Store) {
	st := memory.New(nil)
	w := eval.NewWatcher(st, suite, o)
	rec, err := mcpd.New(mcpd.Options{}, w)
	require.NoError(t, err)
	require.NoError(t, w.Start(rec))
	t.Cleanup(func() { assert.NoError(t, rec.Close()) })
	return w, rec, st
}

func TestWatcherJudgesEachRunOnce(t *testing.T) {
	m := &model{reply: `{"score": 1}`}
	w, rec, st := watch(t, eval.Suite{
		Scorers:        []eval.Scorer{eval.Judge(m.ask, "quality", "Good?", mcpd.Between(0, 1))},
		SessionScorers: []eval.SessionScorer{eval.Resolved(m.ask)},
	}, &eval.WatchOptions{Match: func(s *store.Summary) bool { return s.Correlation.UserID != "0" }})
	var wg sync.WaitGroup
	for user := range 5 {
		wg.Go(func() {
			for range 20 {
				turn(rec, mcpd.Correlation{UserID: fmt.Sprint(user), SessionID: fmt.Sprint(user)}, "q", "a")
			}
		})
	}
	wg.Wait()
	report, err := w.Close(t.Context())
	require.NoError(t, err)
	assert.Equal(t, eval.Report{Traces: 80, Sessions: report.Sessions, Scores: 80 + report.Sessions}, report)
	stats, err := store.SessionStatistics(t.Context(), st, store.Query{}, nil)
	require.NoError(t, err)
	assert.Equal(t, []int{4, 100}, []int{stats.Resolved, stats.Turns})
	assert.Error(t, w.Start(rec))
}

func TestWatcherWaitsForALateChild(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, rec, st := watch(t, scorers(eval.NoErrors()), nil)
		ctx, run := rec.StartAgent(t.Context(), "agent", mcpd.Correlation{})
		scores := func() []mcpd.Score {
			time.Sleep(10 * time.Second)
			trace, err := st.Trace(t.Context(), run.TraceID())
			require.NoError(t, err)
			return trace.Scores
		}
		_, late := mcpd.Start(ctx, mcpd.KindToolCall, "background")
		run.End(nil)
		assert.Empty(t, scores())
		late.End(new(errors.New("boom")))
		require.Len(t, scores(), 1)
		assert.Equal(t, "fail", scores()[0].Label)
		_, err := w.Close(t.Context())
		require.NoError(t, err)
	})
}

func TestWatcherStaysOffTheAgentsPath(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var told []error
		w, rec, _ := watch(t, eval.Suite{Scorers: []eval.Scorer{slow(time.Minute)}, Concurrency: 1},
			&eval.WatchOptions{Backlog: 10, OnError: func(err error) { told = append(told, err) }})
		start := time.Now()
		for range 100 {
			turn(rec, mcpd.Correlation{}, "q", "a")
		}
		require.NoError(t, rec.Flush(t.Context()))
		assert.Zero(t, time.Since(start))

		ctx, cancel := context.WithTimeout(t.Context(), 150*time.Second)
		defer cancel()
		report, err := w.Close(ctx)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, []int{2, 98}, []int{report.Scores, report.Failed})
		assert.ErrorContains(t, errors.Join(told...), "not judged: the backlog is full")
		assert.ErrorContains(t, errors.Join(told...), "not judged: the watcher was closed")
	})
}

func TestWatcherSurvivesPanics(t *testing.T) {
	w, rec, _ := watch(t, scorers(eval.Answered()), &eval.WatchOptions{
		Match:   func(*store.Summary) bool { panic("boom") },
		OnError: func(error) { panic("boom") },
	})
	turn(rec, mcpd.Correlation{}, "q", "a")
	report, err := w.Close(t.Context())
	require.NoError(t, err)
	assert.Equal(t, eval.Report{Failed: 1}, report)
}
