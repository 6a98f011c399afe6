// Package demo is what the short examples share: a recorder, and a tree at the end.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store"
	"github.com/mcpd-go/mcpd/store/memory"
)

// Record calls fn with a recorder, and then prints every trace that it made.
func Record(out io.Writer, opts mcpd.Options, fn func(context.Context, *mcpd.Recorder) error) error {
	ctx := context.Background()
	st := memory.New(nil)
	defer st.Close()
	rec, err := mcpd.New(opts, st)
	if err != nil {
		return err
	}
	failure := errors.Join(fn(ctx, rec), rec.Close())

	for summary, err := range store.All(ctx, st, store.Query{}) {
		if err != nil {
			return errors.Join(failure, err)
		}
		trace, err := st.Trace(ctx, summary.TraceID)
		if err != nil {
			return errors.Join(failure, err)
		}
		fmt.Fprintf(out, "\n\n%s", trace)
	}
	return failure
}
