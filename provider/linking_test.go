package provider_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/testkit"
	"github.com/mcpd-go/mcpd/internal/testkit/tap"
	"github.com/mcpd-go/mcpd/provider"
	"github.com/mcpd-go/mcpd/store"
)

// Messages in the chat format.
func user(text string) string { return fmt.Sprintf(`{"role":"user","content":%q}`, text) }
func says(text string) string { return fmt.Sprintf(`{"role":"assistant","content":%q}`, text) }
func result(id string) string {
	return fmt.Sprintf(`{"role":"tool","tool_call_id":%q,"content":"shipped"}`, id)
}

// asks takes pairs of a call id and a tool's name.
func asks(pairs ...string) string {
	var calls []string
	for pair := range slices.Chunk(pairs, 2) {
		calls = append(calls, fmt.Sprintf(`{"id":%q,"type":"function","function":{"name":%q,"arguments":"{\"order\":7}"}}`, pair[0], pair[1]))
	}
	return `{"role":"assistant","tool_calls":[` + strings.Join(calls, ",") + `]}`
}

// chat is an exchange whose answer is the last of the messages.
func chat(messages ...string) exchange {
	last := len(messages) - 1
	return exchange{
		url:      chatURL,
		request:  `{"model":"m","messages":[` + strings.Join(messages[:last], ",") + `]}`,
		response: `{"choices":[{"message":` + messages[last] + `,"finish_reason":"stop"}],"usage":{"prompt_tokens":9,"completion_tokens":1}}`,
	}
}

func (e exchange) failing(status int) exchange {
	e.status, e.response = status, `{"error":{"message":"busy"}}`
	return e
}

func (e exchange) withField(field string) exchange {
	e.request = "{" + field + "," + e.request[1:]
	return e
}

var (
	question = user("Where is order 7?")
	asking   = chat(question, asks("c1", "lookup_order"))
	closing  = chat(question, asks("c1", "lookup_order"), result("c1"), says("It has shipped."))
	thanking = chat(question, asks("c1", "lookup_order"), result("c1"), says("It has shipped."), user("Thanks"), says("Welcome."))
)

// shape writes a tree on one line, with a dash for each level.
func shape(t *store.Trace) string {
	var nodes []string
	for _, n := range t.Tree() {
		if n.Span.Kind != mcpd.KindModelChunk {
			nodes = append(nodes, strings.Repeat("-", n.Depth)+n.Span.Name)
		}
	}
	return strings.Join(nodes, " ")
}

func (a *agent) shapes() (shapes []string) {
	for _, t := range a.traces() {
		shapes = append(shapes, shape(t))
	}
	return shapes
}

func spanNamed(t *store.Trace, name string) mcpd.SpanRecord {
	return t.Spans[slices.IndexFunc(t.Spans, func(s mcpd.SpanRecord) bool { return s.Name == name })]
}

const loop = "agent -answer --step ---m ---lookup_order --step ---m"

func plainAgent(t *testing.T) *agent { return newAgent(t, mcpd.Options{}, provider.Options{}) }

func TestOneLineGivesTheTree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := plainAgent(t)
		a.send(t.Context(), asking)
		assert.Equal(t, []string{"m"}, a.shapes(), "a lone call stays one")
		time.Sleep(3 * time.Second)
		a.send(t.Context(), closing)
		time.Sleep(time.Second)
		a.send(t.Context(), thanking)
		time.Sleep(time.Second)
		a.send(t.Context(), chat(user("Another matter"), says("Welcome.")))

		traces := a.traces()
		require.Equal(t, []string{loop, "m", "m"}, a.shapes())
		s := traces[0].Summary
		assert.Equal(t, []any{mcpd.KindAgentRun, mcpd.StatusOK, 3 * time.Second, 3 * time.Second}, []any{s.Kind, s.Status, s.Duration, s.ToolTime})
		assert.NotEmpty(t, s.Correlation.SessionID)
		assert.Equal(t, s.Correlation.SessionID, traces[1].Summary.Correlation.SessionID)
		assert.Empty(t, traces[2].Summary.Correlation.SessionID)

		tool := spanNamed(traces[0], "lookup_order")
		assert.Equal(t, []string{"c1", `{"order":7}`, "shipped"}, []string{tool.ToolCallID, tool.Input.String(), tool.Output.String()})
		for _, span := range traces[0].Spans {
			assert.Equal(t, span.Kind != mcpd.KindModelInference, span.Attributes.Get(mcpd.AttrInferred) == true, span.Name)
		}
		assert.Regexp(t, `lookup_order +≤3.00s .*inferred`, traces[0].String())
		asked, answered := traces[0].Exchange()
		assert.Equal(t, []string{"Where is order 7?", "It has shipped."}, []string{asked, answered})
	})
}

func TestNoInference(t *testing.T) {
	a := newAgent(t, mcpd.Options{}, provider.Options{NoInference: true})
	a.send(t.Context(), asking.withField(`"user":"ann"`))
	a.send(t.Context(), closing)
	assert.Equal(t, []string{"m", "m"}, a.shapes())
	assert.Empty(t, a.traces()[0].Summary.Correlation.UserID)
}

func TestRetriesStayInTheirStep(t *testing.T) {
	a := plainAgent(t)
	a.send(t.Context(), asking.failing(429))
	assert.Equal(t, []string{"m"}, a.shapes())
	a.send(t.Context(), asking)
	a.send(t.Context(), closing.failing(503))
	assert.Equal(t, mcpd.StatusError, a.traces()[0].Summary.Status)
	a.send(t.Context(), closing)
	assert.Equal(t, []string{"agent -answer --step ---m ---m ---lookup_order --step ---m ---m"}, a.shapes())
	s := a.traces()[0].Summary
	assert.Equal(t, []any{mcpd.StatusOK, 2}, []any{s.Status, s.ErrorCount})
}

func TestAPausedAnswerIsResumed(t *testing.T) {
	a := plainAgent(t)
	messages := question
	for i, reason := range []string{"pause_turn", "pause_turn", "end_turn"} {
		content := fmt.Sprintf(`[{"type":"text","text":"Part %d."}]`, i)
		a.send(t.Context(), exchange{
			url: messagesURL, request: `{"model":"m","messages":[` + messages + `]}`,
			response: fmt.Sprintf(`{"type":"message","content":%s,"stop_reason":%q,"usage":{"input_tokens":9}}`, content, reason),
		})
		messages += `,{"role":"assistant","content":` + content + `}`
	}
	assert.Equal(t, []string{"agent -answer --step ---m --step ---m --step ---m"}, a.shapes())
}

func TestResultsThatComeApart(t *testing.T) {
	a := plainAgent(t)
	both := asks("c1", "lookup_order", "c2", "search")
	a.send(t.Context(), chat(question, both))
	a.send(t.Context(), chat(question, both, result("c1"), says("One moment.")))
	a.send(t.Context(), chat(question, both, result("c1"), says("One moment."), result("c2"), says("Done.")))
	traces := a.traces()
	require.Len(t, traces, 1)
	assert.Equal(t, []string{"lookup_order", "search"}, traces[0].Summary.Tools)
	assert.Equal(t, 2, traces[0].Summary.ToolCalls)
}

func TestHistoryMustAgree(t *testing.T) {
	long := says("Your parcel left the depot on Monday and should arrive on Friday.")
	first := []string{user("Hello"), says("Hi."), question, long}
	for name, c := range map[string]struct {
		history []string
		linked  bool
	}{
		"whole":            {first, true},
		"trimmed":          {first[2:], true},
		"only the answer":  {first[3:], true},
		"summarised":       {[]string{user("So far: greetings"), question, long}, true},
		"another question": {[]string{user("And order 8?"), long}, false},
		"another middle":   {[]string{user("Hello"), says("Good day."), user("And order 8?"), long}, false},
		"another answer":   {[]string{user("Hello"), says("Good day."), question, says("No idea.")}, false},
	} {
		a := plainAgent(t)
		a.send(t.Context(), chat(first...))
		a.send(t.Context(), chat(append(slices.Clone(c.history), user("Thanks"), says("Welcome."))...))
		for _, trace := range a.traces() {
			assert.Equal(t, c.linked, trace.Summary.Correlation.SessionID != "", name)
		}
	}
}

func TestDifferentCallersAreNeverLinked(t *testing.T) {
	type caller struct {
		given  mcpd.Correlation
		user   string
		header []string
	}
	key := func(k string) caller { return caller{header: []string{"Authorization", k}} }
	for name, c := range map[string]struct {
		first, second caller
		linked        bool
	}{
		"users":      {caller{user: "ann"}, caller{given: mcpd.Correlation{UserID: "bob"}}, false},
		"one user":   {caller{user: "ann"}, caller{}, true},
		"sessions":   {caller{given: mcpd.Correlation{SessionID: "a"}}, caller{given: mcpd.Correlation{ThreadID: "b"}}, false},
		"projects":   {caller{}, caller{given: mcpd.Correlation{Project: "other"}}, false},
		"keys":       {key("Bearer sk-1"), key("Bearer sk-2"), false},
		"named keys": {caller{header: []string{"x-api-key", "1"}}, caller{header: []string{"x-api-key", "2"}}, false},
		"tokens":     {key("Bearer ya29.1"), key("Bearer ya29.2"), true},
		"signatures": {key("AWS4-HMAC-SHA256 Signature=1"), key("AWS4-HMAC-SHA256 Signature=2"), true},
	} {
		a := plainAgent(t)
		for i, who := range []caller{c.first, c.second} {
			e := []exchange{asking, closing}[i].withField(fmt.Sprintf(`"user":%q`, who.user))
			a.send(mcpd.WithCorrelation(t.Context(), who.given), e, who.header...)
		}
		assert.Equal(t, map[bool][]string{true: {loop}, false: {"m", "m"}}[c.linked], a.shapes(), name)
	}
}

func TestARunThatNobodyAnswersEndsOnce(t *testing.T) {
	for _, closed := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			var sent tap.Sink
			a := newAgent(t, mcpd.Options{}, provider.Options{}, &sent)
			a.send(t.Context(), asking)
			a.send(t.Context(), chat(question, asks("c1", "lookup_order"), result("c1"), asks("c2", "final_result")))
			s := a.traces()[0].Summary
			assert.Equal(t, []any{store.StateComplete, mcpd.StatusOK, 1}, []any{s.State, s.Status, s.ToolCalls})

			if !closed {
				time.Sleep(time.Hour)
				assert.Equal(t, s, a.traces()[0].Summary)
			}
			require.NoError(t, a.rec.Close())
			ended := slices.DeleteFunc(sent.Records().Spans, func(s mcpd.SpanRecord) bool { return s.Open() })
			assert.Len(t, ended, s.SpanCount, "an exporter is sent each span once")
		})
	}
}

func TestToolsInsideARun(t *testing.T) {
	tool := func(kind mcpd.Kind, name, id string) func(context.Context) {
		return func(ctx context.Context) {
			_, span := mcpd.Start(ctx, kind, name)
			span.SetToolCallID(id)
			span.End(nil)
		}
	}
	for want, between := range map[string]func(context.Context){
		"-lookup_order":              func(context.Context) {},
		"-lookup_order ":             tool(mcpd.KindToolCall, "lookup_order", ""),
		"-db":                        tool(mcpd.KindGeneric, "db", "c1"),
		"-LookupOrder":               tool(mcpd.KindToolCall, "LookupOrder", ""),
		"-execute_tool lookup_order": tool(mcpd.KindMCPToolCall, "execute_tool lookup_order", ""),
		"-lookup_order -audit":       tool(mcpd.KindToolCall, "audit", ""),
	} {
		var sent tap.Sink
		a := newAgent(t, mcpd.Options{}, provider.Options{}, &sent)
		ctx, run := a.rec.StartAgent(t.Context(), "support", mcpd.Correlation{})
		a.send(ctx, asking)
		between(ctx)
		a.send(ctx, closing)
		a.send(ctx, thanking)
		run.End(nil)
		assert.Equal(t, []string{"support -m " + strings.TrimSpace(want) + " -m -m"}, a.shapes())
		assert.Empty(t, a.traces()[0].Summary.Correlation.SessionID)
		ended := slices.DeleteFunc(sent.Records().Spans, func(s mcpd.SpanRecord) bool { return s.Open() })
		assert.Len(t, ended, a.traces()[0].Summary.SpanCount, "no sink sees a tool twice")
	}
}

func TestAToolYieldsToASpanThatEndsLater(t *testing.T) {
	a := plainAgent(t)
	ctx, run := a.rec.StartAgent(t.Context(), "support", mcpd.Correlation{})
	ctx, gen := mcpd.StartGeneration(ctx, "answer")
	both := asks("c1", "lookup_order", "c2", "lookup_order")
	a.send(ctx, chat(question, both))
	_, tool := mcpd.Start(ctx, mcpd.KindToolCall, "lookup_order")
	a.send(ctx, chat(question, both, result("c1"), result("c2"), says("Done.")))
	tool.End(nil)
	gen.End(nil)
	run.End(nil)
	assert.Equal(t, []string{"support -answer --step ---m ---lookup_order ---lookup_order --step ---m"}, a.shapes())
}

func TestIdenticalRunsKeepTheirOwnTools(t *testing.T) {
	a := plainAgent(t)
	var runs sync.WaitGroup
	for range 20 {
		runs.Go(func() {
			ctx, run := a.rec.StartAgent(t.Context(), "support", mcpd.Correlation{})
			a.send(ctx, asking)
			a.send(ctx, closing)
			run.End(nil)
		})
	}
	runs.Wait()
	assert.Equal(t, slices.Repeat([]string{"support -m -lookup_order -m"}, 20), a.shapes())
}

func TestALoopUnderAServersSpan(t *testing.T) {
	a := plainAgent(t)
	tracer := sdktrace.NewTracerProvider().Tracer("test")
	ctx, server := tracer.Start(t.Context(), "POST", trace.WithSpanKind(trace.SpanKindServer))
	a.send(ctx, asking)
	a.send(ctx, closing)
	server.End()
	require.Equal(t, []string{loop}, a.shapes())
	run := spanNamed(a.traces()[0], "agent")
	assert.EqualValues(t, server.SpanContext().TraceID(), run.TraceID)
	assert.EqualValues(t, server.SpanContext().SpanID(), run.ExternalParentSpanID)
}

func TestToolsWhereTheProviderKeepsTheHistory(t *testing.T) {
	a := plainAgent(t)
	a.send(t.Context(), exchange{
		url: responsesURL, request: `{"model":"m","input":"Where is order 7?"}`,
		response: `{"id":"r1","status":"completed","output":[{"type":"function_call","call_id":"c1","name":"lookup_order","arguments":"{\"order\":7}"}]}`,
	})
	a.send(t.Context(), exchange{
		url: responsesURL, request: `{"model":"m","previous_response_id":"r1","input":[{"type":"function_call_output","call_id":"c1","output":"shipped"}]}`,
		response: `{"id":"r2","status":"completed","output":[]}`,
	})
	require.Equal(t, []string{loop}, a.shapes())
	assert.JSONEq(t, `{"order":7}`, spanNamed(a.traces()[0], "lookup_order").Input.String())
}

func TestUserAndLabelsFromTheRequest(t *testing.T) {
	summary := func(o mcpd.Options, field string, late string) store.Summary {
		a := newAgent(t, o, provider.Options{Labels: []string{"tenant"}})
		ctx, run := a.rec.StartAgent(t.Context(), "support", mcpd.Correlation{})
		a.send(ctx, asking.withField(field))
		run.Correlate(mcpd.Correlation{UserID: late})
		run.End(nil)
		return a.traces()[0].Summary
	}
	assert.Equal(t, "ann", summary(mcpd.Options{}, `"user":"ann"`, "").Correlation.UserID)
	assert.Equal(t, "ann", summary(mcpd.Options{}, `"safety_identifier":"ann"`, "").Correlation.UserID)
	assert.Equal(t, mcpd.DigestID("ann@acme.com"), summary(mcpd.Options{}, `"user":"ann@acme.com"`, "").Correlation.UserID)
	assert.Equal(t, mcpd.DigestID("ann"), summary(mcpd.Options{NoPayloads: true}, `"user":"ann"`, "").Correlation.UserID)

	given := summary(mcpd.Options{}, `"user":"ann"`, "u-1")
	assert.Equal(t, "u-1", given.Correlation.UserID)
	assert.Empty(t, given.OtherCorrelations)
	assert.Equal(t, map[string]string{"tenant": "acme"}, summary(mcpd.Options{}, `"metadata":{"tenant":"acme","note":"x"}`, "").Labels)
}

// quietAgent stores nothing.
func quietAgent(tb testing.TB, recording mcpd.Options, o provider.Options, sinks ...mcpd.Sink) *agent {
	rec, err := mcpd.New(recording, sinks...)
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, rec.Close()) })
	o.Base = roundTripFunc(func(req *http.Request) (*http.Response, error) {
		return req.Context().Value(exchangeKey{}).(exchange).RoundTrip(req)
	})
	return &agent{t: tb, rec: rec, transport: provider.Transport(rec, &o)}
}

func TestTheOldestAnswersAreForgotten(t *testing.T) {
	large := exchange{
		url: responsesURL, request: `{"model":"m","input":"Save it."}`,
		response: `{"status":"completed","output":[{"type":"function_call","name":"save","arguments":"` + strings.Repeat("1", 1e6) + `"}]}`,
	}
	small := chat(user("Hello"), says("Hi."))
	streamed := exchange{ // its answer is whole one read before its end
		url: chatURL, request: `{"model":"m","stream":true,"stream_options":{"include_usage":true},"messages":[` + user("Hello") + `]}`,
		header:   http.Header{"Content-Type": {"text/event-stream"}},
		response: `data: {"choices":[{"index":0,"delta":{"content":"Hi."},"finish_reason":"stop"}]}` + "\n\n",
		wrap:     func(r io.Reader) io.Reader { return io.MultiReader(r, strings.NewReader("data: [DONE]\n\n")) },
	}
	for name, c := range map[string]struct {
		other     exchange
		times     int
		wantTools int // of a loop that spans the others, and one after them
	}{
		"many answers":             {small, 32_000, 2},
		"many streamed answers":    {streamed, 32_000, 2},
		"too many":                 {small, 33_000, 1},
		"large arguments":          {large, 20, 2},
		"too many large arguments": {large, 30, 1},
	} {
		var sent tap.Sink
		a := quietAgent(t, mcpd.Options{NoPayloads: true}, provider.Options{}, &sent)
		a.send(t.Context(), asking)
		for range c.times {
			a.send(t.Context(), c.other)
		}
		a.send(t.Context(), closing)
		a.send(t.Context(), asking)
		a.send(t.Context(), closing)
		require.NoError(t, a.rec.Flush(t.Context()))
		tools := slices.DeleteFunc(sent.Records().Spans, func(s mcpd.SpanRecord) bool { return s.Kind != mcpd.KindToolCall })
		assert.Len(t, tools, c.wantTools, name)
	}
}

func TestTheHeapLevelsOff(t *testing.T) {
	if os.Getenv("MCPD_SOAK") == "" {
		t.Skip("set MCPD_SOAK=1 to hold a million conversations")
	}
	a := quietAgent(t, mcpd.Options{NoPayloads: true}, provider.Options{})
	var heap []int64
	for i := range 1_000_000 {
		q, id := user(fmt.Sprint("Where is order ", i)), fmt.Sprintf("call_%024d", i)
		a.send(t.Context(), chat(q, asks(id, "lookup_order")))
		a.send(t.Context(), chat(q, asks(id, "lookup_order"), result(id), []string{says("Done."), asks("c", "final_result")}[i%2]))
		if (i+1)%50_000 == 0 {
			heap = append(heap, testkit.LiveHeap()>>20)
		}
	}
	t.Log("MiB:", heap)
	assert.Less(t, slices.Max(heap), int64(64))
}
