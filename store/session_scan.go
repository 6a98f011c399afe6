package store

import (
	"bytes"
	"cmp"
	"context"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/mcpd-go/mcpd"
)

// sessionScan is the [SessionAggregator] of a store that is not one.
type sessionScan struct{ Store }

func sessionSource(st Store) SessionAggregator {
	if a, ok := st.(SessionAggregator); ok {
		return a
	}
	return sessionScan{st}
}

func (st sessionScan) ListSessions(ctx context.Context, r SessionRequest) ([]Session, error) {
	all, _, err := st.gather(ctx, r.Query)
	if err != nil {
		return nil, err
	}
	type entry struct {
		SessionPosition
		session *Session
	}
	var entries []entry
	for _, s := range all {
		class := s.finish(r.IdleBefore)
		if at := s.position(r.Sort); slices.Contains(r.Classes, class) && (r.After == nil || at.compare(*r.After) < 0) {
			entries = append(entries, entry{at, &s.Session})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return b.compare(a.SessionPosition) })
	page := make([]Session, min(len(entries), r.Limit))
	for i := range page {
		page[i] = *entries[i].session
	}
	return page, nil
}

func (st sessionScan) CountSessions(ctx context.Context, r SessionRequest) ([]SessionCount, int, error) {
	all, without, err := st.gather(ctx, r.Query)
	counts := make([]SessionCount, len(all))
	for i, s := range all {
		class := s.finish(r.IdleBefore)
		counts[i] = SessionCount{class, 1, s.Turns, s.TurnsToAnswer}
	}
	return counts, without, err
}

// fewSessions is how many are looked up one by one rather than by a second scan.
const fewSessions = 256

// gather sums up each session that has a turn that matches q.
func (st sessionScan) gather(ctx context.Context, q Query) (all []*sessionSum, without int, err error) {
	type key struct{ project, id string }
	byKey := map[key]*sessionSum{}
	everything := reflect.ValueOf(q).IsZero() // then one scan sees every turn
	err = scanSummaries(ctx, st.Store, q, func(s *Summary) {
		k := key{s.Correlation.Project, s.Correlation.Session()}
		if !s.isTurn() || k.id == "" {
			without += one(s.isTurn())
			return
		}
		sum := byKey[k]
		if sum == nil {
			k = key{strings.Clone(k.project), strings.Clone(k.id)}
			sum = &sessionSum{Session: Session{Project: k.project, ID: k.id}}
			byKey[k], all = sum, append(all, sum)
		}
		if everything {
			sum.add(s)
		}
	})
	if err != nil || everything {
		return all, without, err
	}
	// addTurns counts the turns of one session, or of all for nil.
	addTurns := func(only *sessionSum, q Query) error {
		return scanSummaries(ctx, st.Store, q, func(s *Summary) {
			if sum := byKey[key{s.Correlation.Project, s.Correlation.Session()}]; sum != nil && s.isTurn() && (only == nil || sum == only) {
				sum.add(s)
			}
		})
	}
	if len(all) > fewSessions {
		err = addTurns(nil, Query{})
	} else {
		for i := 0; i < len(all) && err == nil; i++ {
			err = addTurns(all[i], Query{SessionID: all[i].ID})
		}
	}
	// One may have been deleted between the scans.
	return slices.DeleteFunc(all, func(s *sessionSum) bool { return s.Turns == 0 }), without, err
}

func (s *Summary) isTurn() bool { return s.SpanCount > 0 && s.Kind != mcpd.KindScorerRun }

// A sessionSum takes a session's turns in any order.
type sessionSum struct {
	Session
	turns    []turnMark
	userFrom turnMark
}

type turnMark struct {
	start   int64
	id      mcpd.TraceID
	verdict int // as in SessionClass
}

func (a turnMark) compare(b turnMark) int {
	return cmp.Or(cmp.Compare(a.start, b.start), bytes.Compare(a.id[:], b.id[:]))
}

// add keeps none of the turn's memory.
func (s *sessionSum) add(turn *Summary) {
	mark := turnMark{turn.Start.UnixNano(), turn.TraceID, turn.Verdict()}
	if user := turn.Correlation.UserID; user != "" && (s.UserID == "" || mark.compare(s.userFrom) < 0) {
		if s.userFrom = mark; s.UserID != user {
			s.UserID = strings.Clone(user)
		}
	}
	if s.Turns == 0 || turn.Start.Before(s.Start) {
		s.Start = turn.Start
	}
	if turn.LastActive.After(s.LastActive) {
		s.LastActive = turn.LastActive
	}
	s.turns, s.Turns = append(s.turns, mark), s.Turns+1
	s.FailedTurns += one(turn.Status == mcpd.StatusError)
	s.Duration = addTime(s.Duration, turn.Duration)
	s.Add(&turn.Totals)
}

func (s *sessionSum) finish(idleBefore time.Time) SessionClass {
	class := SessionClass{Idle: s.LastActive.Before(idleBefore)}
	slices.SortFunc(s.turns, turnMark.compare)
	for i, turn := range s.turns {
		if turn.verdict != 0 && turn.verdict != class.Verdict {
			class.Verdict, s.TurnsToAnswer = turn.verdict, (i+1)*one(turn.verdict > 0)
		}
	}
	s.State = class.State()
	return class
}
