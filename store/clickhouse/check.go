package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/mcpd-go/mcpd"
)

// Size implements [store.Sizer]. It counts the compressed records and their texts,
// which are nine tenths or so of what the database takes.
func (s *Store) Size(ctx context.Context) (int64, error) {
	var total atomic.Int64
	err := s.do(ctx, "size", func() error {
		return s.eachShard(func(sh *shard) error {
			var size int64
			err := sh.query(ctx, `SELECT toInt64(sum(data_compressed_bytes)) FROM system.parts
				WHERE database = currentDatabase() AND table = 'mcpd_records' AND active`, nil, []any{&size}, nil)
			total.Add(size)
			return err
		})
	})
	if err != nil {
		return 0, err
	}
	return total.Load(), nil
}

// TraceSize implements [store.TraceSizer]. It takes the trace to compress as well as
// the others do.
func (s *Store) TraceSize(ctx context.Context, id mcpd.TraceID) (size int64, err error) {
	err = s.do(ctx, "size", func() error {
		sh := s.shardOf(id)
		traces, err := sh.load(ctx, []mcpd.TraceID{id})
		if err != nil || len(traces) == 0 {
			return err
		}
		var p params
		return sh.query(ctx, `SELECT toInt64(sum(length(data)) * assumeNotNull((
				SELECT sum(data_compressed_bytes) / greatest(sum(data_uncompressed_bytes), 1) FROM system.parts
				WHERE database = currentDatabase() AND table = 'mcpd_records' AND active
			))) FROM mcpd_records FINAL WHERE `+rowsCondition(traces, &p), &p, []any{&size}, nil)
	})
	return size, err
}

// Check returns nil if every shard answers, its checksums hold, and each trace has
// one summary, made from all its records. Otherwise the error lists the faults, one
// to a line. It reads the whole store, and others may write meanwhile.
func (s *Store) Check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, longestStatement)
	defer cancel()
	return s.do(ctx, "check", func() error {
		return s.eachShard(func(sh *shard) error { return sh.check(ctx) })
	})
}

func (sh *shard) check(ctx context.Context) error {
	var faults []error
	for _, table := range []string{"mcpd_records", "mcpd_summaries"} {
		var sound uint8
		sql := "CHECK TABLE " + table + " SETTINGS check_query_single_value_result = 1"
		if err := sh.query(ctx, sql, nil, []any{&sound}, nil); err != nil {
			return err
		}
		if sound == 0 {
			faults = append(faults, fmt.Errorf("%s: CHECK TABLE %s finds damage", sh.address, table))
		}
	}
	// A trace that is being written differs for a moment, but not twice in the same way.
	first, err := sh.disagreements(ctx)
	if err != nil || len(first) == 0 {
		return errors.Join(append(faults, err)...)
	}
	second, err := sh.disagreements(ctx)
	for _, fault := range second {
		if _, lasting := slices.BinarySearch(first, fault); lasting && len(faults) < 100 {
			faults = append(faults, fmt.Errorf("%s: %s", sh.address, fault))
		}
	}
	return errors.Join(append(faults, err)...)
}

// disagreements describes, in order, the traces whose summaries do not fit their records.
func (sh *shard) disagreements(ctx context.Context) (faults []string, err error) {
	// Schema 1 is only read, so there the traces that are marked are passed over instead.
	outdated, err := sh.store.needsUpgrade(ctx)
	if err == nil && !outdated {
		_, err = sh.settle(ctx, anyWriter)
	}
	if err != nil {
		return nil, err
	}
	state, err := sh.readMarks(ctx, anyWriter)
	if err != nil {
		return nil, err
	}
	marked := state.traceIDs()
	const beingDeleted = `SELECT trace_id FROM mcpd_doomed
		WHERE (SELECT count() FROM system.mutations WHERE database = currentDatabase() AND NOT is_done) > 0`
	var (
		p                        params
		id                       string
		held, summaries, covered uint64
	)
	err = sh.query(ctx, `SELECT trace_id, sum(r) AS held, sum(s) AS summaries, sum(c) AS covered FROM (
			SELECT trace_id, 1 AS r, 0 AS s, 0 AS c FROM mcpd_records FINAL WHERE kind = `+p.int(int64(kindRecord))+`
			UNION ALL SELECT trace_id, 0, 1, toUInt32(version) FROM mcpd_summaries FINAL WHERE NOT gone
		) WHERE trace_id NOT IN (`+beingDeleted+`)
		GROUP BY trace_id HAVING summaries != 1 OR covered != held ORDER BY trace_id LIMIT 100000`,
		&p, []any{&id, &held, &summaries, &covered}, func() error {
			if _, isMarked := slices.BinarySearchFunc(marked, toTraceID(id), compareTraceIDs); !isMarked {
				faults = append(faults, fmt.Sprintf("trace %x has %d records, and %d summaries made from %d", id, held, summaries, covered))
			}
			return nil
		})
	return faults, err
}
