package bolt

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/mcpd-go/mcpd/store"
	"github.com/mcpd-go/mcpd/store/internal/backend"
	"github.com/mcpd-go/mcpd/store/internal/codec"
)

// file replaces a trace's old entry, which may be nil, by e, which may be too. If e
// is settled, p is its projection.
func (tx *writeTx) file(old, e *entry, p *store.Projection) error {
	tx.changed = true
	var errs []error
	check := func(err error) {
		if err != nil {
			errs = append(errs, err)
		}
	}
	var oldKeys, keys []uint64
	wasSettled, settled := old != nil && !old.live, e != nil && !e.live
	if wasSettled {
		var err error
		oldKeys, err = old.indexKeys()
		check(err)
	}
	if settled {
		e.setProjection(p, &tx.projection)
		keys = backend.IndexKeys(&p.Summary)
	}
	inPlace := wasSettled && settled && old.Position == e.Position
	w, index := &tx.values, tx.bucket(indexBucket)

	switch w.Buf = w.Buf[:0]; {
	case settled:
		key := positionKey(e.Position)
		tx.chooseFill(key)
		e.writeDetails(w)
		check(tx.bucket(detailsBucket).put(key, w.Buf))
		check(tx.bucket(summariesBucket).put(key, unview(e.summary)))
		if !inPlace {
			check(tx.bucket(idsBucket).put(e.TraceID[:], binary.LittleEndian.AppendUint64(w.Buf[:0], uint64(e.Key))))
		}
		for _, id := range keys {
			if _, had := slices.BinarySearch(oldKeys, id); !had || !inPlace {
				check(index.put(indexKey(id, e.Position), nil))
			}
		}
	case e != nil:
		e.touched = codec.Nanos(tx.now)
		e.writeLive(w)
		check(tx.bucket(liveBucket).put(e.TraceID[:], w.Buf))
		if old == nil || wasSettled {
			tx.state.live++
		}
	}

	switch {
	case wasSettled:
		if key := positionKey(old.Position); !inPlace {
			check(tx.bucket(detailsBucket).raw.Delete(key))
			check(tx.bucket(summariesBucket).raw.Delete(key))
		}
		if !settled {
			check(tx.bucket(idsBucket).raw.Delete(old.TraceID[:]))
		}
		for _, id := range oldKeys {
			if _, has := slices.BinarySearch(keys, id); !has || !inPlace {
				check(index.raw.Delete(indexKey(id, old.Position)))
			}
		}
	case old != nil && (e == nil || settled):
		check(tx.bucket(liveBucket).raw.Delete(old.TraceID[:]))
		tx.state.live--
	}
	return errors.Join(errs...)
}

// chooseFill leaves room in the pages of summaries and details if traces settle out
// of order. Full pages, which suit appends, would then split into nearly empty ones.
func (tx *writeTx) chooseFill(key []byte) {
	summaries, details := tx.bucket(summariesBucket).raw, tx.bucket(detailsBucket).raw
	if tx.newest == nil {
		last, _ := summaries.Cursor().Last()
		tx.newest = append([]byte{}, last...)
	}
	if bytes.Compare(key, tx.newest) < 0 {
		summaries.FillPercent, details.FillPercent = 0.6, 0.6
	}
}

// settleIdle settles the live traces that have not been written for a while.
func (tx *writeTx) settleIdle(idle time.Duration) error {
	var due []*entry
	// A damaged trace stays where it is, for a read to report.
	err := tx.bucket(liveBucket).descend(nil, func(error) {}, func(key []byte, value string) (bool, error) {
		var e entry
		err := e.readLive(key, value)
		if err == nil && tx.now.Sub(codec.FromNanos(e.touched)).Abs() >= idle {
			due = append(due, new(e))
		}
		return true, err
	})
	for _, old := range due {
		if err != nil {
			break
		}
		e, held := *old, tx.held.take(old.TraceID, old.records.len())
		var p *store.Projection
		if p, err = tx.projectHeld(&e, held); err == nil {
			e.live = false
			err = tx.file(old, &e, p)
		} else if isDamage(err) {
			err = nil
		}
		tx.held.release(e.TraceID, held, false)
	}
	return err
}
