package store

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store/internal/codec"
)

// A splitter is a store that can be scanned in several parts at once.
type splitter interface {
	// Splits returns times, in order, that divide the traces of a query into at most so
	// many parts of about one size.
	Splits(ctx context.Context, q Query, parts int) ([]time.Time, error)
}

// sumSessions adds up the turns that match q, in the sessions that are wanted.
func sumSessions(ctx context.Context, st Store, q Query, wanted func(sessionKey) bool) (*sessionSet, error) {
	var splits []time.Time
	if s, ok := st.(splitter); ok {
		var err error
		splits, err = s.Splits(ctx, q, workersFor(maxWorkers))
		if err != nil {
			return nil, err
		}
	}
	bounds := slices.Concat([]time.Time{q.Since}, splits, []time.Time{q.Until})
	sets := make([]*sessionSet, len(bounds)-1)
	errs := make([]error, len(sets))
	inParallel(len(sets), func(i int) {
		part := q
		part.Since = bounds[i]
		part.Until = bounds[i+1]
		set := &sessionSet{byKey: map[sessionKey]*sessionSum{}, wanted: wanted}
		errs[i] = scanSummaries(ctx, st, part, set.add)
		sets[i] = set
	})
	for _, other := range sets[1:] {
		sets[0].merge(other)
	}
	return sets[0], cmp.Or(errs...)
}

// sumSession adds up the turns of one session.
func sumSession(ctx context.Context, st Store, k sessionKey) (*sessionSum, error) {
	sum := newSessionSum(k)
	err := scanSummaries(ctx, st, Query{SessionID: k.id}, func(s *Summary) {
		if s.IsRun() && sessionOf(s) == k {
			sum.add(s)
		}
	})
	return sum, err
}

// A sessionKey names a session, whose id is unique only within its project.
type sessionKey struct{ project, id string }

func sessionOf(s *Summary) sessionKey {
	return sessionKey{s.Correlation.Project, s.Correlation.Session()}
}

// A sessionSet sorts runs into their sessions.
type sessionSet struct {
	wanted  func(sessionKey) bool
	sums    []*sessionSum
	byKey   map[sessionKey]*sessionSum
	without int // runs that have no session
}

func (set *sessionSet) add(s *Summary) {
	if !s.IsRun() {
		return
	}
	k := sessionOf(s)
	if k.id == "" {
		set.without++
		return
	}
	sum := set.byKey[k]
	if sum == nil {
		if !set.wanted(k) {
			return
		}
		sum = newSessionSum(k)
		set.insert(sum)
	}
	sum.add(s)
}

func (set *sessionSet) insert(sum *sessionSum) {
	set.byKey[sum.key()] = sum
	set.sums = append(set.sums, sum)
}

// merge adds all that another set has, and ends the use of that.
func (set *sessionSet) merge(other *sessionSet) {
	set.without += other.without
	for _, sum := range other.sums {
		if own := set.byKey[sum.key()]; own != nil {
			own.merge(sum)
		} else {
			set.insert(sum)
		}
	}
}

// A sessionSum takes a session's turns in any order.
type sessionSum struct {
	Session
	turns    []briefTurn
	userFrom briefTurn // the turn that gave UserID
}

// newSessionSum keeps none of the key's memory.
func newSessionSum(k sessionKey) *sessionSum {
	return &sessionSum{Session: Session{Project: strings.Clone(k.project), ID: strings.Clone(k.id)}}
}

func (s *sessionSum) key() sessionKey { return sessionKey{s.Project, s.ID} }

// A briefTurn is what a session's state needs of a turn. Its times are in nanoseconds.
type briefTurn struct {
	start, lastActive int64
	id                mcpd.TraceID
	verdict           int8 // as in SessionClass
	wentBadly         bool
}

func (a briefTurn) compare(b briefTurn) int {
	return cmp.Or(cmp.Compare(a.start, b.start), bytes.Compare(a.id[:], b.id[:]))
}

// add keeps none of the turn's memory.
func (s *sessionSum) add(turn *Summary) {
	brief := briefTurn{codec.Nanos(turn.Start), codec.Nanos(turn.LastActive), turn.TraceID, int8(turn.Verdict()), turn.WentBadly()}
	s.merge(&sessionSum{
		Session: Session{
			UserID: turn.Correlation.UserID, Start: turn.Start, LastActive: turn.LastActive, Duration: turn.Duration,
			Turns: 1, FailedTurns: one(turn.Status == mcpd.StatusError), Totals: turn.Totals,
		},
		turns:    []briefTurn{brief},
		userFrom: brief,
	})
}

// merge adds other turns of the session, and keeps none of their memory.
func (s *sessionSum) merge(other *sessionSum) {
	if other.UserID != "" && (s.UserID == "" || other.userFrom.compare(s.userFrom) < 0) {
		s.userFrom = other.userFrom
		if s.UserID != other.UserID {
			s.UserID = strings.Clone(other.UserID)
		}
	}
	if s.Turns == 0 || other.Start.Before(s.Start) {
		s.Start = other.Start
	}
	if other.LastActive.After(s.LastActive) {
		s.LastActive = other.LastActive
	}
	s.turns = append(s.turns, other.turns...)
	s.Turns += other.Turns
	s.FailedTurns += other.FailedTurns
	s.Duration = addTime(s.Duration, other.Duration)
	s.Add(&other.Totals)
}

// finish sets the state and the turns to the answer, once all turns have been added.
func (s *sessionSum) finish(r *SessionRequest) SessionClass {
	slices.SortFunc(s.turns, briefTurn.compare)
	class := SessionClass{Idle: s.LastActive.Before(r.IdleBefore)}
	decidingTurn := 0 // the number of the first turn with the present verdict
	lastActive := s.turns[0].start
	for i, turn := range s.turns {
		if cameBack := time.Duration(turn.start-lastActive) > r.IdleAfter; cameBack {
			class.Verdict = 0
		}
		if turn.verdict != 0 && int(turn.verdict) != class.Verdict {
			class.Verdict = int(turn.verdict)
			decidingTurn = i + 1
		}
		class.WentBadly = turn.wentBadly
		lastActive = max(lastActive, turn.lastActive)
	}
	if class.Verdict > 0 {
		s.TurnsToAnswer = decidingTurn
	}
	s.State = class.State()
	return class
}
