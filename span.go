package mcpd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpd-go/mcpd/internal/ctxkey"
)

// scopeName is the instrumentation scope of the spans that this package builds.
const scopeName = "github.com/mcpd-go/mcpd"

// A Span is a handle on a piece of work in progress. It is safe for concurrent
// use. Values are captured when they are passed, and changes after End are
// ignored. The zero Span, which is what a context without a run yields, does
// nothing.
type Span struct {
	// Set at the start and constant afterwards.
	outer  context.Context
	scope  *scope
	values *contextValues
	id     SpanID
	name   string
	kind   Kind
	start  time.Time
	loop   *toolLoop // on a generation or a step
	call   *call     // on an inference or an embedding
	isRun  bool

	slot int32                    // place in openSpans.unswept plus one; guarded by openSpans.mu
	otel atomic.Pointer[otelSpan] // made when OpenTelemetry first asks

	mu        sync.Mutex
	ended     bool
	written   bool // the sinks have been sent the open span as it stands
	uncharged bool // it is a model call, and has yet to be added to its runs; see chargeCall
	revision  int32
	parent    SpanID        // zero on a root
	duration  time.Duration // until the end, or else until it was last written
	attrs     Attrs
	detail    *detail
}

// detail holds what most spans lack, to keep them small.
type detail struct {
	input, output  Payload
	links          []Link
	tags           []string
	status         Status // if the span has ended, and not as StatusOK
	err            *SpanError
	toolCallID     string
	externalParent SpanID
}

// Start starts a span beneath the context's span. The kinds that bill tokens
// have builders of their own, such as [StartInference].
func Start(ctx context.Context, kind Kind, name string) (context.Context, *Span) {
	return (*Recorder)(nil).Start(ctx, kind, name)
}

// Start is like the function [Start], except that a span outside any run becomes
// the root of a trace in r, if r is not nil. It suits work that is no agent's run,
// such as a tool that is served to others.
func (r *Recorder) Start(ctx context.Context, kind Kind, name string) (context.Context, *Span) {
	parent := SpanFrom(ctx)
	if !parent.Recording() && (r == nil || ctx == nil || ctxkey.InSinkCall(ctx)) {
		return ctx, parent
	}
	s := new(Span)
	if parent.Recording() {
		s.attach(ctx, parent)
	} else {
		r.openScope(ctx, new(scope), s, kind)
	}
	reporter := s.scope.rec.reporter
	switch {
	case kind == KindGeneric: // spares the commonest kind the lookups
	case !kind.Valid():
		reporter.report(fmt.Errorf("mcpd: span %q: %w kind %q; recorded as generic", name, ErrInvalid, kind))
		kind = KindGeneric
	case kind.Billing() || kind == KindModelChunk:
		reporter.report(fmt.Errorf("mcpd: span %q: kind %s is %w for Start; use its own builder, such as StartInference", name, kind, ErrInvalid))
	case kind.Family() == FamilyTool && parent.Recording():
		placeTool(s, parent)
	}
	return s.begin(ctx, kind, name), s
}

// Do runs fn in a span, and records its input, its output and its error.
func Do[In, Out any](ctx context.Context, kind Kind, name string, in In, fn func(context.Context, In) (Out, error)) (out Out, err error) {
	ctx, s := Start(ctx, kind, name)
	if !s.Recording() {
		return fn(ctx, in)
	}
	defer s.End(&err)
	s.SetInput(in)
	out, err = fn(ctx, in)
	if err == nil {
		s.SetOutput(out)
	}
	return out, err
}

// attach makes s, which has not begun, a child of parent, the span of ctx.
func (s *Span) attach(ctx context.Context, parent *Span) {
	s.scope = parent.scope
	s.parent = parent.id
	s.setExternalParent(otelParent(ctx, s.scope.traceID))
}

func (s *Span) setExternalParent(id SpanID) {
	if !id.IsZero() {
		s.ensureDetail().externalParent = id
	}
}

// externalParent returns zero once the span has ended.
func (s *Span) externalParent() SpanID {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended || s.detail == nil {
		return SpanID{}
	}
	return s.detail.externalParent
}

// begin completes a span whose scope and parent are set.
func (s *Span) begin(ctx context.Context, kind Kind, name string) context.Context {
	r := s.scope.rec
	s.outer = ctx
	s.kind = kind
	s.name = name
	if s.values == nil {
		s.values = valuesFrom(ctx)
	}
	if s.values.tooManyLabels {
		r.reporter.report(fmt.Errorf("mcpd: span %q: %w number of labels; the first %d are kept", name, ErrInvalid, maxLabels))
	}
	s.id = r.newSpanID()
	s.start = time.Now()
	sweepDue := r.open.add(s)
	if sweepDue {
		r.delivery.drain(withOpenSpans) // or a program that never ends its spans would outrun the sweeps
	}
	return (*spanContext)(s)
}

// Recording reports whether the span belongs to a recorder. Callers can skip
// costly work for one that does not.
func (s *Span) Recording() bool { return s != nil && s.scope != nil }

// TraceID returns the id of the span's trace, or zero if it is not recording.
func (s *Span) TraceID() TraceID { return s.Target().TraceID }

// Target returns the span's ids, by which it can be linked or judged later.
func (s *Span) Target() Target {
	if !s.Recording() {
		return Target{}
	}
	return Target{s.scope.traceID, s.id}
}

// lock locks the span for a change and returns true, unless the span is not
// recording or has ended.
func (s *Span) lock() bool {
	if !s.Recording() {
		return false
	}
	s.mu.Lock()
	if s.ended {
		s.mu.Unlock()
		return false
	}
	s.written = false
	return true
}

// ensureDetail returns the detail of a span that is locked or has not begun.
func (s *Span) ensureDetail() *detail {
	if s.detail == nil {
		s.detail = new(detail)
	}
	return s.detail
}

func (s *Span) wantsPayloads() bool { return s.Recording() && !s.scope.rec.opts.NoPayloads }

// SetInput records what the work was given: a string, messages, or any value,
// which is encoded as JSON. What cannot be encoded becomes a marker.
func (s *Span) SetInput(v any) {
	if !s.wantsPayloads() {
		return
	}
	p := capturePayload(v)
	if s.lock() {
		s.ensureDetail().input = p
		s.mu.Unlock()
	}
}

// SetOutput records what the work produced, as [Span.SetInput] does its input.
func (s *Span) SetOutput(v any) {
	if !s.wantsPayloads() {
		return
	}
	p := capturePayload(v)
	if s.lock() {
		s.ensureDetail().output = p
		s.mu.Unlock()
	}
}

// SetAttr sets an attribute, replacing any with the same key.
func (s *Span) SetAttr(key string, v any) {
	if !s.Recording() {
		return
	}
	v = captureValue(v)
	if s.lock() {
		s.attrs = s.attrs.set(key, v)
		s.mu.Unlock()
	}
}

// SetToolCallID records the model's id for the call that a tool span answers.
func (s *Span) SetToolCallID(id string) {
	if s.lock() {
		s.ensureDetail().toolCallID = id
		s.mu.Unlock()
	}
}

// Link ties the span to another span or trace. The relation is one of the Link
// constants or any other word. A zero target is ignored, and so is a repeat.
func (s *Span) Link(relation string, to Target) {
	if to.TraceID.IsZero() || !s.lock() {
		return
	}
	defer s.mu.Unlock()
	d := s.ensureDetail()
	known := slices.ContainsFunc(d.links, func(l Link) bool { return l.Target == to && l.Relation == relation })
	if !known && len(d.links) <= maxListLen {
		d.links = append(d.links, Link{Relation: relation, Target: to})
	}
}

// Event records a point in time beneath the span.
func (s *Span) Event(name string, attrs ...slog.Attr) {
	if s.Recording() {
		s.event(KindGeneric, name, time.Now(), appendSlogAttrs(nil, "", attrs...))
	}
}

func (s *Span) event(kind Kind, name string, at time.Time, attrs Attrs) {
	r := s.scope.rec
	e := &Span{
		scope: s.scope, values: s.values, id: r.newSpanID(), parent: s.id,
		kind: kind, name: name, attrs: attrs,
		start: at, duration: eventDuration, ended: true,
	}
	mode := mayWait
	if kind == KindModelChunk {
		mode = noWait
	}
	r.delivery.addSpan(e, mode)
}

// eventDuration is the duration that marks an event.
const eventDuration time.Duration = -1

// End ends the span. Defer it directly, with a pointer to a named result:
//
//	defer span.End(&err)
//
// It records the error, as a cancellation if that is [context.Canceled]. It
// records a panic and lets it go on. End(nil) is success, and a second End does
// nothing. An error with a method ErrorType() string names its own type.
//
// End only queues the span, unless that is an outermost run that failed. Then it
// waits up to 500 ms for the recorder's stores, so that the program may exit next.
func (s *Span) End(err *error) {
	if !s.Recording() {
		return
	}
	if p := recover(); p != nil {
		s.end(StatusError, &SpanError{Type: "panic", Message: fmt.Sprint(p), Stack: string(debug.Stack())})
		panic(p)
	}
	if err == nil || *err == nil {
		s.end(StatusOK, nil)
		return
	}
	s.end(describeError(*err))
}

func describeError(err error) (status Status, e *SpanError) {
	status = StatusError
	e = &SpanError{Type: fmt.Sprintf("%T", err), Message: fmt.Sprint(err)}
	defer func() { _ = recover() }() // the methods of a nil pointer in an error may panic
	if errors.Is(err, context.Canceled) {
		status = StatusCancelled
	}
	var typed interface{ ErrorType() string }
	if errors.As(err, &typed) {
		e.Type = typed.ErrorType()
	}
	return status, e
}

func (s *Span) end(status Status, err *SpanError) {
	if s.loop != nil {
		s.loop.close()
	}
	duration := max(0, time.Since(s.start))
	if !s.lock() {
		return
	}
	s.ended = true
	s.duration = duration
	if status != StatusOK {
		s.ensureDetail().status = status
		s.detail.err = err
	}
	isRoot := s.parent.IsZero()
	s.mu.Unlock()

	r := s.scope.rec
	if s.call != nil {
		s.finishCall(status)
	}
	s.tellInference()
	if s.isRun {
		r.checkRequired(s)
	}
	r.open.remove(s)
	r.delivery.addSpan(s, mayWait)
	switch {
	case isRoot && r.opts.FlushOnRunEnd:
		r.flushAfterRun()
	case isRoot && s.isRun && status == StatusError:
		r.delivery.awaitFailedRun(s.scope.traceID)
	}
}

// fill fills dst with the span as it stands, sharing its memory. The span must
// be locked, or have ended.
func (s *Span) fill(dst *SpanRecord) {
	dst.TraceID = s.scope.traceID
	dst.SpanID = s.id
	dst.ParentSpanID = s.parent
	dst.Name = s.name
	dst.Kind = s.kind
	dst.Scope = scopeName
	dst.Start = s.start
	dst.Revision = int(s.revision)
	dst.Correlation = s.values.correlationIn(s.scope)
	dst.Labels = s.values.labels
	dst.Attributes = s.attrs
	if s.ended {
		dst.Status = StatusOK
		dst.End = s.start.Add(max(0, s.duration))
		dst.IsEvent = s.duration == eventDuration
	}
	if d := s.detail; d != nil {
		dst.ExternalParentSpanID = d.externalParent
		dst.Status = cmp.Or(d.status, dst.Status)
		dst.Error = d.err
		dst.Input = d.input
		dst.Output = d.output
		dst.Links = d.links
		dst.Tags = d.tags
		dst.ToolCallID = d.toolCallID
	}
	if s.call != nil {
		s.call.fill(dst)
		s.fillInferred(dst)
	}
}

// moveTo moves an ended span into dst, so that a context which outlives the span
// does not keep its payloads alive.
func (s *Span) moveTo(dst *SpanRecord) {
	s.fill(dst)
	s.attrs = nil
	if s.detail != nil {
		*s.detail = detail{}
	}
	if s.call != nil {
		*s.call = call{}
	}
}
