package receiver

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/mcpd-go/mcpd"
)

// A signal is one of OTLP's three. Their requests have one shape: resources,
// which hold scopes, which hold records.
type signal struct {
	name string
	// keys names the three levels in JSON.
	keys        [3]string
	rejectedKey string
	layout      *layout
	// read adds a well-formed request to the outcome.
	read func(body []byte, isJSON bool, o *outcome) error
}

// The indexes of signals.
const (
	traces = iota
	logs
	metrics
)

var signals = sync.OnceValue(func() []*signal {
	spanLayout, logLayout, metricLayout := layouts()
	return []*signal{
		traces: {"traces", [3]string{"resourceSpans", "scopeSpans", "spans"}, "rejectedSpans", spanLayout,
			reader(new(ptrace.ProtoUnmarshaler).UnmarshalTraces, new(ptrace.JSONUnmarshaler).UnmarshalTraces, readTraces)},
		logs: {"logs", [3]string{"resourceLogs", "scopeLogs", "logRecords"}, "rejectedLogRecords", logLayout,
			reader(new(plog.ProtoUnmarshaler).UnmarshalLogs, new(plog.JSONUnmarshaler).UnmarshalLogs, readLogs)},
		metrics: {"metrics", [3]string{"resourceMetrics", "scopeMetrics", "metrics"}, "rejectedDataPoints", metricLayout,
			reader(new(pmetric.ProtoUnmarshaler).UnmarshalMetrics, new(pmetric.JSONUnmarshaler).UnmarshalMetrics, readMetrics)},
	}
})

func reader[T any](fromProto, fromJSON func([]byte) (T, error), read func(T, *outcome)) func([]byte, bool, *outcome) error {
	return func(body []byte, isJSON bool, o *outcome) error {
		unmarshal := fromProto
		if isJSON {
			unmarshal = fromJSON
		}
		data, err := unmarshal(body)
		if err == nil && o != nil {
			read(data, o)
		}
		return err
	}
}

// An outcome is what a request held, and how much of it was of no use.
type outcome struct {
	batch    mcpd.Batch
	rejected int
	cause    error // of the first rejection
}

func (o *outcome) reject(n int, cause error) {
	if o.rejected += n; o.cause == nil {
		o.cause = cause
	}
}

// decode reads a request. A malformed record is rejected alone.
func (s *signal) decode(body []byte, isJSON bool, l limits) (o outcome, err error) {
	if isJSON {
		body = bytes.TrimPrefix(body, []byte(byteOrderMark))
		err = l.checkJSON(body)
	} else {
		err = l.checkProto(body, s.layout, 0)
	}
	if err != nil {
		return o, err
	}
	if err = s.read(body, isJSON, &o); err != nil {
		if isJSON && !json.Valid(body) {
			return o, syntaxError(body)
		}
		var rest []byte
		if isJSON {
			rest = s.siftJSON(nil, gjson.ParseBytes(body), 0, &o)
		} else {
			rest = s.siftProto(body, 0, &o)
		}
		if err := s.read(rest, isJSON, &o); err != nil {
			return o, fmt.Errorf("malformed %s request: %w", s.name, fieldError("", err))
		}
	}
	// Unknown fields are to be ignored, but a body of nothing else is a mistake.
	if isJSON && o.batch.Len()+o.rejected == 0 && signalOf(body) != s && len(gjson.ParseBytes(body).Map()) > 0 {
		return o, fmt.Errorf("the body has no %q", s.keys[0])
	}
	return o, nil
}

// signalOf returns the signal of a request in JSON, or nil.
func signalOf(body []byte) *signal {
	for key := range gjson.ParseBytes(body).ForEach {
		for _, s := range signals() {
			if sameKey(key.Str, s.keys[0]) {
				return s
			}
		}
	}
	return nil
}

// sameKey takes snake_case for camelCase, as the decoder does.
func sameKey(key, camel string) bool {
	return strings.EqualFold(strings.ReplaceAll(key, "_", ""), camel)
}

// usableJSON reports whether a record decodes, and rejects it if not.
func (s *signal) usableJSON(record gjson.Result, o *outcome) bool {
	return o.accept(record, "record", func(text string) error {
		return s.read(fmt.Appendf(nil, `{%q:[{%q:[{%q:[%s]}]}]}`, s.keys[0], s.keys[1], s.keys[2], text), true, nil)
	})
}

// accept reports whether decode takes a record in JSON. If not it rejects the
// record, and names the field that decode does not take alone.
func (o *outcome) accept(record gjson.Result, what string, decode func(string) error) bool {
	err := decode(record.Raw)
	if err == nil {
		return true
	}
	cause := withoutData(err)
	if o.cause == nil && record.IsObject() {
		for key, value := range record.ForEach {
			if err := decode("{" + key.Raw + ":" + value.Raw + "}"); err != nil {
				cause = fmt.Errorf("field %q: %w", key.Str, fieldError(key.Str, err))
				break
			}
		}
	}
	o.reject(1, fmt.Errorf("malformed %s: %w", what, cause))
	return false
}

// fieldError says what a field should be, where the decoder's words do not.
func fieldError(name string, err error) error {
	_, isTime := errors.AsType[*time.ParseError](err)
	switch {
	case isTime:
		return errors.New("want a time such as 2026-03-01T12:00:00Z")
	case name == "traceId":
		return errors.New("want 32 hex digits")
	case name == "spanId" || name == "parentSpanId":
		return errors.New("want 16 hex digits")
	case strings.HasSuffix(name, "UnixNano"):
		return errors.New("want a whole number of nanoseconds since 1970")
	case strings.Contains(err.Error(), "ReadEnumValue"):
		return errors.New("want an enumeration as a number without quotes")
	case strings.Contains(err.Error(), "assertInteger"):
		return errors.New("want a whole number without a decimal point")
	}
	return withoutData(err)
}

func (s *signal) usableProto(record field, o *outcome) bool {
	err := s.read(wrap(0, wrap(1, record.whole)), false, nil)
	if err != nil {
		o.reject(1, fmt.Errorf("malformed record: %w", err))
	}
	return err == nil
}

// siftJSON copies an object of the given level without its malformed records.
func (s *signal) siftJSON(dst []byte, object gjson.Result, level int, o *outcome) []byte {
	if !object.IsObject() || level == len(s.keys) {
		return append(dst, object.Raw...)
	}
	dst = append(dst, '{')
	for key, value := range object.ForEach {
		dst = append(append(appendComma(dst), key.Raw...), ':')
		if !sameKey(key.Str, s.keys[level]) || !value.IsArray() {
			dst = append(dst, value.Raw...)
			continue
		}
		dst = append(dst, '[')
		for _, item := range value.ForEach {
			if level < 2 || s.usableJSON(item, o) {
				dst = s.siftJSON(appendComma(dst), item, level+1, o)
			}
		}
		dst = append(dst, ']')
	}
	return append(dst, '}')
}

func appendComma(buf []byte) []byte {
	if last := buf[len(buf)-1]; last == '{' || last == '[' {
		return buf
	}
	return append(buf, ',')
}

// childFields has the number of the field that holds each level of a request.
var childFields = [3]protowire.Number{1, 2, 2}

// siftProto is like siftJSON. checkProto has seen to it that the fields are whole.
func (s *signal) siftProto(message []byte, level int, o *outcome) (dst []byte) {
	if level == len(childFields) {
		return message
	}
	for f := range fields(message) {
		if f.number != childFields[level] || f.typ != protowire.BytesType {
			dst = append(dst, f.whole...)
		} else if level < 2 || s.usableProto(f, o) {
			dst = append(dst, wrap(level, s.siftProto(f.content, level+1, o))...)
		}
	}
	return dst
}

func wrap(level int, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, childFields[level], protowire.BytesType), content)
}

// quotedData matches where decoders quote their input, which may hold a secret.
var quotedData = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s) ?"(?:[^"\\]|\\.)*"|(unknown \w+|number):? .*`)
})

func withoutData(err error) error {
	text, _, _ := strings.Cut(err.Error(), ", error found in ")
	return errors.New(quotedData().ReplaceAllString(text, "$1"))
}

// syntaxError says what is wrong with text that is not JSON.
func syntaxError(text []byte) error {
	err := json.Unmarshal(text, new(struct{}))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("malformed JSON at byte %d: %w", syntax.Offset, err)
	}
	return errors.New("malformed JSON: want an object")
}
