package provider_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/price"
	"github.com/mcpd-go/mcpd/provider"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig is a recorder that keeps its ended spans. Model m has a price.
type rig struct {
	t   testing.TB
	rec *mcpd.Recorder

	mu    sync.Mutex
	ended []mcpd.SpanRecord
}

func newRig(t testing.TB) *rig {
	prices, err := price.New(price.Model{
		Name:  "m",
		Rates: price.Rates{Input: 2, Output: 10, CacheRead: new(0.20), CacheWrite: new(2.50), CacheWrite1h: new(4.0), WebSearch: new(10.0)},
		Tiers: map[string]float64{"priority": 2},
	})
	require.NoError(t, err)
	r := &rig{t: t}
	r.rec, err = mcpd.New(mcpd.Options{Prices: prices, OnError: func(err error) { t.Log(err) }}, r)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, r.rec.Close()) })
	return r
}

func (r *rig) Write(_ context.Context, b mcpd.Batch) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range b.Spans {
		if !s.Open() {
			r.ended = append(r.ended, s)
		}
	}
	return nil
}

// take returns the spans that have ended since the last take, by kind. Embeddings
// are among the inferences.
func (r *rig) take() map[mcpd.Kind][]mcpd.SpanRecord {
	require.NoError(r.t, r.rec.Flush(context.Background()))
	r.mu.Lock()
	defer r.mu.Unlock()
	spans := map[mcpd.Kind][]mcpd.SpanRecord{}
	for _, s := range r.ended {
		kind := s.Kind
		if kind == mcpd.KindRAGEmbedding {
			kind = mcpd.KindModelInference
		}
		spans[kind] = append(spans[kind], s)
	}
	r.ended = nil
	return spans
}

// call returns the one model call that has ended, and the tools its provider ran.
func (r *rig) call() (mcpd.SpanRecord, []mcpd.SpanRecord) {
	r.t.Helper()
	spans := r.take()
	require.Len(r.t, spans[mcpd.KindModelInference], 1)
	return spans[mcpd.KindModelInference][0], spans[mcpd.KindProviderToolCall]
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// An exchange is a request and its answer. None reaches a network.
type exchange struct {
	url, request string
	status       int
	header       http.Header
	response     string
	wrap         func(io.Reader) io.Reader // around the response
}

const (
	chatURL      = "http://gateway.invalid/v1/chat/completions"
	responsesURL = "http://gateway.invalid/v1/responses"
	messagesURL  = "http://gateway.invalid/v1/messages"
	geminiURL    = "http://gateway.invalid/v1beta/models/m:streamGenerateContent"
	converseURL  = "http://gateway.invalid/model/m/converse-stream"
	invokeURL    = "http://gateway.invalid/model/m/invoke"
	ollamaURL    = "http://gateway.invalid/api/chat"
	embeddingURL = "http://gateway.invalid/v1/embeddings"

	hello = `{"model":"m","messages":[{"role":"user","content":"Hi"}],"input":"Hi"}`
)

func (e exchange) body() string {
	if e.request == "" {
		return hello
	}
	return e.request
}

func (e exchange) RoundTrip(req *http.Request) (*http.Response, error) {
	_ = req.Body.Close()
	var body io.Reader = strings.NewReader(e.response)
	if e.wrap != nil {
		body = e.wrap(body)
	}
	return &http.Response{StatusCode: max(e.status, http.StatusOK), Header: e.header, Body: io.NopCloser(body), Request: req}, nil
}

func post(ctx context.Context, t testing.TB, transport http.RoundTripper, url, body string) *http.Response {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	require.NoError(t, err)
	resp, err := transport.RoundTrip(req)
	require.NoError(t, err)
	return resp
}

func (r *rig) open(ctx context.Context, e exchange) *http.Response {
	return post(ctx, r.t, provider.Transport(r.rec, &provider.Options{Base: e}), e.url, e.body())
}

// play makes the exchange, and checks that the caller gets its very bytes.
func (r *rig) play(e exchange) {
	resp := r.open(context.Background(), e)
	got, err := io.ReadAll(resp.Body)
	require.NoError(r.t, err)
	require.NoError(r.t, resp.Body.Close())
	require.True(r.t, e.response == string(got), "the response was changed")
}

func sse(events ...string) string { return "data: " + strings.Join(events, "\n\ndata: ") + "\n\n" }

// frames encodes names and payloads as an AWS event stream, with no checksums.
func frames(pairs ...string) string {
	var out bytes.Buffer
	for i := 0; i < len(pairs); i += 2 {
		key := ":event-type"
		if strings.HasSuffix(pairs[i], "Exception") {
			key = ":exception-type"
		}
		header := string([]byte{byte(len(key))}) + key + string([]byte{7, 0, byte(len(pairs[i]))}) + pairs[i]
		_ = binary.Write(&out, binary.BigEndian, []uint32{uint32(16 + len(header) + len(pairs[i+1])), uint32(len(header)), 0})
		out.WriteString(header + pairs[i+1] + "\x00\x00\x00\x00")
	}
	return out.String()
}

func chatDelta(text string) string {
	return `{"id":"c1","model":"m","choices":[{"index":0,"delta":{"content":"` + text + `"}}]}`
}

const chatStop = `{"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}`
