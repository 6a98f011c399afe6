package eval

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/google/uuid"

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

// A judgement is the work on one trace or session.
type judgement struct {
	*evaluator
	ctx       *ownTrace
	subject   *store.Trace // which gets the results
	ofSession bool
	given     mcpd.Batch
}

func (e *evaluator) begin(ctx context.Context, subject *store.Trace, shown []store.Summary) *judgement {
	return &judgement{evaluator: e, subject: subject, ctx: &ownTrace{Context: ctx, rec: e.rec, shown: shown}}
}

func (j *judgement) end() {
	j.ctx.end()
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.results.Len() == 0 {
		j.oldest = time.Now()
	}
	j.results.Append(j.given)
}

// apply runs the function at place i of one of the suite's lists.
func (j *judgement) apply(list string, i int, fn func(context.Context) error) {
	if j.ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(j.ctx, j.Timeout)
	defer cancel()
	if err := catch(func() error { return fn(ctx) }); errors.Is(err, ErrSkip) {
		j.count(&j.report.Skipped)
	} else if err != nil && j.ctx.Err() == nil {
		j.fail(fmt.Errorf("%s[%d] on trace %s: %w", list, i, j.subject.Summary.TraceID, err))
	}
}

func (j *judgement) addScore(s mcpd.Score, err error) error {
	if err != nil {
		return err
	}
	if err := new(mcpd.Span).Score(s); err != nil { // a span with no recorder only checks
		return err
	}
	sort := "score"
	if j.ofSession {
		sort = "session score"
	}
	if err := j.stamp(&s.Header, sort, s.Scorer); err != nil {
		return err
	}
	j.given.Scores = append(j.given.Scores, s)
	return nil
}

func (j *judgement) addNote(n mcpd.Note, err error) error {
	if err != nil {
		return err
	}
	if n.Aspect == "" || n.Text == "" {
		return fmt.Errorf("%w note: it needs an aspect and a text", mcpd.ErrInvalid)
	}
	if err := j.stamp(&n.Header, "note", n.Aspect); err != nil {
		return err
	}
	j.given.Notes = append(j.given.Notes, n)
	return nil
}

// stamp gives a result the id that it had the last time, and a later time, so that
// it replaces that one even if this clock is behind. It keeps the span id, by which
// a scorer may point at one span.
func (j *judgement) stamp(h *mcpd.Header, sort, name string) error {
	s := &j.subject.Summary
	h.ID = uuid.NewSHA1(uuid.UUID(s.TraceID), []byte(sort+"/"+name))
	h.TraceID, h.Correlation, h.Time = s.TraceID, s.Correlation, time.Now()
	for other := range j.given.Headers() {
		if other.ID == h.ID {
			return fmt.Errorf("%w suite: it has two of the name %q", mcpd.ErrInvalid, name)
		}
	}
	stored := mcpd.Batch{Scores: j.subject.Scores, Notes: j.subject.Notes}
	for old := range stored.Headers() {
		if old.ID == h.ID && !old.Time.Before(h.Time) {
			h.Time = old.Time.Add(time.Microsecond)
		}
	}
	return nil
}
