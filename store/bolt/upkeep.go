package bolt

import (
	"context"
	"sync"
	"time"
)

// upkeep is the goroutine that does what a commit finds left to do: deriving traces
// again after the rules have changed, purging after a deletion that nobody is finishing,
// and making chunks of columns. Only a commit starts it, so a store that only reads changes nothing.
// Its progress is in the file, and any writer can go on with it.
type upkeep struct {
	mu        sync.Mutex
	cancel    context.CancelFunc // set while it runs
	notBefore time.Time          // after a failure
	stopped   bool
	running   sync.WaitGroup
}

// upkeepRetry is how long upkeep rests after a failure.
const upkeepRetry = time.Minute

// startUpkeep starts the goroutine, if the state that a commit has left calls for it.
func (s *Store) startUpkeep(st *state, now time.Time) {
	if !st.remakeDue(s.rules) && !st.purgeDue(now) && !s.chunkWork.due() {
		return
	}
	u := &s.upkeep
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.stopped || u.cancel != nil || time.Now().Before(u.notBefore) {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	u.cancel = cancel
	u.running.Go(func() {
		// An error needs no report here. Reads are right without this work, and whatever
		// stops it also stops the next Write, Delete or Check.
		err := s.keepUp(ctx)
		u.mu.Lock()
		defer u.mu.Unlock()
		cancel()
		u.cancel = nil
		if err != nil {
			u.notBefore = time.Now().Add(upkeepRetry)
		}
	})
}

// keepUp works until nothing is due.
func (s *Store) keepUp(ctx context.Context) error {
	for {
		st, err := s.readState(ctx)
		switch {
		case err != nil || st.format < formatVersion: // as when a backup has been restored
			return err
		case st.purgeDue(s.opts.Now()):
			err = s.purge(ctx)
		case st.remakeDue(s.rules):
			err = s.remake(ctx)
		case s.chunkWork.due():
			err = s.sweepAndRest(ctx)
		default:
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// stop ends the goroutine for good, and waits for it.
func (u *upkeep) stop() {
	u.mu.Lock()
	u.stopped = true
	if u.cancel != nil {
		u.cancel()
	}
	u.mu.Unlock()
	u.running.Wait()
}

// finishUpkeep does all that is left to do, now, and mends stale derived data. It
// leaves a file of an earlier format alone.
func (s *Store) finishUpkeep(ctx context.Context) error {
	st, err := s.readState(ctx)
	if err != nil || st.format < formatVersion {
		return err
	}
	if err := s.remake(ctx); err != nil {
		return err
	}
	if err := s.mendStale(ctx); err != nil {
		return err
	}
	if err := s.dropStaleChunks(ctx); err != nil {
		return err
	}
	if err := s.purge(ctx); err != nil {
		return err
	}
	return s.buildChunks(ctx, whileWriting)
}

// holdTime is how long one transaction of long work should keep other writers
// waiting, its commit included.
const holdTime = 40 * time.Millisecond

// A budget bounds the work of one transaction.
type budget struct {
	began        time.Time
	limit, spent int
}

// spend reports whether there is room for one more piece of work, and counts it.
func (b *budget) spend() bool {
	if b.spent >= b.limit || b.spent > 0 && time.Since(b.began) > holdTime {
		return false
	}
	b.spent++
	return true
}

// The bounds of a budget's limit. The least keeps the work going on a disk where
// even an empty commit takes longer than holdTime.
const minBudget, maxBudget = 32, 20_000

// nextLimit returns the limit for the next transaction, once this one is committed.
// The commit is often most of the time, and only the last one tells how long it takes.
func (b *budget) nextLimit() int {
	took := max(time.Since(b.began), time.Microsecond)
	fitting := int(int64(b.spent) * int64(holdTime) / int64(took))
	return max(minBudget, min(fitting, 2*b.limit, maxBudget))
}

// inSteps runs step in one short write transaction after another, until it is done.
func (s *Store) inSteps(ctx context.Context, step func(*writeTx, *budget) (done bool, err error)) error {
	for limit := 2 * minBudget; ; {
		b := budget{limit: limit}
		done := false
		err := s.update(ctx, func(tx *writeTx) (err error) {
			b.began = time.Now()
			done, err = step(tx, &b)
			return err
		})
		if err != nil || done {
			return err
		}
		limit = b.nextLimit()
		if err := s.file.pause(ctx); err != nil {
			return err
		}
	}
}
