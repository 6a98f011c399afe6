package provider_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/testkit/corpus"
	"github.com/mcpd-go/mcpd/provider"
	"github.com/mcpd-go/mcpd/store"
	"github.com/mcpd-go/mcpd/store/memory"
)

func readJSON[T any](t testing.TB, path ...string) (v T) {
	data, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &v))
	return v
}

type expectedRun struct {
	Calls  []int
	Tools  []string
	Failed []string `json:"failed_tools"`
}

func TestRecordedConversations(t *testing.T) {
	root := corpus.Dir(t, "conversations")
	folders, err := filepath.Glob(filepath.Join(root, "*", "expected.json"))
	require.NoError(t, err)
	require.GreaterOrEqual(t, len(folders), 24)
	for _, expected := range folders {
		dir := filepath.Dir(expected)
		t.Run(filepath.Base(dir), func(t *testing.T) {
			want := readJSON[struct {
				Runs     []expectedRun
				Sessions [][]int
			}](t, expected)
			a := newAgent(t, mcpd.Options{}, provider.Options{})
			cases, err := filepath.Glob(filepath.Join(dir, "*", "case.json"))
			require.NoError(t, err)
			for i, path := range cases {
				c := readJSON[recording](t, path)
				request, err := os.ReadFile(filepath.Join(filepath.Dir(path), "request.json"))
				require.NoError(t, err)
				response, err := os.ReadFile(filepath.Join(filepath.Dir(path), "response.body"))
				require.NoError(t, err)
				a.send(mcpd.WithLabel(t.Context(), "n", strconv.Itoa(i+1)), exchange{
					url: c.URL, request: string(request), response: string(response),
					status: c.Status, header: http.Header{"Content-Type": {c.ContentType}},
				})
			}

			var runs []expectedRun
			var sessions [][]int
			sessionAt := map[string]int{}
			for i, trace := range a.traces() {
				assert.Equal(t, store.StateComplete, trace.Summary.State)
				runs = append(runs, describeRun(t, trace))
				id := cmp.Or(trace.Summary.Correlation.SessionID, fmt.Sprint("none ", i))
				if _, ok := sessionAt[id]; !ok {
					sessionAt[id] = len(sessions)
					sessions = append(sessions, nil)
				}
				sessions[sessionAt[id]] = append(sessions[sessionAt[id]], i+1)
			}
			assert.Equal(t, want.Runs, runs)
			assert.Equal(t, want.Sessions, sessions)
		})
	}
}

// describeRun lists a trace's tools, and the labels "n" of its calls.
func describeRun(t *testing.T, trace *store.Trace) expectedRun {
	run := expectedRun{Tools: []string{}, Failed: []string{}}
	for i, node := range trace.Tree() {
		assert.Equal(t, i == 0, node.Parent == nil, "a run is one tree")
		switch s := node.Span; s.Kind {
		case mcpd.KindModelInference:
			n, err := strconv.Atoi(s.Labels["n"])
			require.NoError(t, err)
			run.Calls = append(run.Calls, n)
		case mcpd.KindToolCall:
			run.Tools = append(run.Tools, s.Name)
			assert.False(t, s.Output.IsZero(), "the result of %s", s.Name)
			if s.Status == mcpd.StatusError {
				run.Failed = append(run.Failed, s.Name)
			}
		}
	}
	return run
}

// tauBench returns the calls of each of tau-bench's conversations.
func tauBench(t testing.TB) (conversations [][]exchange) {
	for _, entry := range readJSON[[]struct{ Traj []json.RawMessage }](t, corpus.Dir(t, "tau-bench"), "gpt-4o-airline.json") {
		var messages []string
		var calls []exchange
		for _, message := range entry.Traj {
			messages = append(messages, string(message))
			var m struct{ Role string }
			require.NoError(t, json.Unmarshal(message, &m))
			if m.Role == mcpd.RoleAssistant {
				calls = append(calls, chat(messages...))
			}
		}
		conversations = append(conversations, calls)
	}
	return conversations
}

// shuffled yields the calls of all conversations, each with the number of its own. Those
// of one conversation stay in order.
func shuffled(conversations [][]exchange, seed int) iter.Seq2[int, exchange] {
	var order []int
	for i, calls := range conversations {
		order = append(order, slices.Repeat([]int{i}, len(calls))...)
	}
	rand.New(rand.NewPCG(uint64(seed), 0)).Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	return func(yield func(int, exchange) bool) {
		next := make([]int, len(conversations))
		for _, i := range order {
			if !yield(i, conversations[i][next[i]]) {
				return
			}
			next[i]++
		}
	}
}

func TestManyConversationsAtOnce(t *testing.T) {
	conversations := tauBench(t)
	for seed, withUsers := range []bool{false, true} {
		// Payloads are off, so each call is known by a label: a digest of all that it holds.
		a := newAgent(t, mcpd.Options{NoPayloads: true}, provider.Options{})
		want := make([]string, len(conversations))
		for i, call := range shuffled(conversations, seed) {
			if withUsers {
				call = call.withField(fmt.Sprintf(`"user":"u-%d"`, i))
			}
			id := mcpd.DigestID(call.request + call.response)
			want[i] += id
			a.send(mcpd.WithLabel(t.Context(), "call", id), call)
		}

		traces := a.traces()
		tools := 0
		sessions := map[string]string{}
		for _, trace := range traces {
			tools += trace.Summary.ToolCalls
			for _, node := range trace.Tree() {
				if node.Span.Kind == mcpd.KindModelInference {
					sessions[trace.Summary.Correlation.SessionID] += node.Span.Labels["call"]
				}
			}
		}
		assert.Len(t, traces, 1341)
		assert.Equal(t, 1113, tools)
		assert.Len(t, sessions, 200)
		wrong := 0
		for _, calls := range sessions {
			if !slices.Contains(want, calls) {
				wrong++
			}
		}
		assert.Zero(t, wrong, "sessions whose calls are not those of one conversation")
	}
}

// An agent makes calls through one transport, into a store.
type agent struct {
	t         testing.TB
	rec       *mcpd.Recorder
	store     store.Store
	transport http.RoundTripper
}

func newAgent(t testing.TB, o mcpd.Options, p provider.Options, more ...mcpd.Sink) *agent {
	a := &agent{t: t, store: memory.New(nil)}
	if o.OnError == nil {
		o.OnError = func(err error) { t.Error(err) }
	}
	var err error
	a.rec, err = mcpd.New(o, append(more, a.store)...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, a.rec.Close()) })
	p.Base = roundTripFunc(func(req *http.Request) (*http.Response, error) {
		return req.Context().Value(exchangeKey{}).(exchange).RoundTrip(req)
	})
	a.transport = provider.Transport(a.rec, &p)
	return a
}

type exchangeKey struct{}

// send makes an exchange. Headers come in pairs of name and value.
func (a *agent) send(ctx context.Context, e exchange, headers ...string) {
	req, err := http.NewRequestWithContext(context.WithValue(ctx, exchangeKey{}, e), http.MethodPost, e.url, strings.NewReader(e.body()))
	require.NoError(a.t, err)
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	resp, err := a.transport.RoundTrip(req)
	require.NoError(a.t, err)
	_, err = io.Copy(io.Discard, resp.Body)
	require.NoError(a.t, err)
	require.NoError(a.t, resp.Body.Close())
}

// traces returns all that the store holds, oldest first.
func (a *agent) traces() (traces []*store.Trace) {
	require.NoError(a.t, a.rec.Flush(a.t.Context()))
	for s, err := range store.All(a.t.Context(), a.store, store.Query{}) {
		require.NoError(a.t, err)
		trace, err := a.store.Trace(a.t.Context(), s.TraceID)
		require.NoError(a.t, err)
		traces = append(traces, trace)
	}
	slices.Reverse(traces)
	return traces
}
