// Package backend holds what the stores would otherwise each write: how a query
// matches and pages, how records group into traces, and how erasure keeps late
// records out.
package backend

import (
	"cmp"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store"
	"github.com/mcpd-go/mcpd/store/internal/codec"
)

// An ID is a correlation id in the two forms in which it may be stored. The zero
// ID matches anything.
type ID struct{ Plain, Digest string }

// NewID returns the forms of id, which may be empty.
func NewID(id string) ID {
	if id == "" {
		return ID{}
	}
	return ID{id, mcpd.DigestID(id)}
}

func (id *ID) match(stored string) bool {
	return id.Plain == "" || stored == id.Plain || stored == id.Digest
}

// A Filter is a query or a selector, checked and ready to match summaries.
type Filter struct {
	store.Query
	// Now is the time at which states are judged.
	Now time.Time
	// From and To bound the start, in nanoseconds, inclusive.
	From, To int64
	// Text is nil unless the query searches text, which is left to the store.
	Text *TextMatcher

	project, environment, session, thread, user, request ID
	correlated                                           bool
	named                                                bool   // matchNames has work to do
	literal                                              string // occurs in the stored form of any summary that matches
	activeBefore                                         time.Time
}

// NewFilter validates q.
func NewFilter(q store.Query, now time.Time) (*Filter, error) {
	if err := q.Validate(); err != nil {
		return nil, err
	}
	q.IDPrefix = strings.ToLower(q.IDPrefix)
	f := &Filter{
		Query: q, Now: now, From: codec.Nanos(q.Since), To: 1<<63 - 1, Text: newTextMatcher(q.Text),
		project: NewID(q.Project), environment: NewID(q.Environment), session: NewID(q.SessionID),
		thread: NewID(q.ThreadID), user: NewID(q.UserID), request: NewID(q.RequestID),
	}
	if !q.Until.IsZero() {
		f.To = max(codec.Nanos(q.Until), -1<<63+1) - 1
	}
	f.correlated = q.Project != "" || q.Environment != "" || f.IndexedID() != ""
	f.literal = cmp.Or(q.Name, q.Model, q.Tool, q.Score.Scorer)
	if len(q.Tags) > 0 {
		f.literal = q.Tags[0]
	}
	f.named = f.correlated || f.literal != "" || len(q.Tags) > 0 || q.Score != store.ScoreFilter{} || q.Feedback != ""
	return f, nil
}

// NewSelection validates s, and returns the filter for the traces that it deletes.
func NewSelection(s store.Selector, now time.Time) (*Filter, error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	// A trace starts no later than it was last active.
	q := store.Query{Project: s.Project, UserID: s.UserID, SessionID: s.SessionID, Until: s.Before, Spanless: true}
	if !s.TraceID.IsZero() {
		q.IDPrefix = s.TraceID.String()
	}
	f, err := NewFilter(q, now)
	if err == nil {
		f.activeBefore = s.Before
	}
	return f, err
}

// IndexedID returns the most selective id of the query that stores index, if any.
func (f *Filter) IndexedID() string {
	for _, id := range [...]string{f.RequestID, f.SessionID, f.ThreadID, f.UserID} {
		if id != "" {
			return id
		}
	}
	return ""
}

// IDRange returns the least and the greatest trace id that have the query's prefix.
func (f *Filter) IDRange() (lo, hi mcpd.TraceID) {
	_, _ = hex.Decode(lo[:], []byte(f.IDPrefix+strings.Repeat("0", 32-len(f.IDPrefix)))) // validated
	_, _ = hex.Decode(hi[:], []byte(f.IDPrefix+strings.Repeat("f", 32-len(f.IDPrefix))))
	return lo, hi
}

// matchFigures sets s.State, and matches the part of the query that needs no list
// and no free text, so that a store can skip decoding those.
func (f *Filter) matchFigures(s *store.Summary) bool {
	if s.SpanCount == 0 && !f.Spanless || f.HasErrors && s.ErrorCount == 0 ||
		s.Duration < f.MinDuration || s.CostUSD < f.MinCostUSD ||
		f.Status != "" && s.Status != f.Status || f.Kind != "" && s.Kind != f.Kind {
		return false
	}
	s.State = s.StateAt(f.Now)
	start := codec.Nanos(s.Start)
	return f.From <= start && start <= f.To && (f.State == "" || s.State == f.State) &&
		(f.activeBefore.IsZero() || s.LastActive.Before(f.activeBefore)) &&
		(f.IDPrefix == "" || strings.HasPrefix(s.TraceID.String(), f.IDPrefix))
}

// matchNames matches the rest of the query, but for its text.
func (f *Filter) matchNames(s *store.Summary) bool {
	if f.Name != "" && s.Name != f.Name ||
		f.Model != "" && !slices.Contains(s.Models, f.Model) || f.Tool != "" && !slices.Contains(s.Tools, f.Tool) ||
		f.Score != (store.ScoreFilter{}) && !slices.ContainsFunc(s.Scores, f.matchScore) ||
		f.Feedback != "" && !slices.ContainsFunc(s.Feedback, f.matchFeedback) {
		return false
	}
	for _, tag := range f.Tags {
		if !slices.Contains(s.Tags, tag) {
			return false
		}
	}
	if !f.correlated {
		return true
	}
	for i := range 1 + len(s.OtherCorrelations) {
		if c := s.CorrelationAt(i); f.project.match(c.Project) && f.environment.match(c.Environment) && f.user.match(c.UserID) &&
			f.session.match(c.Session()) && f.thread.match(c.ThreadID) && f.request.match(c.RequestID) {
			return true
		}
	}
	return false
}

func (f *Filter) matchScore(s store.ScoreValue) bool {
	want := &f.Score
	return (want.Scorer == "" || s.Scorer == want.Scorer) &&
		(want.Min == nil || s.Value >= *want.Min) && (want.Max == nil || s.Value <= *want.Max)
}

func (f *Filter) matchFeedback(v store.FeedbackValue) bool {
	switch f.Feedback {
	case store.FeedbackAny:
		return true
	case store.FeedbackThumbsUp, store.FeedbackThumbsDown:
		return v.Kind == mcpd.FeedbackThumbs && (v.Value > 0) == (f.Feedback == store.FeedbackThumbsUp)
	}
	return v.Kind == mcpd.FeedbackKind(f.Feedback)
}
