package eval

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store"
)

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
	if err := s.Validate(); err != nil {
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
