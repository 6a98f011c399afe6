package provider_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/testkit"
	"github.com/mcpd-go/mcpd/provider"
)

func TestQuirksOfHosts(t *testing.T) {
	calls := func(list ...string) string {
		return `{"choices":[{"delta":{"tool_calls":[{"id":"","function":` + strings.Join(list, `},{"function":`) + `}]}}]}`
	}
	gzipped := http.Header{"Content-Encoding": {"gzip"}}
	const secondChoice = `{"choices":[{"index":1,"delta":{"content":"Yo"}}]}`
	for name, tc := range map[string]struct {
		exchange
		want    string // in the span as JSON
		failure string
	}{
		"lines that end in CR": {exchange: exchange{response: strings.ReplaceAll("\ufeff"+sse(chatDelta("Hi"), chatDelta("!"), chatStop), "\n", "\r")}, want: `"Hi!"`},
		"a delta beside the message": {
			exchange: exchange{response: `{"choices":[{"message":{"content":"All"},"delta":{"content":""},"finish_reason":"stop"}]}`}, want: `"All"`,
		},
		"a refusal beside empty content": {exchange: exchange{response: sse(`{"choices":[{"delta":{"content":"","refusal":"No"}}]}`, chatStop)}, want: `"No"`},
		"calls with no index or id": {
			exchange: exchange{response: sse(calls(`{"name":"f","arguments":"{\"a\":1}"}`, `{"name":"f","arguments":"{}"}`), calls(`{"name":"g"}`), chatStop)},
			want:     `"name":"f","arguments":{"a":1}},{"type":"tool_call","name":"f","arguments":{}},{"type":"tool_call","name":"g"`,
		},
		"a name in every fragment": {
			exchange: exchange{response: sse(calls(`{"name":"f","arguments":"{\"a\":\"{}"}`), calls(`{"name":"f","arguments":"{}\"}"}`), chatStop)},
			want:     `"arguments":{"a":"{}{}"}}]`,
		},
		"usage in the choice": {
			exchange: exchange{response: sse(chatDelta("Hi"), `{"choices":[{"finish_reason":"stop","usage":{"prompt_tokens":7,"completion_tokens":1}}]}`)},
			want:     `"input_tokens":7`,
		},
		"a search model's fee": {
			exchange: exchange{response: `{"model":"gpt-4o-search-preview","choices":[{"finish_reason":"stop"}],"usage":{"prompt_tokens":7}}`},
			want:     `approximate":true`,
		},
		"a second choice cut short": {exchange: exchange{response: sse(chatDelta("Hi"), secondChoice, chatStop)}, failure: "the stream ended before its final event"},
		"two whole choices":         {exchange: exchange{response: sse(secondChoice, chatStop, `{"choices":[{"index":1,"finish_reason":"length"}]}`)}, want: `"finish_reason":"stop"`},
		"an error that is the event": {
			exchange: exchange{response: sse(chatDelta("Hi"), `{"object":"error","message":"out of memory","code":500}`, "[DONE]")}, failure: "out of memory",
		},
		"a compressed error page": {exchange: exchange{status: 502, header: gzipped, response: testkit.Gzip("<h1>No upstream</h1>")}, failure: "502 Bad Gateway: <h1>No upstream</h1>"},
		"a validation error that quotes the prompt": {
			exchange: exchange{status: 422, response: `{"message":{"detail":[{"loc":["body","x"],"msg":"Not permitted","input":"my diary"}]}}`},
			failure:  `422 Unprocessable Entity: ["body","x"] Not permitted`,
		},
		"a prefix that has /model/": {
			exchange: exchange{url: "http://gateway.invalid/model/aws/model/m/converse", response: `{"output":{},"stopReason":"end_turn"}`}, want: `"model":"m"`,
		},
		"sources to cite": {
			exchange: exchange{url: messagesURL, response: messageWith(`{}`).response, request: `{"model":"m","messages":[{"role":"user","content":[
				{"type":"search_result","content":[{"type":"text","text":"a"},{"type":"text","text":"b"}]},
				{"type":"document","source":{"type":"content","content":[{"type":"text","text":"c"}]}}]}]}`},
			want: `"a\nb"},{"type":"text","content":"c"}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			if tc.url == "" {
				tc.url = chatURL
			}
			r.play(tc.exchange)
			s, _ := r.call()
			if tc.failure != "" {
				require.NotNil(t, s.Error)
				assert.Equal(t, tc.failure, s.Error.Message)
			} else {
				assert.Equal(t, mcpd.StatusOK, s.Status)
				assert.Contains(t, toJSON(t, s), tc.want)
			}
		})
	}
}

func TestEchoedCredentialsAreMasked(t *testing.T) {
	const secret = "plain/words+only"
	for name, sign := range map[string]func(*http.Request){
		"header":      func(req *http.Request) { req.Header.Set("X-Gateway-Password", secret) },
		"query":       func(req *http.Request) { req.URL.RawQuery = "subscription-key=" + url.QueryEscape(secret) },
		"cookie":      func(req *http.Request) { req.Header.Set("Cookie", "sid="+secret+"; theme=dark") },
		"basic":       func(req *http.Request) { req.SetBasicAuth("ann", secret) },
		"key as user": func(req *http.Request) { req.URL.User = url.User(secret) },
	} {
		for _, status := range []int{http.StatusOK, http.StatusForbidden} {
			r := newRig(t)
			echo := fmt.Sprintf(`<p>got %s, %s or plain\/words+only</p>`, secret, url.QueryEscape(secret))
			req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, chatURL, strings.NewReader(hello))
			require.NoError(t, err)
			sign(req)
			resp, err := provider.Transport(r.rec, &provider.Options{Base: exchange{status: status, response: echo}}).RoundTrip(req)
			require.NoError(t, err)
			_, err = io.Copy(io.Discard, resp.Body)
			require.NoError(t, err)
			require.NoError(t, resp.Body.Close())
			s, _ := r.call()
			assert.Contains(t, toJSON(t, s), "REDACTED", name)
			assert.NotContains(t, toJSON(t, s), "words", name)
		}
	}
}

// serveHTTP2 returns the address of a server on loopback, and a recording client for it.
func serveHTTP2(r *rig, handler http.HandlerFunc) (string, *http.Client) {
	srv := httptest.NewUnstartedServer(handler)
	srv.EnableHTTP2 = true
	srv.StartTLS()
	r.t.Cleanup(srv.Close)
	return srv.URL, provider.Client(r.rec, &provider.Options{Base: srv.Client().Transport, IncludeUsage: true})
}

func TestRedirectOverHTTP2(t *testing.T) {
	r := newRig(t)
	answer := sse(chatDelta("Hi"), chatStop, `{"choices":[],"usage":{"prompt_tokens":3}}`, "[DONE]")
	base, client := serveHTTP2(r, func(w http.ResponseWriter, req *http.Request) {
		var body map[string]any
		assert.NoError(t, json.NewDecoder(req.Body).Decode(&body))
		assert.Contains(t, body, "stream_options")
		if strings.HasPrefix(req.URL.Path, "/old/") {
			http.Redirect(w, req, "/v1/chat/completions", http.StatusTemporaryRedirect)
			return
		}
		_, _ = io.WriteString(w, answer)
	})
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, base+"/old/chat/completions", strings.NewReader(`{"model":"m","stream":true}`))
	require.NoError(t, err)
	resp, err := client.Do(req)
	require.NoError(t, err)
	got, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	require.NoError(t, resp.Body.Close())
	assert.Equal(t, 2, resp.ProtoMajor)
	assert.Equal(t, answer, string(got))

	calls := r.take()[mcpd.KindModelInference]
	require.Len(t, calls, 2)
	assert.Equal(t, "307", calls[0].Error.Type)
	assert.EqualValues(t, 3, calls[1].Usage.InputTokens)
}

func TestCancellingInterruptsASlowRequestBody(t *testing.T) {
	r := newRig(t)
	base, client := serveHTTP2(r, func(http.ResponseWriter, *http.Request) {})
	body, _ := io.Pipe()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, base+"/v1/chat/completions", body)
	require.NoError(t, err)
	req.ContentLength = 100
	_, err = client.Do(req) //nolint:bodyclose // there is no response
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}
