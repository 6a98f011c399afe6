package bolt

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/mcpd-go/mcpd/store"
	"github.com/mcpd-go/mcpd/store/backend"
	"github.com/mcpd-go/mcpd/store/internal/chunks"
	"github.com/mcpd-go/mcpd/store/internal/codec"
	"github.com/mcpd-go/mcpd/store/internal/columns"
	"github.com/mcpd-go/mcpd/store/internal/packed"
)

// planRead begins a query that uses chunks, and returns those that it can use. Unless
// there is none, it has visited the live traces.
func (s *Store) planRead(ctx context.Context, sc *scan) (usable []chunkEntry, err error) {
	err = s.viewWithLive(ctx, &sc.large, func(tx *readTx) (err error) {
		sc.upToDate, err = tx.upToDate()
		if err != nil || !sc.upToDate {
			return err
		}
		usable, err = tx.chunksWithin(chunks.RangeOf(sc.filter))
		usable = slices.DeleteFunc(usable, func(c chunkEntry) bool { return c.version != columns.Version })
		if err != nil || len(usable) == 0 {
			return err
		}
		sc.tx = tx
		sc.matcher = packed.NewMatcher(sc.filter, sc.pager)
		return sc.considerLive()
	})
	return usable, err
}

// scanRange goes on with a query that planRead began, without a chunk.
func (s *Store) scanRange(ctx context.Context, sc *scan, r chunks.Range) error {
	return s.scan(ctx, &scan{filter: chunks.Narrow(sc.filter, r), pager: sc.pager, visit: sc.visit, wasLive: sc.wasLive, settledOnly: true})
}

// readChunk goes on with such a query for the range of a chunk. It calls use, which
// returns any ranges in it that must be visited besides the stale starts. If the chunk
// has changed since the plan, it visits all of the range instead.
func (s *Store) readChunk(ctx context.Context, sc *scan, c *chunkEntry, use func(*readTx, *columns.Chunk) ([]chunks.Range, error)) error {
	unchanged := false
	err := s.view(ctx, func(tx *readTx) error {
		stored, _, err := tx.bucket(chunksBucket).get(chunkKey(c.From))
		unchanged = stored == c.stored
		if err != nil || !unchanged {
			return err
		}
		ranges, err := use(tx, &columns.Chunk{Read: func(id columns.TableID) (string, error) {
			return tx.bucket(columnsBucket).need(columnsKey(c.From, id))
		}})
		if err != nil {
			return asDamage(err)
		}
		for _, start := range c.stale {
			if !slices.ContainsFunc(ranges, func(r chunks.Range) bool { return r.Holds(start) }) {
				ranges = append(ranges, chunks.Range{From: start, To: start})
			}
		}
		return sc.settledWithin(tx, ranges...)
	})
	if err != nil || unchanged {
		return err
	}
	return s.scanRange(ctx, sc, c.Range)
}

// Partitions serves [store.Statistics]. Call that instead.
func (s *Store) Partitions(ctx context.Context, q store.Query) ([]columns.Partition[store.Projection], error) {
	filter, err := backend.NewFilter(q, s.opts.Now())
	if err != nil {
		return nil, err
	}
	if hasIndex(filter) {
		return nil, nil
	}
	selector := chunks.NewSelector(filter)
	var live columns.Builder
	first := &scan{filter: filter, visit: withFacts(func(p *store.Projection) error {
		p.AppendColumns(&live)
		return nil
	})}
	usable, err := s.planRead(ctx, first)
	if len(usable) == 0 || err != nil {
		return nil, s.wrap("scan", err)
	}

	var partitions []columns.Partition[store.Projection]
	add := func(read func(sc *scan, addChunk func(*columns.Chunk) error) error) {
		partitions = append(partitions, func(addChunk func(*columns.Chunk) error, addRow func(*store.Projection) error) error {
			return s.wrap("scan", read(&scan{filter: filter, wasLive: first.wasLive, visit: withFacts(addRow)}, addChunk))
		})
	}
	// The gaps come first, since one of them may be the longest job.
	for _, gap := range slices.Backward(gapsBetween(usable, chunks.RangeOf(filter))) {
		add(func(sc *scan, _ func(*columns.Chunk) error) error { return s.scanRange(ctx, sc, gap) })
	}
	add(func(_ *scan, addChunk func(*columns.Chunk) error) error {
		return addChunk(columns.Encoded(new(live.Encode())))
	})
	for i := range usable {
		c := &usable[i]
		add(func(sc *scan, addChunk func(*columns.Chunk) error) error {
			return s.readChunk(ctx, sc, c, func(tx *readTx, chunk *columns.Chunk) ([]chunks.Range, error) {
				if selector == nil {
					return tx.addMatches(filter, c, chunk, addChunk)
				}
				if err := selector.Select(chunk, c.Range, c.stale); err != nil {
					return nil, err
				}
				return nil, addChunk(chunk)
			})
		})
	}
	return partitions, nil
}

// Splits serves [store.Sessions] and [store.SessionStatistics]. Call those instead.
func (s *Store) Splits(ctx context.Context, q store.Query, parts int) (splits []time.Time, err error) {
	filter, err := backend.NewFilter(q, s.opts.Now())
	if err != nil {
		return nil, err
	}
	// An index is quick without parts, and a damaged file's chunks may be unreadable.
	if hasIndex(filter) || s.opts.OnDamage != nil {
		return nil, nil
	}
	err = s.view(ctx, func(tx *readTx) error {
		entries, err := tx.chunksWithin(chunks.RangeOf(filter))
		parts = min(parts, len(entries))
		for i := 1; i < parts; i++ {
			splits = append(splits, codec.FromNanos(entries[i*len(entries)/parts].From))
		}
		return err
	})
	return splits, s.wrap("scan", err)
}

// addMatches passes on a chunk for a filter that only the summaries can answer. It
// returns the ranges that it has left to be visited.
func (tx *readTx) addMatches(f *backend.Filter, c *chunkEntry, chunk *columns.Chunk, addChunk func(*columns.Chunk) error) ([]chunks.Range, error) {
	var matched []int64
	sc := &scan{filter: f, visit: func(sc *scan) error {
		matched = append(matched, sc.entry.Key)
		return nil
	}}
	if err := sc.settledWithin(tx, c.Intersect(chunks.RangeOf(f))); err != nil || len(matched) == 0 {
		return nil, err
	}
	undecided, err := chunks.SelectByStarts(chunk, matched, c.stale)
	if err != nil {
		return nil, err
	}
	return undecided, addChunk(chunk)
}

// hasIndex reports whether a scan can find a filter's traces without going through all.
func hasIndex(f *backend.Filter) bool {
	return f.Text != nil || f.IDPrefix != "" || f.IndexedID() != ""
}

// withFacts returns a visit that passes on the whole projection.
func withFacts(fn func(*store.Projection) error) func(*scan) error {
	return func(sc *scan) error {
		if err := sc.readFacts(); err != nil {
			return err
		}
		return fn(&sc.Projection)
	}
}

// list runs the scan for a page. For an order other than time it starts with the chunks
// that have the greatest keys, and visits only the traces that could make the page.
func (s *Store) list(ctx context.Context, sc *scan) error {
	f := sc.filter
	pager := sc.pager
	sort := slices.Index(chunks.Sorts[:], pager.Sort)
	if sort < 0 || f.Spanless || hasIndex(f) {
		return s.scan(ctx, sc)
	}
	usable, err := s.planRead(ctx, sc)
	if err != nil {
		return err
	}
	if len(usable) == 0 {
		return s.scan(ctx, sc)
	}
	for _, gap := range gapsBetween(usable, chunks.RangeOf(f)) {
		if err := s.scanRange(ctx, sc, gap); err != nil {
			return err
		}
	}

	slices.SortFunc(usable, func(a, b chunkEntry) int { return cmp.Compare(b.greatest[sort], a.greatest[sort]) })
	for i := range usable {
		c := &usable[i]
		least, greatest := pager.WantedKeys()
		if c.greatest[sort] < least && len(c.stale) == 0 {
			continue
		}
		err := s.readChunk(ctx, sc, c, func(_ *readTx, chunk *columns.Chunk) ([]chunks.Range, error) {
			if c.greatest[sort] < least {
				return nil, nil
			}
			return chunks.Candidates(chunk, sort, least, greatest)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
