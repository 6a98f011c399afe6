package bolt

import (
	"context"
	"encoding/binary"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sort"
	"strings"
	"sync"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store"
	"github.com/mcpd-go/mcpd/store/bolt/internal/pages"
	"github.com/mcpd-go/mcpd/store/internal/codec"
)

// A rescue serves [Options.OnDamage]. It goes through the file once and, if that is
// damaged, keeps a list of the sound entries, which reads then use instead of the trees.
type rescue struct {
	mu      sync.Mutex
	info    fs.FileInfo // of the file that was gone through
	commit  uint64
	buckets *[bucketCount]rescued // nil if it was sound
}

// rescued is the entries of one bucket, in order.
type rescued []rescuedEntry

type rescuedEntry struct {
	key          string
	offset, size int    // of the value in the file,
	made         []byte // unless it had to be made anew
	gleaned      bool   // no tree led to it, so it may be out of date
}

func (e *rescuedEntry) value(f *pages.File) []byte {
	if e.made != nil {
		return e.made
	}
	return f.At(e.offset, e.size)
}

func (e *rescuedEntry) body(f *pages.File) string { return bodyOf(e.value(f)) }

// floor returns the place of the last entry that is not above key, or -1.
func (r rescued) floor(key []byte) int {
	return sort.Search(len(r), func(i int) bool { return key != nil && r[i].key > string(key) }) - 1
}

func (r rescued) find(key []byte) *rescuedEntry {
	if i := r.floor(key); i >= 0 && r[i].key == string(key) {
		return &r[i]
	}
	return nil
}

func (r rescued) get(f *pages.File, key []byte) []byte {
	if e := r.find(key); e != nil {
		return e.value(f)
	}
	return nil
}

func (r rescued) descend(f *pages.File, from []byte, fn func(key []byte, body string) (bool, error)) error {
	for i := r.floor(from); i >= 0; i-- {
		if more, err := fn(unview(r[i].key), r[i].body(f)); err != nil || !more {
			return err
		}
	}
	return nil
}

func (r *rescued) make(id bucketID, key, body []byte) {
	*r = append(*r, rescuedEntry{key: string(key), made: id.appendValue(nil, key, body)})
}

// sort leaves one entry for each key. Values grow, so of those that were gleaned the
// longest is the latest.
func (r *rescued) sort() {
	slices.SortFunc(*r, func(a, b rescuedEntry) int {
		switch order := strings.Compare(a.key, b.key); {
		case order != 0:
			return order
		case a.gleaned == b.gleaned:
			return b.size - a.size
		case a.gleaned:
			return 1
		}
		return -1
	})
	*r = slices.CompactFunc(*r, func(a, b rescuedEntry) bool { return a.key == b.key })
}

// prepare makes tx read what is left of the file, if that is damaged.
func (r *rescue) prepare(ctx context.Context, tx *readTx, info fs.FileInfo) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	report := tx.pages.Inspect()
	known := r.info != nil && os.SameFile(r.info, info)
	if known && r.buckets != nil { // the list has offsets, which any change moves
		known = r.commit == tx.pages.Commit() && r.info.Size() == info.Size()
	}
	if !known {
		if err := tx.gather(ctx, report); err != nil {
			return err
		}
		r.info, r.commit, r.buckets = info, tx.pages.Commit(), tx.rescued
	}
	tx.rescued = r.buckets
	return nil
}

// gather sets tx.rescued, unless it finds no damage.
func (tx *readTx) gather(ctx context.Context, report pages.Report) error {
	var buckets [bucketCount]rescued
	var lost [bucketCount]bool // pages of the bucket
	faults, walk := report.Faults(), tx.pages.Walk()
	for i, err := range faults {
		faults[i] = malformed(err)
	}
	keep := func(id bucketID, key, value []byte, gleaned bool) {
		if id != indexBucket && id != idsBucket { // reads do without the one, and refile makes the other
			buckets[id] = append(buckets[id], rescuedEntry{key: string(key), offset: tx.pages.Offset(value), size: len(value), gleaned: gleaned})
		}
	}
	for id := range bucketCount {
		b := openBucket(&tx.pages, id)
		err := b.walk(ctx, walk, func(err error) error {
			faults, lost[id] = append(faults, err), true
			return nil
		}, func(key, value []byte) error {
			keep(id, key, value, false)
			return nil
		})
		if err != nil {
			return err
		}
	}
	if len(faults) == 0 {
		return nil
	}
	for _, err := range faults {
		_ = tx.tolerate(err)
	}
	if slices.Contains(lost[:], true) || report.Directory != nil {
		walk.Glean(maxKeySize, func(key, value []byte) {
			for id := blocksBucket; id <= detailsBucket; id++ {
				if (lost[id] || report.Directory != nil) && id.holds(key, value) {
					keep(id, key, value, true)
				}
			}
		})
	}
	for id := range buckets {
		buckets[id].sort()
	}
	tx.rescued = &buckets
	return tx.refile(ctx)
}

// refile gives each trace whose addresses have survived one entry, with all its parts.
func (tx *readTx) refile(ctx context.Context) error {
	type version struct {
		*rescuedEntry
		live    bool
		records int
	}
	best, old := map[mcpd.TraceID]version{}, *tx.rescued
	var e entry
	read := func(v version) error {
		if v.live {
			return e.readLive(unview(v.key), v.body(&tx.pages))
		}
		e.Position = keyPosition(unview(v.key))
		return e.readDetails(v.body(&tx.pages))
	}
	for _, id := range [...]bucketID{detailsBucket, liveBucket} {
		for i := range old[id] {
			v := version{rescuedEntry: &old[id][i], live: id == liveBucket}
			if err := read(v); err != nil {
				_ = tx.tolerate(err)
			} else if v.records = e.records.len(); v.records > best[e.TraceID].records {
				best[e.TraceID] = v
			}
		}
	}

	var next [bucketCount]rescued
	var w codec.Writer
	for _, v := range best {
		if err := ctx.Err(); err != nil {
			return err
		}
		if v.live {
			next[liveBucket] = append(next[liveBucket], *v.rescuedEntry)
			continue
		}
		_ = read(v) // it has been read before
		if summary := old[summariesBucket].find(unview(v.key)); summary != nil && !summary.gleaned && !v.gleaned {
			next[summariesBucket], next[detailsBucket] = append(next[summariesBucket], *summary), append(next[detailsBucket], *v.rescuedEntry)
		} else if rows, err := tx.records(&e, codec.Rows); err == nil {
			e.setProjection(new(store.Project(e.TraceID, rows)), new(codec.Writer))
			w.Buf = w.Buf[:0]
			e.writeDetails(&w)
			next[summariesBucket].make(summariesBucket, positionKey(e.Position), unview(e.summary))
			next[detailsBucket].make(detailsBucket, positionKey(e.Position), w.Buf)
		} else {
			_ = tx.tolerate(fmt.Errorf("trace %s: %w", e.TraceID, err))
			continue
		}
		next[idsBucket].make(idsBucket, e.TraceID[:], binary.LittleEndian.AppendUint64(nil, uint64(e.Key)))
	}
	for id := liveBucket; id <= idsBucket; id++ {
		next[id].sort()
		tx.rescued[id] = next[id]
	}
	return nil
}
