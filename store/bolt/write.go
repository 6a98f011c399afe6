package bolt

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"slices"
	"time"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store"
	"github.com/mcpd-go/mcpd/store/internal/backend"
	"github.com/mcpd-go/mcpd/store/internal/codec"
)

const (
	// A trace with more records than hugeTrace is not projected at every write.
	hugeTrace = 512
	// maxLive bounds the live bucket, and so the work that every query has.
	maxLive = 1024
	// A live trace is settled once it has not been written for idleTime.
	idleTime = time.Minute
	// maxRows bounds the rows that the writer remembers.
	maxRows = 16 << 10
)

// rows is a trace's records as far as a projection needs them.
type rows struct {
	mcpd.Batch
	hashes []uint64 // of the records as stored, to know one that is sent again
}

func (tx *writeTx) write(groups []backend.Group) error {
	anyTombstones, err := tx.expireTombstones()
	if err != nil {
		return err
	}
	for i := range groups {
		g := &groups[i]
		old, err := tx.find(g.ID)
		barred := false
		if err == nil && anyTombstones {
			barred, err = tx.bar(g, old)
		}
		if err == nil && !barred {
			err = tx.add(g, old)
		}
		if err != nil {
			return err
		}
	}
	if tx.changed && tx.now.Sub(tx.tidied).Abs() >= idleTime/4 {
		tx.tidied = tx.now
		return tx.settleIdle(idleTime)
	}
	return nil
}

// add appends the records of g that are new, and files the trace's next entry.
func (tx *writeTx) add(g *backend.Group, old *entry) error {
	e := entry{Position: backend.Position{TraceID: g.ID}}
	if old != nil {
		e = *old // the old sets are not needed again
	}
	before := e.records.len()
	r, err := tx.takeRows(&e, before+g.Len())
	if err != nil {
		return err
	}
	tx.learnTexts(g, old)
	if !tx.appendRecords(g, &e, r) {
		return nil
	}

	complete := false
	switch {
	case r != nil:
		p := store.Project(g.ID, r.Batch)
		e.setProjection(&p, &tx.projection)
		complete = p.RootEnded && p.OpenSpans == 0 || p.SpanCount == 0
	case slices.ContainsFunc(g.Spans, isEndedRoot) && 4*e.records.len() >= 5*e.projected:
		// The trace has grown by a quarter each time, so this stays linear.
		if err := tx.projectFromFile(&e); err != nil {
			return err
		}
		complete = true
	default:
		e.stale = true
	}
	e.live = e.stale || !complete && (old == nil && tx.state.live < maxLive || old != nil && old.live)
	if e.live && r != nil {
		tx.keepRows(g.ID, r)
	}
	return tx.file(old, &e)
}

func isEndedRoot(s mcpd.SpanRecord) bool { return s.ParentSpanID.IsZero() && !s.Open() }

func (tx *writeTx) projectFromFile(e *entry) error {
	if tx.saveTail(recordStream); tx.err != nil {
		return tx.err
	}
	return tx.project(e)
}

// takeRows returns the rows of e, or nil if it is growing into a huge trace.
func (tx *writeTx) takeRows(e *entry, total int) (r *rows, err error) {
	if r = tx.rows[e.TraceID]; r != nil {
		delete(tx.rows, e.TraceID)
		tx.rowCount -= len(r.hashes)
	}
	switch stored := e.records.len(); {
	case total > hugeTrace:
		return nil, nil
	case r != nil && len(r.hashes) == stored: // else another process has added some
		return r, nil
	}
	r = &rows{hashes: make([]uint64, 0, max(total, 16))}
	r.Batch, err = tx.records(e, codec.Rows, func(record string) {
		r.hashes = append(r.hashes, maphash.String(tx.seeds[0], record))
	})
	return r, err
}

func (tx *writeTx) keepRows(id mcpd.TraceID, r *rows) {
	for other, o := range tx.rows { // evicts at random
		if tx.rowCount < maxRows {
			break
		}
		delete(tx.rows, other)
		tx.rowCount -= len(o.hashes)
	}
	if tx.rows == nil {
		tx.rows = map[mcpd.TraceID]*rows{}
	}
	tx.rows[id] = r
	tx.rowCount += len(r.hashes)
}

// appendRecords adds g to the blocks, to e and to r, if that is not nil. It
// reports whether any record was new.
func (tx *writeTx) appendRecords(g *backend.Group, e *entry, r *rows) (added bool) {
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
	rowDecoder := codec.Decoder{TraceID: g.ID, Depth: codec.Rows}
	tx.encoder.Each(&g.Batch, func(signal mcpd.Signal, i int, record []byte) {
		if r != nil {
			hash := maphash.Bytes(tx.seeds[0], record)
			if slices.Contains(r.hashes, hash) {
				return
			}
			if r.hashes = append(r.hashes, hash); signal == mcpd.SignalSpan {
				r.Spans = append(r.Spans, codec.Row(&g.Spans[i]))
			} else {
				_ = rowDecoder.Record(string(record), &r.Batch) // just encoded
			}
		}
		e.records.add(tx.addItem(recordStream, view(record)))
		added = true
	})
	tx.encoder.Share = nil
	for _, set := range e.sets() {
		set.normalize()
	}
	return added
}

// learnTexts tells the writer where the texts are that g is likely to repeat: those
// of its own trace, and those of its session's last turn. That is how history is
// stored once across restarts and processes, with no index of every text.
func (tx *writeTx) learnTexts(g *backend.Group, old *entry) {
	i := slices.IndexFunc(g.Spans, func(s mcpd.SpanRecord) bool { return s.HasPayload() })
	if i < 0 || tx.knows(g.ID) {
		return
	}
	if old != nil {
		tx.learn(old)
	}
	session := g.Spans[i].Correlation.Session()
	if session == "" {
		return
	}
	// Damage here costs only space, so it is left for a read to report.
	from := indexKey(backend.IndexKey(session), backend.Position{Key: 1<<63 - 1})
	_ = tx.bucket(indexBucket).descend(from, nil, func(key []byte, _ string) (bool, error) {
		var turn entry
		if at := keyPosition(key); bytes.HasPrefix(key, from[:8]) && !tx.knows(at.TraceID) && tx.readSettled(&turn, at) == nil {
			tx.learn(&turn)
		}
		return false, nil
	})
}

// knows reports whether a trace's texts have been learnt, and notes that they are now.
func (w *writer) knows(id mcpd.TraceID) bool {
	key := [2]uint64{binary.BigEndian.Uint64(id[:8]), binary.BigEndian.Uint64(id[8:])}
	_, known := w.texts.get(key)
	if !known {
		w.texts.put(key, 0, 1)
	}
	return known
}

func (tx *writeTx) learn(e *entry) {
	if e.texts.len()+e.extras.len() > tx.texts.limit/4 {
		return // it would push out all the rest
	}
	items := itemReader{tx: &tx.readTx}
	for _, set := range [...]addressSet{e.texts, e.extras} {
		for address := range set.all() {
			if text, err := items.item(address); err == nil {
				tx.texts.put(tx.hash(text), address, 1)
			}
		}
	}
}

// file replaces a trace's old entry, which may be nil, by e, which may be too.
func (tx *writeTx) file(old, e *entry) (err error) {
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
		oldKeys, err = old.indexKeys()
		check(err)
	}
	if settled {
		keys, err = e.indexKeys()
		check(err)
	}
	inPlace := wasSettled && settled && old.Position == e.Position
	w, index := &tx.values, tx.bucket(indexBucket)

	switch w.Buf = w.Buf[:0]; {
	case settled:
		key := positionKey(e.Position)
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

// settleIdle settles the live traces that have not been written for a while.
func (tx *writeTx) settleIdle(idle time.Duration) error {
	var due []*entry
	err := tx.bucket(liveBucket).descend(nil, nil, func(key []byte, value string) (bool, error) {
		var e entry
		details, err := e.readLive(key, value)
		if err == nil && tx.now.Sub(codec.FromNanos(e.touched)).Abs() >= idle {
			err = e.readDetails(details)
			due = append(due, new(e))
		}
		return true, err
	})
	for _, old := range due {
		e := *old
		if e.live = false; err == nil && e.stale {
			err = tx.projectFromFile(&e)
		}
		if err == nil {
			_, _ = tx.takeRows(&e, hugeTrace+1) // drops them
			err = tx.file(old, &e)
		}
	}
	return err
}
