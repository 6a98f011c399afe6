package mcpd

// This file has the builders of single model calls. The runs and tool loops that are
// inferred from HTTP traffic are in inferred.go and provider/internal/link.

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/mcpd-go/mcpd/internal/ctxkey"
	"github.com/mcpd-go/mcpd/internal/inferred"
)

// A ModelRequest is what was asked of a model.
type ModelRequest struct {
	// Provider is who serves the model, such as "openai" or "bedrock".
	Provider string
	Model    string
	// Messages is the whole prompt, system prompt included. For an embedding it
	// holds the texts.
	Messages []Message
	Tools    []Tool
	// Parameters holds settings such as temperature and max_tokens.
	Parameters Attrs
}

// A ModelResponse is what a model answered. Fields left zero change nothing.
type ModelResponse struct {
	ID string
	// Model is the model that answered, which may differ from the one asked for.
	Model string
	// Messages replaces what was gathered from chunks.
	Messages     []Message
	FinishReason string
	// ServiceTier is the tier that served the call, such as "priority".
	ServiceTier string
	// CostUSD is the provider's own figure, which beats any price table.
	CostUSD *float64
	// CostApproximate says that the usage leaves out work that was billed, as
	// when a stream was cut short.
	CostApproximate bool
	// CostCaveats names the causes of CostApproximate. Giving any implies it.
	CostCaveats []string
	// CostBasis is what else the cost depends on, such as image tokens or a region.
	CostBasis *CostBasis
}

// An Inference is one round trip to a provider.
type Inference struct {
	Span
	ownDetail detail
	own       call
}

// An Embedding is one round trip to an embedding model.
type Embedding struct {
	Span
	ownDetail detail
	own       call
}

// A call is the part of a span that only model calls have. The span's lock
// guards it.
type call struct {
	step *toolLoop // told if the call fails
	// wrapsCall says that a call of the same kind was started directly beneath. The
	// two are one call, and that one counts.
	wrapsCall bool

	placement *inferred.Placement // nil unless package provider links the call
	adopter   SpanID              // the inferred step that becomes its parent when it ends

	provider, requestModel, model string
	responseID, finishReason      string
	serviceTier                   string
	parameters                    Attrs
	tools                         []Tool
	usage                         *Usage
	cost                          *float64
	costSource                    CostSource
	approximate                   bool
	caveats                       []string
	basis                         *CostBasis

	firstToken time.Duration
	chunks     int
	gathered   []gatheredPart
}

// StartInference starts a round trip beneath the context's span.
func StartInference(ctx context.Context, req ModelRequest) (context.Context, *Inference) {
	return (*Recorder)(nil).StartInference(ctx, req)
}

// StartEmbedding starts an embedding call beneath the context's span.
func StartEmbedding(ctx context.Context, req ModelRequest) (context.Context, *Embedding) {
	return (*Recorder)(nil).StartEmbedding(ctx, req)
}

// StartInference is like the function [StartInference], except that a call
// outside any run becomes a trace of its own in r, if r is not nil.
func (r *Recorder) StartInference(ctx context.Context, req ModelRequest) (context.Context, *Inference) {
	i := new(Inference)
	i.call = &i.own
	i.detail = &i.ownDetail
	return r.startCall(ctx, &i.Span, KindModelInference, &req), i
}

// StartEmbedding is like the function [StartEmbedding], except that a call
// outside any run becomes a trace of its own in r, if r is not nil.
func (r *Recorder) StartEmbedding(ctx context.Context, req ModelRequest) (context.Context, *Embedding) {
	e := new(Embedding)
	e.call = &e.own
	e.detail = &e.ownDetail
	return r.startCall(ctx, &e.Span, KindRAGEmbedding, &req), e
}

func (r *Recorder) startCall(ctx context.Context, s *Span, kind Kind, req *ModelRequest) context.Context {
	if ctx == nil {
		return ctx
	}
	parent := SpanFrom(ctx)
	switch {
	case parent.Recording():
		s.attach(ctx, parent)
		if kind == KindModelInference {
			placeInference(ctx, s, parent)
		}
		if parent.call != nil && parent.kind == kind && parent.lock() {
			parent.call.wrapsCall = true
			parent.mu.Unlock()
		}
	case r != nil && !ctxkey.InSinkCall(ctx):
		r.openScope(ctx, new(scope), s, kind)
	default:
		valuesFrom(ctx).chargeBudgets(unrecordedCharge())
		return ctx
	}
	s.placeCall(ctx)
	s.setRequest(req)
	return s.begin(ctx, kind, "")
}

// SetRequest completes the request, for a caller that learns it after the call
// has begun. Fields left zero change nothing.
func (i *Inference) SetRequest(req ModelRequest) { i.setRequest(&req) }

// SetResponse records the answer.
func (i *Inference) SetResponse(resp ModelResponse) { i.setResponse(&resp) }

// SetUsage records what the call consumed, replacing any earlier figure. A call
// that never gets one is unmetered.
func (i *Inference) SetUsage(u Usage) { i.setUsage(u) }

// SetRequest is like [Inference.SetRequest].
func (e *Embedding) SetRequest(req ModelRequest) { e.setRequest(&req) }

// SetResponse is like [Inference.SetResponse].
func (e *Embedding) SetResponse(resp ModelResponse) { e.setResponse(&resp) }

// SetUsage is like [Inference.SetUsage].
func (e *Embedding) SetUsage(u Usage) { e.setUsage(u) }

func (s *Span) setRequest(req *ModelRequest) {
	parameters := req.Parameters.capture() // may run the caller's marshalers
	if !s.lock() {
		return
	}
	defer s.mu.Unlock()
	c := s.call
	c.provider = cmp.Or(req.Provider, c.provider)
	c.requestModel = cmp.Or(req.Model, c.requestModel)
	if parameters != nil {
		c.parameters = parameters
	}
	if len(req.Messages) > 0 && s.wantsPayloads() {
		s.detail.input = Payload{Messages: cloneMessages(req.Messages)}
	}
	if len(req.Tools) > 0 && s.wantsPayloads() {
		c.tools = slices.Clone(req.Tools)
	}
}

func (s *Span) setResponse(resp *ModelResponse) {
	if !s.lock() {
		return
	}
	defer s.mu.Unlock()
	c := s.call
	c.responseID = cmp.Or(resp.ID, c.responseID)
	c.model = cmp.Or(resp.Model, c.model)
	c.finishReason = cmp.Or(resp.FinishReason, c.finishReason)
	c.serviceTier = cmp.Or(resp.ServiceTier, c.serviceTier)
	c.cost = cmp.Or(clonePointer(resp.CostUSD), c.cost)
	c.approximate = c.approximate || resp.CostApproximate
	c.caveats = append(c.caveats, resp.CostCaveats...)
	c.basis = cmp.Or(resp.CostBasis.clone(), c.basis)
	if len(resp.Messages) > 0 && s.wantsPayloads() {
		s.detail.output = Payload{Messages: cloneMessages(resp.Messages)}
	}
}

func (s *Span) setUsage(u Usage) {
	if s.lock() {
		s.call.usage = &u
		s.mu.Unlock()
	}
}

// finishCall runs once, when the model call s has ended with the given status.
func (s *Span) finishCall(status Status) {
	c := s.call
	if c.step != nil && status == StatusError {
		c.step.swapFailed(s.id)
	}
	if len(c.gathered) > 0 && s.detail.output.IsZero() && s.wantsPayloads() {
		s.detail.output = Payload{Messages: []Message{c.gatheredMessage()}}
	}
	c.gathered = nil
	refused := s.detail.err != nil && s.detail.err.Type == budgetErrorType
	if !c.wrapsCall && !refused {
		s.chargeCall(status)
	}
}

func (c *call) fill(dst *SpanRecord) {
	dst.Name = cmp.Or(c.requestModel, c.model, string(dst.Kind))
	dst.Provider = c.provider
	dst.RequestModel = c.requestModel
	dst.Model = cmp.Or(c.model, c.requestModel)
	dst.Parameters = c.parameters
	dst.Tools = c.tools
	dst.ResponseID = c.responseID
	dst.FinishReason = c.finishReason
	dst.ServiceTier = c.serviceTier
	dst.Usage = c.usage
	dst.CostUSD = c.cost
	dst.CostSource = c.costSource
	dst.CostApproximate = c.approximate
	dst.CostCaveats = slices.Clone(c.caveats)
	dst.CostBasis = c.basis.clone()
	dst.TimeToFirstToken = c.firstToken
	dst.Chunks = c.chunks
}
