package store_test

import (
	"context"
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/testkit/workload"
	"github.com/mcpd-go/mcpd/store"
	"github.com/mcpd-go/mcpd/store/memory"
	"github.com/mcpd-go/mcpd/store/storetest"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// span returns a span of trace 1 that runs between two times in milliseconds.
func span(id, parent byte, kind mcpd.Kind, name string, from, to int) mcpd.SpanRecord {
	return mcpd.SpanRecord{
		TraceID: mcpd.TraceID{1}, SpanID: mcpd.SpanID{7: id}, ParentSpanID: mcpd.SpanID{7: parent}, Kind: kind, Name: name,
		Status: mcpd.StatusOK, Start: epoch.Add(time.Duration(from) * time.Millisecond), End: epoch.Add(time.Duration(to) * time.Millisecond),
	}
}

func assemble(b mcpd.Batch) *store.Trace {
	return store.Assemble(mcpd.TraceID{1}, b, epoch.Add(time.Hour))
}

func holding(t testing.TB, batches ...mcpd.Batch) *memory.Store {
	st := memory.New(nil)
	for _, b := range batches {
		require.NoError(t, st.Write(t.Context(), b))
	}
	return st
}

func withRuns(t testing.TB, runs int) *memory.Store {
	return holding(t, slices.Collect(workload.Batches(workload.Options{Runs: runs, Every: time.Minute, NoPayloads: true, Judged: true}))...)
}

// plain hides a store's optional interfaces.
type plain struct{ store.Store }

func TestWithoutOptionalInterfaces(t *testing.T) {
	storetest.Run(t, func(_ *testing.T, now func() time.Time) storetest.Backend {
		return storetest.Backend{Store: plain{memory.New(&memory.Options{Now: now})}}
	})
}

// piecemeal is an Aggregator that returns each group in two parts, as a database
// with one table of runs and one of calls would.
type piecemeal struct {
	store.Store
	source store.Store
}

func (p piecemeal) Aggregate(ctx context.Context, q store.Query, o store.StatsOptions) (*store.Stats, error) {
	whole, err := store.Statistics(ctx, p.source, q, &o)
	if err != nil {
		return nil, err
	}
	parts := &store.Stats{Total: whole.Total}
	for _, runs := range slices.Backward(whole.Groups) {
		calls := store.Group{Key: runs.Key, Totals: runs.Totals, TimeToFirstToken: runs.TimeToFirstToken}
		calls.Key.Time = calls.Key.Time.In(time.FixedZone("server", 3600))
		runs.Totals, runs.TimeToFirstToken, runs.ErrorRate, runs.CacheHitRate = store.Totals{}, store.Percentiles{}, 0, 0
		parts.Groups = append(parts.Groups, calls, runs)
	}
	return parts, nil
}

func TestAggregatorPartsAreJoined(t *testing.T) {
	st, o := withRuns(t, 200), &store.StatsOptions{By: []store.Dimension{store.ByTime, store.ByName}}
	want, err := store.Statistics(t.Context(), st, store.Query{}, o)
	require.NoError(t, err)
	got, err := store.Statistics(t.Context(), piecemeal{source: st}, store.Query{}, o)
	require.NoError(t, err)
	assert.Equal(t, want.Groups, got.Groups)
	assert.Equal(t, want.Total.Latency, got.Total.Latency)
	assert.Equal(t, want.Total.Usage, got.Total.Usage)
}

func TestPercentilesAreExact(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for _, n := range []int{1, 2, 13, 100, 101, 3000, 9001} {
		for _, distinct := range []int64{1, 3, 1e9} {
			var b mcpd.Batch
			values := make([]time.Duration, n)
			for i := range values {
				values[i] = time.Duration(rng.Int64N(distinct))
				s := span(0, 0, mcpd.KindToolCall, "t", 0, 0)
				s.SpanID, s.End = mcpd.SpanID{1, byte(i), byte(i >> 8)}, epoch.Add(values[i])
				b.Spans = append(b.Spans, s)
			}
			stats, err := store.Statistics(t.Context(), holding(t, b), store.Query{}, &store.StatsOptions{By: []store.Dimension{store.ByTool}})
			require.NoError(t, err)
			slices.Sort(values)
			at := func(percent int) time.Duration { return values[(n*percent+99)/100-1] }
			assert.Equal(t, store.Percentiles{Count: n, P50: at(50), P90: at(90), P95: at(95), P99: at(99), Max: at(100)}, stats.Total.Latency)
			assert.Equal(t, stats.Total.Latency, stats.Groups[0].Latency)
		}
	}
}

func TestStatisticsAllocateLittleForEachTrace(t *testing.T) {
	const runs = 2000
	st := withRuns(t, runs)
	for _, by := range [][]store.Dimension{nil, {store.ByModel}, {store.ByFamily}} {
		allocs := testing.AllocsPerRun(2, func() {
			_, err := store.Statistics(t.Context(), st, store.Query{}, &store.StatsOptions{By: by})
			require.NoError(t, err)
		})
		assert.Less(t, allocs, runs/5.0, "by %v", by)
	}
}

func TestStatisticsDoNotOverflow(t *testing.T) {
	var b mcpd.Batch
	for i := range byte(8) {
		s := span(1, 0, mcpd.KindAgentRun, "run", 0, 0)
		s.TraceID[1], s.Start = i, time.Unix(0, 0)
		b.Spans = append(b.Spans, s)
		b.Scores = append(b.Scores, mcpd.Score{Header: mcpd.Header{Target: s.Target()}, Scorer: "s", Value: math.MaxFloat64, Scale: mcpd.Between(0, math.MaxFloat64)})
	}
	stats, err := store.Statistics(t.Context(), holding(t, b), store.Query{}, nil)
	require.NoError(t, err)
	assert.EqualValues(t, int64(math.MaxInt64), stats.Total.OwnTime)
	assert.Equal(t, math.MaxFloat64, stats.Total.Scores[0].Mean)
}

func TestMistakesAreNamed(t *testing.T) {
	st, ctx, all := holding(t), t.Context(), store.Query{}
	grouped := func(o store.StatsOptions) error {
		_, err := store.Statistics(ctx, st, all, &o)
		return err
	}
	_, idle := store.SessionStatistics(ctx, st, all, &store.SessionOptions{IdleAfter: -1})
	_, text := store.MetricStatistics(ctx, st, all, &store.MetricOptions{RecordFilter: store.RecordFilter{Text: "x"}})
	_, recorder := store.Reprice(ctx, st, nil, all)
	_, retention := store.Prune(ctx, st, store.Retention{MaxAge: -1})
	for named, err := range map[string]error{
		`"colour"`:          grouped(store.StatsOptions{By: []store.Dimension{"colour"}}),
		"twice":             grouped(store.StatsOptions{By: []store.Dimension{store.ByUser, store.ByUser}}),
		"a tool or a model": grouped(store.StatsOptions{By: []store.Dimension{store.ByTool, store.ByModel}}),
		"bucket":            grouped(store.StatsOptions{Bucket: -1}),
		"origin":            grouped(store.StatsOptions{Origin: time.Unix(-1e9, 0)}),
		"idle":              idle,
		"by text":           text,
		"recorder":          recorder,
		"MaxAge":            retention,
		"by name":           firstError(store.Logs(ctx, st, all, &store.RecordFilter{Name: "x"})),
		`"thumb"`:           firstError(store.Feedback(ctx, st, all, &store.RecordFilter{Name: "thumb"})),
		"by value":          firstError(store.Notes(ctx, st, all, &store.RecordFilter{Min: new(1.0)})),
		"value range":       firstError(store.Scores(ctx, st, all, &store.RecordFilter{Min: new(math.NaN())})),
		"time range":        firstError(store.Metrics(ctx, st, all, &store.RecordFilter{Since: epoch, Until: epoch.Add(-1)})),
	} {
		assert.ErrorIs(t, err, mcpd.ErrInvalid, named)
		assert.ErrorContains(t, err, named)
	}
}

func firstError[T any](seq func(func(T, error) bool)) error {
	for _, err := range seq {
		return err
	}
	return nil
}

// roundTrip checks that v has the given keys in JSON, and comes back from it.
func roundTrip[T any](t *testing.T, v T, keys ...string) {
	t.Helper()
	data, err := json.Marshal(v)
	require.NoError(t, err)
	for _, key := range keys {
		assert.Contains(t, string(data), `"`+key+`":`)
	}
	assert.NotRegexp(t, `"[A-Z]\w*":|null`, string(data))
	var back T
	require.NoError(t, json.Unmarshal(data, &back))
	assert.Equal(t, v, back)
}

func TestJSON(t *testing.T) {
	st, ctx := withRuns(t, 120), t.Context()
	stats, err := store.Statistics(ctx, st, store.Query{}, &store.StatsOptions{By: []store.Dimension{store.ByTime, store.ByName}})
	require.NoError(t, err)
	roundTrip(t, stats, "total", "groups", "key", "error_rate", "p95_ms", "cost_usd", "unpriced_calls", "unmetered_calls", "provider_ms", "own_ms", "thumbs_up")

	c, err := store.ReadSession(ctx, st, "", "session-0-0", nil)
	require.NoError(t, err)
	roundTrip(t, c, "session_id", "turns_to_answer", "duration_ms", "question", "answer", "trace_id", "span_count", "tool_ms")

	rates, err := store.SessionStatistics(ctx, st, store.Query{}, nil)
	require.NoError(t, err)
	roundTrip(t, rates, "resolution_rate", "runs_without_session")

	trace, err := st.Trace(ctx, c.Turns[0].Summary.TraceID)
	require.NoError(t, err)
	data, err := json.Marshal(trace)
	require.NoError(t, err)
	assert.Contains(t, string(data), `"logs":[],"metrics":[]`)
}

// Past a few sessions, their other turns are found by a second scan.
func TestManySessionsAreWhole(t *testing.T) {
	st := withRuns(t, 1600)
	page, err := store.Sessions(t.Context(), st, store.Query{Since: epoch.Add(350 * time.Minute), Limit: 1000}, nil)
	require.NoError(t, err)
	require.Len(t, page.Items, 350)
	for _, s := range page.Items {
		require.Equal(t, 4, s.Turns, s.ID)
	}
}

func TestExchange(t *testing.T) {
	says := func(role string, texts ...string) (p mcpd.Payload) {
		for _, text := range texts {
			p.Messages = append(p.Messages, mcpd.TextMessage(role, text))
		}
		return p
	}
	call := func(id, parent byte, question, answer string) mcpd.SpanRecord {
		s := span(id, parent, mcpd.KindModelInference, "chat", int(id), 100)
		s.Input, s.Output = says(mcpd.RoleUser, "earlier", question), says(mcpd.RoleAssistant, answer)
		return s
	}
	root := span(1, 0, mcpd.KindAgentRun, "run", 0, 100)
	chatty, failed, embedding := root, call(3, 1, "q", ""), call(2, 1, "vector", "")
	chatty.Input, chatty.Output = says(mcpd.RoleUser, "old", "new"), mcpd.Payload{JSON: `{"a":1}`}
	failed.Status, failed.Output, embedding.Kind = mcpd.StatusError, mcpd.Payload{}, mcpd.KindRAGEmbedding
	enveloped := root
	enveloped.Input.JSON = `{"args":[]}`
	generation := call(2, 1, "q", "a")
	generation.Kind = mcpd.KindModelGeneration

	for name, c := range map[string]struct {
		spans []mcpd.SpanRecord
		want  [2]string
	}{
		"no spans":              {},
		"the root speaks first": {[]mcpd.SpanRecord{chatty, call(2, 1, "q", "a")}, [2]string{"new", `{"a":1}`}},
		"but not in JSON":       {[]mcpd.SpanRecord{enveloped, call(2, 1, "q", "a")}, [2]string{"q", "a"}},
		"first and last call":   {[]mcpd.SpanRecord{root, call(2, 1, "q", "wait"), call(3, 1, "more", "a")}, [2]string{"q", "a"}},
		"a failure is none":     {[]mcpd.SpanRecord{root, call(2, 1, "q", "wait"), failed}, [2]string{"q", ""}},
		"not an embedding":      {[]mcpd.SpanRecord{root, embedding, call(3, 1, "q", "a")}, [2]string{"q", "a"}},
		"from a generation":     {[]mcpd.SpanRecord{root, generation, span(3, 2, mcpd.KindModelInference, "chat", 3, 9)}, [2]string{"q", "a"}},
		"not a guard or a tool": {[]mcpd.SpanRecord{
			root, span(2, 1, mcpd.KindGuardrail, "guard", 2, 9), call(3, 2, "safe?", "yes"), call(4, 1, "q", "a"),
			span(5, 1, mcpd.KindToolCall, "save", 5, 9), call(6, 5, "title?", "T"),
		}, [2]string{"q", "a"}},
	} {
		question, answer := assemble(mcpd.Batch{Spans: c.spans}).Exchange()
		assert.Equal(t, c.want, [2]string{question, answer}, name)
	}
}

func TestSummarizeGivesTheSummaryOfTheSpans(t *testing.T) {
	trace := assemble(mcpd.Batch{Spans: supportRun().Spans})
	require.Equal(t, 2, trace.Summary.ModelCalls)
	want := trace.Summary
	want.State = ""
	assert.Equal(t, want, store.Summarize(trace.Tree()))
	assert.Zero(t, store.Summarize(nil).SpanCount)
}
