package bolt

import (
	"slices"

	"go.etcd.io/bbolt"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store"
	"github.com/mcpd-go/mcpd/store/internal/backend"
	"github.com/mcpd-go/mcpd/store/internal/codec"
)

// An entry is what the file knows of one trace: its projection, and where its
// records and texts are.
//
// A trace that is still changing has its entry in the live bucket, which every
// query reads whole. Once settled, it is filed by time and indexed. That way the
// indexes, whose keys are random, are written once a trace rather than once a batch.
type entry struct {
	backend.Position
	live    bool
	stale   bool  // the projection is put off, because the trace is huge
	touched int64 // when a live entry was written

	summary, facts string // encoded; views of the file if they were read
	projected      int    // how many records the projection covers
	records        addressSet
	texts, extras  addressSet // searchable, and not
}

func (e *entry) sets() [3]*addressSet { return [...]*addressSet{&e.texts, &e.records, &e.extras} }

func (e *entry) writeDetails(w *codec.Writer) {
	w.String(e.facts)
	for _, set := range e.sets() {
		set.write(w)
	}
}

func (e *entry) readDetails(details string) error {
	r := codec.Reader{Data: details}
	e.facts = r.String()
	for _, set := range e.sets() {
		set.read(&r)
	}
	return malformed(r.Err)
}

func (e *entry) writeLive(w *codec.Writer) {
	w.Fixed(uint64(e.Key))
	w.Fixed(uint64(e.touched))
	w.Flags(e.stale)
	w.Len(e.projected)
	w.String(e.summary)
	e.writeDetails(w)
}

// readLive leaves the details for readDetails.
func (e *entry) readLive(key []byte, value string) (details string, err error) {
	r := codec.Reader{Data: value}
	e.TraceID, e.live = mcpd.TraceID(key), true
	e.Key, e.touched, e.stale, e.projected, e.summary = int64(r.Fixed()), int64(r.Fixed()), r.Flags() != 0, int(r.Uint()), r.String()
	return r.Data, malformed(r.Err)
}

// setProjection encodes p into w's memory.
func (e *entry) setProjection(p *store.Projection, w *codec.Writer) {
	w.Buf = w.Buf[:0]
	backend.WriteFigures(w, &p.Summary)
	backend.WriteNames(w, &p.Summary)
	n := len(w.Buf)
	backend.WriteFacts(w, p)
	e.summary, e.facts = view(w.Buf[:n]), view(w.Buf[n:])
	e.Key, e.stale, e.projected = codec.Nanos(p.Start), false, e.records.len()
}

func (e *entry) readSummary(s *store.Summary) error {
	r := codec.Reader{Data: e.summary}
	backend.ReadSummary(&r, e.Position, s)
	return malformed(r.Err)
}

// indexKeys returns the keys under which a settled entry is indexed.
func (e *entry) indexKeys() ([]uint64, error) {
	var s store.Summary
	err := e.readSummary(&s)
	return backend.IndexKeys(&s), err
}

// A readTx is a transaction, which may be a write transaction too.
type readTx struct {
	store   *Store
	tx      *bbolt.Tx
	buckets [bucketCount]bucket
}

func (tx *readTx) bucket(id bucketID) bucket {
	if tx.buckets[id].raw == nil {
		tx.buckets[id] = openBucket(tx.tx, id)
	}
	return tx.buckets[id]
}

func (tx *readTx) block(number uint64) (*block, error) {
	return tx.store.blocks.read(tx.bucket(blocksBucket), number)
}

// find returns the entry of a trace, or nil.
func (tx *readTx) find(id mcpd.TraceID) (*entry, error) {
	e := new(entry)
	value, found, err := tx.bucket(liveBucket).get(id[:])
	if found {
		if value, err = e.readLive(id[:], value); err == nil {
			err = e.readDetails(value)
		}
		return e, err
	}
	if err == nil {
		value, found, err = tx.bucket(idsBucket).get(id[:])
	}
	if !found {
		return nil, err
	}
	return e, tx.readSettled(e, idPosition(id[:], value))
}

// idPosition reads an entry of the ids bucket.
func idPosition(key []byte, value string) backend.Position {
	r := codec.Reader{Data: value}
	return backend.Position{Key: int64(r.Fixed()), TraceID: mcpd.TraceID(key)}
}

func (tx *readTx) readSettled(e *entry, at backend.Position) (err error) {
	key := positionKey(at)
	if e.summary, err = tx.bucket(summariesBucket).need(key); err != nil {
		return err
	}
	details, err := tx.bucket(detailsBucket).need(key)
	if err == nil {
		err = e.readDetails(details)
	}
	e.Position, e.projected = at, e.records.len()
	return err
}

// records decodes a trace's records, and shows each as stored to raw if that is set.
func (tx *readTx) records(e *entry, depth codec.Depth, raw func(string)) (b mcpd.Batch, err error) {
	items := itemReader{tx: tx}
	dec := codec.Decoder{TraceID: e.TraceID, Depth: depth, Shared: items.item}
	b.Spans = slices.Grow(b.Spans, min(e.records.len(), 64))
	for address := range e.records.all() {
		record, err := items.item(address)
		if err == nil {
			err = dec.Record(record, &b)
		}
		if err != nil {
			return b, malformed(err)
		}
		if raw != nil {
			raw(record)
		}
	}
	return b, nil
}

// project derives e's projection from the records in the file.
func (tx *readTx) project(e *entry) error {
	rows, err := tx.records(e, codec.Rows, nil)
	if err == nil {
		p := store.Project(e.TraceID, rows)
		e.setProjection(&p, new(codec.Writer))
	}
	return err
}
