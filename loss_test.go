package mcpd_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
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
	"github.com/mcpd-go/mcpd/eval"
	"github.com/mcpd-go/mcpd/store"
	"github.com/mcpd-go/mcpd/store/memory"
)

// A slowStore takes a set time for each write.
type slowStore struct {
	store.Store
	delay  atomic.Int64
	writes atomic.Int64
}

func newSlowStore(delay time.Duration) *slowStore {
	s := &slowStore{Store: memory.New(nil)}
	s.delay.Store(int64(delay))
	return s
}

func (s *slowStore) Write(ctx context.Context, b mcpd.Batch) error {
	time.Sleep(time.Duration(s.delay.Load()))
	s.writes.Add(1)
	return s.Store.Write(ctx, b)
}

func timed(fn func()) time.Duration {
	start := time.Now()
	fn()
	return time.Since(start)
}

var errBoom = errors.New("boom")

func (r *rig) failRun() {
	_, run := r.start()
	run.End(&errBoom)
}

func TestOnlyAFailedOutermostRunWaitsAndOnlyForStores(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const commit = 30 * time.Millisecond
		st := newSlowStore(commit)
		r := newRig(t, mcpd.Options{}, dead, st)
		ctx, run := r.start()
		assert.Zero(t, timed(func() {
			_, nested := r.StartAgent(ctx, "nested", mcpd.Correlation{})
			nested.End(&errBoom)
			_, lone := r.StartInference(t.Context(), mcpd.ModelRequest{})
			lone.End(&errBoom)
			_, cancelled := r.start()
			cancelled.End(new(context.Canceled))
			r.runs(1)
		}))

		mcpd.Start(ctx, mcpd.KindToolCall, "still open")
		waited := timed(func() {
			assert.Panics(t, func() {
				defer run.End(nil)
				panic("boom")
			})
		})
		assert.LessOrEqual(t, waited, 2*commit)
		trace, err := st.Trace(t.Context(), run.TraceID())
		require.NoError(t, err)
		assert.Equal(t, []string{"agent_run agent", "  agent_run nested", "  tool_call still open"}, shape(trace))
		assert.Equal(t, mcpd.StatusError, trace.Spans[0].Status)

		assert.Zero(t, timed(newRig(t, mcpd.Options{}, dead).failRun), "an exporter alone")
	})
}

func TestFailedRunWaitsForAStoreBehindAWatcher(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, mcpd.Options{}, eval.NewWatcher(newSlowStore(time.Millisecond), eval.Suite{}, nil))
		r.failRun()
		assert.EqualValues(t, 1, r.Stats().Sinks[0].Kept)
	})
}

func TestFailedRunsDoNotWaitForALaggingStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		st := newSlowStore(3 * time.Second)
		r := newRig(t, mcpd.Options{}, st)
		assert.Equal(t, 500*time.Millisecond, timed(r.failRun))
		for range 10 {
			assert.Zero(t, timed(r.failRun))
			time.Sleep(time.Second)
		}
		st.delay.Store(int64(time.Millisecond))
		time.Sleep(10 * time.Second)
		assert.Equal(t, time.Millisecond, timed(r.failRun), "it has caught up")
	})
}

func TestFailuresAtOnceShareTheirCommits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		st := newSlowStore(100 * time.Millisecond)
		r := newRig(t, mcpd.Options{}, st)
		var all sync.WaitGroup
		for range 1000 {
			all.Go(r.failRun)
		}
		all.Wait()
		assert.EqualValues(t, 1000, r.Stats().Sinks[0].Kept)
		assert.LessOrEqual(t, st.writes.Load(), int64(2))
	})
}

// prose returns a text of about n bytes that has nothing in common with another seed's.
func prose(seed, n int) string {
	words := strings.Fields("the parcel left depot on Monday and reached town late with two boxes of tea")
	random := rand.New(rand.NewPCG(uint64(seed), 1))
	var text strings.Builder
	for text.Len() < n {
		text.WriteString(words[random.IntN(len(words))] + " ")
	}
	return text.String()
}

func TestBackPressureReturnsWhenTheSinkDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		resumes := time.Now().Add(1500 * time.Millisecond)
		r := newRig(t, mcpd.Options{QueueSize: 256 << 10}, sinkFunc(func(context.Context, mcpd.Batch) error {
			time.Sleep(max(100*time.Millisecond, time.Until(resumes)))
			return nil
		}))
		produce := func(i int) {
			_, run := r.start()
			run.SetInput(prose(i, 3000))
			run.End(nil)
			time.Sleep(time.Millisecond) // five times as fast as the sink
		}
		for i := 0; time.Since(resumes) < 50*time.Millisecond; i++ {
			produce(i)
		}
		inThePause := r.Stats().Sinks[0]
		require.Positive(t, inThePause.LostPayloads)
		for i := range 2000 {
			produce(i)
		}
		_ = r.Close()
		assert.Equal(t, inThePause.LostPayloads, r.Stats().Sinks[0].LostPayloads)
		assert.Equal(t, inThePause.Lost, r.Stats().Sinks[0].Lost)
	})
}

func TestResentHistoryIsHeldOnce(t *testing.T) {
	const queueSize, steps = 4 << 20, 150
	var history []mcpd.Message
	for i := range 300 + steps {
		history = append(history, mcpd.TextMessage(mcpd.RoleUser, prose(i, 300)))
	}
	for name, input := range map[string]func(step int) mcpd.Payload{
		"messages": func(step int) mcpd.Payload { return mcpd.Payload{Messages: history[:300+step]} },
		"one text": func(step int) mcpd.Payload {
			return mcpd.Payload{Text: mcpd.Payload{Messages: history[step : 300+step]}.String()}
		},
		"one JSON value": func(step int) mcpd.Payload {
			texts := strings.ReplaceAll(mcpd.Payload{Messages: history[:300+step]}.String(), "\n", `","`)
			return mcpd.Payload{JSON: mcpd.RawJSON(fmt.Sprintf(`{"step":%d,"history":["%s"]}`, step, texts))}
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			sink := newGate()
			r := newRig(t, mcpd.Options{QueueSize: queueSize, WriteTimeout: time.Hour}, sink)
			ctx, run := r.start()
			for step := range steps {
				_, s := mcpd.Start(ctx, mcpd.KindWorkflowStep, "step")
				s.SetInput(input(step))
				s.SetAttr("step", step)
				assert.Zero(t, timed(func() { s.End(nil) }), name)
				time.Sleep(100 * time.Millisecond)
			}
			run.End(nil)
			assert.Less(t, r.Stats().Sinks[0].QueuedBytes, int64(queueSize/2), name)

			close(sink.open)
			require.NoError(t, r.Flush(t.Context()), name)
			assert.Equal(t, mcpd.SinkStats{Name: "*mcpd_test.gate", Kept: steps + 1}, r.Stats().Sinks[0], name)
			for _, s := range sink.Records().Spans {
				if step, ok := s.Attributes.Get("step").(int64); ok {
					require.True(t, reflect.DeepEqual(input(int(step)), s.Input), "%s, step %d", name, step)
				}
			}
		})
	}
}

func TestResentHistoryIsHeldOnceForASinkThatHasJustKeptUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sink := newGate()
		var stalled atomic.Bool
		r := newRig(t, mcpd.Options{QueueSize: 16 << 20, MaxWait: -1}, sinkFunc(func(ctx context.Context, b mcpd.Batch) error {
			if stalled.Load() {
				return sink.Write(ctx, b)
			}
			return nil
		}))
		ctx, _ := r.start()
		resend := func(history string, times int) {
			for range times {
				_, s := mcpd.Start(ctx, mcpd.KindWorkflowStep, "step")
				s.SetInput([]mcpd.Message{mcpd.TextMessage(mcpd.RoleUser, history), mcpd.TextMessage(mcpd.RoleUser, history), mcpd.TextMessage(mcpd.RoleUser, history)})
				s.End(nil)
				synctest.Wait()
			}
		}
		resend(prose(1, 800_000), 3) // each is a backlog, and is written at once
		stalled.Store(true)
		resend(prose(2, 100_000), 150)

		close(sink.open)
		require.NoError(t, r.Flush(t.Context()))
	})
}

// A field that is added to a message or a tool must come through a backlog too.
func TestBacklogChangesNoRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var direct keeper
		backlogged := newGate()
		r := newRig(t, mcpd.Options{QueueSize: 1 << 20, WriteTimeout: time.Hour}, &direct, backlogged)
		for n := range byte(20) {
			b, _ := plant("", "")
			s := &b.Spans[0]
			for _, field := range []any{&s.Input.Messages, &s.Output.Messages, &s.Tools} {
				eachString(reflect.ValueOf(field).Elem(), "", true, func(path string, v reflect.Value) { v.SetString(path) })
			}
			s.SpanID[7] = n
			s.Input.Messages[0].Parts[0].Content = prose(int(n), 20_000)
			s.Input.Messages[0].Parts[0].IsError = true
			s.Input.Messages[0].Parts[0].Size = int64(n) << 40
			s.Tools[0].Description = prose(int(n), 120+int(n)) // some are in the outline
			if n%2 == 1 {
				s.Output = mcpd.Payload{Text: prose(int(n), 8185+int(n))} // some are one chunk
			}
			r.Submit(mcpd.Batch{Spans: b.Spans})
			time.Sleep(50 * time.Millisecond)
		}
		close(backlogged.open)
		require.NoError(t, r.Close())
		assert.ElementsMatch(t, direct.Records().Spans, backlogged.Records().Spans)
	})
}

func TestPackedPayloadsAreShedAndCountedLikeOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sink := newGate()
		r := newRig(t, mcpd.Options{QueueSize: 1 << 20, MaxWait: -1, WriteTimeout: time.Hour}, sink)
		for i := range 200 {
			_, run := r.start()
			run.SetInput(prose(i, 20_000))
			time.Sleep(300 * time.Millisecond) // some are written while they are open
			run.End(nil)
		}
		assert.Less(t, r.Stats().Sinks[0].QueuedBytes, int64(1<<20+100_000))
		close(sink.open)
		loss := lossIn(t, r.Flush(t.Context()))

		ended := slices.DeleteFunc(sink.Records().Spans, func(s mcpd.SpanRecord) bool { return s.Open() })
		require.Len(t, ended, 200)
		whole := slices.DeleteFunc(ended, func(s mcpd.SpanRecord) bool { return s.PayloadLost })
		assert.Len(t, whole, 200-loss.Payloads)
		assert.Positive(t, loss.OpenVersions)
		assert.Zero(t, r.Stats().Sinks[0].QueuedBytes)
	})
}

func TestClosedSinkIsNotRetried(t *testing.T) {
	st := memory.New(nil)
	require.NoError(t, st.Close())
	file, err := os.Create(filepath.Join(t.TempDir(), "closed"))
	require.NoError(t, err)
	require.NoError(t, file.Close())
	for _, sink := range []mcpd.Sink{st, sinkFunc(func(context.Context, mcpd.Batch) error { return file.Sync() })} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, mcpd.Options{}, sink)
			r.runs(3)
			assert.Zero(t, timed(func() { err = r.Close() }))
			assert.ErrorContains(t, err, "closed")
			assert.Equal(t, 3, lossIn(t, err).Records)
		})
	}
}

func TestCloseWaitsForASinkThatIsSlowButWorks(t *testing.T) {
	for timeout, lost := range map[time.Duration]bool{0: false, 5 * time.Second: true} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, mcpd.Options{CloseTimeout: timeout}, sinkFunc(func(ctx context.Context, _ mcpd.Batch) error {
				select {
				case <-time.After(3 * time.Second):
				case <-ctx.Done():
				}
				return ctx.Err()
			}))
			r.runs(12_000)
			assert.Equal(t, lost, r.Close() != nil)
		})
	}
}

func TestFunctionThatIsFrozenFlushesByDefault(t *testing.T) {
	t.Setenv("AWS_LAMBDA_FUNCTION_NAME", "support")
	r := newRig(t, mcpd.Options{})
	r.runs(1)
	assert.EqualValues(t, 1, r.tap.finished())
}

func TestSinkTellsOfAProblemAndCarriesOn(t *testing.T) {
	var late context.Context
	r := newRig(t, mcpd.Options{}, sinkFunc(func(ctx context.Context, _ mcpd.Batch) error {
		late = ctx
		assert.True(t, mcpd.ReportProblem(ctx, errBoom))
		return nil
	}))
	r.runs(1)
	require.NoError(t, r.Close())
	assert.ErrorIs(t, errors.Join(r.told()...), errBoom)
	assert.False(t, mcpd.ReportProblem(late, errBoom))
	assert.False(t, mcpd.ReportProblem(t.Context(), errBoom))
}

func TestErasedRecordsAreCountedAndOnlyTheirSenderIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		erased, other := mcpd.Target{TraceID: mcpd.TraceID{1}}, mcpd.Target{TraceID: mcpd.TraceID{2}}
		r := newRig(t, mcpd.Options{}, sinkFunc(func(ctx context.Context, b mcpd.Batch) error {
			time.Sleep(time.Second) // so that the next batches are written as one
			kept := func(f mcpd.Feedback) bool { return f.Target != erased }
			mcpd.ReportErased(ctx, mcpd.Batch{Feedback: slices.DeleteFunc(slices.Clone(b.Feedback), kept)})
			return nil
		}))
		thumbs := func(on mcpd.Target) mcpd.Feedback {
			f := mcpd.ThumbsUp()
			f.Target = on
			return f
		}
		r.Submit(mcpd.Batch{Feedback: []mcpd.Feedback{thumbs(erased)}})
		time.Sleep(50 * time.Millisecond)

		var all sync.WaitGroup
		all.Go(func() { assert.NoError(t, r.Feedback(t.Context(), other, mcpd.ThumbsUp())) })
		all.Go(func() { assert.ErrorIs(t, r.Feedback(t.Context(), erased, mcpd.ThumbsUp()), mcpd.ErrErased) })
		err := r.Ingest(t.Context(), mcpd.Batch{Feedback: []mcpd.Feedback{{}, {}, thumbs(other), {}, thumbs(erased)}})
		all.Wait()

		refused, ok := errors.AsType[*mcpd.RefusedError](err)
		require.True(t, ok)
		require.Len(t, refused.Refusals, 4)
		assert.Equal(t, mcpd.Refusal{Signal: mcpd.SignalFeedback, Index: 4, Err: mcpd.ErrErased}, refused.Refusals[3])
		assert.NoError(t, r.Close(), "erasure is no loss")
		assert.Equal(t, mcpd.SinkStats{Name: "mcpd_test.sinkFunc", Kept: 2, Erased: 3}, r.Stats().Sinks[0])
		told := r.told()
		require.Len(t, told, 1, "only of the record that nobody waited for")
		assert.ErrorIs(t, told[0], mcpd.ErrErased)
	})
}
