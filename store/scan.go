package store

import (
	"context"
	"errors"
)

// unpaged returns the part of q that selects traces.
func unpaged(q Query) Query {
	q.Sort, q.Limit, q.Cursor = "", 0, ""
	return q
}

// scanSummaries calls fn for each trace that matches q, on the terms of [Scanner].
func scanSummaries(ctx context.Context, st Store, q Query, fn func(*Summary)) error {
	if scanner, ok := st.(Scanner); ok {
		return scanner.ScanSummaries(ctx, unpaged(q), untilDone(ctx, fn))
	}
	for s, err := range All(ctx, st, unpaged(q)) {
		if err != nil {
			return err
		}
		fn(&s)
	}
	return nil
}

// scanProjections is scanSummaries with the facts.
func scanProjections(ctx context.Context, st Store, q Query, fn func(*Projection)) error {
	if scanner, ok := st.(Scanner); ok {
		return scanner.Scan(ctx, unpaged(q), untilDone(ctx, fn))
	}
	return eachOutline(ctx, st, unpaged(q), func(*Summary) bool { return true }, func(t *Trace) bool {
		p := Project(t.Summary.TraceID, t.Records())
		p.State = t.Summary.State
		fn(&p)
		return true
	})
}

// untilDone makes fn end its scan soon after the context ends.
func untilDone[T any](ctx context.Context, fn func(T)) func(T) error {
	n := 0
	return func(v T) error {
		fn(v)
		if n++; n%1024 == 0 {
			return ctx.Err()
		}
		return nil
	}
}

// eachOutline reads the traces that match q and are wanted, until fn returns
// false. It passes over one that is deleted meanwhile.
func eachOutline(ctx context.Context, st Store, q Query, wanted func(*Summary) bool, fn func(*Trace) bool) error {
	for s, err := range All(ctx, st, q) {
		if err != nil {
			return err
		}
		if !wanted(&s) {
			continue
		}
		switch t, err := Outline(ctx, st, s.TraceID); {
		case errors.Is(err, ErrNotFound):
		case err != nil:
			return err
		case !fn(t):
			return nil
		}
	}
	return nil
}
