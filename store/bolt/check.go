package bolt

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store/backend"
	"github.com/mcpd-go/mcpd/store/internal/codec"
)

// maxFaults is as many as are worth reading.
const maxFaults = 100

// Check reads the whole file and returns nil if it is sound: every checksum,
// every record, the indexes and bbolt's own pages. Otherwise the error wraps
// [ErrCorrupt] and lists the faults, one to a line. Other processes wait while it
// goes through the pages, but not while it decodes the records.
//
// Check also derives each summary, search filter and column again. If a stored one
// differs, it returns an error that does not wrap ErrCorrupt, and [Store.Compact] mends it.
// What an earlier release has derived is no fault, since reads do not use it.
func (s *Store) Check(ctx context.Context) error {
	c := checker{store: s}
	err := c.run(ctx)
	if c.untold > 0 {
		c.faults = append(c.faults, fmt.Errorf("and %d more faults", c.untold))
	}
	return s.wrap("check", errors.Join(append(c.faults, err)...))
}

type checker struct {
	store  *Store
	faults []error
	untold int // past maxFaults
}

// note adds a fault, and returns nil so that a walk goes on.
func (c *checker) note(fault error) error {
	if len(c.faults) < maxFaults {
		c.faults = append(c.faults, fault)
	} else {
		c.untold++
	}
	return nil
}

// run stops after the first part that finds a fault, since the later ones would only
// say it again.
func (c *checker) run(ctx context.Context) error {
	for _, part := range []func(context.Context) error{c.checkPages, c.checkTraces, c.checkFilters, c.checkChunks} {
		if err := part(ctx); err != nil || len(c.faults) > 0 {
			return err
		}
	}
	return nil
}

// checkPages checks the pages, the checksums, and that the buckets agree, in one commit.
func (c *checker) checkPages(ctx context.Context) error {
	s := c.store
	return s.file.use(ctx, reading, func(db *database) error {
		s.writing.Lock() // the meta pages are not safe to inspect beside a writer
		unlock := sync.OnceFunc(s.writing.Unlock)
		defer unlock()
		tx := &readTx{store: s}
		return db.read(&tx.pages, func() error {
			report := tx.pages.Inspect()
			if report.Meta == nil {
				report.Meta = tx.pages.InspectSpare()
			}
			unlock()
			for _, fault := range report.Faults() {
				_ = c.note(asDamage(fault))
			}
			return c.checkBuckets(ctx, tx)
		})
	})
}

func (c *checker) checkBuckets(ctx context.Context, tx *readTx) error {
	var entries, want [bucketCount]int
	walk := tx.pages.Walk()
	for id := range bucketCount {
		soundSoFar := len(c.faults) == 0
		err := tx.bucket(id).walk(ctx, walk, c.note, func(key, _ []byte) error {
			entries[id]++
			if id != detailsBucket || !soundSoFar {
				return nil
			}
			at := keyPosition(key)
			indexed, err := tx.checkLookups(at)
			want[indexBucket] += indexed
			if err != nil {
				return c.note(fmt.Errorf("trace %s: %w", at.TraceID, err))
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if len(c.faults) > 0 {
		return nil
	}

	st, err := readState(tx.bucket(metaBucket))
	if err != nil {
		return err
	}
	want[liveBucket] = st.live
	want[summariesBucket] = entries[detailsBucket]
	want[idsBucket] = entries[detailsBucket]
	for _, id := range [...]bucketID{liveBucket, summariesBucket, idsBucket, indexBucket} {
		if entries[id] != want[id] {
			_ = c.note(damaged("%s has %d entries, not %d", id, entries[id], want[id]))
		}
	}
	return asDamage(walk.Account())
}

// checkLookups finds a settled trace by its id and in the index, and returns how many
// entries it has there.
func (tx *readTx) checkLookups(at backend.Position) (int, error) {
	e, err := tx.findSettled(at)
	if err != nil {
		return 0, err
	}
	start, err := tx.bucket(idsBucket).need(at.TraceID[:])
	if err != nil {
		return 0, err
	}
	if idPosition(at.TraceID[:], start) != at {
		return 0, damaged("its id leads to another start")
	}
	keys, err := e.indexKeys()
	if err != nil {
		return 0, err
	}
	for _, key := range keys {
		if _, err := tx.bucket(indexBucket).need(indexKey(key, at)); err != nil {
			return 0, err
		}
	}
	return len(keys), nil
}

// checkTraces decodes and derives every trace. In order of time, each mostly finds its
// blocks decompressed for the last.
func (c *checker) checkTraces(ctx context.Context) error {
	idOf := func(key []byte) mcpd.TraceID { return mcpd.TraceID(key[len(key)-len(mcpd.TraceID{}):]) }
	check := func(tx *readTx, key []byte, _ string) error { return tx.checkTrace(idOf(key)) }
	note := func(key []byte, fault error) error {
		if fault == nil {
			return nil
		}
		return c.note(fmt.Errorf("trace %s: %w", idOf(key), fault))
	}
	for _, bucket := range [...]bucketID{liveBucket, summariesBucket} {
		if err := c.store.eachInParallel(ctx, bucket, check, note); err != nil {
			return err
		}
	}
	return nil
}

var errStale = errors.New("what is stored as derived is not what the records give (mcpd compact derives it again)")

func (tx *readTx) checkTrace(id mcpd.TraceID) error {
	e, err := tx.find(id)
	if err != nil {
		return err
	}
	if e == nil {
		return damaged("it is listed, but cannot be found")
	}
	records, err := tx.records(e, codec.WholeShared)
	if err == nil && tx.isStale(e, records) {
		return errStale
	}
	return err
}

func (c *checker) checkFilters(ctx context.Context) error {
	stale, err := c.store.staleFilters(ctx)
	for _, number := range stale {
		_ = c.note(fmt.Errorf("the filter of block %d: %w", number, errStale))
	}
	return err
}

func (c *checker) checkChunks(ctx context.Context) error {
	stale, err := c.store.staleChunks(ctx)
	for i := range stale {
		_ = c.note(fmt.Errorf("the columns of the traces from %s on: %w", codec.FromNanos(stale[i].From), errStale))
	}
	return err
}
