// Package eval judges stored runs and sessions.
//
// A [Scorer] is a plain function over a trace, and a [SessionScorer] one over a
// conversation. [Run] applies a [Suite] of them to all that matches a query:
//
//	suite := eval.Suite{Scorers: []eval.Scorer{eval.Answered(), eval.CostBudget(0.05)}}
//	report, err := eval.Run(ctx, rec, st, store.Query{Project: "support"}, suite)
//
// A [Watcher] applies one to each run as it completes. Results go through the
// recorder, and replace those that the same scorer gave before.
//
// Model calls that a scorer makes with its context go in a trace of their own, of
// kind scorer_run, linked [LinkJudges] to the trace that it judged. Such a trace
// is never scored, and is no turn of any session.
package eval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store"
)

// A Scorer judges a run. The score's Scorer field names it, and must differ from
// that of every other scorer in a suite. It must not change the trace.
type Scorer func(context.Context, *store.Trace) (mcpd.Score, error)

// A SessionScorer judges a conversation so far. Its score goes on the last turn.
type SessionScorer func(context.Context, *store.Conversation) (mcpd.Score, error)

// A Noter says one sentence about an aspect of a run.
type Noter func(context.Context, *store.Trace) (mcpd.Note, error)

// ErrSkip is what a scorer or a noter returns where it does not apply.
var ErrSkip = errors.New("eval: skipped")

// LinkJudges is the relation from a scorer's own trace to the one that it judged.
const LinkJudges = "judges"

// Named returns s under another name, so that a suite can hold two of a sort.
func (s Scorer) Named(name string) Scorer {
	return func(ctx context.Context, t *store.Trace) (mcpd.Score, error) {
		score, err := s(ctx, t)
		score.Scorer = name
		return score, err
	}
}

// A Suite is what to apply, and how. Each zero field means its default.
type Suite struct {
	Scorers        []Scorer
	SessionScorers []SessionScorer
	Noters         []Noter
	// Concurrency is how many runs or sessions are judged at once. The default is 4.
	Concurrency int
	// Timeout is the deadline of one scorer on one run. The default is two minutes.
	Timeout time.Duration
}

// A Report counts what an evaluation did.
type Report struct {
	// Traces and Sessions count what was judged.
	Traces   int `json:"traces"`
	Sessions int `json:"sessions"`
	// Scores and Notes count the results that were kept.
	Scores int `json:"scores"`
	Notes  int `json:"notes"`
	// Skipped counts the times that a scorer or a noter returned [ErrSkip].
	Skipped int `json:"skipped"`
	// Failed counts those that gave no usable result, and what could not be read.
	Failed int `json:"failed"`
}

// Run applies a suite to the runs that match q and are no longer running, and
// to their sessions. If q has a Limit it stops after so many runs. Flush first if
// the runs have only just ended.
//
// A scorer that fails or panics costs only its own result: Run goes on, and returns
// the first few such errors at the end. It stops if results cannot be kept.
func Run(ctx context.Context, rec *mcpd.Recorder, st store.Store, q store.Query, suite Suite) (Report, error) {
	const mostErrors = 10
	var errs []error
	e, err := newEvaluator(rec, st, suite, func(err error) {
		if len(errs) < mostErrors {
			errs = append(errs, err)
		}
	})
	if err != nil {
		return Report{}, err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	var workers sync.WaitGroup
	slots := make(chan struct{}, e.Concurrency)
	start := func(job func()) {
		slots <- struct{}{}
		workers.Go(func() {
			defer func() { <-slots }()
			job()
			if err := e.keep(ctx, false); err != nil {
				stop(err)
			}
		})
	}
	sessions, runs := map[sessionKey]bool{}, 0
	for s, err := range store.All(ctx, st, q) {
		if err != nil || ctx.Err() != nil {
			stop(err)
			break
		}
		if !scorable(&s) {
			continue
		}
		start(func() { e.judgeTrace(ctx, e.read(ctx, s.TraceID)) })
		if key := sessionOf(&s); !sessions[key] && len(suite.SessionScorers) > 0 {
			sessions[key] = true
			start(func() { e.judgeSession(ctx, key) })
		}
		if runs++; runs == q.Limit {
			break
		}
	}
	workers.Wait()
	err = errors.Join(context.Cause(ctx), e.keep(ctx, true))
	if more := e.report.Failed - len(errs); more > 0 {
		errs = append(errs, fmt.Errorf("eval: and %d more", more))
	}
	return e.report, errors.Join(err, errors.Join(errs...))
}

func scorable(s *store.Summary) bool {
	return s.Kind != mcpd.KindScorerRun && s.SpanCount > 0 && s.State != store.StateRunning
}

type sessionKey struct{ project, id string }

func sessionOf(s *store.Summary) sessionKey {
	return sessionKey{s.Correlation.Project, s.Correlation.Session()}
}

func (s *Suite) complete() error {
	switch {
	case len(s.Scorers)+len(s.SessionScorers)+len(s.Noters) == 0:
		return fmt.Errorf("eval: %w suite: it is empty", mcpd.ErrInvalid)
	case s.Concurrency < 0 || s.Timeout < 0:
		return fmt.Errorf("eval: %w suite: Concurrency and Timeout cannot be negative", mcpd.ErrInvalid)
	}
	s.Concurrency, s.Timeout = cmp.Or(s.Concurrency, 4), cmp.Or(s.Timeout, 2*time.Minute)
	return nil
}
