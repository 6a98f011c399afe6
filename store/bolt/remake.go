package bolt

// Records are the truth. A trace's summary, facts and index keys, and a block's
// filter, are derived from them, and each carries the store.RulesVersion that made it.
//
// A reader uses only what its own rules have made. It projects any other trace from
// its records as it goes, and reads a block whose filter it cannot use. That is slower,
// but gives the same answers, also in a file that is never written.
//
// The first writer with newer rules notes in the state that every position is to be
// made again, and upkeep then works down from the newest. A writer with older rules
// makes nothing again. It only notes the positions that it writes, for a newer one.

import (
	"context"
	"slices"
	"strings"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store"
	"github.com/mcpd-go/mcpd/store/internal/codec"
)

// adoptRules makes this store's rules the file's, if they are newer. That takes effect
// only if the transaction has some other reason to commit.
func (tx *writeTx) adoptRules() {
	st := &tx.state
	if st.rules >= tx.store.rules {
		return
	}
	st.rules = tx.store.rules
	st.remakeFrom = strings.Repeat("\xff", positionSize)
	st.oldBlocks = st.lastBlock
}

// noteDerived is called for each entry that is put as settled. It keeps two promises:
// an entry of older rules is at or below state.remakeFrom, and one of the file's rules
// has a filter for each block of its texts.
func (tx *writeTx) noteDerived(e *entry) error {
	if e.rules < tx.state.rules {
		tx.state.remakeFrom = max(tx.state.remakeFrom, string(positionKey(e.Position)))
		return nil
	}
	for _, x := range e.texts {
		if x.block() > tx.state.oldBlocks {
			break
		}
		if err := tx.ensureFilter(x.block()); err != nil {
			return err
		}
	}
	return nil
}

// makeOldLogsSearchable adds to e's texts the messages that came as logs, which the
// rules of version 1 did not search. Damage is left for a read to report.
func (tx *writeTx) makeOldLogsSearchable(e *entry) {
	isOld := func(address uint64) bool { return address>>slotBits <= tx.state.oldBlocks }
	logs, err := tx.logs(&entry{Position: e.Position, records: e.records.filter(isOld), extras: e.extras.filter(isOld)})
	if err != nil || len(logs.Logs) == 0 {
		return
	}
	tx.learn(e)
	e.texts = slices.Clone(e.texts)
	enc := codec.Encoder{Share: func(text string, searchable bool) uint64 {
		if searchable {
			e.texts.add(tx.share(text))
		}
		return 0
	}}
	enc.Each(&logs, func([]byte) {})
	e.texts.normalize()
}

// logs reads the logs of a trace, and no other record.
func (tx *readTx) logs(e *entry) (mcpd.Batch, error) {
	outline, err := tx.records(e, codec.Outline)
	return mcpd.Batch{Logs: outline.Logs}, err
}

// remake derives the entries of older rules again.
func (s *Store) remake(ctx context.Context) error {
	st, err := s.readState(ctx)
	if err != nil || !st.remakeDue(s.rules) {
		return err
	}
	return s.inSteps(ctx, (*writeTx).remakeSome)
}

func (tx *writeTx) remakeSome(b *budget) (done bool, err error) {
	if !tx.state.remakeDue(tx.store.rules) {
		return true, nil
	}
	next := ""
	var e entry
	err = tx.bucket(detailsBucket).descend([]byte(tx.state.remakeFrom), func(key []byte, details string) (bool, error) {
		if !b.spend() {
			next = string(key)
			return false, nil
		}
		if err := e.readDetails(details); err != nil || e.rules == tx.store.rules {
			return true, err
		}
		old, err := tx.findSettled(keyPosition(key))
		if err != nil {
			return false, err
		}
		return true, tx.settle(old)
	})
	tx.state.remakeFrom = next
	tx.changed = true
	return next == "", err
}

// isStale reports whether a settled entry claims this store's rules, and yet differs
// from what these give for its records. That happens if a rule changes and its version does not.
func (tx *readTx) isStale(e *entry, records mcpd.Batch) bool {
	if e.live || e.rules != tx.store.rules {
		return false
	}
	fresh := *e
	fresh.setProjection(new(store.Project(e.TraceID, records)), e.rules, new(codec.Writer))
	same := fresh.Position == e.Position && fresh.summary == e.summary && fresh.facts == e.facts && slices.Equal(fresh.keys, e.keys)
	return !same
}

// mendStale derives again whatever Check would call stale.
func (s *Store) mendStale(ctx context.Context) error {
	var traces []mcpd.TraceID
	err := s.eachInSlices(ctx, summariesBucket, func(tx *readTx, key []byte, _ string) error {
		e, err := tx.findSettled(keyPosition(key))
		if err != nil {
			return err
		}
		rows, err := tx.records(e, codec.Rows)
		if err == nil && tx.isStale(e, rows) {
			traces = append(traces, e.TraceID)
		}
		return err
	})
	if err != nil {
		return err
	}
	blocks, err := s.staleFilters(ctx)
	if err != nil || len(traces)+len(blocks) == 0 {
		return err
	}
	return s.inSteps(ctx, func(tx *writeTx, b *budget) (bool, error) {
		for ; len(traces) > 0 && b.spend(); traces = traces[1:] {
			e, err := tx.find(traces[0])
			if err == nil && e != nil {
				err = tx.settle(e)
			}
			if err != nil {
				return false, err
			}
		}
		for ; len(blocks) > 0 && b.spend(); blocks = blocks[1:] {
			if err := tx.remakeFilter(blocks[0]); err != nil {
				return false, err
			}
		}
		return len(traces)+len(blocks) == 0, nil
	})
}
