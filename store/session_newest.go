package store

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/mcpd-go/mcpd/store/internal/codec"
)

// newestSessions lists sessions by time without reading every trace. It goes back from
// the newest turn, and looks up each session that it meets. A session starts no later
// than any of its turns, so the walk can end once it has passed the start of the last
// session on a full page.
//
// It returns [errors.ErrUnsupported] when a scan would be faster.
func newestSessions(ctx context.Context, st Store, r SessionRequest) ([]Session, error) {
	// The stores that keep chunks also have an index of sessions. Another may not.
	if _, indexed := st.(partitioner); !indexed || r.Sort != SortTime {
		return nil, errors.ErrUnsupported
	}
	q := r.Query
	if r.After != nil && reflect.ValueOf(q).IsZero() {
		q.Until = codec.FromNanos(r.After.Key).Add(1) // every first turn matches
	}
	q.Limit = 2 * r.Limit

	// A lookup costs about as much as walking past this many turns.
	const lookupCost = 8
	budget := 20_000 + 100*r.Limit
	page := []Session{}
	seen := map[sessionKey]bool{}
	for turn, err := range All(ctx, st, q) {
		if err != nil {
			return nil, err
		}
		if len(page) == r.Limit && turn.Start.Before(page[len(page)-1].Start) {
			break
		}
		budget--
		if budget < 0 {
			return nil, errors.ErrUnsupported
		}
		k := sessionOf(&turn)
		if k.id == "" || !turn.IsRun() || seen[k] {
			continue
		}
		seen[k] = true
		budget -= lookupCost

		sum, err := sumSession(ctx, st, k)
		if err != nil {
			return nil, err
		}
		if sum.Turns == 0 || !r.wants(sum) {
			continue
		}
		place, _ := slices.BinarySearchFunc(page, sum.position(SortTime), func(s Session, at SessionPosition) int {
			return at.compare(s.position(SortTime))
		})
		page = slices.Insert(page, place, sum.Session)
		page = page[:min(len(page), r.Limit)]
	}
	return page, nil
}

// wants finishes a session, and reports whether it is of the request's classes and
// after its cursor.
func (r *SessionRequest) wants(s *sessionSum) bool {
	class := s.finish(r)
	return slices.Contains(r.Classes, class) && (r.After == nil || s.position(r.Sort).compare(*r.After) < 0)
}
