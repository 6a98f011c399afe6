package bolt

// Writing a record again must not grow the file. The writer knows a record of a small
// trace by its stored bytes, which it has in memory; see recordcache.go. That fails
// for a huge trace, whose records it cannot keep and whose texts it has forgotten in
// part. There it keeps only a short key for each record, and compares the contents of
// those whose keys are equal.

import (
	"hash/maphash"
	"slices"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store/backend"
	"github.com/mcpd-go/mcpd/store/internal/codec"
)

// indexedRecords is the least number of records that the writer's indexes hold in all.
const indexedRecords = 200_000

// A recordKey is the same for equal records, and seldom for others.
type recordKey uint64

// keysOf returns the key of each record of b, in the order of [codec.Encoder.Each].
func (w *writer) keysOf(keys []recordKey, b *mcpd.Batch) []recordKey {
	type version struct {
		id                 mcpd.SpanID
		revision, lastSeen int64
	}
	for i := range b.Spans {
		s := &b.Spans[i]
		v := version{s.SpanID, int64(s.Revision), max(codec.Nanos(s.End), codec.Nanos(s.Renewed))}
		keys = append(keys, recordKey(maphash.Comparable(w.seeds[0], v)))
	}
	for h := range b.Headers() {
		keys = append(keys, recordKey(maphash.Comparable(w.seeds[0], h.ID)))
	}
	return keys
}

// A recordIndex finds the records of one trace by their keys. It is only a hint: an
// address in it counts only if the trace's entry has it too.
type recordIndex struct {
	first   map[recordKey]uint64
	others  map[recordKey][]uint64 // few keys have more than one address
	size    int
	through uint64 // the last address that has been indexed; later records have greater ones
}

func (x *recordIndex) add(key recordKey, address uint64) {
	if _, taken := x.first[key]; taken {
		x.others[key] = append(x.others[key], address)
	} else {
		x.first[key] = address
	}
	x.size++
	x.through = address
}

// indexRecords returns the index of e's records, brought up to date.
func (tx *writeTx) indexRecords(e *entry) (*recordIndex, error) {
	index, ok := tx.hugeTraces.Get(e.TraceID)
	if !ok || !e.records.has(index.through) {
		index = &recordIndex{first: map[recordKey]uint64{}, others: map[recordKey][]uint64{}}
	}
	// These are from another process, or from before the trace was huge.
	added, err := tx.fetch(e.records.after(index.through))
	if err != nil {
		return nil, err
	}
	var room [1]recordKey
	err = added.eachRow(e.TraceID, func(address uint64, record *mcpd.Batch) {
		for _, key := range tx.keysOf(room[:0], record) {
			index.add(key, address)
		}
	})
	if err != nil {
		return nil, err
	}
	tx.hugeTraces.Put(e.TraceID, index, index.size)
	return index, nil
}

// indexAppended adds the records of g to their trace's index, if it has one. They have
// just been appended to e, all of them, and so need not be read back.
func (tx *writeTx) indexAppended(g *backend.Group, e *entry) {
	index, ok := tx.hugeTraces.Get(e.TraceID)
	if !ok {
		return
	}
	addresses := e.records.after(index.through)
	if addresses.len() != g.Len() {
		return
	}
	keys := tx.keysOf(make([]recordKey, 0, g.Len()), &g.Batch)
	for address := range addresses.all() {
		index.add(keys[0], address)
		keys = keys[1:]
	}
}

// dropResent takes the records that e already has out of g.
func (tx *writeTx) dropResent(g *backend.Group, e *entry) error {
	index, err := tx.indexRecords(e)
	if err != nil {
		return err
	}
	var alike addressSet
	for _, key := range tx.keysOf(make([]recordKey, 0, g.Len()), &g.Batch) {
		if address, ok := index.first[key]; ok {
			alike.add(address)
			for _, other := range index.others[key] {
				alike.add(other)
			}
		}
	}
	if len(alike) == 0 {
		return nil
	}
	alike.normalize()
	candidates, err := tx.subset(e, alike.filter(e.records.has))
	if err != nil {
		return err
	}
	stored, err := tx.records(candidates, codec.WholeShared)
	if err != nil {
		return err
	}

	known := map[textHash]bool{}
	for _, hash := range tx.contentHashes(&stored) {
		known[hash] = true
	}
	hashes := tx.contentHashes(&g.Batch)
	nextIsKnown := func() bool {
		hash := hashes[0]
		hashes = hashes[1:]
		return known[hash]
	}
	g.Batch = mcpd.Batch{
		Spans:    without(g.Spans, nextIsKnown),
		Logs:     without(g.Logs, nextIsKnown),
		Metrics:  without(g.Metrics, nextIsKnown),
		Scores:   without(g.Scores, nextIsKnown),
		Feedback: without(g.Feedback, nextIsKnown),
		Notes:    without(g.Notes, nextIsKnown),
	}
	return nil
}

// without returns a copy of records, less those for which the next call of drop is true.
func without[T any](records []T, drop func() bool) []T {
	return slices.DeleteFunc(slices.Clone(records), func(T) bool { return drop() })
}

// contentHashes returns a hash of each record that does not depend on where its texts are.
func (w *writer) contentHashes(b *mcpd.Batch) (hashes []textHash) {
	enc := codec.Encoder{Share: func(text string, _ bool) uint64 { return maphash.String(w.seeds[0], text) >> 2 }}
	enc.Each(b, func(record []byte) { hashes = append(hashes, w.hash(codec.View(record))) })
	return hashes
}
