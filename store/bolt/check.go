package bolt

import (
	"context"
	"errors"
	"fmt"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store/internal/codec"
)

// maxFaults is as many as are worth reading.
const maxFaults = 100

// Check reads the whole file and returns nil if it is sound: every checksum,
// every record, the indexes and bbolt's own pages. Otherwise the error wraps
// [ErrCorrupt] and lists the faults, one to a line. Others wait while it runs.
func (s *Store) Check(ctx context.Context) error {
	var c checker
	err := s.view(ctx, func(tx *readTx) error {
		s.writing.Lock() // bbolt's check is not safe beside a writer
		defer s.writing.Unlock()
		c = checker{readTx: tx, ctx: ctx}
		return c.run()
	})
	if len(c.faults) > maxFaults {
		c.faults = append(c.faults[:maxFaults], fmt.Errorf("and %d more faults", len(c.faults)-maxFaults))
	}
	return s.wrap("check", errors.Join(append(c.faults, err)...))
}

type checker struct {
	*readTx
	ctx     context.Context
	faults  []error
	entries [bucketCount]int
	indexed int // the index entries that the traces call for
}

func (c *checker) fault(err error) { c.faults = append(c.faults, err) }

func (c *checker) run() error {
	for id := range bucketCount {
		err := c.bucket(id).descend(nil, c.fault, func(key []byte, _ string) (bool, error) {
			c.entries[id]++
			if id == liveBucket || id == idsBucket {
				if err := c.trace(mcpd.TraceID(key)); err != nil {
					return false, fmt.Errorf("trace %x: %w", key, err)
				}
			}
			return true, c.ctx.Err()
		})
		if err != nil {
			return err
		}
	}
	if len(c.faults) > 0 {
		return nil // the counts would only say it again
	}
	state, err := readState(c.bucket(metaBucket))
	if err != nil {
		return err
	}
	for id, want := range map[bucketID]int{
		liveBucket: state.live, summariesBucket: c.entries[idsBucket], detailsBucket: c.entries[idsBucket], indexBucket: c.indexed,
	} {
		if c.entries[id] != want {
			c.fault(damaged("%s has %d entries, not %d", bucketNames[id], c.entries[id], want))
		}
	}
	for err := range c.tx.Check() {
		c.fault(damaged("%v", err))
	}
	return nil
}

func (c *checker) trace(id mcpd.TraceID) error {
	e, err := c.find(id)
	if err != nil {
		return err
	}
	if e == nil {
		return damaged("it is listed but cannot be found")
	}
	if _, err := c.records(e, codec.Whole); err != nil || e.live {
		return err
	}
	keys, err := e.indexKeys()
	c.indexed += len(keys)
	for _, key := range keys {
		if err == nil {
			_, err = c.bucket(indexBucket).need(indexKey(key, e.Position))
		}
	}
	return err
}
