package provider_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/provider"
)

// stall serves a body on loopback, and then holds the connection open.
func stall(t *testing.T, body string) (url string, base http.RoundTripper) {
	srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, body)
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	t.Cleanup(srv.Close)
	return srv.URL + "/v1/chat/completions", srv.Client().Transport
}

// await waits for a call that another goroutine ends.
func (r *rig) await() mcpd.SpanRecord {
	var calls []mcpd.SpanRecord
	require.Eventually(r.t, func() bool {
		calls = r.take()[mcpd.KindModelInference]
		return len(calls) > 0
	}, time.Minute, time.Millisecond)
	require.Len(r.t, calls, 1)
	return calls[0]
}

func TestStreamEndsAtWhicheverComesFirst(t *testing.T) {
	two := sse(chatDelta("one "), chatDelta("two"))
	closeBody := func(body io.Closer, _ context.CancelCauseFunc) { _ = body.Close() }
	for name, tc := range map[string]struct {
		body   string
		then   func(io.Closer, context.CancelCauseFunc)
		status mcpd.Status
	}{
		"closed early":            {two, closeBody, mcpd.StatusCancelled},
		"only cancelled":          {two, func(_ io.Closer, cancel context.CancelCauseFunc) { cancel(errors.New("user left")) }, mcpd.StatusCancelled},
		"closed after the answer": {two + sse(chatStop), closeBody, mcpd.StatusOK},
		"closed after the end":    {two + sse(chatStop) + "data: [DONE]", closeBody, mcpd.StatusOK},
		"left after the end":      {two + sse(chatStop, "[DONE]"), func(io.Closer, context.CancelCauseFunc) {}, mcpd.StatusOK},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			url, base := stall(t, tc.body)
			ctx, cancel := context.WithCancelCause(context.Background())
			defer cancel(nil)
			resp := post(ctx, t, provider.Transport(r.rec, &provider.Options{Base: base}), url, hello)
			_, err := io.ReadFull(resp.Body, make([]byte, len(tc.body))) // hangs if anything is held back
			require.NoError(t, err)
			tc.then(resp.Body, cancel)

			s := r.await()
			assert.Equal(t, tc.status, s.Status)
			assert.Equal(t, "one two", s.Output.String())
			require.NoError(t, resp.Body.Close())
			assert.Empty(t, r.take(), "it ended twice")
		})
	}
}

func TestCloseInterruptsARead(t *testing.T) {
	r := newRig(t)
	url, base := stall(t, sse(chatDelta("Hi")))
	resp := post(context.Background(), t, provider.Transport(r.rec, &provider.Options{Base: base}), url, hello)
	_, err := bufio.NewReader(resp.Body).ReadString('\n')
	require.NoError(t, err)
	var wg sync.WaitGroup
	wg.Go(func() {
		_, err := io.ReadAll(resp.Body)
		assert.Error(t, err)
	})
	require.NoError(t, resp.Body.Close())
	wg.Wait()
	assert.Equal(t, mcpd.StatusCancelled, r.await().Status)
}

func TestDeadlineIsAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		resp := r.open(ctx, exchange{url: chatURL, response: sse(chatDelta("Hi"))})
		<-ctx.Done()
		require.NoError(t, resp.Body.Close())
		synctest.Wait()
		s, _ := r.call()
		assert.Equal(t, mcpd.StatusError, s.Status)
		assert.Contains(t, s.Error.Message, "deadline")
	})
}

func TestReadErrorReachesTheCaller(t *testing.T) {
	r := newRig(t)
	reset := errors.New("connection reset")
	resp := r.open(context.Background(), exchange{url: chatURL, response: sse(chatDelta("Hi")), wrap: func(body io.Reader) io.Reader {
		return io.MultiReader(body, iotest.ErrReader(reset))
	}})
	_, err := io.ReadAll(resp.Body)
	assert.Same(t, reset, err)
	s, _ := r.call()
	assert.Equal(t, "connection reset", s.Error.Message)
	assert.Equal(t, "Hi", s.Output.String())
}

func TestClosingAForeignBodyIsNoCancellation(t *testing.T) {
	r := newRig(t)
	for _, body := range []string{"<html>", `{"ok":true}`} {
		resp := r.open(context.Background(), exchange{url: chatURL, response: body})
		_, err := io.ReadFull(resp.Body, make([]byte, len(body)))
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
		s, _ := r.call()
		assert.Equal(t, "unreadable_response", s.Error.Type)
	}
}

func TestUnknownEncodingIsMarked(t *testing.T) {
	r := newRig(t)
	r.play(exchange{url: chatURL, header: http.Header{"Content-Encoding": {"br"}}, response: "\x1b\x03"})
	s, _ := r.call()
	assert.Equal(t, mcpd.StatusOK, s.Status)
	assert.Equal(t, "the response has the content encoding br", s.Attributes.Get("mcpd.unread"))
}

func TestTimeToFirstToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		body, w := io.Pipe()
		go func() {
			for _, step := range []struct {
				ms   int
				text string
			}{{10, sse(anthropicStart, `{"type":"ping"}`)}, {190, sse(anthropicHi)}, {700, sse(anthropicHi, anthropicStop)}} {
				time.Sleep(time.Duration(step.ms) * time.Millisecond)
				_, _ = io.WriteString(w, step.text)
			}
			_ = w.Close()
		}()
		resp := r.open(context.Background(), exchange{url: messagesURL, wrap: func(io.Reader) io.Reader { return body }})
		_, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		s, _ := r.call()
		assert.Equal(t, 200*time.Millisecond, s.TimeToFirstToken)
		assert.Equal(t, 900*time.Millisecond, s.Duration())
		assert.Equal(t, 2, s.Chunks)

		r.play(messageWith(`{}`))
		s, _ = r.call()
		assert.Zero(t, s.TimeToFirstToken)
	})
}

func TestSecretInPiecesIsMasked(t *testing.T) {
	r := newRig(t)
	tail := strings.Repeat("aB3dE5gH7j", 5)
	r.play(exchange{url: chatURL, response: sse(chatDelta("use sk-"+"proj-"+tail[:9]), `{"choices":[{"delta":{"reasoning":"hm"}}]}`, chatDelta(tail[9:]), chatStop)})
	spans := r.take()
	assert.Contains(t, toJSON(t, spans), "REDACTED")
	assert.NotContains(t, toJSON(t, spans), tail[:6])
}

func TestRetriesAreLinked(t *testing.T) {
	for name, enter := range map[string]func(*mcpd.Recorder) context.Context{
		"outside a run": func(*mcpd.Recorder) context.Context { return context.Background() },
		"in a generation": func(rec *mcpd.Recorder) context.Context {
			ctx, _ := rec.StartAgent(context.Background(), "agent", mcpd.Correlation{})
			ctx, _ = mcpd.StartGeneration(ctx, "answer")
			return ctx
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			ok := chatWith(`"id":"c"`)
			script := []exchange{{status: 429}, {status: 500}, ok, ok}
			transport := provider.Transport(r.rec, &provider.Options{Base: roundTripFunc(func(req *http.Request) (*http.Response, error) {
				return script[0].RoundTrip(req)
			})})
			ctx := enter(r.rec)
			for ; len(script) > 0; script = script[1:] {
				resp := post(ctx, t, transport, chatURL, hello)
				if resp.StatusCode == http.StatusOK { // SDKs do not read what they retry
					_, _ = io.Copy(io.Discard, resp.Body)
				}
				require.NoError(t, resp.Body.Close())
			}
			calls := r.take()[mcpd.KindModelInference]
			require.Len(t, calls, 4)
			assert.Equal(t, "429", calls[0].Error.Type)
			assert.Empty(t, calls[0].Links)
			assert.Equal(t, []mcpd.Link{{Relation: mcpd.LinkRetryOf, Target: calls[0].Target()}}, calls[1].Links)
			assert.Equal(t, []mcpd.Link{{Relation: mcpd.LinkRetryOf, Target: calls[1].Target()}}, calls[2].Links)
			assert.Empty(t, calls[3].Links)
		})
	}
}

func TestWhichRecorderRecords(t *testing.T) {
	ours, theirs := newRig(t), newRig(t)
	var below mcpd.Target
	base := roundTripFunc(func(req *http.Request) (*http.Response, error) {
		below = mcpd.SpanFrom(req.Context()).Target()
		return chatWith(`"id":"c"`).RoundTrip(req)
	})
	ask := func(ctx context.Context, rec *mcpd.Recorder) {
		_, err := io.ReadAll(post(ctx, t, provider.Client(rec, &provider.Options{Base: base}).Transport, chatURL, hello).Body)
		require.NoError(t, err)
	}

	ask(context.Background(), nil)
	assert.Zero(t, below)

	ask(context.Background(), ours.rec)
	s, _ := ours.call()
	assert.Zero(t, s.ParentSpanID)
	assert.Equal(t, s.Target(), below)

	ctx, run := theirs.rec.StartAgent(context.Background(), "agent", mcpd.Correlation{})
	defer run.End(nil)
	for _, rec := range []*mcpd.Recorder{nil, ours.rec} {
		ask(ctx, rec)
		s, _ = theirs.call()
		assert.Equal(t, run.Target().SpanID, s.ParentSpanID)
	}
	assert.Empty(t, ours.take())
}

func TestPanicInTheBaseEndsTheSpan(t *testing.T) {
	r := newRig(t)
	base := roundTripFunc(func(*http.Request) (*http.Response, error) { panic("boom") })
	assert.PanicsWithValue(t, "boom", func() {
		post(context.Background(), t, provider.Transport(r.rec, &provider.Options{Base: base}), chatURL, hello)
	})
	s, _ := r.call()
	assert.Equal(t, mcpd.StatusError, s.Status)
}
