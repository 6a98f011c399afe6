package store

import (
	"context"
	"errors"
	"reflect"
	"slices"
)

// sessionScan is the [SessionAggregator] of a store that is not one.
type sessionScan struct{ Store }

func (st sessionScan) ListSessions(ctx context.Context, r SessionRequest) ([]Session, error) {
	if page, err := newestSessions(ctx, st.Store, r); !errors.Is(err, errors.ErrUnsupported) {
		return page, err
	}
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
		if r.wants(s) {
			entries = append(entries, entry{s.position(r.Sort), &s.Session})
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
		class := s.finish(&r)
		counts[i] = SessionCount{class, 1, s.Turns, s.TurnsToAnswer}
	}
	return counts, without, err
}

// fewSessions is how many are looked up one by one rather than by a second scan.
const fewSessions = 256

// gather sums up each session that has a turn that matches q, and counts the runs that
// match and have no session.
func (st sessionScan) gather(ctx context.Context, q Query) (all []*sessionSum, without int, err error) {
	matched, err := sumSessions(ctx, st.Store, q, func(sessionKey) bool { return true })
	if err != nil {
		return nil, 0, err
	}
	switch {
	case reflect.ValueOf(q).IsZero(): // with no filter, that has seen all their turns
		all = matched.sums
	case len(matched.sums) > fewSessions:
		whole, err := sumSessions(ctx, st.Store, Query{}, func(k sessionKey) bool { return matched.byKey[k] != nil })
		if err != nil {
			return nil, 0, err
		}
		all = whole.sums
	default:
		for _, s := range matched.sums {
			whole, err := sumSession(ctx, st.Store, s.key())
			if err != nil {
				return nil, 0, err
			}
			if whole.Turns > 0 { // it may have been deleted meanwhile
				all = append(all, whole)
			}
		}
	}
	return all, matched.without, nil
}
