package exporter

import (
	"time"

	"github.com/tidwall/gjson"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/codes"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/vocab"
)

// encode returns the body of an OTLP request.
func (t *translator) encode(r route, b *mcpd.Batch, asJSON bool) ([]byte, error) {
	switch r {
	case routeTraces:
		return marshal(tracesOf(t.spans(b)), asJSON, new(ptrace.ProtoMarshaler).MarshalTraces, new(ptrace.JSONMarshaler).MarshalTraces)
	case routeLogs:
		return marshal(logsOf(vocab.WriteLogs(b)), asJSON, new(plog.ProtoMarshaler).MarshalLogs, new(plog.JSONMarshaler).MarshalLogs)
	}
	return marshal(metricsOf(b.Metrics), asJSON, new(pmetric.ProtoMarshaler).MarshalMetrics, new(pmetric.JSONMarshaler).MarshalMetrics)
}

func marshal[T any](data T, asJSON bool, toProto, toJSON func(T) ([]byte, error)) ([]byte, error) {
	if asJSON {
		return toJSON(data)
	}
	return toProto(data)
}

// groups has the list of records of each origin.
type groups[T any] map[vocab.Origin]T

func (g groups[T]) of(o vocab.Origin, add func() (pcommon.Resource, pcommon.InstrumentationScope, T)) T {
	if _, ok := g[o]; !ok {
		resource, scope, records := add()
		setAttrs(resource.Attributes(), o.Resource())
		scope.SetName(o.Scope)
		scope.SetVersion(o.ScopeVersion)
		g[o] = records
	}
	return g[o]
}

func tracesOf(spans []vocab.Span) ptrace.Traces {
	data, byOrigin := ptrace.NewTraces(), groups[ptrace.SpanSlice]{}
	for i := range spans {
		setSpan(byOrigin.of(spans[i].Origin, func() (pcommon.Resource, pcommon.InstrumentationScope, ptrace.SpanSlice) {
			resource := data.ResourceSpans().AppendEmpty()
			scope := resource.ScopeSpans().AppendEmpty()
			return resource.Resource(), scope.Scope(), scope.Spans()
		}).AppendEmpty(), &spans[i])
	}
	return data
}

func setSpan(dst ptrace.Span, s *vocab.Span) {
	const sampled, knowsIfRemote, remoteParent = 0x1, 0x100, 0x200 // SpanFlags
	dst.SetTraceID(pcommon.TraceID(s.TraceID))
	dst.SetSpanID(pcommon.SpanID(s.SpanID))
	dst.SetParentSpanID(pcommon.SpanID(s.Parent))
	if dst.SetFlags(sampled | knowsIfRemote); s.RemoteParent {
		dst.SetFlags(sampled | knowsIfRemote | remoteParent)
	}
	dst.TraceState().FromRaw(s.TraceState)
	dst.SetName(s.Name)
	dst.SetKind(ptrace.SpanKind(s.Kind))
	dst.SetStartTimestamp(timestamp(s.Start))
	dst.SetEndTimestamp(timestamp(s.End))
	switch s.Code {
	case codes.Ok:
		dst.Status().SetCode(ptrace.StatusCodeOk)
	case codes.Error:
		dst.Status().SetCode(ptrace.StatusCodeError)
		dst.Status().SetMessage(s.Message)
	}
	setAttrs(dst.Attributes(), s.Attrs)
	dst.SetDroppedAttributesCount(uint32(s.DroppedAttrs))
	for _, e := range s.Events {
		event := dst.Events().AppendEmpty()
		event.SetName(e.Name)
		event.SetTimestamp(timestamp(e.Time))
		setAttrs(event.Attributes(), e.Attrs)
	}
	for _, l := range s.Links {
		link := dst.Links().AppendEmpty()
		link.SetTraceID(pcommon.TraceID(l.TraceID))
		link.SetSpanID(pcommon.SpanID(l.SpanID))
		setAttrs(link.Attributes(), l.Attrs)
	}
}

func logsOf(logs []vocab.Log) plog.Logs {
	data, byOrigin := plog.NewLogs(), groups[plog.LogRecordSlice]{}
	for i := range logs {
		l := &logs[i]
		dst := byOrigin.of(l.Origin, func() (pcommon.Resource, pcommon.InstrumentationScope, plog.LogRecordSlice) {
			resource := data.ResourceLogs().AppendEmpty()
			scope := resource.ScopeLogs().AppendEmpty()
			return resource.Resource(), scope.Scope(), scope.LogRecords()
		}).AppendEmpty()
		dst.SetTraceID(pcommon.TraceID(l.TraceID))
		dst.SetSpanID(pcommon.SpanID(l.SpanID))
		dst.SetTimestamp(timestamp(l.Time))
		dst.SetObservedTimestamp(timestamp(l.Time))
		dst.SetSeverityNumber(plog.SeverityNumber(l.Severity))
		dst.SetSeverityText(l.SeverityText)
		dst.SetEventName(l.EventName)
		setValue(dst.Body(), l.Body, 0)
		setAttrs(dst.Attributes(), l.Attrs)
	}
	return data
}

func metricsOf(metrics []mcpd.Metric) pmetric.Metrics {
	data, byOrigin := pmetric.NewMetrics(), groups[pmetric.MetricSlice]{}
	for i := range metrics {
		m := &metrics[i]
		origin, attrs := vocab.Point(m)
		dst := byOrigin.of(origin, func() (pcommon.Resource, pcommon.InstrumentationScope, pmetric.MetricSlice) {
			resource := data.ResourceMetrics().AppendEmpty()
			scope := resource.ScopeMetrics().AppendEmpty()
			return resource.Resource(), scope.Scope(), scope.Metrics()
		}).AppendEmpty()
		dst.SetName(m.Name)
		dst.SetUnit(m.Unit)
		p := addPoint(dst, m)
		if p.SetStartTimestamp(timestamp(m.Time)); !m.CumulativeSince.IsZero() {
			p.SetStartTimestamp(timestamp(m.CumulativeSince))
		}
		p.SetTimestamp(timestamp(m.Time))
		setAttrs(p.Attributes(), attrs)
		e := p.Exemplars().AppendEmpty()
		e.SetTraceID(pcommon.TraceID(m.TraceID))
		e.SetSpanID(pcommon.SpanID(m.SpanID))
		e.SetTimestamp(timestamp(m.Time))
		e.SetDoubleValue(m.Value)
		setAttrs(e.FilteredAttributes(), vocab.Exemplar(m))
	}
	return data
}

type point interface {
	SetStartTimestamp(pcommon.Timestamp)
	SetTimestamp(pcommon.Timestamp)
	Attributes() pcommon.Map
	Exemplars() pmetric.ExemplarSlice
}

func addPoint(dst pmetric.Metric, m *mcpd.Metric) point {
	temporality := pmetric.AggregationTemporalityDelta
	if !m.CumulativeSince.IsZero() {
		temporality = pmetric.AggregationTemporalityCumulative
	}
	var number pmetric.NumberDataPoint
	switch {
	case m.Kind == mcpd.MetricHistogram || m.Distribution != nil:
		dst.SetEmptyHistogram().SetAggregationTemporality(temporality)
		return addHistogramPoint(dst.Histogram(), m)
	case m.Kind == mcpd.MetricGauge:
		number = dst.SetEmptyGauge().DataPoints().AppendEmpty()
	default:
		dst.SetEmptySum().SetAggregationTemporality(temporality)
		dst.Sum().SetIsMonotonic(m.Value >= 0)
		number = dst.Sum().DataPoints().AppendEmpty()
	}
	number.SetDoubleValue(m.Value)
	return number
}

func addHistogramPoint(dst pmetric.Histogram, m *mcpd.Metric) point {
	p, d := dst.DataPoints().AppendEmpty(), m.Distribution
	if d == nil {
		d = &mcpd.Distribution{Count: 1, Min: &m.Value, Max: &m.Value, Counts: []uint64{1}}
	}
	p.SetSum(m.Value)
	p.SetCount(d.Count)
	if d.Min != nil {
		p.SetMin(*d.Min)
	}
	if d.Max != nil {
		p.SetMax(*d.Max)
	}
	p.ExplicitBounds().FromRaw(d.Bounds)
	p.BucketCounts().FromRaw(d.Counts)
	return p
}

func timestamp(t time.Time) pcommon.Timestamp {
	if t.IsZero() {
		return 0
	}
	return pcommon.NewTimestampFromTime(t)
}

func setAttrs(dst pcommon.Map, attrs mcpd.Attrs) {
	dst.EnsureCapacity(len(attrs))
	for _, a := range attrs {
		setValue(dst.PutEmpty(a.Key), a.Value, 0)
	}
}

// maxNesting keeps a value within what receivers take. Deeper JSON goes as text.
const maxNesting = 20

func setValue(dst pcommon.Value, value any, depth int) {
	j, isJSON := value.(mcpd.RawJSON)
	if !isJSON {
		_ = dst.FromRaw(value) // the pipeline leaves no other type
		return
	}
	switch v := gjson.Parse(string(j)); {
	case v.IsArray() && depth < maxNesting:
		items := dst.SetEmptySlice()
		for _, item := range v.ForEach {
			setValue(items.AppendEmpty(), vocab.Value(item), depth+1)
		}
	case v.IsObject() && depth < maxNesting:
		members := dst.SetEmptyMap()
		for key, member := range v.ForEach {
			setValue(members.PutEmpty(key.Str), vocab.Value(member), depth+1)
		}
	case v.Type != gjson.Null:
		dst.SetStr(string(j))
	}
}
