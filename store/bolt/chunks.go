package bolt

// Chunks of columns are a cache of the settled traces, for statistics and for lists in
// another order than time. Each covers a range of starts. What none covers, such as the
// newest traces, is read from the summaries, so answers never depend on them.
//
// A write that changes a trace within a chunk notes its start as stale. Readers then
// skip the chunk's traces with that start, and read those from the summaries. A chunk
// is dropped when too much of it is stale, or when it may hold something that is being
// erased. Upkeep fills the gaps.

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mcpd-go/mcpd/store"
	"github.com/mcpd-go/mcpd/store/backend"
	"github.com/mcpd-go/mcpd/store/internal/chunks"
	"github.com/mcpd-go/mcpd/store/internal/codec"
	"github.com/mcpd-go/mcpd/store/internal/columns"
	"github.com/mcpd-go/mcpd/store/internal/packed"
)

const (
	// maxStale is how many stale starts a chunk may have.
	maxStale = 32
	// changesPerSweep is how many traces a store changes before it looks for gaps to fill.
	changesPerSweep = chunks.MinSize
	// After filling gaps, upkeep rests this many times as long as it kept writers waiting.
	sweepRest = 8
)

// A headRule says when the traces after the last chunk get one: when enough are left
// once the newest have been skipped.
type headRule struct{ skip, enough int }

var (
	// While a store is in use, scores and late spans mostly go to its newest traces.
	whileWriting = headRule{skip: columns.ChunkSize / 4, enough: columns.ChunkSize}
	// What comes after Close is mostly reading.
	atClose = headRule{enough: chunks.MinSize}
)

// A chunkEntry describes a chunk. Its key is the first start that it covers.
type chunkEntry struct {
	chunks.Range
	version  uint64 // columns.Version
	id       uint64 // random, to tell it from an earlier chunk of the same range
	greatest [len(chunks.Sorts)]int64
	stale    []int64 // sorted

	stored string // its value in the bucket
}

func chunkKey(from int64) []byte {
	return binary.BigEndian.AppendUint64(make([]byte, 0, 9), uint64(from)^1<<63)
}

func columnsKey(from int64, table columns.TableID) []byte {
	return append(chunkKey(from), byte(table))
}

func (c *chunkEntry) encode() []byte {
	var w codec.Writer
	w.Fixed(uint64(c.To))
	w.Uint(c.version)
	w.Fixed(c.id)
	for _, key := range c.greatest {
		w.Fixed(uint64(key))
	}
	w.Len(len(c.stale))
	for _, start := range c.stale {
		w.Fixed(uint64(start))
	}
	return w.Buf
}

func (c *chunkEntry) decode(key []byte, value string) error {
	c.stored = strings.Clone(value)
	r := codec.Reader{Data: value}
	c.From = int64(binary.BigEndian.Uint64(key) ^ 1<<63)
	c.To = int64(r.Fixed())
	c.version = r.Uint()
	c.id = r.Fixed()
	for i := range c.greatest {
		c.greatest[i] = int64(r.Fixed())
	}
	for range r.Len() {
		c.stale = append(c.stale, int64(r.Fixed()))
	}
	return asDamage(r.Err)
}

// chunksWithin returns the chunks that cover any part of a range, in order.
func (tx *readTx) chunksWithin(r chunks.Range) (found []chunkEntry, err error) {
	err = tx.bucket(chunksBucket).descend(chunkKey(r.To), func(key []byte, value string) (bool, error) {
		var c chunkEntry
		if err := c.decode(key, value); err != nil || c.To < r.From {
			return false, err
		}
		found = append(found, c)
		return true, nil
	})
	slices.Reverse(found)
	return found, err
}

func gapsBetween(entries []chunkEntry, within chunks.Range) []chunks.Range {
	covered := make([]chunks.Range, len(entries))
	for i := range entries {
		covered[i] = entries[i].Range
	}
	return within.Gaps(covered)
}

// chunkWork counts a store's changes to settled traces, and the work that they cause.
type chunkWork struct {
	wrote   atomic.Bool  // there has been a change
	changes atomic.Int64 // since the last sweep began
	busy    atomic.Int64 // the nanoseconds that it has spent on making chunks
}

func (w *chunkWork) add(changes int) {
	if changes > 0 {
		w.wrote.Store(true)
		w.changes.Add(int64(changes))
	}
}

func (w *chunkWork) due() bool { return w.changes.Load() >= changesPerSweep }

// noteChangedStart is told of each settled entry that is put or deleted.
func (tx *writeTx) noteChangedStart(e *entry) {
	if e != nil && !e.live {
		tx.changedStarts = append(tx.changedStarts, e.Key)
	}
}

// invalidateChunks marks or drops the chunks that the transaction puts out of date.
func (tx *writeTx) invalidateChunks() error {
	starts := slices.Compact(slices.Sorted(slices.Values(tx.changedStarts)))
	tx.store.chunkWork.add(len(starts))
	affected := chunks.Always
	if !tx.erasing() {
		if len(starts) == 0 {
			return nil
		}
		affected = chunks.Range{From: starts[0], To: starts[len(starts)-1]}
	}
	entries, err := tx.chunksWithin(affected)
	if err != nil {
		return err
	}
	for _, c := range entries {
		known := len(c.stale)
		first, _ := slices.BinarySearch(starts, c.From)
		for i := first; i < len(starts) && starts[i] <= c.To; i++ {
			c.stale = append(c.stale, starts[i])
		}
		slices.Sort(c.stale)
		c.stale = slices.Compact(c.stale)
		switch {
		// What is being erased may also be in a chunk from before its start changed.
		case len(c.stale) > maxStale, len(c.stale) > 0 && tx.erasing():
			tx.dropChunk(&c)
		case len(c.stale) > known:
			tx.bucket(chunksBucket).put(chunkKey(c.From), c.encode())
		}
	}
	return nil
}

func (tx *writeTx) dropChunk(c *chunkEntry) {
	tx.bucket(chunksBucket).delete(chunkKey(c.From))
	// Another version may have other tables, so they are looked up. Damage among them is
	// reported when the deletions are checked.
	_ = tx.bucket(columnsBucket).descend(columnsKey(c.From, 0xff), func(key []byte, _ string) (bool, error) {
		ours := slices.Equal(key[:8], chunkKey(c.From))
		if ours {
			tx.bucket(columnsBucket).delete(key)
		}
		return ours, nil
	})
	tx.store.chunkWork.add(changesPerSweep)
	tx.changed = true
}

// sweepAndRest is buildChunks for upkeep. The rest bounds its share of the time, when
// writes all over the file drop chunks as fast as they are made.
func (s *Store) sweepAndRest(ctx context.Context) error {
	before := s.chunkWork.busy.Load()
	if err := s.buildChunks(ctx, whileWriting); err != nil {
		return err
	}
	select {
	case <-time.After(sweepRest * time.Duration(s.chunkWork.busy.Load()-before)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// buildLastChunks is buildChunks for Close. Readers make no chunks, so after a bulk
// import it takes the time that this needs, which is little beside that of the import.
func (s *Store) buildLastChunks() {
	const timePerChange = 50 * time.Microsecond
	if !s.chunkWork.wrote.Load() {
		return
	}
	changes := s.chunkWork.changes.Load()
	ctx, cancel := context.WithTimeout(context.Background(), time.Second+time.Duration(changes)*timePerChange)
	defer cancel()
	_ = s.buildChunks(ctx, atClose) // they only make reads faster
}

// buildChunks fills the gaps between chunks once, from the newest down, with one
// transaction for each chunk.
func (s *Store) buildChunks(ctx context.Context, head headRule) error {
	left := s.chunkWork.changes.Swap(0)
	defer func() { s.chunkWork.changes.Add(left) }() // if it ends early
	for within := chunks.Always; ; {
		var next chunks.Range
		found := false
		err := s.view(ctx, func(tx *readTx) (err error) {
			next, found, err = tx.planChunk(within, head)
			return err
		})
		if err != nil {
			return err
		}
		if found {
			if err := s.update(ctx, func(tx *writeTx) error { return tx.buildChunk(next) }); err != nil {
				return err
			}
		}
		if !found || next.From == within.From {
			left = 0
			return nil
		}
		within.To = next.From - 1
		if err := s.file.pause(ctx); err != nil {
			return err
		}
	}
}

// planChunk returns the newest range within r that should get a chunk.
func (tx *readTx) planChunk(r chunks.Range, head headRule) (next chunks.Range, found bool, err error) {
	// A deletion that is under way would drop the chunk again.
	st, err := readState(tx.bucket(metaBucket))
	if err != nil || !st.derivedBy(tx.store.rules) || st.hasRemains() {
		return next, false, err
	}
	entries, err := tx.chunksWithin(r)
	if err != nil {
		return next, false, err
	}
	entries = slices.DeleteFunc(entries, func(c chunkEntry) bool { return c.version < columns.Version })
	for _, gap := range slices.Backward(gapsBetween(entries, r)) {
		next, found, err = tx.planChunkInGap(gap, head)
		if found || err != nil {
			break
		}
	}
	return next, found, err
}

func (tx *readTx) planChunkInGap(gap chunks.Range, head headRule) (next chunks.Range, found bool, err error) {
	const size = columns.ChunkSize
	skip := 0
	enough := chunks.MinSize
	if gap.To == chunks.Always.To {
		skip = head.skip
		enough = head.enough
	}
	var starts []int64 // from the newest down, each as often as its trace weighs
	var summary store.Summary
	err = tx.bucket(summariesBucket).descend(topOf(gap), func(key []byte, value string) (bool, error) {
		start := keyPosition(key).Key
		if start < gap.From {
			return false, nil
		}
		packed.ReadFigures(&codec.Reader{Data: value}, &summary)
		for range columns.Weight(summary.SpanCount) {
			starts = append(starts, start)
		}
		return len(starts) < skip+2*size, nil
	})
	if err != nil || len(starts) < skip+enough {
		return next, false, err
	}

	// The chunk reaches its neighbours, so that readers have no gap to look into.
	starts = starts[skip:]
	next = gap
	if gap.To == chunks.Always.To {
		next.To = starts[0]
	}
	switch last := starts[len(starts)-1]; {
	case len(starts) < 2*size && gap.From == chunks.Always.From:
		next.From = last
	case len(starts) < 2*size: // it takes all that is left of the gap
	case starts[size-1] != last:
		next.From = starts[size-1]
	case last > gap.From: // too many traces start together for one chunk
		return tx.planChunkInGap(chunks.Range{From: gap.From, To: last - 1}, head)
	default:
		return next, false, nil
	}
	return next, true, nil
}

// buildChunk makes the chunk for a range, unless another process has been quicker.
func (tx *writeTx) buildChunk(r chunks.Range) error {
	if !tx.state.derivedBy(tx.store.rules) {
		return nil
	}
	overlapping, err := tx.chunksWithin(r)
	if err != nil || slices.ContainsFunc(overlapping, func(c chunkEntry) bool { return c.version >= columns.Version }) {
		return err
	}
	for i := range overlapping {
		tx.dropChunk(&overlapping[i])
	}

	began := time.Now()
	defer func() { tx.store.chunkWork.busy.Add(int64(time.Since(began))) }()
	chunk, err := tx.makeChunk(r)
	if err != nil {
		return err
	}
	entry := chunkEntry{Range: r, version: columns.Version, id: rand.Uint64(), greatest: chunk.Greatest}
	tx.bucket(chunksBucket).put(chunkKey(r.From), entry.encode())
	for id, table := range chunk.Tables {
		tx.bucket(columnsBucket).put(columnsKey(r.From, columns.TableID(id)), bytesOf(table))
	}
	tx.changed = true
	return nil
}

// makeChunk encodes the settled traces that start within a range.
func (tx *readTx) makeChunk(r chunks.Range) (*chunks.Chunk, error) {
	var b chunks.Builder
	sc := &scan{filter: chunks.Within(r), visit: withFacts(func(p *store.Projection) error {
		b.Add(p)
		return nil
	})}
	if err := sc.settledWithin(tx, r); err != nil {
		return nil, err
	}
	return b.Finish(), nil
}

// topOf returns the greatest key that a summary within a range can have.
func topOf(r chunks.Range) []byte {
	return positionKey(backend.Newest(&backend.Filter{To: r.To}, nil))
}

// settledWithin visits, in one transaction, the matches among the settled traces that
// start within a range. Their entries must be up to date, and not too many.
func (sc *scan) settledWithin(tx *readTx, ranges ...chunks.Range) error {
	if sc.matcher == nil {
		sc.matcher = packed.NewMatcher(sc.filter, sc.pager)
	}
	sc.tx = tx
	sc.upToDate = true
	for _, r := range ranges {
		clear(sc.cursors[:])
		err := tx.bucket(summariesBucket).descend(topOf(r), func(key []byte, value string) (bool, error) {
			if keyPosition(key).Key < r.From {
				return false, nil
			}
			return sc.step(summariesBucket, key, value)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
