// Package clickhouse is a store on one ClickHouse server, or on a cluster that is
// sharded by trace id. Any number of processes may write and read it at once.
//
//	st, err := clickhouse.Open(ctx, "clickhouse://user:password@host:9000/mcpd", nil)
//
// # How writers converge
//
// All of a trace lives on one shard. A write is one insert there, which is atomic,
// of immutable records, their texts and a mark that lists their traces. To settle
// a mark is to load those traces' records without their texts, derive each summary
// with [store.Project], insert it with the count of distinct records as its
// version, and clear the mark. The summary that has seen most wins, so no lock is
// needed. A writer settles its own marks now and then, and a query first settles
// everyone's, which both makes it current and repairs after a writer that died.
package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store"
)

var (
	// ErrNoStore is wrapped when [Options.MustExist] is set and the store does not.
	ErrNoStore = errors.New("there is no such store")
	// ErrSchema is wrapped when the tables are not mcpd's, are from a later version
	// of it, or were made for another arrangement of shards.
	ErrSchema = errors.New("the tables do not fit")
)

// Options configures a [Store]. Each zero field means its default.
type Options struct {
	// MustExist makes a missing database or table an error, and creates nothing.
	MustExist bool
	// Now is the clock by which states are judged. The default is [time.Now].
	Now func() time.Time
}

// A Store is a [store.Store] in a ClickHouse database. A write is on disk when it
// returns. A call that needs a shard that is down fails, and gives no partial answer.
type Store struct {
	now    func() time.Time
	shards []*shard
	// summaries names the table through which the first shard reads those of all.
	summaries string
	closed    atomic.Bool
}

var _ interface {
	store.Store
	store.Outliner
	store.Sizer
	store.Aggregator
	store.SessionAggregator
} = (*Store)(nil)

// Open connects to a store, and creates its database and tables if they are absent.
// The DSN has the form
//
//	clickhouse://user:password@host:9000/database?cluster=name&secure=true
//
// The database is "mcpd" by default. With cluster, which names an entry of the
// server's remote_servers, Open finds the shards there and connects to each. Other
// parameters are those of github.com/ClickHouse/clickhouse-go/v2.
func Open(ctx context.Context, dsn string, o *Options) (*Store, error) {
	if o == nil {
		o = &Options{}
	}
	s := &Store{now: o.Now, summaries: "mcpd_summaries"}
	if s.now == nil {
		s.now = time.Now
	}
	if err := s.open(ctx, dsn, o.MustExist); err != nil {
		_ = s.Close()
		return nil, fmt.Errorf("clickhouse: open: %w", err)
	}
	return s, nil
}

func (s *Store) open(ctx context.Context, dsn string, mustExist bool) error {
	t, err := parseDSN(dsn)
	if err != nil {
		return err
	}
	addresses, err := t.discover(ctx)
	if err != nil {
		return err
	}
	if len(addresses) > 1 {
		s.summaries = "mcpd_all_summaries"
	}
	if err := t.prepare(ctx, addresses, mustExist); err != nil {
		return err
	}
	for _, address := range addresses {
		n, err := t.connect(t.database, address)
		if err != nil {
			return err
		}
		sh := &shard{node: n, now: s.now, backlog: newBacklog()}
		sh.refused.at = map[mcpd.TraceID]time.Time{}
		s.shards = append(s.shards, sh)
	}
	return nil
}

// A shard is a server with the traces that fall to it.
type shard struct {
	node
	now     func() time.Time
	backlog *backlog
	// refused holds the erased traces that this Store has lately dealt with.
	refused struct {
		sync.Mutex
		at map[mcpd.TraceID]time.Time
	}
}

// shardOf says where a trace lives. Stored data depends on it, so it must never change.
func (s *Store) shardOf(id mcpd.TraceID) *shard {
	return s.shards[xxh3.Hash(id[:])%uint64(len(s.shards))]
}

// eachShard runs fn on every shard at once.
func (s *Store) eachShard(fn func(*shard) error) error {
	errs := make([]error, len(s.shards))
	var wg sync.WaitGroup
	for i, sh := range s.shards[1:] {
		wg.Go(func() { errs[i+1] = fn(sh) })
	}
	errs[0] = fn(s.shards[0])
	wg.Wait()
	return errors.Join(errs...)
}

// do runs the body of an exported method, and names it in an error.
func (s *Store) do(ctx context.Context, op string, fn func() error) error {
	err := ctx.Err()
	if err == nil && !s.closed.Load() {
		if err = fn(); err == nil {
			return nil
		}
	}
	if s.closed.Load() {
		err = store.ErrClosed
	}
	return fmt.Errorf("clickhouse: %s: %w", op, err)
}

// read is do for a method that needs every summary to be current.
func (s *Store) read(ctx context.Context, op string, fn func() error) error {
	return s.do(ctx, op, func() error {
		if err := s.settle(ctx); err != nil {
			return err
		}
		return fn()
	})
}

// Close settles what this Store has written, and closes its connections. Later
// calls do nothing.
func (s *Store) Close() error {
	if s.closed.Swap(true) || len(s.shards) == 0 {
		return nil
	}
	// Settling only spares the next reader some work, so it is not worth a long wait.
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	return s.eachShard(func(sh *shard) error {
		sh.catchUp(ctx, true)
		return sh.conn.Close()
	})
}
