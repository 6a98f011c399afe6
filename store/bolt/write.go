package bolt

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store"
	"github.com/mcpd-go/mcpd/store/backend"
	"github.com/mcpd-go/mcpd/store/internal/codec"
)

const (
	// A trace with more records than hugeTrace is projected only now and then, and the
	// writer does not keep its records in memory.
	hugeTrace = 512
	// maxLive bounds the live bucket, and so the work that every query has.
	maxLive = 1024
	// A live trace is settled once it has not been written for idleTime.
	idleTime = time.Minute
)

// Write implements [mcpd.Sink]. If the file has been deleted or moved, Write makes a
// new one at its path, and tells the recorder's OnError.
func (s *Store) Write(ctx context.Context, b mcpd.Batch) error {
	var sequels []*backend.Deletion
	err := s.update(ctx, func(tx *writeTx) error {
		defer tx.grouper.Reset()
		err := tx.write(ctx, tx.grouper.Groups(&b))
		sequels = tx.sequels
		return err
	})
	if err == nil {
		err = s.carryOutSequels(ctx, sequels)
	}
	if s.file.vanished.Load() && mcpd.ReportProblem(ctx, s.wrap("write", errVanished)) {
		s.file.vanished.Store(false)
	}
	if isDamage(err) {
		// Trying again cannot help, but the traces that avoid the damage can be kept.
		err = fmt.Errorf("%w (%w for this file)", err, mcpd.ErrInvalid)
	}
	return s.wrap("write", err)
}

func (tx *writeTx) write(ctx context.Context, groups []backend.Group) error {
	lastTombstone, err := tx.bucket(tombstonesBucket).last()
	if err != nil {
		return err
	}
	for i := range groups {
		g := &groups[i]
		if lastTombstone != nil {
			if err := tx.dropErased(ctx, g); err != nil {
				return err
			}
		}
		if err := tx.add(g); err != nil {
			return err
		}
	}
	if !tx.changed {
		return nil // so that a file gets no commit for records that it has already
	}
	return tx.housekeep()
}

// housekeep settles idle traces and drops old tombstones, when their times have come.
func (tx *writeTx) housekeep() error {
	if tx.now.Sub(tx.lastSettling).Abs() >= idleTime/4 {
		tx.lastSettling = tx.now
		if err := tx.settleIdle(idleTime); err != nil {
			return err
		}
	}
	if tx.now.Sub(tx.lastExpiry).Abs() >= time.Hour {
		tx.lastExpiry = tx.now
		return tx.expireTombstones()
	}
	return nil
}

// add appends the records of g that are new, and puts the trace's next entry.
func (tx *writeTx) add(g *backend.Group) error {
	if g.Len() == 0 {
		return nil
	}
	old, err := tx.find(g.ID)
	if err != nil {
		return err
	}
	e := entry{Position: backend.Position{TraceID: g.ID}}
	if old != nil {
		e = *old // the old sets, which this shares and changes, are not needed again
	}
	huge := e.records.len()+g.Len() > hugeTrace
	if old != nil && (huge || hasTooManyTexts(old)) {
		if err := tx.dropResent(g, old); err != nil {
			return err
		}
	}

	cached := tx.recordCache.take(g.ID, e.records.len())
	defer func() { tx.recordCache.release(g.ID, cached, e.live) }()
	if !huge && cached.n == 0 {
		if err := tx.eachItem(e.records, cached.add); err != nil {
			return err
		}
	}
	tx.learnTexts(g, old)
	if !tx.appendRecords(g, &e, cached, huge) {
		return nil
	}
	if huge {
		tx.indexAppended(g, &e)
	}

	// Until a root has ended the trace will change again, so its projection is left
	// to whoever reads it first. A huge one is projected only if a root has just ended
	// and it has grown by a quarter, so that writing it stays linear.
	rootEnds := hasEndedRoot(g.Spans)
	e.rooted = e.rooted || rootEnds || codec.IsBundle(g.ID)
	mayBeLive := e.live || old == nil && tx.state.live < maxLive
	grown := 4*e.records.len() >= 5*e.projected
	hugeIsDue := rootEnds && grown
	if mayBeLive && !e.rooted || huge && !hugeIsDue {
		e.live = true
		return tx.putEntry(old, &e)
	}
	p, err := tx.project(&e, cached)
	if err != nil {
		return err
	}
	e.live = mayBeLive && p.OpenSpans > 0
	if e.live {
		return tx.putEntry(old, &e)
	}
	return tx.putProjected(old, &e, &p)
}

func hasEndedRoot(spans []mcpd.SpanRecord) bool {
	for i := range spans {
		if spans[i].ParentSpanID.IsZero() && !spans[i].Open() {
			return true
		}
	}
	return false
}

// appendRecords adds g to the blocks and to e. Unless the trace is huge, it leaves out
// the records that cached has, and adds the others to that. It reports whether any
// record was new.
func (tx *writeTx) appendRecords(g *backend.Group, e *entry, cached *cachedRecords, huge bool) (added bool) {
	tx.closeFullTails()
	tx.encoder.Share = func(text string, searchable bool) uint64 {
		address := tx.share(text)
		if searchable {
			e.texts.add(address)
		} else {
			e.extras.add(address)
		}
		return address
	}
	tx.encoder.Each(&g.Batch, func(encoded []byte) {
		record := codec.View(encoded)
		if !huge {
			if cached.has(record) {
				return
			}
			_ = cached.add(record)
		}
		e.records.add(tx.addItem(recordBlock, record))
		added = true
	})
	tx.encoder.Share = nil
	for _, set := range e.sets() {
		set.normalize()
	}
	return added
}

// project derives e's projection, from cached if that has all its records. The
// projection is valid until cached is released.
func (tx *writeTx) project(e *entry, cached *cachedRecords) (p store.Projection, err error) {
	count := e.records.len()
	rows := mcpd.Batch{Spans: slices.Grow(tx.rows[:0], count)}
	dec := codec.Decoder{TraceID: e.TraceID, Depth: codec.Rows, Shared: tx.item}
	decode := func(record string) error { return asDamage(dec.Record(record, &rows)) }
	if cached.n == count {
		err = cached.each(decode)
	} else {
		tx.saveTail(recordBlock) // which may have the latest of them
		tx.awaitBlocks()
		err = tx.eachItem(e.records, decode)
	}
	if err != nil {
		return p, err
	}
	if cap(rows.Spans) <= 2*hugeTrace {
		tx.rows = rows.Spans
	}
	e.projected = count
	return store.Project(e.TraceID, rows), nil
}
