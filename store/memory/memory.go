// Package memory is a store that keeps traces in memory, up to a cap in bytes.
package memory

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/google/btree"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store"
	"github.com/mcpd-go/mcpd/store/backend"
	"github.com/mcpd-go/mcpd/store/internal/codec"
	"github.com/mcpd-go/mcpd/store/internal/packed"
)

// Options configures a [Store]. Each zero field means its default.
type Options struct {
	// MaxBytes caps the store. Past it the oldest whole traces go, and
	// [Store.Evicted] counts them. The default is 256 MiB; negative means no cap.
	MaxBytes int64
	// Now is the clock by which states are judged. The default is [time.Now].
	Now func() time.Time
}

// A Store is a [store.Store] in memory. Text that is repeated is kept once.
type Store struct {
	opts Options

	mu         sync.Mutex
	closed     bool
	traces     map[mcpd.TraceID]*trace
	arrived    uint64
	stale      map[*trace]struct{} // written since they were last projected
	index      *btree.BTreeG[indexEntry]
	chunks     chunkCache
	texts      textTable
	tombstones map[backend.TombstoneKey]backend.Tombstone
	bytes      int64 // of traces; texts has its own count
	evicted    store.Deleted

	// These serve descend. touched keeps the compiler from dropping its reads.
	batch   [24]indexEntry
	touched byte
}

// An indexEntry lists a trace by time under one key: an id's, or allTraces.
type indexEntry struct {
	key uint64
	backend.Position
	trace          *trace
	summary, facts string // encoded; here they are one cache miss nearer than in the trace
}

const allTraces = 0

func (e *indexEntry) readSummary() *store.Summary {
	s := new(store.Summary)
	packed.ReadSummary(&codec.Reader{Data: e.summary}, e.Position, s)
	return s
}

// New returns an empty store.
func New(o *Options) *Store {
	s := &Store{
		traces: map[mcpd.TraceID]*trace{},
		stale:  map[*trace]struct{}{},
		index: btree.NewG(16, func(a, b indexEntry) bool {
			return a.key < b.key || a.key == b.key && a.Compare(b.Position) < 0
		}),
		tombstones: map[backend.TombstoneKey]backend.Tombstone{},
	}
	if o != nil {
		s.opts = *o
	}
	s.opts.MaxBytes = cmp.Or(s.opts.MaxBytes, 256<<20)
	if s.opts.Now == nil {
		s.opts.Now = time.Now
	}
	return s
}

// lock locks the store unless it is closed or ctx has ended.
func (s *Store) lock(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("memory: %w", err)
	}
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return fmt.Errorf("memory: %w", store.ErrClosed)
	}
	return nil
}

// Write implements [mcpd.Sink].
func (s *Store) Write(ctx context.Context, b mcpd.Batch) error {
	groups := backend.Groups(&b)
	if err := s.lock(ctx); err != nil {
		return err
	}
	defer s.mu.Unlock()
	now := s.opts.Now()
	for i := range groups {
		if g := &groups[i]; len(s.tombstones) == 0 || s.admit(ctx, g, now) {
			s.add(g)
		}
	}
	s.evict()
	return nil
}

// evict drops the oldest traces until the store is within its cap.
func (s *Store) evict() {
	for s.opts.MaxBytes > 0 && s.size() > s.opts.MaxBytes {
		s.project()
		oldest, ok := s.index.Min()
		if !ok {
			return
		}
		s.evicted.Count(oldest.readSummary())
		s.remove(oldest.trace)
	}
}

func (s *Store) size() int64 { return s.bytes + s.texts.bytes }

// Size implements [store.Sizer].
func (s *Store) Size(ctx context.Context) (int64, error) {
	if err := s.lock(ctx); err != nil {
		return 0, err
	}
	defer s.mu.Unlock()
	return s.size(), nil
}

// TraceSize implements [store.TraceSizer].
func (s *Store) TraceSize(ctx context.Context, id mcpd.TraceID) (size int64, err error) {
	if err := s.lock(ctx); err != nil {
		return 0, err
	}
	defer s.mu.Unlock()
	t := s.traces[id]
	if t == nil {
		return 0, nil
	}
	for address := range t.texts {
		e := &s.texts.entries[address]
		size += int64((len(e.text) + textOverhead) / e.users)
	}
	return size + t.bytes, nil
}

// Evicted counts what has been dropped to stay within [Options.MaxBytes].
func (s *Store) Evicted() store.Deleted {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.evicted
}

// Trace implements [store.Store].
func (s *Store) Trace(ctx context.Context, id mcpd.TraceID) (*store.Trace, error) {
	if err := s.lock(ctx); err != nil {
		return nil, err
	}
	t := s.traces[id]
	if t == nil {
		s.mu.Unlock()
		return nil, fmt.Errorf("memory: %s: %w", id, store.ErrNotFound)
	}
	records := s.decodeWith(t, &codec.Decoder{Depth: codec.WholeFor(ctx), Unjoined: codec.UnjoinedFor(ctx)})
	s.mu.Unlock()
	return store.Assemble(id, records, s.opts.Now()), nil
}

// Traces implements [store.Store].
func (s *Store) Traces(ctx context.Context, q store.Query) (store.Page[store.Summary], error) {
	page, err := s.list(ctx, q)
	if err == nil && len(page.Items) == 0 {
		err = backend.CheckUserID(ctx, s, q.Project, q.UserID)
	}
	return page, err
}

func (s *Store) list(ctx context.Context, q store.Query) (page store.Page[store.Summary], err error) {
	f, err := backend.NewFilter(q, s.opts.Now())
	if err != nil {
		return page, err
	}
	pager, err := backend.NewPager(&q)
	if err != nil {
		return page, err
	}
	if err := s.lock(ctx); err != nil {
		return page, err
	}
	defer s.mu.Unlock()
	matcher := packed.NewMatcher(f, pager)
	err = s.walk(f, pager, matcher, func(_ *indexEntry, p *store.Projection, r *codec.Reader) error {
		return matcher.Take(&p.Summary, r)
	})
	return pager.Page(), err
}

// Scan implements [store.Scanner].
func (s *Store) Scan(ctx context.Context, q store.Query, fn func(*store.Projection) error) error {
	return s.scan(ctx, q, func(e *indexEntry, p *store.Projection, r *codec.Reader) error {
		r.Data = e.facts
		packed.ReadFacts(r, p)
		return fn(p)
	})
}

// ScanSummaries implements [store.Scanner].
func (s *Store) ScanSummaries(ctx context.Context, q store.Query, fn func(*store.Summary) error) error {
	return s.scan(ctx, q, func(_ *indexEntry, p *store.Projection, _ *codec.Reader) error { return fn(&p.Summary) })
}

func (s *Store) scan(ctx context.Context, q store.Query, visit visitor) error {
	f, err := backend.NewFilter(q, s.opts.Now())
	if err != nil {
		return err
	}
	if err := s.lock(ctx); err != nil {
		return err
	}
	defer s.mu.Unlock()
	return s.walk(f, nil, packed.NewMatcher(f, nil), visit)
}

// A visitor is given a trace that matches. The projection has no facts, and its
// memory is reused. The reader is as [packed.Matcher.Match] left it.
type visitor func(*indexEntry, *store.Projection, *codec.Reader) error

// walk visits, newest first, the traces that match f and that the pager, if there is
// one, wants. It stops at the first error.
func (s *Store) walk(f *backend.Filter, pager *backend.Pager, matcher *packed.Matcher, visit visitor) error {
	s.project()
	from := indexEntry{key: allTraces, Position: backend.Newest(f, pager)}
	if id := f.IndexedID(); id != "" {
		from.key = backend.IndexKey(id)
	}
	hasText := s.searcher(f.Text)

	// These are declared once, since they escape.
	var (
		projection store.Projection
		reader     codec.Reader
	)
	for e := range s.descend(from) {
		if e.Key < f.From || pager != nil && pager.Passed(e.Position) {
			break
		}
		reader = codec.Reader{Data: e.summary}
		if !matcher.Match(&reader, e.Position, &projection.Summary) || !hasText(e.trace) {
			continue
		}
		if err := visit(e, &projection, &reader); err != nil {
			return err
		}
	}
	return nil
}

// descend yields the entries under one key, from a position back in time.
//
// Summaries lie all over the heap. So it takes several entries at a time, and reads a
// little of each summary first: the processor then waits for them all at once, which
// halves the time of a large scan.
func (s *Store) descend(from indexEntry) iter.Seq[*indexEntry] {
	return func(yield func(*indexEntry) bool) {
		const cacheLine = 64
		batch := s.batch[:0]
		flush := func() bool {
			for i := range batch {
				for at := 0; at < min(len(batch[i].summary), 4*cacheLine); at += cacheLine {
					s.touched += batch[i].summary[at]
				}
			}
			for i := range batch {
				if !yield(&batch[i]) {
					return false
				}
			}
			batch = batch[:0]
			return true
		}
		defer clear(s.batch[:])
		more := true
		s.index.DescendLessOrEqual(from, func(e indexEntry) bool {
			if e.key != from.key {
				return false
			}
			batch = append(batch, e)
			more = len(batch) < cap(batch) || flush()
			return more
		})
		if more {
			flush()
		}
	}
}

// Close drops all that the store holds.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.chunks = nil
	s.closed = true
	s.traces, s.stale, s.index = nil, nil, nil
	s.texts = textTable{}
	return nil
}
