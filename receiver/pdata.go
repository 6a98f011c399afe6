package receiver

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/lenient"
	"github.com/mcpd-go/mcpd/internal/vocab"
)

// readers keeps the room that reading takes, which a small request would mostly spend on growing.
var readers = sync.Pool{New: func() any { return new(vocab.Reader) }}

func readTraces(data ptrace.Traces, o *outcome) {
	o.batch.Spans = make([]mcpd.SpanRecord, 0, data.SpanCount())
	reader := readers.Get().(*vocab.Reader)
	defer readers.Put(reader)
	var in vocab.Span
	for _, resource := range data.ResourceSpans().All() {
		origin := vocab.ReadResource(attributes(nil, resource.Resource().Attributes()))
		for _, scope := range resource.ScopeSpans().All() {
			origin.SetScope(scope.Scope().Name(), scope.Scope().Version())
			for _, span := range scope.Spans().All() {
				in = readSpan(span, in.Attrs[:0])
				in.Origin = origin
				if err := reader.Span(&in, &o.batch); err != nil {
					o.reject(1, err)
				}
			}
		}
	}
}

func readSpan(span ptrace.Span, attrs mcpd.Attrs) vocab.Span {
	const remoteParent = 0x200 // of SpanFlags
	s := vocab.Span{
		Target: target(span.TraceID(), span.SpanID()),
		Parent: mcpd.SpanID(span.ParentSpanID()), RemoteParent: span.Flags()&remoteParent != 0, TraceState: span.TraceState().AsRaw(),
		Name: span.Name(), Kind: trace.SpanKind(span.Kind()), Start: timeOf(span.StartTimestamp()), End: timeOf(span.EndTimestamp()),
		Message: span.Status().Message(),
		Attrs:   attributes(attrs, span.Attributes()), DroppedAttrs: int(min(span.DroppedAttributesCount(), math.MaxInt32)),
	}
	switch span.Status().Code() {
	case ptrace.StatusCodeOk:
		s.Code = codes.Ok
	case ptrace.StatusCodeError:
		s.Code = codes.Error
	}
	for _, e := range span.Events().All() {
		s.Events = append(s.Events, vocab.Event{Name: e.Name(), Time: timeOf(e.Timestamp()), Attrs: attributes(nil, e.Attributes())})
	}
	for _, l := range span.Links().All() {
		s.Links = append(s.Links, vocab.Link{Target: target(l.TraceID(), l.SpanID()), Attrs: attributes(nil, l.Attributes())})
	}
	return s
}

func readLogs(data plog.Logs, o *outcome) {
	all := make([]vocab.Log, 0, data.LogRecordCount())
	for _, resource := range data.ResourceLogs().All() {
		origin := vocab.ReadResource(attributes(nil, resource.Resource().Attributes()))
		for _, scope := range resource.ScopeLogs().All() {
			origin.SetScope(scope.Scope().Name(), scope.Scope().Version())
			for _, record := range scope.LogRecords().All() {
				l := vocab.Log{
					Origin: origin, Target: target(record.TraceID(), record.SpanID()), Time: timeOf(record.Timestamp()),
					Severity: int(record.SeverityNumber()), SeverityText: record.SeverityText(), EventName: record.EventName(),
					Attrs: attributes(nil, record.Attributes()),
				}
				if l.Time.IsZero() {
					l.Time = timeOf(record.ObservedTimestamp())
				}
				if record.Body().Type() != pcommon.ValueTypeEmpty {
					l.Body = value(record.Body())
				}
				all = append(all, l)
			}
		}
	}
	ids := idSource{}
	for i := range all {
		l, position := &all[i], i
		// The last span's messages may go on in the next request, and come before those.
		if last := all[len(all)-1].Target; l.Target == last && last != all[0].Target {
			position -= len(all)
		}
		resource := ids.resource(l.Origin)
		content := fmt.Appendf(resource, "%v %d %d %q %q %#v %#v", l.Target, l.Time.UnixNano(), l.Severity, l.SeverityText, l.EventName, l.Body, l.Attrs)
		if err := vocab.ReadLog(l, ids.next(content), position, &o.batch); err != nil {
			o.reject(1, err)
		}
	}
}

// An idSource gives the records of one request ids that are the same when it is
// sent again, and differ for two equal records within it.
type idSource struct {
	seen     map[uuid.UUID]uint64
	origin   vocab.Origin
	originID uuid.UUID
}

// resource returns the start of a record's content.
func (s *idSource) resource(o vocab.Origin) []byte {
	if o != s.origin {
		s.origin, s.originID = o, vocab.ContentID(fmt.Appendf(nil, "%q", o))
	}
	return append(make([]byte, 0, 256), s.originID[:]...)
}

func (s *idSource) next(content []byte) uuid.UUID {
	if s.seen == nil {
		s.seen = map[uuid.UUID]uint64{}
	}
	id := vocab.ContentID(content)
	s.seen[id]++
	return vocab.ContentID(binary.AppendUvarint(id[:], s.seen[id]))
}

func target(traceID [16]byte, spanID [8]byte) mcpd.Target {
	return mcpd.Target{TraceID: traceID, SpanID: spanID}
}

// timeOf leaves a time past 2262 to the pipeline, which refuses it.
func timeOf(t pcommon.Timestamp) time.Time {
	if t == 0 {
		return time.Time{}
	}
	return time.Unix(int64(t/1e9), int64(t%1e9)).UTC()
}

func attributes(dst mcpd.Attrs, m pcommon.Map) mcpd.Attrs {
	dst = slices.Grow(dst, m.Len())
	for key, v := range m.All() {
		dst = append(dst, mcpd.Attr{Key: key, Value: value(v)})
	}
	return dst
}

func value(v pcommon.Value) any {
	switch v.Type() {
	case pcommon.ValueTypeStr:
		return v.Str()
	case pcommon.ValueTypeInt:
		return v.Int()
	case pcommon.ValueTypeDouble:
		return v.Double()
	case pcommon.ValueTypeBool:
		return v.Bool()
	case pcommon.ValueTypeBytes:
		return bytesText(v.Bytes().AsRaw())
	}
	return mcpd.RawJSON(appendJSON(nil, v))
}

// bytesText keeps text as text: in base64, a secret would pass the redactor.
func bytesText(data []byte) string {
	if utf8.Valid(data) {
		return string(data)
	}
	return "data:application/octet-stream;base64," + base64.StdEncoding.EncodeToString(data)
}

// appendJSON keeps the order of a map, which [pcommon.Value.AsString] does not.
func appendJSON(buf []byte, v pcommon.Value) []byte {
	switch v.Type() {
	case pcommon.ValueTypeEmpty:
		return append(buf, "null"...)
	case pcommon.ValueTypeStr:
		return gjson.AppendJSONString(buf, v.Str())
	case pcommon.ValueTypeSlice:
		buf = append(buf, '[')
		for _, item := range v.Slice().All() {
			buf = appendJSON(appendComma(buf), item)
		}
		return append(buf, ']')
	case pcommon.ValueTypeMap:
		buf = append(buf, '{')
		for key, item := range v.Map().All() {
			buf = appendJSON(append(gjson.AppendJSONString(appendComma(buf), key), ':'), item)
		}
		return append(buf, '}')
	}
	return append(buf, lenient.Marshal(value(v))...)
}
