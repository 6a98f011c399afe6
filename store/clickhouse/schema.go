package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// schemaVersion changes with any change to the tables or to what is in them.
const schemaVersion = 1

// durable makes a server sync what it acknowledges and what it merges. The parts
// that a merge or a deletion replaced can then go soon, and erased bytes with them.
const durable = `fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
	old_parts_lifetime = 5, cleanup_delay_period = 10, max_cleanup_delay_period = 30`

// The kinds of row in mcpd_records. They share a table so that one insert stores
// a record, its texts and its mark together, and one mutation removes them.
//
//	kind     scope             hash         version      data
//	mark     the writer        its slot     2n, 2n+1     trace ids; empty once cleared
//	mark     0                 0            the epoch
//	record   the trace         of the data               a record, with texts by hash
//	content  session or trace  of the data               text of an input or an output
//	extra    session or trace  of the data               other text, not searched
//
// Each trace has its own copy of a text, so nothing counts references. The copies
// that a session's turns resend sort side by side, and compress to one.
const (
	kindMark uint8 = iota
	kindRecord
	kindContent
	kindExtra
)

type table struct{ name, definition string }

func (t *target) tables(shards int) []table {
	tables := []table{
		// Traces are looked up at random, so granules and the keys' blocks are small.
		{"mcpd_records", `(
			kind UInt8 CODEC(ZSTD(1)),
			scope UInt64 CODEC(ZSTD(1)) SETTINGS (min_compress_block_size = 8192),
			hash UInt64 CODEC(LZ4),
			trace_id FixedString(16) CODEC(ZSTD(1)),
			version UInt64 CODEC(ZSTD(1)),
			data String CODEC(ZSTD(1))
		) ENGINE = ReplacingMergeTree(version) PRIMARY KEY (kind, scope, hash) ORDER BY (kind, scope, hash, trace_id)
		SETTINGS index_granularity = 256, index_granularity_bytes = 1048576, ` + durable},

		// A row with no records in its version stands for a deleted trace, and outranks
		// any summary that was derived before and is still on its way.
		{"mcpd_summaries", `(` + summaryDefinitions() + `,
			written DateTime MATERIALIZED now(),
			INDEX by_id keys TYPE bloom_filter(0.001) GRANULARITY 1
		) ENGINE = ReplacingMergeTree(version) ORDER BY (age, trace_id)
		TTL written + INTERVAL 1 DAY DELETE WHERE toUInt32(version) = 0
		SETTINGS index_granularity = 1024, ` + durable},

		{"mcpd_tombstones", `(key UInt64, whole_key FixedString(16), through Int64, expires Int64, written DateTime MATERIALIZED now())
		ENGINE = MergeTree ORDER BY key TTL written + INTERVAL 2 DAY SETTINGS ` + durable},

		// The traces that each deletion takes, for its mutations to read.
		{"mcpd_doomed", `(job Int64, trace_id FixedString(16), counts Array(Int64), written DateTime MATERIALIZED now())
		ENGINE = MergeTree ORDER BY job TTL written + INTERVAL 7 DAY SETTINGS ` + durable},
	}
	if shards > 1 {
		tables = append(tables, table{"mcpd_all_summaries",
			fmt.Sprintf("(%s) ENGINE = Distributed('%s', '%s', 'mcpd_summaries')", summaryDefinitions(), t.cluster, t.database)})
	}
	return tables
}

// prepare checks the tables on every shard, and only then creates the missing ones.
// Each table's comment holds the schema's version and the shard's place.
func (t *target) prepare(ctx context.Context, addresses []string, mustExist bool) error {
	nodes, statements := make([]node, len(addresses)), make([][]string, len(addresses))
	for i, address := range addresses {
		n, err := t.connect("", address)
		if err != nil {
			return err
		}
		defer n.conn.Close()
		label := fmt.Sprintf("mcpd schema %d, shard %d of %d", schemaVersion, i+1, len(addresses))
		if statements[i], err = t.missing(ctx, n, t.tables(len(addresses)), label); err != nil {
			return err
		}
		if nodes[i] = n; mustExist && len(statements[i]) > 0 {
			return fmt.Errorf("%s: database %s: %w", address, t.database, ErrNoStore)
		}
	}
	for i, n := range nodes {
		for _, statement := range statements[i] {
			if err := n.exec(ctx, statement, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// missing returns the statements that create what a server lacks.
func (t *target) missing(ctx context.Context, n node, tables []table, label string) (statements []string, err error) {
	var p params
	var name, comment string
	database := p.text(t.database)
	err = n.query(ctx, "SELECT name, comment FROM system.tables WHERE database = "+database, &p, []any{&name, &comment}, func() error {
		i := slices.IndexFunc(tables, func(t table) bool { return t.name == name })
		if i < 0 {
			return nil
		}
		if tables = slices.Delete(tables, i, i+1); comment == label {
			return nil
		}
		hint := "use another database, or the version of mcpd that made it"
		if strings.HasPrefix(comment, fmt.Sprintf("mcpd schema %d,", schemaVersion)) {
			hint = "name the cluster as it was then; to change the shards, export to a new database"
		}
		return fmt.Errorf("%w: %s.%s is labelled %q, not %q: %s", ErrSchema, t.database, name, comment, label, hint)
	})
	if err != nil || len(tables) == 0 {
		return nil, err
	}
	// A user may have the right to create tables, but not databases.
	var exists uint64
	if err := n.query(ctx, "SELECT count() FROM system.databases WHERE name = "+database, &p, []any{&exists}, nil); err != nil {
		return nil, err
	}
	if exists == 0 {
		statements = append(statements, "CREATE DATABASE IF NOT EXISTS `"+t.database+"`")
	}
	for _, table := range tables {
		statements = append(statements, fmt.Sprintf("CREATE TABLE IF NOT EXISTS `%s`.%s %s COMMENT '%s'", t.database, table.name, table.definition, label))
	}
	return statements, nil
}
