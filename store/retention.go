package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"time"

	"github.com/mcpd-go/mcpd/store/internal/codec"
)

// Retention says how much a store may keep. The zero value keeps everything.
// Only whole traces go, those that were last active longest ago first.
type Retention struct {
	// MaxAge is how long a trace is kept after it was last active.
	MaxAge time.Duration
	// MaxBytes bounds what [Sizer.Size] reports. A running trace is never deleted
	// to make room, and neither is one that was active after it.
	MaxBytes int64
	// Now is the clock. The default is [time.Now].
	Now func() time.Time

	// Every is how often [Retain] prunes. The default is ten minutes.
	Every time.Duration
	// OnPrune is told how each pruning by [Retain] went. The default logs errors
	// to [slog.Default].
	OnPrune func(Deleted, error)
}

func (r *Retention) validate(st Store) error {
	if r.MaxAge < 0 || r.MaxBytes < 0 || r.Every < 0 {
		return invalid("retention: MaxAge, MaxBytes and Every cannot be negative")
	}
	if _, ok := st.(Sizer); r.MaxBytes > 0 && !ok {
		return fmt.Errorf("store: retention by size: %T does not know its size: %w", st, errors.ErrUnsupported)
	}
	return nil
}

// Prune deletes what r does not keep. It counts what went, also with an error.
func Prune(ctx context.Context, st Store, r Retention) (deleted Deleted, err error) {
	if err := r.validate(st); err != nil {
		return deleted, err
	}
	if r.Now == nil {
		r.Now = time.Now
	}
	if r.MaxAge > 0 {
		deleted, err = st.Delete(ctx, Selector{Before: r.Now().Add(-r.MaxAge)})
	}
	if r.MaxBytes > 0 && err == nil {
		err = shrink(ctx, st, r.MaxBytes, &deleted)
	}
	return deleted, err
}

// Retain prunes at once and then at intervals, until ctx ends. A pruning that
// fails is tried again the next time. Retain returns an error only for a
// retention that is not valid or a store that is closed.
func Retain(ctx context.Context, st Store, r Retention) error {
	if err := r.validate(st); err != nil {
		return err
	}
	ticks := time.NewTicker(cmp.Or(r.Every, 10*time.Minute))
	defer ticks.Stop()
	for {
		switch deleted, err := Prune(ctx, st, r); {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, ErrClosed):
			return err
		case r.OnPrune != nil:
			r.OnPrune(deleted, err)
		case err != nil:
			slog.ErrorContext(ctx, "mcpd: pruning failed", "error", err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticks.C:
		}
	}
}

// shrink deletes the oldest traces until the store fits. What one trace frees is
// not known beforehand, so it starts with a few and measures as it goes.
func shrink(ctx context.Context, st Store, limit int64, deleted *Deleted) error {
	sizer := st.(Sizer)
	size, err := sizer.Size(ctx)
	if err != nil || size <= limit {
		return err
	}
	times, err := deletable(ctx, st)
	if err != nil {
		return err
	}
	least, patience := 1+len(times)/1000, 4+len(times)/10
	for step, inVain := least, 0; size > limit && len(times) > 0; {
		if inVain >= patience {
			return fmt.Errorf("store: deleting %d traces freed no room, so the rest were kept: it holds %d bytes and may hold %d", inVain, size, limit)
		}
		step = min(step, len(times), patience)
		d, err := st.Delete(ctx, Selector{Before: codec.FromNanos(times[step-1] + 1)})
		if deleted.Add(d); err != nil {
			return err
		}
		gone, _ := slices.BinarySearch(times, times[step-1]+1)
		before := size
		if size, err = sizer.Size(ctx); err != nil {
			return err
		}
		if times, step, inVain = times[gone:], 2*step, inVain+gone; size < before {
			needed := float64(gone) * float64(size-limit) / float64(before-size)
			step, inVain = max(least, int(min(float64(step), needed))), 0
		}
	}
	return nil
}

// deletable returns, in order, when each trace was last active, up to the first
// that is still running.
func deletable(ctx context.Context, st Store) ([]int64, error) {
	var times []int64
	running := int64(math.MaxInt64)
	err := scanSummaries(ctx, st, Query{Spanless: true}, func(s *Summary) {
		at := codec.Nanos(s.LastActive)
		if times = append(times, at); s.State == StateRunning {
			running = min(running, at)
		}
	})
	slices.Sort(times)
	n, _ := slices.BinarySearch(times, running)
	return times[:n], err
}
