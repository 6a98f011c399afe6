package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/tape"
)

// The attributes of a model call.
const (
	attrAPI       = "mcpd.api"
	attrHost      = "server.address"
	attrStatus    = "http.response.status_code"
	attrRequestID = "mcpd.provider_request_id"
	attrUnread    = "mcpd.unread"
	attrUncounted = "mcpd.uncounted_usage"
)

// modelSpan is what an inference and an embedding have in common.
type modelSpan interface {
	SetRequest(mcpd.ModelRequest)
	SetResponse(mcpd.ModelResponse)
	SetUsage(mcpd.Usage)
	SetOutput(any)
	SetAttr(key string, v any)
	Link(relation string, to mcpd.Target)
	Target() mcpd.Target
	End(*error)
}

// A call is one round trip that is being recorded.
type call struct {
	t        *transport
	api      *api
	ctx      context.Context // carries span
	span     modelSpan
	provider string
	model    string // as it was asked for
	attempt  attempt
	secrets  secrets
	reading  sync.WaitGroup // of the request
	reply    reply
}

func (t *transport) start(req *http.Request, route route, api *api, text string, body tape.Value) *call {
	c := &call{
		t: t, api: api,
		provider: cmp.Or(t.opts.Provider, hostProvider(req.URL), route.provider, api.provider),
		model:    strings.Clone(cmp.Or(route.model, body.Str("model"))),
		attempt:  attempt{mcpd.SpanFrom(req.Context()).Target(), req.URL.Host, req.URL.Path, text},
		secrets:  credentials(req),
	}
	if route.provider == "azure" { // its path names a deployment, which may be called anything
		c.model = strings.Clone(cmp.Or(body.Str("model"), route.model))
	}
	request := mcpd.ModelRequest{Provider: c.provider, Model: c.model}
	if api.embedding {
		c.ctx, c.span = t.rec.StartEmbedding(req.Context(), request)
	} else {
		c.ctx, c.reply.inference = t.rec.StartInference(req.Context(), request)
		c.span = c.reply.inference
	}
	c.reply.ctx = c.ctx
	c.span.SetAttr(attrAPI, api.name)
	c.span.SetAttr(attrHost, req.URL.Hostname())
	c.span.Link(mcpd.LinkRetryOf, t.failures.take(c.attempt))
	return c
}

// readRequest records the prompt. A large one is read while the network is busy.
func (c *call) readRequest(doc *tape.Doc, body tape.Value) {
	const large = 16 << 10
	if !body.IsObject() {
		c.span.SetAttr(attrUnread, "the request is not a JSON object of under 256 MiB")
		return
	}
	read := func() {
		defer c.survive()
		var p prompt
		c.api.request(&p, body)
		c.span.SetRequest(p.request(len(body.Raw())))
		doc.Parse("") // let go of the text
		c.t.docs.Put(doc)
	}
	if len(body.Raw()) < large {
		read()
	} else {
		c.reading.Go(read)
	}
}

// survive keeps a fault in a parser from reaching the caller.
func (c *call) survive() {
	if p := recover(); p != nil {
		c.span.SetAttr(attrUnread, fmt.Sprint("panic: ", p))
	}
}

func (c *call) send(req *http.Request) (resp *http.Response, err error) {
	failure := errors.New("the base transport panicked or returned no response")
	defer func() {
		if failure != nil {
			c.end(failure)
		}
	}()
	if resp, err = c.t.opts.Base.RoundTrip(req); err != nil {
		failure = c.interruption(err)
	} else if resp != nil {
		failure = nil
		c.watch(resp)
	}
	return resp, err
}

// interruption tells cancellation from failure. With a cause, net/http returns
// only the cause.
func (c *call) interruption(err error) error {
	if done := c.ctx.Err(); done != nil && !errors.Is(err, done) {
		return fmt.Errorf("%w: %w", done, err)
	}
	return err
}

// end records the reply and ends the span.
func (c *call) end(err error) {
	r := &c.reply
	err = c.secrets.maskError(err)
	// Anthropic's answers on Bedrock leave out the profile, which sets the price.
	if c.provider == "bedrock" && strings.Contains(c.model, "global.") {
		r.model = ""
	}
	c.span.SetResponse(r.response())
	if r.metered {
		c.span.SetUsage(r.usage)
	}
	if r.uncounted != "" {
		c.span.SetAttr(attrUncounted, mcpd.RawJSON(strings.Clone(r.uncounted)))
	}
	r.endTools(err)
	if err != nil && !errors.Is(err, context.Canceled) {
		c.t.failures.add(c.attempt, c.span.Target())
	}
	c.reading.Wait()
	c.span.End(&err)
	c.reply, c.attempt = reply{}, attempt{} // the caller may keep the response for long
}
