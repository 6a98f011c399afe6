package bolt

import (
	"bytes"
	"context"
	"time"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store"
	"github.com/mcpd-go/mcpd/store/backend"
	"github.com/mcpd-go/mcpd/store/bolt/internal/pages"
	"github.com/mcpd-go/mcpd/store/internal/codec"
)

// sliceTime is how long a long read keeps one transaction, and with it the file.
const sliceTime = 25 * time.Millisecond

// A readTx reads one commit. It is also the reading half of a write transaction.
type readTx struct {
	store   *Store
	pages   pages.File
	buckets [bucketCount]bucket
	changes *[bucketCount]changes       // of a write transaction
	rescued *[bucketCount]rescuedBucket // of a damaged file

	unjoined *codec.Unjoined // for the records that it decodes
}

// view runs fn in a read transaction.
func (s *Store) view(ctx context.Context, fn func(*readTx) error) error {
	return s.file.use(ctx, reading, func(db *database) error {
		tx := &readTx{store: s}
		return db.read(&tx.pages, func() error {
			if s.opts.OnDamage != nil {
				if err := s.rescue.prepare(ctx, tx, db.info); err != nil {
					return err
				}
			}
			return fn(tx)
		})
	})
}

// An entryFunc is given an entry of a bucket, which is valid as long as tx.
type entryFunc func(tx *readTx, key []byte, value string) error

// eachInSlices calls fn for the entries of a bucket, from the last down, in one short
// transaction after another. It sees every entry that is there all the while.
func (s *Store) eachInSlices(ctx context.Context, id bucketID, fn entryFunc) error {
	return s.eachBatch(ctx, id, 1, func(tx *readTx, batch []bucketEntry) error { return fn(tx, batch[0].key, batch[0].value) })
}

// eachInParallel is like eachInSlices, but calls work on several cores. It then gives
// each result to done, on the caller's goroutine and in order.
func (s *Store) eachInParallel(ctx context.Context, id bucketID, work entryFunc, done func(key []byte, result error) error) error {
	var results [16]error
	return s.eachBatch(ctx, id, len(results), func(tx *readTx, batch []bucketEntry) error {
		for id := range bucketCount {
			tx.bucket(id) // once it is open, it is safe for concurrent use
		}
		err := inParallel(len(batch), func(i int) error {
			results[i] = work(tx, batch[i].key, batch[i].value)
			return nil
		})
		for i := 0; i < len(batch) && err == nil; i++ {
			err = done(batch[i].key, results[i])
		}
		return err
	})
}

type bucketEntry struct {
	key   []byte
	value string
}

// eachBatch is eachInSlices for batches of entries, none of which is empty.
func (s *Store) eachBatch(ctx context.Context, id bucketID, size int, fn func(*readTx, []bucketEntry) error) error {
	var from []byte
	for {
		var next []byte
		err := s.view(ctx, func(tx *readTx) error {
			deadline := time.Now().Add(sliceTime)
			batch := make([]bucketEntry, 0, size)
			err := tx.bucket(id).descend(from, func(key []byte, value string) (more bool, err error) {
				if len(batch) == size {
					err = fn(tx, batch)
					batch = batch[:0]
					if time.Now().After(deadline) {
						next = bytes.Clone(key)
						return false, err
					}
				}
				batch = append(batch, bucketEntry{key, value})
				return true, err
			})
			if err != nil || len(batch) == 0 {
				return err
			}
			return fn(tx, batch)
		})
		if err != nil || next == nil {
			return err
		}
		if err := s.file.pause(ctx); err != nil {
			return err
		}
		from = next
	}
}

func (tx *readTx) bucket(id bucketID) *bucket {
	b := &tx.buckets[id]
	if b.file != nil {
		return b
	}
	if tx.rescued != nil {
		*b = bucket{id: id, file: &tx.pages, rescued: &tx.rescued[id]}
		return b
	}
	*b = openBucket(&tx.pages, id)
	if tx.changes != nil {
		b.changes = tx.changes[id]
	}
	return b
}

// upToDate reports whether every settled trace is known to have been derived by this
// store's rules. If not, each entry says by which it was.
func (tx *readTx) upToDate() (bool, error) {
	if tx.rescued != nil {
		return false, nil
	}
	st, err := readState(tx.bucket(metaBucket))
	return st.derivedBy(tx.store.rules), err
}

// tolerate returns err, unless it is damage and the store is set to skip that.
func (tx *readTx) tolerate(err error) error {
	onDamage := tx.store.opts.OnDamage
	if onDamage == nil || !isDamage(err) {
		return err
	}
	defer markCallerPanic()
	onDamage(err)
	return nil
}

// find returns the entry of a trace, or nil.
func (tx *readTx) find(id mcpd.TraceID) (*entry, error) {
	value, found, err := tx.bucket(liveBucket).get(id[:])
	if err != nil {
		return nil, err
	}
	if found {
		e := new(entry)
		return e, e.readLive(id[:], value)
	}
	value, found, err = tx.bucket(idsBucket).get(id[:])
	if !found {
		return nil, err
	}
	return tx.findSettled(idPosition(id[:], value))
}

// findSettled returns the entry at a position, which must be there.
func (tx *readTx) findSettled(at backend.Position) (*entry, error) {
	key := positionKey(at)
	summary, err := tx.bucket(summariesBucket).need(key)
	if err != nil {
		return nil, err
	}
	details, err := tx.bucket(detailsBucket).need(key)
	if err != nil {
		return nil, err
	}
	e := &entry{Position: at, summary: summary, rooted: true}
	if err := e.readDetails(details); err != nil {
		return nil, err
	}
	e.projected = e.records.len()
	return e, nil
}

// item reads one item.
func (tx *readTx) item(address uint64) (string, error) {
	it, err := tx.fetch(addressSet{{address, 1}})
	if err != nil {
		return "", err
	}
	return it.values[0], nil
}

// eachItem calls fn with each item of a set, as stored.
func (tx *readTx) eachItem(set addressSet, fn func(item string) error) error {
	if len(set) == 0 {
		return nil
	}
	it, err := tx.fetch(set)
	if err != nil {
		return err
	}
	return it.each(set, fn)
}

// records reads and decodes a trace's records.
func (tx *readTx) records(e *entry, depth codec.Depth) (mcpd.Batch, error) {
	sets := []addressSet{e.records}
	switch depth {
	case codec.Whole, codec.WholeShared:
		sets = append(sets, e.extras, e.texts)
	case codec.Outline:
		sets = append(sets, e.extras)
	}
	it, err := tx.fetch(sets...)
	if err != nil {
		return mcpd.Batch{}, err
	}
	return tx.decode(&it, e, depth)
}

// decode decodes a trace's records, which have been fetched with the texts that the
// depth needs.
func (tx *readTx) decode(it *items, e *entry, depth codec.Depth) (mcpd.Batch, error) {
	dec := codec.Decoder{TraceID: e.TraceID, Depth: depth, Shared: it.get, Unjoined: tx.unjoined}
	if depth == codec.Rows {
		dec.Shared = tx.item // which is seldom called
	}
	return it.decode(e.records, &dec)
}

// decode decodes a set of records that was fetched.
func (it *items) decode(records addressSet, dec *codec.Decoder) (mcpd.Batch, error) {
	b := mcpd.Batch{Spans: make([]mcpd.SpanRecord, 0, records.len())}
	err := it.each(records, func(record string) error { return asDamage(dec.Record(record, &b)) })
	return b, err
}

// eachRow decodes the items, which are records of a trace, one at a time, in order and
// without their payloads. The batch that holds each is valid during the call.
func (it *items) eachRow(id mcpd.TraceID, fn func(address uint64, record *mcpd.Batch)) error {
	dec := codec.Decoder{TraceID: id, Depth: codec.Rows}
	var record mcpd.Batch
	for i, address := range it.addresses {
		record = mcpd.Batch{Spans: record.Spans[:0]}
		if err := dec.Record(it.values[i], &record); err != nil {
			return asDamage(err)
		}
		fn(address, &record)
	}
	return nil
}

// subset returns the entry of a trace that has only some of e's records, with just the
// texts that these use. It reads no text.
func (tx *readTx) subset(e *entry, records addressSet) (*entry, error) {
	it, err := tx.fetch(records)
	if err != nil {
		return nil, err
	}
	return it.subset(e, records)
}

// subset is [readTx.subset] for records that were fetched.
func (it *items) subset(e *entry, records addressSet) (*entry, error) {
	var used addressSet
	dec := codec.Decoder{TraceID: e.TraceID, Depth: codec.Whole, Shared: func(address uint64) (string, error) {
		used.add(address)
		return "", nil
	}}
	err := it.each(records, func(record string) error { return asDamage(dec.Record(record, new(mcpd.Batch))) })
	if err != nil {
		return nil, err
	}
	used.normalize()
	part := *e
	part.records = records
	part.texts = used.filter(e.texts.has)
	part.extras = used.filter(e.extras.has)
	return &part, nil
}

// derive makes all that is derived in e again from its records, in w's memory.
func (tx *readTx) derive(e *entry, w *codec.Writer) error {
	rows, err := tx.records(e, codec.Rows)
	if err != nil {
		return err
	}
	p := store.Project(e.TraceID, rows)
	e.setProjection(&p, tx.store.rules, w)
	return nil
}
