package bolt

import (
	"context"
	"time"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store"
	"github.com/mcpd-go/mcpd/store/backend"
	"github.com/mcpd-go/mcpd/store/internal/codec"
)

// deleterGrace is how long after a deleter's last commit others leave the purge to it.
const deleterGrace = time.Minute

// Delete implements [store.Store]. When it returns nil, the file holds none of the
// bytes of what it deleted. It works in short transactions, so that others hardly
// wait, and needs no room for a copy. The file does not shrink: later writes use the
// room, and [Store.Compact] gives it back.
//
// After an error or a crash, calling it again finishes the work.
func (s *Store) Delete(ctx context.Context, sel store.Selector) (deleted store.Deleted, err error) {
	d, err := backend.NewDeletion(sel, s.opts.Now())
	if err != nil {
		return deleted, err
	}
	if err := s.delete(ctx, d, &deleted); err != nil {
		return deleted, s.wrap("delete from", err)
	}
	if deleted == (store.Deleted{}) {
		return deleted, backend.CheckUserID(ctx, s, sel.Project, sel.UserID)
	}
	return deleted, nil
}

// delete follows the steps that [backend.Deletion] lays down, and then purges.
func (s *Store) delete(ctx context.Context, d *backend.Deletion, deleted *store.Deleted) error {
	if err := s.update(ctx, func(tx *writeTx) error { return tx.putTombstones(d.Tombstones) }); err != nil {
		return err
	}
	if err := s.removeAll(ctx, d, deleted); err != nil {
		return err
	}
	if err := s.purge(ctx); err != nil {
		return err
	}
	_ = s.buildChunks(ctx, whileWriting) // they only make reads faster
	return nil
}

// carryOutSequels is delete for a Write, which cannot wait for a purge and leaves it to upkeep.
func (s *Store) carryOutSequels(ctx context.Context, sequels []*backend.Deletion) error {
	var deleted store.Deleted
	for _, d := range sequels {
		if err := s.removeAll(ctx, d, &deleted); err != nil {
			return err
		}
	}
	if deleted == (store.Deleted{}) {
		return nil
	}
	return s.update(ctx, func(tx *writeTx) error {
		tx.state.purgeAfter = time.Time{}
		tx.changed = true
		return nil
	})
}

// removeAll plans a deletion and carries it out. A second round takes what others have
// written during the first.
func (s *Store) removeAll(ctx context.Context, d *backend.Deletion, deleted *store.Deleted) error {
	for range 2 {
		plan, err := d.Plan(ctx, deletionSource{s})
		if err != nil || len(plan) == 0 {
			return err
		}
		if err := s.carryOut(ctx, d, plan, deleted); err != nil {
			return err
		}
	}
	return nil
}

// carryOut removes what d takes from the traces of a plan, and counts what it commits.
func (s *Store) carryOut(ctx context.Context, d *backend.Deletion, plan []mcpd.TraceID, committed *store.Deleted) (err error) {
	for {
		plan, err = s.deleteUpToLarge(ctx, d, plan, committed)
		if err != nil || len(plan) == 0 {
			return err
		}
		deleted, err := s.deleteFromLarge(ctx, d, plan[0])
		if err != nil {
			return err
		}
		committed.Add(deleted)
		plan = plan[1:]
	}
}

// deleteUpToLarge carries out a plan up to its first large trace, and returns the rest.
func (s *Store) deleteUpToLarge(ctx context.Context, d *backend.Deletion, plan []mcpd.TraceID, committed *store.Deleted) ([]mcpd.TraceID, error) {
	pending := *committed
	err := s.inSteps(ctx, func(tx *writeTx, b *budget) (bool, error) {
		*committed = pending // the last step has succeeded
		tx.state.purgeAfter = tx.now.Add(deleterGrace)
		for ; len(plan) > 0 && b.spend(); plan = plan[1:] {
			e, err := tx.find(plan[0])
			if err != nil {
				return false, err
			}
			if e == nil {
				continue
			}
			if e.isLarge() {
				return true, nil
			}
			deleted, err := tx.deleteFrom(d, e)
			if err != nil {
				return false, err
			}
			pending.Add(deleted)
		}
		return len(plan) == 0, nil
	})
	if err == nil {
		*committed = pending
	}
	return plan, err
}

// deleteFrom removes what d takes from one trace, as that stands now.
func (tx *writeTx) deleteFrom(d *backend.Deletion, e *entry) (none store.Deleted, err error) {
	current := *e
	if e.live || e.rules != tx.store.rules {
		if err := tx.derive(&current, &tx.projection); err != nil {
			return none, err
		}
	}
	var summary store.Summary
	if err := current.readSummary(&summary); err != nil {
		return none, err
	}
	removal, err := d.Remove(&summary, func() (mcpd.Batch, error) { return tx.records(e, codec.Rows) })
	if err != nil {
		return none, err
	}
	return removal.Deleted, tx.remove(e, &removal)
}

// remove carries out a removal, and leaves the items that go to be purged. e is the
// entry of its trace, or nil.
func (tx *writeTx) remove(e *entry, r *backend.Removal) error {
	if err := tx.putTombstones(r.Tombstones); err != nil {
		return err
	}
	switch {
	case e == nil:
		return nil
	case r.Whole:
		return tx.removeWhole(e)
	case r.Partial():
		return tx.removePart(e, r)
	}
	return nil
}

func (tx *writeTx) removeWhole(e *entry) error {
	tx.discard(e.records, e.texts, e.extras)
	return tx.putEntry(e, nil)
}

// removePart takes some records out of a trace. The others stay where they are.
func (tx *writeTx) removePart(e *entry, r *backend.Removal) error {
	snap, err := tx.snapshot(e)
	if err != nil {
		return err
	}
	rest, gone, err := snap.split(r)
	if err != nil {
		return err
	}
	if len(rest.records) == 0 {
		return tx.removeWhole(e)
	}
	tx.discard(gone)
	if rest.live {
		return tx.putEntry(e, rest)
	}
	p, err := tx.project(rest, new(cachedRecords))
	if err != nil {
		return err
	}
	return tx.putProjected(e, rest, &p)
}

// split returns the entry of what a removal leaves, and the items that this no longer uses.
func (snap *snapshot) split(r *backend.Removal) (rest *entry, gone addressSet, err error) {
	var stay addressSet
	err = snap.items.eachRow(snap.TraceID, func(address uint64, record *mcpd.Batch) {
		if kept, _ := r.Split(*record); kept.Len() > 0 {
			stay.add(address)
		}
	})
	if err != nil {
		return nil, nil, err
	}
	rest, err = snap.items.subset(&snap.entry, stay)
	if err != nil {
		return nil, nil, err
	}
	for i, set := range snap.sets() {
		stays := rest.sets()[i].has
		gone = append(gone, set.filter(func(address uint64) bool { return !stays(address) })...)
	}
	return rest, gone, nil
}

// A deletionSource is the [backend.Source] of a store. It reads in short transactions.
type deletionSource struct{ store *Store }

func (src deletionSource) Candidates(ctx context.Context, f *backend.Filter, keys []uint64, fn func(*store.Summary)) error {
	s := src.store
	visit := func(sc *scan) error {
		fn(&sc.Summary)
		return nil
	}
	if f != nil {
		return s.scan(ctx, &scan{filter: f, visit: visit})
	}

	// Older rules did not index all that a deletion looks up.
	if err := s.remake(ctx); err != nil {
		return err
	}
	st, err := s.readState(ctx)
	if err != nil {
		return err
	}
	all, _ := backend.NewFilter(store.Query{Spanless: true}, s.opts.Now()) // it is valid
	if !st.derivedBy(s.rules) {
		return s.scan(ctx, &scan{filter: all, visit: visit})
	}

	// Live traces are in no index. They are visited before it and after it, so as to see
	// one that settles meanwhile, and a huge one that goes back to being live.
	if err := s.scan(ctx, &scan{filter: all, visit: visit, liveOnly: true}); err != nil {
		return err
	}
	for i := range keys {
		if err := s.scan(ctx, &scan{filter: all, visit: visit, settledOnly: true, indexKey: &keys[i]}); err != nil {
			return err
		}
	}
	return s.scan(ctx, &scan{filter: all, visit: visit, liveOnly: true})
}

func (src deletionSource) Records(ctx context.Context, id mcpd.TraceID) (mcpd.Batch, error) {
	snap, err := src.store.snapshot(ctx, id)
	if snap == nil || err != nil {
		return mcpd.Batch{}, err
	}
	return src.store.decodeRows(ctx, snap)
}

// rowsOf returns the records of a trace without their payloads, or none if it is not there.
func (tx *readTx) rowsOf(id mcpd.TraceID) (mcpd.Batch, error) {
	e, err := tx.find(id)
	if e == nil || err != nil {
		return mcpd.Batch{}, err
	}
	return tx.records(e, codec.Rows)
}
