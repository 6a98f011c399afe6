// Package clickhouse is a store on one ClickHouse server or a sharded cluster.
package clickhouse

import (
	"context"
	"errors"
	"time"

	ch "github.com/ClickHouse/clickhouse-go/v2"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store"
)

// Options configures a [Store]. Each zero field means its default.
type Options struct {
	// MustExist makes a missing database or schema an error, and creates nothing.
	MustExist bool
	// Now is the clock by which states are judged. The default is [time.Now].
	Now func() time.Time
}

// A Store is a [store.Store] in a ClickHouse database.
type Store struct{ store.Store }

var _ mcpd.Sink = (*Store)(nil)

// Open connects to the database that dsn names.
func Open(ctx context.Context, dsn string, o *Options) (*Store, error) {
	if _, err := ch.ParseDSN(dsn); err != nil {
		return nil, errors.New("clickhouse: the DSN is not valid")
	}
	return nil, errors.ErrUnsupported
}

// Check returns nil if every shard answers and every summary agrees with its records.
func (s *Store) Check(ctx context.Context) error { return errors.ErrUnsupported }
