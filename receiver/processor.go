package receiver

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/lenient"
	"github.com/mcpd-go/mcpd/internal/vocab"
)

const (
	// An open root is written again this often, or a store would call its trace
	// interrupted. The SDK does not tell of a span that is dropped without being
	// ended, so renewal is bounded in time and in number.
	renewInterval = 30 * time.Second
	maxRenewals   = 120
	maxRenewed    = 4096
)

// SpanProcessor returns a processor that records in rec the spans of an
// OpenTelemetry SDK in this process, when they start and when they end. With it
// a request under otelhttp, the run beneath it and that run's HTTP calls are one
// tree. Shutting it down flushes rec and does not close it.
//
// It leaves out spans that start under a sink's Write and spans that mcpd itself
// exported, so that nothing loops.
func SpanProcessor(rec *mcpd.Recorder, o *Options) sdktrace.SpanProcessor {
	p := &processor{rec: rec, renewed: map[mcpd.Target]*time.Timer{}}
	if o != nil {
		p.keep = o.Keep
	}
	return p
}

type processor struct {
	rec  *mcpd.Recorder
	keep func(scope, name string) bool
	// skipped has the targets of open spans that are left out.
	skipped sync.Map

	mu       sync.Mutex
	renewed  map[mcpd.Target]*time.Timer // nil after Shutdown
	resource *resource.Resource
	origin   vocab.Origin // of resource
}

func (p *processor) OnStart(ctx context.Context, s sdktrace.ReadWriteSpan) {
	if mcpd.Suppressed(ctx) || p.keep != nil && !p.keep(s.InstrumentationScope().Name, s.Name()) {
		p.skipped.Store(targetOf(s.SpanContext()), true)
		return
	}
	p.submit(s, 0)
	if parent := s.Parent(); !parent.IsValid() || parent.IsRemote() {
		p.renew(s, 1)
	}
}

func (p *processor) renew(s sdktrace.ReadOnlySpan, revision int) {
	id := targetOf(s.SpanContext())
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.renewed, id)
	if p.renewed != nil && len(p.renewed) < maxRenewed && revision <= maxRenewals && s.EndTime().IsZero() {
		p.renewed[id] = time.AfterFunc(renewInterval, func() {
			p.submit(s, revision)
			p.renew(s, revision+1)
		})
	}
}

func (p *processor) OnEnd(s sdktrace.ReadOnlySpan) {
	id := targetOf(s.SpanContext())
	if _, skipped := p.skipped.LoadAndDelete(id); skipped {
		return
	}
	p.mu.Lock()
	if timer := p.renewed[id]; timer != nil {
		timer.Stop()
		delete(p.renewed, id)
	}
	p.mu.Unlock()
	p.submit(s, 0)
}

func (p *processor) submit(s sdktrace.ReadOnlySpan, revision int) {
	in := vocab.Span{
		Target: targetOf(s.SpanContext()), Parent: mcpd.SpanID(s.Parent().SpanID()), RemoteParent: s.Parent().IsRemote(),
		TraceState: s.SpanContext().TraceState().String(), Name: s.Name(), Kind: s.SpanKind(), Start: s.StartTime(), End: s.EndTime(),
		Code: s.Status().Code, Message: s.Status().Description, Attrs: sdkAttributes(s.Attributes()), DroppedAttrs: s.DroppedAttributes(),
	}
	var running bool
	if in.Origin, running = p.originOf(s.Resource()); !running || vocab.Exported(in.Attrs) {
		return
	}
	in.Origin.SetScope(s.InstrumentationScope().Name, s.InstrumentationScope().Version)
	for _, e := range s.Events() {
		in.Events = append(in.Events, vocab.Event{Name: e.Name, Time: e.Time, Attrs: sdkAttributes(e.Attributes)})
	}
	for _, l := range s.Links() {
		in.Links = append(in.Links, vocab.Link{Target: targetOf(l.SpanContext), Attrs: sdkAttributes(l.Attributes)})
	}
	var b mcpd.Batch
	reader := readers.Get().(*vocab.Reader)
	_ = reader.Span(&in, &b) // only an exported span can fail
	readers.Put(reader)
	if record := &b.Spans[0]; record.Open() {
		record.Renewed, record.Revision = time.Now(), revision
	}
	p.rec.Submit(permitted(p.rec, b))
}

func (p *processor) originOf(r *resource.Resource) (o vocab.Origin, running bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r != p.resource {
		p.resource, p.origin = r, vocab.ReadResource(sdkAttributes(r.Attributes()))
	}
	return p.origin, p.renewed != nil
}

func (p *processor) ForceFlush(ctx context.Context) error { return p.rec.Flush(ctx) }

func (p *processor) Shutdown(ctx context.Context) error {
	p.mu.Lock()
	for _, timer := range p.renewed {
		timer.Stop()
	}
	p.renewed = nil
	p.mu.Unlock()
	return p.rec.Flush(ctx)
}

func targetOf(ids trace.SpanContext) mcpd.Target { return target(ids.TraceID(), ids.SpanID()) }

func sdkAttributes(pairs []attribute.KeyValue) mcpd.Attrs {
	attrs := make(mcpd.Attrs, len(pairs))
	for i, pair := range pairs {
		attrs[i] = mcpd.Attr{Key: string(pair.Key), Value: sdkValue(pair.Value)}
	}
	return attrs
}

func sdkValue(v attribute.Value) any {
	var structure any
	switch v.Type() {
	case attribute.STRING, attribute.INT64, attribute.FLOAT64, attribute.BOOL:
		return v.AsInterface()
	case attribute.BYTESLICE:
		return bytesText(v.AsByteSlice())
	case attribute.MAP:
		structure = sdkAttributes(v.AsMap())
	case attribute.SLICE:
		items := []any{}
		for _, item := range v.AsSlice() {
			items = append(items, sdkValue(item))
		}
		structure = items
	default:
		structure = v.AsInterface()
	}
	return mcpd.RawJSON(lenient.Marshal(structure))
}
