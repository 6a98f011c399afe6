package store

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"slices"
	"time"

	"github.com/mcpd-go/mcpd/store/internal/codec"
)

// ResolvedScorer names the score that says whether a turn resolved its session.
// It says yes from the middle of its scale to the better end.
const ResolvedScorer = "resolved"

// A SessionState says where a session stands.
type SessionState string

// The states. The latest score by [ResolvedScorer] on the latest turn that has
// one decides between the first two.
const (
	SessionResolved   SessionState = "resolved"
	SessionUnresolved SessionState = "unresolved"
	SessionActive     SessionState = "active"    // not judged, and not idle
	SessionAbandoned  SessionState = "abandoned" // not judged, and idle
)

// A Session is what the runs that share a project and a [mcpd.Correlation.Session]
// come to. Each is a turn, unless it is a scorer's run. Turns are in the order
// of their start and then of their ids.
type Session struct {
	Project string `json:"project"`
	ID      string `json:"session_id"`
	// UserID is that of the first turn that has one.
	UserID     string       `json:"user_id,omitempty"`
	State      SessionState `json:"state"`
	Start      time.Time    `json:"start"`
	LastActive time.Time    `json:"last_active"`
	// Duration is the sum of the turns', without the pauses. In JSON it is duration_ms.
	Duration    time.Duration `json:"-"`
	Turns       int           `json:"turns"`
	FailedTurns int           `json:"failed_turns"`
	// TurnsToAnswer is the number, from 1, of the first turn that was judged
	// resolved after the last that was judged not. It is zero unless there is one.
	TurnsToAnswer int `json:"turns_to_answer"`
	Totals
}

type plainSession Session

func (s *Session) wire() any {
	return &struct {
		*plainSession
		Duration *asMillis `json:"duration_ms"`
	}{(*plainSession)(s), (*asMillis)(&s.Duration)}
}

// MarshalJSON implements [json.Marshaler].
func (s Session) MarshalJSON() ([]byte, error) { return json.Marshal(s.wire()) }

// UnmarshalJSON implements [json.Unmarshaler].
func (s *Session) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, s.wire()) }

// SessionOptions adjusts how sessions are read. Each zero field means its default.
type SessionOptions struct {
	// IdleAfter is the silence that abandons a session. The default is 30 minutes.
	IdleAfter time.Duration
	// Now is the time at which idleness is judged. The default is the present.
	Now time.Time
	// State leaves out the sessions in any other state.
	State SessionState
}

// SessionStats is the answer of [SessionStatistics].
type SessionStats struct {
	Sessions   int `json:"sessions"`
	Resolved   int `json:"resolved"`
	Unresolved int `json:"unresolved"`
	Active     int `json:"active"`
	Abandoned  int `json:"abandoned"`
	Turns      int `json:"turns"`
	// ResolutionRate and AbandonmentRate are shares of the sessions that are not active.
	ResolutionRate  float64 `json:"resolution_rate"`
	AbandonmentRate float64 `json:"abandonment_rate"`
	// MeanTurnsToAnswer is over the resolved sessions.
	MeanTurnsToAnswer float64 `json:"mean_turns_to_answer"`
	// RunsWithoutSession match the query, but have no id to put them in these figures.
	RunsWithoutSession int `json:"runs_without_session"`
}

// Sessions returns one page of the sessions that have a turn that matches q.
// Each is summed over all its turns, matching or not. The query's Sort, Limit
// and Cursor apply to the sessions, and SortTime goes by their start.
func Sessions(ctx context.Context, st Store, q Query, o *SessionOptions) (page Page[Session], err error) {
	r, err := newSessionRequest(q, o)
	if err != nil {
		return page, err
	}
	if r.After, err = parseSessionCursor(q.Cursor, r.Sort); err != nil {
		return page, err
	}
	limit := min(cmp.Or(q.Limit, 100), 10_000)
	r.Limit = limit + 1 // to learn whether a page follows
	items, err := sessionSource(st).ListSessions(ctx, r)
	if err != nil {
		return page, err
	}
	if page.Items = orEmpty(items); len(items) > limit {
		page.Items, page.Next = items[:limit:limit], items[limit-1].position(r.Sort).cursor(r.Sort)
	}
	return page, nil
}

// SessionStatistics gives the rates over all that [Sessions] would list.
func SessionStatistics(ctx context.Context, st Store, q Query, o *SessionOptions) (*SessionStats, error) {
	r, err := newSessionRequest(q, o)
	if err != nil {
		return nil, err
	}
	counts, without, err := sessionSource(st).CountSessions(ctx, r)
	if err != nil {
		return nil, err
	}
	s, toAnswer := &SessionStats{RunsWithoutSession: without}, 0
	states := map[SessionState]*int{SessionResolved: &s.Resolved, SessionUnresolved: &s.Unresolved, SessionActive: &s.Active, SessionAbandoned: &s.Abandoned}
	for _, c := range counts {
		if slices.Contains(r.Classes, c.SessionClass) {
			*states[c.State()] += c.Sessions
			s.Sessions, s.Turns, toAnswer = s.Sessions+c.Sessions, s.Turns+c.Turns, toAnswer+c.TurnsToAnswer
		}
	}
	over := s.Sessions - s.Active
	s.ResolutionRate, s.AbandonmentRate, s.MeanTurnsToAnswer = ratio(s.Resolved, over), ratio(s.Abandoned, over), ratio(toAnswer, s.Resolved)
	return s, nil
}

// A SessionAggregator is a store that can add up sessions where the data is.
type SessionAggregator interface {
	// ListSessions returns the first r.Limit sessions of r.Classes after r.After,
	// from the greatest position down, each with the State of its class.
	ListSessions(ctx context.Context, r SessionRequest) ([]Session, error)
	// CountSessions counts the sessions of every class, and the runs that match the
	// query and would be turns if they had a session.
	CountSessions(ctx context.Context, r SessionRequest) (_ []SessionCount, runsWithoutSession int, _ error)
}

// A SessionRequest is a checked request to a [SessionAggregator].
type SessionRequest struct {
	// Query must match a turn of each session. It has no Sort, Limit or Cursor.
	Query Query
	// IdleBefore is the time before which an idle session was last active.
	IdleBefore time.Time
	Classes    []SessionClass
	Sort       Sort
	Limit      int
	// After is nil on the first page.
	After *SessionPosition
}

// A SessionClass is what a session's state depends on.
type SessionClass struct {
	// Verdict is 1 if the deciding score says resolved, -1 if it says not, and 0 if
	// there is none.
	Verdict int
	Idle    bool
}

// State returns the state of the sessions of this class.
func (c SessionClass) State() SessionState {
	switch {
	case c.Verdict > 0:
		return SessionResolved
	case c.Verdict < 0:
		return SessionUnresolved
	case c.Idle:
		return SessionAbandoned
	}
	return SessionActive
}

// A SessionCount sums up sessions of one class.
type SessionCount struct {
	SessionClass
	Sessions, Turns, TurnsToAnswer int
}

// A SessionPosition is a session's place in a list. Its fields compare in order.
type SessionPosition struct {
	// Key is the start or the duration in nanoseconds, the tokens, or the cost in
	// trillionths of a dollar, rounded.
	Key         int64
	Project, ID string
}

func (p SessionPosition) compare(q SessionPosition) int {
	if p.Key != q.Key {
		return cmp.Compare(p.Key, q.Key)
	}
	return cmp.Or(cmp.Compare(p.Project, q.Project), cmp.Compare(p.ID, q.ID))
}

func (s *Session) position(order Sort) SessionPosition {
	p := SessionPosition{codec.Nanos(s.Start), s.Project, s.ID}
	switch order {
	case SortDuration:
		p.Key = int64(s.Duration)
	case SortCost:
		p.Key = picodollars(s.CostUSD)
	case SortTokens:
		p.Key = s.Usage.Total()
	}
	return p
}

func (p SessionPosition) cursor(order Sort) string {
	var w codec.Writer
	w.String(string(order))
	w.Int(p.Key)
	w.String(p.Project)
	w.String(p.ID)
	return base64.RawURLEncoding.EncodeToString(w.Buf)
}

func parseSessionCursor(cursor string, order Sort) (*SessionPosition, error) {
	if cursor == "" {
		return nil, nil
	}
	raw, err := base64.RawURLEncoding.DecodeString(cursor)
	r := codec.Reader{Data: string(raw)}
	from, p := r.String(), SessionPosition{r.Int(), r.String(), r.String()}
	if err != nil || r.Err != nil || r.Data != "" || from != string(order) {
		return nil, invalid("cursor: it is not from a list of sessions sorted by %s", order)
	}
	return &p, nil
}

func newSessionRequest(q Query, options *SessionOptions) (r SessionRequest, err error) {
	o := orZero(options)
	if err := q.Validate(); err != nil {
		return r, err
	}
	if o.IdleAfter < 0 {
		return r, invalid("idle time %v; it cannot be negative", o.IdleAfter)
	}
	if o.Now.IsZero() {
		o.Now = time.Now()
	}
	q.Spanless = false
	r = SessionRequest{Query: unpaged(q), IdleBefore: o.Now.Add(-cmp.Or(o.IdleAfter, 30*time.Minute)), Sort: cmp.Or(q.Sort, SortTime)}
	for _, c := range [...]SessionClass{{1, false}, {1, true}, {-1, false}, {-1, true}, {0, false}, {0, true}} {
		if o.State == "" || o.State == c.State() {
			r.Classes = append(r.Classes, c)
		}
	}
	if r.Classes == nil {
		return r, invalid("session state %q; want resolved, unresolved, active or abandoned", o.State)
	}
	return r, nil
}
