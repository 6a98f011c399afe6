package viewer

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
)

// queries runs the queries of one page side by side. The first to fail cancels the others.
type queries struct {
	ctx   context.Context
	group *errgroup.Group
}

func newQueries(ctx context.Context) queries {
	group, ctx := errgroup.WithContext(ctx)
	return queries{ctx, group}
}

func (q queries) start(query func(context.Context) error) {
	q.group.Go(func() (err error) {
		// net/http keeps a store's panic from the host, but not on this goroutine.
		defer func() {
			if p := recover(); p != nil {
				err = fmt.Errorf("the store panicked: %v", p)
			}
		}()
		return query(q.ctx)
	})
}

// wait returns the first error.
func (q queries) wait() error { return q.group.Wait() }
