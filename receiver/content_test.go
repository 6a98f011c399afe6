package receiver_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/exporter"
	"github.com/mcpd-go/mcpd/receiver"
	"github.com/mcpd-go/mcpd/store/memory"
)

func rigWithoutPayloads(t *testing.T) *rig {
	st := memory.New(nil)
	rec := newRecorder(t, mcpd.Options{NoPayloads: true}, st)
	return &rig{t, st, rec, receiver.Handler(rec, nil)}
}

func TestNoPayloadsLeavesNoContent(t *testing.T) {
	traces := spans(span(1, 0, chat(
		"retrieval.documents.0.document.content", "Zebra", "gen_ai.input.messages", `[{"speaker":"Zebra"}]`, "acme.said", "Is it a Zebra?", "acme.ja", "シマウマZebra",
		"llm.invocation_parameters", `{"temperature":0.5,"prediction":{"content":"Zebra"}}`, "llm.openai.text", "Zebra", "url.full", "https://example.com/?q=Zebra",
		"tenant", "acme-7", "gen_ai.usage.input_tokens", 9, "retrieval.documents.0.document.score", 0.9,
	),
		"events", []object{event("llm.chunk", "delta", "Zebra", "n", 3), event("gen_ai.evaluation.result", "gen_ai.evaluation.explanation", "a Zebra")},
		"links", []object{{"traceId": traceHex, "spanId": spanHex(9), "attributes": pairs{"why", "a Zebra"}}},
	))
	logs := request("logs", "test",
		logRecord("gen_ai.user.message", pairs{"content", "Zebra"}), logRecord("gen_ai.user.message", pairs{"odd", "Zebra"}), logRecord("acme.asked", "Zebra"),
		logRecord("", pairs{"role", "user", "content", "Zebra"}), logRecord("", `{'role': 'user', 'content': 'Zebra'}`), logRecord("", "disk is full", "prompt", "Zebra"),
	)
	full, posted, imported := newRig(t), rigWithoutPayloads(t), rigWithoutPayloads(t)
	for _, r := range []*rig{full, posted} {
		r.accept("traces", traces)
		r.accept("logs", logs)
	}
	var file bytes.Buffer
	require.NoError(t, exporter.JSONLines(&file).Write(t.Context(), full.trace(traceHex).Records()))
	_, err := receiver.Import(t.Context(), imported.rec, &file, nil)
	require.NoError(t, err)

	for _, r := range []*rig{posted, imported} {
		trace := r.trace(traceHex)
		assert.NotContains(t, encode(trace), "Zebra")
		for _, kept := range []string{`"tenant":"acme-7"`, `"temperature":0.5`, `"input_tokens":9`, `score":0.9`, `"llm.chunk"`, `"n":3`, "disk is full"} {
			assert.Contains(t, encode(trace), kept)
		}
		assert.Len(t, trace.Logs, 6)
	}

	r := rigWithoutPayloads(t)
	tracing := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(receiver.SpanProcessor(r.rec, nil)))
	_, s := tracing.Tracer("test").Start(t.Context(), "search")
	s.SetAttributes(attribute.String("reranker.query", "Zebra"), attribute.String("tenant", "acme-7"))
	s.End()
	require.NoError(t, tracing.Shutdown(t.Context()))
	assert.Regexp(t, `"attributes":\{"tenant":"acme-7","otel`, encode(r.trace(s.SpanContext().TraceID().String())))
}

func TestCapturedWithoutPayloads(t *testing.T) {
	eachCase(t, func(t *testing.T, captures []capture, want object) {
		r, id := rigWithoutPayloads(t), want["trace_id"].(string)
		for _, c := range captures {
			post(r.handler, c.signal, c.contentType, c.body)
		}
		trace := r.trace(id)
		assert.NotRegexp(t, "What should I|Mild and dry|dry, 14", encode(trace))
		assert.Equal(t, replay(t, captures).trace(id).Summary.Totals, trace.Summary.Totals)
	})
}
