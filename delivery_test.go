package mcpd_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpd-go/mcpd"
)

func (r *rig) runs(n int) {
	for range n {
		_, run := r.start()
		run.End(nil)
	}
}

func lossIn(t *testing.T, errs ...error) (sum mcpd.LossError) {
	t.Helper()
	for _, err := range errs {
		if loss, ok := errors.AsType[*mcpd.LossError](err); ok {
			sum.Records += loss.Records
			sum.Payloads += loss.Payloads
			sum.OpenVersions += loss.OpenVersions
		}
	}
	return sum
}

// A holder is a keeper that keeps nothing until it is flushed.
type holder struct {
	held, kept keeper
	flush      func(context.Context) error
}

func (h *holder) Write(ctx context.Context, b mcpd.Batch) error { return h.held.Write(ctx, b) }

func (h *holder) Flush(ctx context.Context) error {
	if err := h.flush(ctx); err != nil {
		return err
	}
	return h.kept.Write(ctx, h.held.Records())
}

func TestRecordsArriveWithoutAFlush(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, mcpd.Options{})
		r.runs(1)
		time.Sleep(50 * time.Millisecond)
		assert.EqualValues(t, 1, r.tap.finished())
	})
}

func TestWorkingSinkLosesNothingAtAnyRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var kept keeper
		r := newRig(t, mcpd.Options{QueueSize: 64 << 10}, sinkFunc(func(ctx context.Context, b mcpd.Batch) error {
			time.Sleep(10 * time.Millisecond)
			return kept.Write(ctx, b)
		}))
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() { r.runs(1000) })
		}
		wg.Wait()
		require.NoError(t, r.Close())
		assert.EqualValues(t, 8000, kept.finished())
		assert.Empty(t, r.told())
	})
}

func TestRecordLargerThanTheQueueCostsNothingElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sink := newGate()
		r := newRig(t, mcpd.Options{QueueSize: 64 << 10}, sink)
		ctx, run := r.start()
		run.SetInput(strings.Repeat("long ", 100_000))
		run.End(nil)
		time.Sleep(50 * time.Millisecond)
		slog.New(mcpd.LogHandler(nil)).InfoContext(ctx, "meanwhile")
		time.Sleep(50 * time.Millisecond)
		close(sink.open)
		require.NoError(t, r.Close())
		assert.EqualValues(t, 2, sink.finished())
	})
}

func TestEndWaitsOnceForAFullQueue(t *testing.T) {
	for maxWait, want := range map[time.Duration]time.Duration{0: time.Second, 3 * time.Second: 3 * time.Second, -1: 0} {
		synctest.Test(t, func(t *testing.T) {
			sink := newGate()
			r := newRig(t, mcpd.Options{QueueSize: 16 << 10, MaxWait: maxWait}, sink)
			start := time.Now()
			r.runs(1000)
			assert.Equal(t, want, time.Since(start))
			assert.Equal(t, maxWait >= 0, r.Stats().Sinks[0].Stalled)
			assert.Less(t, r.Stats().Sinks[0].QueuedBytes, int64(48<<10))

			close(sink.open)
			err := r.Flush(t.Context())
			require.ErrorIs(t, err, mcpd.ErrBusy)
			lost, stats := int64(lossIn(t, err).Records), r.Stats()
			assert.EqualValues(t, 1000, sink.finished()+lost, "kept plus counted as lost")
			assert.Equal(t, mcpd.SinkStats{Name: "*mcpd_test.gate", Kept: 1000 - lost, Lost: lost, LostOpenVersions: stats.Sinks[0].LostOpenVersions}, stats.Sinks[0])
			synctest.Wait()
			assert.EqualValues(t, lost, lossIn(t, r.told()...).Records)
			assert.Len(t, sink.Records().Notes, int(lost), "each trace is marked")
			assert.NoError(t, r.Flush(t.Context()), "a loss is returned once")
		})
	}
}

func TestChunksAndLogLinesNeverWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, mcpd.Options{QueueSize: 16 << 10, EveryChunk: true}, dead)
		ctx, i := r.StartInference(t.Context(), mcpd.ModelRequest{})
		log, start := slog.New(mcpd.LogHandler(nil)), time.Now()
		for range 1000 {
			i.Chunk(mcpd.PartText, "word")
			log.InfoContext(ctx, "line")
		}
		assert.Zero(t, time.Since(start))
		assert.Positive(t, r.Stats().Sinks[0].Lost)
	})
}

func TestSheddingOrder(t *testing.T) {
	const each = 10
	// The less room there is, the more classes go, and never one before its turn.
	var reached []int
	for size := 128 << 10; size >= 4<<10; size -= 2 << 10 {
		synctest.Test(t, func(t *testing.T) {
			sink := newGate()
			r := newRig(t, mcpd.Options{QueueSize: size, MaxWait: -1}, sink)
			submit := func(b mcpd.Batch) {
				r.Submit(b)
				time.Sleep(50 * time.Millisecond)
			}
			h := mcpd.Header{Target: mcpd.Target{TraceID: mcpd.TraceID{1}}}
			submit(mcpd.Batch{Notes: []mcpd.Note{{Header: h, Aspect: "first", Text: "holds the sink"}}})
			var b mcpd.Batch
			for n := range byte(each) {
				root, child, open := outsideSpan(1+n), outsideSpan(21+n), outsideSpan(41+n)
				root.Input.Text, child.ParentSpanID, open.End = strings.Repeat("text ", 400), root.SpanID, time.Time{}
				b.Append(mcpd.Batch{
					Spans: []mcpd.SpanRecord{root, child, open}, Logs: []mcpd.Log{{Header: h, Message: strings.Repeat("line ", 200)}},
					Scores: []mcpd.Score{{Header: h, Scorer: "s", Scale: mcpd.Between(0, 1)}},
				})
			}
			submit(b)
			submit(mcpd.Batch{Notes: []mcpd.Note{{Header: h, Aspect: "last", Text: "finds the queue full"}}})
			close(sink.open)
			loss := lossIn(t, r.Flush(t.Context()))

			got := sink.Records()
			spans := func(match func(*mcpd.SpanRecord) bool) bool {
				return slices.ContainsFunc(got.Spans, func(s mcpd.SpanRecord) bool { return match(&s) })
			}
			left := []bool{
				spans((*mcpd.SpanRecord).Open),
				spans((*mcpd.SpanRecord).HasPayload),
				len(got.Logs) > 0,
				spans(func(s *mcpd.SpanRecord) bool { return !s.ParentSpanID.IsZero() }),
				len(got.Scores) > 0 && len(got.Spans) > 0,
				true,
			}
			gone := slices.Index(left, true)
			require.NotContains(t, left[gone:], false, "queue of %d", size)
			reached = append(reached, gone)

			assert.Equal(t, r.Stats().Recorded, sink.finished()+int64(loss.Records))
			assert.Equal(t, gone >= 1, loss.OpenVersions == each)
			assert.Equal(t, gone >= 2, loss.Payloads == each)
			assert.Equal(t, gone >= 2 && gone < 5, spans(func(s *mcpd.SpanRecord) bool { return s.PayloadLost }))
			marked := slices.ContainsFunc(got.Notes, func(n mcpd.Note) bool {
				return n.Aspect == mcpd.AspectLoss && strings.HasPrefix(n.Text, fmt.Sprint(loss.Records, " "))
			})
			assert.Equal(t, loss.Records > 0, marked)
		})
	}
	assert.Subset(t, reached, []int{0, 2, 3, 4, 5})
}

func TestDeadEndpoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var kept keeper
		held := &holder{flush: context.Context.Err}
		r := newRig(t, mcpd.Options{}, dead, &kept, held)
		r.runs(100)
		start := time.Now()
		err := r.Close()
		assert.Equal(t, 5*time.Second, time.Since(start))
		assert.Equal(t, 100, lossIn(t, err).Records)
		assert.EqualValues(t, 100, kept.finished())
		assert.EqualValues(t, 100, held.kept.finished())
		assert.EqualValues(t, 100, r.Stats().Sinks[0].Lost)
		assert.NoError(t, r.Close())
	})
}

func TestSinkThatIgnoresItsContextDoesNotHangClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		defer close(release)
		r := newRig(t, mcpd.Options{},
			sinkFunc(func(context.Context, mcpd.Batch) error { <-release; return nil }),
			&holder{flush: func(context.Context) error { <-release; return nil }})
		r.runs(1)
		start := time.Now()
		assert.ErrorContains(t, r.Close(), "holder: context deadline exceeded")
		assert.Less(t, time.Since(start), 6*time.Second)
	})
}

func TestEachWriteFailsInTurn(t *testing.T) {
	for name, c := range map[string]struct {
		fault   sinkFunc
		mayLose int64
	}{
		"error":       {func(context.Context, mcpd.Batch) error { return errors.New("disk full") }, 0},
		"hang":        {dead, 0},
		"panic":       {func(context.Context, mcpd.Batch) error { panic("boom") }, 1},
		"invalid":     {func(context.Context, mcpd.Batch) error { return mcpd.ErrInvalid }, 1},
		"nil pointer": {func(context.Context, mcpd.Batch) error { return (*mcpd.LossError)(nil) }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			for turn, struck := int64(1), true; struck; turn++ {
				synctest.Test(t, func(t *testing.T) {
					var kept keeper
					var writes atomic.Int64
					r := newRig(t, mcpd.Options{CloseTimeout: time.Minute}, sinkFunc(func(ctx context.Context, b mcpd.Batch) error {
						if writes.Add(1) == turn {
							return c.fault(ctx, b)
						}
						return kept.Write(ctx, b)
					}))
					for _, n := range []int{1, 5, 300, 1} {
						r.runs(n)
						time.Sleep(110 * time.Millisecond)
					}
					time.Sleep(time.Minute)
					lost := int64(lossIn(t, r.Close()).Records)
					struck = writes.Load() >= turn
					assert.True(t, struck || turn > 4)
					assert.LessOrEqual(t, lost, c.mayLose)
					assert.Equal(t, 307-lost, kept.finished())
					assert.Equal(t, mcpd.SinkStats{Name: "mcpd_test.sinkFunc", Kept: 307 - lost, Lost: lost}, r.Stats().Sinks[0])
				})
			}
		})
	}
}

func TestPoisonCostsOnlyItself(t *testing.T) {
	for _, refuse := range []func() error{func() error { panic(secret) }, func() error { return fmt.Errorf("%s: %w", secret, mcpd.ErrInvalid) }} {
		synctest.Test(t, func(t *testing.T) {
			var r *rig
			r = newRig(t, mcpd.Options{}, sinkFunc(func(ctx context.Context, b mcpd.Batch) error {
				if slices.ContainsFunc(b.Spans, func(s mcpd.SpanRecord) bool { return s.Name == "poison" }) {
					return refuse()
				}
				return r.store.Write(ctx, b)
			}))
			ctx, run := r.start()
			for n := range 600 {
				work(ctx, mcpd.KindGeneric, map[bool]string{true: "poison"}[n == 400], nil)
			}
			run.End(nil)
			err := r.Flush(t.Context())
			assert.Equal(t, 1, lossIn(t, err).Records)
			trace := r.trace(run.TraceID())
			assert.Len(t, trace.Spans, 600)
			assert.True(t, trace.Summary.Incomplete)
			synctest.Wait()
			assert.NotContains(t, fmt.Sprint(err, r.told()), secretBody)
		})
	}
}

func TestOutageIsRetriedWithBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var kept keeper
		var attempts atomic.Int64
		recovery := time.Now().Add(10 * time.Minute)
		r := newRig(t, mcpd.Options{}, sinkFunc(func(ctx context.Context, b mcpd.Batch) error {
			if attempts.Add(1); time.Now().Before(recovery) {
				return errors.New("down: " + secret)
			}
			return kept.Write(ctx, b)
		}))
		r.runs(10)
		err := r.Flush(t.Context())
		require.ErrorIs(t, err, mcpd.ErrBusy)
		assert.ErrorContains(t, err, "10 records are not kept yet")
		assert.Equal(t, "down: [REDACTED:openai_key]", r.Stats().Sinks[0].Failure)
		assert.EqualValues(t, 10, r.Stats().Sinks[0].Queued)

		time.Sleep(10 * time.Minute)
		assert.EqualValues(t, 10, kept.finished())
		assert.Less(t, attempts.Load(), int64(300))
		assert.NotEmpty(t, r.told())
		assert.NoError(t, r.Flush(t.Context()))
	})
}

func TestSinkCountsItsOwnLoss(t *testing.T) {
	for _, want := range []mcpd.LossError{{Records: 2}, {Payloads: 1}, {Records: 5}} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, mcpd.Options{}, sinkFunc(func(context.Context, mcpd.Batch) error { return new(want) }))
			r.runs(5)
			assert.Equal(t, want, lossIn(t, r.Flush(t.Context())))
			assert.EqualValues(t, 5-want.Records, r.Stats().Sinks[0].Kept)
			assert.EqualValues(t, want.Payloads, r.Stats().Sinks[0].LostPayloads)
		})
	}
}

func TestOverlappingFlushesEachSeeTheLoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, mcpd.Options{}, dead)
		r.runs(3)
		var wg sync.WaitGroup
		for range 2 {
			wg.Go(func() { assert.Equal(t, 3, lossIn(t, r.Flush(t.Context())).Records) })
		}
		synctest.Wait()
		assert.Equal(t, 3, lossIn(t, r.Close()).Records)
		wg.Wait()
	})
}

func TestIngestFailsRatherThanSheds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var kept keeper
		sink := newGate()
		r := newRig(t, mcpd.Options{QueueSize: 16 << 10, WriteTimeout: time.Hour}, sink, &kept)
		ingest := func(n byte) error { return r.Ingest(t.Context(), mcpd.Batch{Spans: []mcpd.SpanRecord{outsideSpan(n)}}) }
		var waiting sync.WaitGroup
		for n := range byte(2) {
			waiting.Go(func() { assert.NoError(t, ingest(1+n)) })
			synctest.Wait()
		}
		for range 500 { // one to a batch, since shedding a large batch would leave room
			r.runs(1)
			time.Sleep(50 * time.Millisecond)
		}
		assert.ErrorIs(t, ingest(3), mcpd.ErrBusy)
		assert.EqualValues(t, 1, r.Stats().Sinks[0].TurnedAway)

		close(sink.open)
		waiting.Wait()
		_ = r.Close()
		assert.Equal(t, 2, strings.Count(toJSON(t, sink.Records()), `"outside"`))
		assert.EqualValues(t, 503, kept.finished(), "the other sink has everything")
		assert.ErrorIs(t, ingest(4), mcpd.ErrClosed)
	})
}

func TestFlushAndIngestObeyTheirContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, mcpd.Options{}, dead)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		start := time.Now()
		assert.ErrorIs(t, r.Ingest(ctx, mcpd.Batch{Spans: []mcpd.SpanRecord{outsideSpan(1)}}), context.DeadlineExceeded)
		assert.ErrorIs(t, r.Flush(ctx), context.DeadlineExceeded)
		assert.Equal(t, time.Second, time.Since(start))
	})
}

func TestSinkCannotFeedItself(t *testing.T) {
	var r *rig
	r = newRig(t, mcpd.Options{}, sinkFunc(func(ctx context.Context, b mcpd.Batch) error {
		_, hasDeadline := ctx.Deadline()
		assert.True(t, hasDeadline)
		ctx, run := r.StartAgent(ctx, "traced sink", mcpd.Correlation{})
		defer run.End(nil)
		_, i := r.StartInference(ctx, mcpd.ModelRequest{})
		i.End(nil)
		slog.New(mcpd.LogHandler(nil)).InfoContext(ctx, "writing")
		assert.ErrorIs(t, r.Ingest(ctx, b), mcpd.ErrInvalid)
		assert.ErrorIs(t, r.Flush(ctx), mcpd.ErrInvalid)
		return nil
	}))
	r.runs(1)
	require.NoError(t, r.Close())
	assert.EqualValues(t, 1, r.Stats().Recorded)
}

func TestFlushOnRunEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var kept keeper
		r := newRig(t, mcpd.Options{FlushOnRunEnd: true}, &kept, dead)
		start := time.Now()
		for n := range int64(3) {
			r.runs(1)
			assert.Equal(t, n+1, kept.finished())
		}
		assert.Equal(t, 5*time.Second, time.Since(start), "a dead sink is waited for once")
		assert.Len(t, r.told(), 1)
	})
}

func TestOnErrorMayPanicAndCallBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var rec *mcpd.Recorder
		var calls atomic.Int64
		rec, err := mcpd.New(mcpd.Options{OnError: func(error) {
			calls.Add(rec.Stats().Refused)
			panic("boom")
		}}, discard)
		require.NoError(t, err)
		ctx, _ := rec.StartAgent(t.Context(), "agent", mcpd.Correlation{})
		mcpd.Count(ctx, "", 1)
		require.NoError(t, rec.Close())
		assert.EqualValues(t, 1, calls.Load())
	})
}

func TestFlushWaitsUntilOnErrorHasHeard(t *testing.T) {
	refusing := sinkFunc(func(context.Context, mcpd.Batch) error { return mcpd.ErrInvalid })
	for cause, metric := range map[string]string{"the pipeline refuses": "", "the sink refuses": "calls"} {
		for _, flushesToo := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				var rec *mcpd.Recorder
				var heard atomic.Bool
				rec, err := mcpd.New(mcpd.Options{OnError: func(error) {
					time.Sleep(10 * time.Millisecond)
					if heard.Store(true); flushesToo {
						_ = rec.Flush(t.Context())
					}
				}}, refusing)
				require.NoError(t, err)
				rec.Submit(mcpd.Batch{Metrics: []mcpd.Metric{{Name: metric, Kind: mcpd.MetricCounter, Value: 1}}})
				time.Sleep(25 * time.Millisecond) // the recorder's own goroutine is now in OnError
				require.False(t, heard.Load(), cause)
				start := time.Now()
				_ = rec.Flush(t.Context())
				assert.True(t, heard.Load(), cause)
				assert.Less(t, time.Since(start), time.Second, cause)
				_ = rec.Close()
			})
		}
	}
}

func TestDefaultOnErrorIsRateLimited(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	require.NoError(t, err)
	defer file.Close()
	defer func(stderr *os.File) { os.Stderr = stderr }(os.Stderr)
	os.Stderr = file
	synctest.Test(t, func(t *testing.T) {
		rec, err := mcpd.New(mcpd.Options{})
		require.NoError(t, err)
		defer rec.Close()
		ctx, _ := rec.StartAgent(t.Context(), "agent", mcpd.Correlation{})
		for range 100 {
			work(ctx, "typo", "s", nil)
		}
		time.Sleep(time.Minute)
		work(ctx, "typo", "s", nil)
	})
	out, err := os.ReadFile(file.Name())
	require.NoError(t, err)
	assert.Equal(t, 11, strings.Count(string(out), "\n"))
	assert.Contains(t, string(out), "90 earlier errors not shown")
}
