package store_test

import (
	"bytes"
	"context"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store"
	"github.com/mcpd-go/mcpd/store/bolt"
	"github.com/mcpd-go/mcpd/store/internal/columns"
	"github.com/mcpd-go/mcpd/store/memory"
)

// rowsOnly hides a store's chunks.
type rowsOnly struct {
	store.Store
	store.Scanner
}

// smallRun returns a run and its call. Three runs start at each second. Costs are
// exact in binary, so that their sums do not depend on the order.
func smallRun(rng *rand.Rand, n int) []mcpd.SpanRecord {
	start := n / 3 * 1000
	root := span(1, 0, []mcpd.Kind{mcpd.KindAgentRun, mcpd.KindAgentRun, mcpd.KindScorerRun}[rng.IntN(3)], "run", start, start+1+rng.IntN(900))
	root.TraceID = mcpd.TraceID{1, byte(n), byte(n >> 8)}
	root.Labels = map[string]string{"tenant": []string{"acme", "zeta"}[rng.IntN(2)]}
	root.Correlation = mcpd.Correlation{Project: []string{"p", "q"}[rng.IntN(2)], UserID: []string{"ann", "bob"}[rng.IntN(2)]}
	call := root
	call.SpanID, call.ParentSpanID, call.Kind, call.Model = mcpd.SpanID{2}, root.SpanID, mcpd.KindModelInference, []string{"small", "large"}[rng.IntN(2)]
	call.Usage, call.CostUSD, call.CostSource = &mcpd.Usage{InputTokens: 1 + rng.Int64N(5000)}, new(float64(rng.IntN(300))/1024), mcpd.CostTable
	return []mcpd.SpanRecord{root, call}
}

// chunksRead counts the chunks that a store's statistics get from it.
func chunksRead(t *testing.T, st interface {
	Partitions(context.Context, store.Query) ([]columns.Partition[store.Projection], error)
}) (n int) {
	partitions, err := st.Partitions(t.Context(), store.Query{})
	require.NoError(t, err)
	for _, read := range partitions {
		require.NoError(t, read(func(*columns.Chunk) error { n++; return nil }, func(*store.Projection) error { return nil }))
	}
	return n
}

// Chunks are a cache: through late records, moves and deletions, they give what rows do.
func TestChunksAnswerAsRowsDo(t *testing.T) {
	const runs = 3*columns.ChunkSize + 700
	ctx, rng, path := t.Context(), rand.New(rand.NewPCG(3, 4)), filepath.Join(t.TempDir(), "traces.db")
	inMemory, rows := memory.New(nil), memory.New(nil)
	file, err := bolt.Open(path, nil)
	require.NoError(t, err)
	defer func() { assert.NoError(t, file.Close()) }()
	write := func(b mcpd.Batch) {
		for _, st := range []store.Store{inMemory, rows, file} {
			require.NoError(t, st.Write(ctx, b))
		}
	}
	compare := func(after string) {
		middle := store.Query{Since: epoch.Add(500 * time.Second), Until: epoch.Add(1500 * time.Second), Project: "p"}
		for i, q := range []store.Query{{}, middle, {Labels: map[string]string{"tenant": "acme"}, Model: "small"}, {MinDuration: time.Second / 2}} {
			o := &store.StatsOptions{By: [][]store.Dimension{{store.ByUser}, {store.ByTime, store.ByModel}, {store.ByLabel("tenant")}, nil}[i], Bucket: 7 * time.Minute}
			want, err := store.Statistics(ctx, rowsOnly{rows, rows}, q, o)
			require.NoError(t, err)
			for _, st := range []store.Store{inMemory, file} {
				got, err := store.Statistics(ctx, st, q, o)
				require.NoError(t, err)
				require.Equal(t, want, got, "%T after %s: %+v", st, after, q)
			}
			q.Sort, q.Limit = []store.Sort{store.SortCost, store.SortTokens, store.SortDuration, store.SortCost}[i], 20
			for range 3 {
				want, err := rows.Traces(ctx, q)
				require.NoError(t, err)
				got, err := file.Traces(ctx, q)
				require.NoError(t, err)
				require.Equal(t, want, got, "after %s: %+v", after, q)
				q.Cursor = want.Next
			}
		}
	}

	var all [][]mcpd.SpanRecord
	for n := range runs {
		all = append(all, smallRun(rng, n))
	}
	all[100][0].Correlation.UserID, all[100][1].Correlation.UserID = "to-be-erased", "to-be-erased"
	write(mcpd.Batch{Spans: slices.Concat(all...)})
	require.NoError(t, file.Compact(ctx)) // which finishes the work in the background
	require.GreaterOrEqual(t, chunksRead(t, file), 3)
	require.GreaterOrEqual(t, chunksRead(t, inMemory), 3)
	compare("filling")

	change := func(n int) (b mcpd.Batch) {
		root, late := all[n][0], all[n][1]
		late.SpanID, late.CostUSD = mcpd.SpanID{3}, new(float64(n))
		switch n % 4 {
		case 0: // an earlier root moves the trace
			root.SpanID, root.Start = mcpd.SpanID{4}, root.Start.Add(-700*time.Second)
			b.Spans = append(b.Spans, root)
		case 1: // it is open again
			late.End, late.Status = time.Time{}, mcpd.StatusUnset
		case 2:
			b.Feedback = []mcpd.Feedback{{Header: mcpd.Header{ID: uuid.New(), Target: root.Target(), Time: epoch}, Kind: mcpd.FeedbackThumbs, Value: 1}}
		}
		b.Spans = append(b.Spans, late)
		return b
	}
	for _, c := range []struct {
		name    string
		changes int
	}{{"a few changes", 30}, {"many changes", 300}} {
		b := change(100)
		for range c.changes {
			b.Append(change(rng.IntN(runs)))
		}
		write(b)
		compare(c.name)

		// The trace has left its chunk, which must forget its user all the same.
		for _, st := range []store.Store{inMemory, rows, file} {
			_, err := st.Delete(ctx, store.Selector{UserID: "to-be-erased"})
			require.NoError(t, err)
		}
		compare("an erasure")
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.False(t, bytes.Contains(data, []byte("to-be-erased")))
		assert.GreaterOrEqual(t, chunksRead(t, file), 3, "a deletion leaves chunks behind")
	}
	assert.NoError(t, file.Check(ctx))
}

// A chunk cannot part traces that start together, and must stay small all the same.
func TestChunksOfAwkwardTraces(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	for name, c := range map[string]struct {
		runs, calls, leastChunks int
		start                    func(n int) int
	}{
		"thousands start together": {7000, 1, 2, func(n int) int { return min(n, 1000) + max(n-6500, 0) }},
		"each has many spans":      {100, 1500, 3, func(n int) int { return n }},
	} {
		t.Run(name, func(t *testing.T) {
			file, err := bolt.Open(filepath.Join(t.TempDir(), "traces.db"), nil)
			require.NoError(t, err)
			defer func() { assert.NoError(t, file.Close()) }()
			var b mcpd.Batch
			for n := range c.runs {
				run := smallRun(rng, n)
				for i := range run {
					run[i].Start, run[i].End = epoch.Add(time.Duration(c.start(n))), epoch.Add(time.Second)
				}
				b.Spans = append(b.Spans, run[0])
				for i := range c.calls {
					run[1].SpanID = mcpd.SpanID{2, byte(i), byte(i >> 8)}
					b.Spans = append(b.Spans, run[1])
				}
			}
			require.NoError(t, file.Write(t.Context(), b))
			_, err = file.Delete(t.Context(), store.Selector{UserID: "nobody"}) // which makes the chunks
			require.NoError(t, err)
			assert.GreaterOrEqual(t, chunksRead(t, file), c.leastChunks)

			want, err := store.Statistics(t.Context(), rowsOnly{file, file}, store.Query{}, nil)
			require.NoError(t, err)
			got, err := store.Statistics(t.Context(), file, store.Query{}, nil)
			require.NoError(t, err)
			assert.Equal(t, want, got)
			assert.Equal(t, c.runs*c.calls, got.Total.ModelCalls)
		})
	}
}

// reopened writes runs to a new file, closes it and opens it for reading.
func reopened(t *testing.T, b mcpd.Batch) *bolt.Store {
	path := filepath.Join(t.TempDir(), "traces.db")
	file, err := bolt.Open(path, nil)
	require.NoError(t, err)
	require.NoError(t, file.Write(t.Context(), b))
	require.NoError(t, file.Close())

	file, err = bolt.Open(path, &bolt.Options{ReadOnly: true})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, file.Close()) })
	return file
}

func TestCloseLeavesAChunkOfTheNewestTraces(t *testing.T) {
	rng := rand.New(rand.NewPCG(7, 8))
	var b mcpd.Batch
	for n := range columns.ChunkSize / 2 {
		b.Spans = append(b.Spans, smallRun(rng, n)...)
	}
	file := reopened(t, b)
	assert.Positive(t, chunksRead(t, file))

	want, err := store.Statistics(t.Context(), rowsOnly{file, file}, store.Query{}, nil)
	require.NoError(t, err)
	got, err := store.Statistics(t.Context(), file, store.Query{}, nil)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

// A file is scanned for sessions in parts, and the turns of each session lie in all of them.
func TestSessionsAddUpAcrossChunks(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	ctx := t.Context()
	rng := rand.New(rand.NewPCG(9, 10))
	var b mcpd.Batch
	for n := range 6 * columns.ChunkSize {
		run := smallRun(rng, n)
		if rng.IntN(10) > 0 {
			session := strconv.Itoa(rng.IntN(400))
			run[0].Correlation.SessionID = session
			run[1].Correlation.SessionID = session
		}
		if rng.IntN(4) == 0 {
			run[0].Status = mcpd.StatusError
		}
		b.Spans = append(b.Spans, run...)
	}
	file := reopened(t, b)
	splits, err := file.Splits(ctx, store.Query{}, 3)
	require.NoError(t, err)
	require.Len(t, splits, 2)

	options := &store.SessionOptions{Now: epoch.Add(90 * time.Minute)}
	for name, q := range map[string]store.Query{
		"all":           {},
		"many sessions": {Since: epoch.Add(500 * time.Second), Until: epoch.Add(3500 * time.Second), Model: "small"},
		"few sessions":  {MinDuration: 895 * time.Millisecond},
		"from a split":  {Since: splits[0]},
		"up to a split": {Until: splits[1]},
	} {
		wantRates, err := store.SessionStatistics(ctx, rowsOnly{file, file}, q, options)
		require.NoError(t, err)
		require.Positive(t, wantRates.Sessions, name)
		gotRates, err := store.SessionStatistics(ctx, file, q, options)
		require.NoError(t, err)
		assert.Equal(t, wantRates, gotRates, name)

		q.Sort = store.SortCost
		q.Limit = 1000
		want, err := store.Sessions(ctx, rowsOnly{file, file}, q, options)
		require.NoError(t, err)
		got, err := store.Sessions(ctx, file, q, options)
		require.NoError(t, err)
		assert.Equal(t, want, got, name)
	}
}
