package eval

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/redact"
	"github.com/mcpd-go/mcpd/store"
)

// An evaluator applies a suite and keeps the results. It is safe for concurrent use.
type evaluator struct {
	Suite
	rec      *mcpd.Recorder
	store    store.Store
	redactor *redact.Redactor

	telling sync.Mutex // onError hears of one thing at a time
	onError func(error)

	mu      sync.Mutex
	report  Report
	results mcpd.Batch // not yet kept
	oldest  time.Time  // of results
}

func newEvaluator(rec *mcpd.Recorder, st store.Store, suite Suite, onError func(error)) (*evaluator, error) {
	if rec == nil || st == nil {
		return nil, fmt.Errorf("eval: %w arguments: the recorder and the store cannot be nil", mcpd.ErrInvalid)
	}
	redactor, err := redact.New(nil)
	err = errors.Join(err, suite.complete())
	return &evaluator{Suite: suite, rec: rec, store: st, redactor: redactor, onError: onError}, err
}

func (e *evaluator) count(n *int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	*n++
}

// A redactedError hides the text of an error, in which a model's client may quote its key.
type redactedError struct {
	text string
	err  error
}

func (e redactedError) Error() string { return e.text }
func (e redactedError) Unwrap() error { return e.err }

func (e *evaluator) fail(err error) {
	e.count(&e.report.Failed)
	e.telling.Lock()
	defer e.telling.Unlock()
	_ = catch(func() error {
		e.onError(redactedError{e.redactor.Text(fmt.Sprint("eval: ", err)), err})
		return nil
	})
}

// catch turns a panic in code that is not ours into an error.
func catch(fn func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
	}()
	return fn()
}

// read returns nil for a trace that cannot be read, or has been deleted meanwhile.
func (e *evaluator) read(ctx context.Context, id mcpd.TraceID) *store.Trace {
	t, err := e.store.Trace(ctx, id)
	if err != nil && !errors.Is(err, store.ErrNotFound) && ctx.Err() == nil {
		e.fail(err)
	}
	return t
}

func (e *evaluator) judgeTrace(ctx context.Context, t *store.Trace) {
	if t == nil || len(e.Scorers)+len(e.Noters) == 0 {
		return
	}
	e.count(&e.report.Traces)
	j := e.begin(ctx, t, []store.Summary{t.Summary})
	defer j.end()
	for i, scorer := range e.Scorers {
		j.apply("Scorers", i, func(ctx context.Context) error { return j.addScore(scorer(ctx, t)) })
	}
	for i, noter := range e.Noters {
		j.apply("Noters", i, func(ctx context.Context) error { return j.addNote(noter(ctx, t)) })
	}
}

func (e *evaluator) judgeSession(ctx context.Context, key sessionKey) {
	if key.id == "" || len(e.SessionScorers) == 0 {
		return
	}
	c, err := store.ReadSession(ctx, e.store, key.project, key.id, nil)
	if err != nil {
		if !errors.Is(err, store.ErrNotFound) && ctx.Err() == nil {
			e.fail(err)
		}
		return
	}
	// A turn that is under way has no answer yet.
	var turns []store.Summary
	for len(c.Turns) > 0 && !scorable(&c.Turns[len(c.Turns)-1].Summary) {
		c.Turns = c.Turns[:len(c.Turns)-1]
	}
	for _, turn := range c.Turns {
		turns = append(turns, turn.Summary)
	}
	if len(turns) == 0 {
		return
	}
	last := e.read(ctx, turns[len(turns)-1].TraceID)
	if last == nil {
		return
	}
	e.count(&e.report.Sessions)
	j := e.begin(ctx, last, turns)
	defer j.end()
	j.ofSession = true
	for i, scorer := range e.SessionScorers {
		j.apply("SessionScorers", i, func(ctx context.Context) error { return j.addScore(scorer(ctx, c)) })
	}
}

// keep writes the results so far, if asked to or if they have mounted up. It goes
// on after ctx has ended, since they may have been paid for.
func (e *evaluator) keep(ctx context.Context, now bool) error {
	const enough, longEnough = 256, time.Second
	var b mcpd.Batch
	e.mu.Lock()
	if now || e.results.Len() >= enough || time.Since(e.oldest) >= longEnough {
		b, e.results = e.results, mcpd.Batch{}
	}
	e.mu.Unlock()
	if b.Len() == 0 {
		return nil
	}
	if err := e.rec.Ingest(context.WithoutCancel(ctx), b); err != nil {
		return fmt.Errorf("eval: %d results may not have been kept: %w", b.Len(), err)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.report.Scores += len(b.Scores)
	e.report.Notes += len(b.Notes)
	return nil
}
