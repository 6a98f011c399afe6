package receiver

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"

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
			return o, fmt.Errorf("malformed %s request: %w", s.name, withoutData(err))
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

// usable reports whether a request that holds one record decodes.
func (s *signal) usable(request []byte, isJSON bool, o *outcome) bool {
	err := s.read(request, isJSON, nil)
	if err != nil && o.cause == nil {
		o.cause = fmt.Errorf("malformed record in %q: %w", s.keys[2], withoutData(err))
	}
	if err != nil {
		o.rejected++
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
			if level < 2 || s.usable(fmt.Appendf(nil, `{%q:[{%q:[{%q:[%s]}]}]}`, s.keys[0], s.keys[1], s.keys[2], item.Raw), true, o) {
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
		} else if level < 2 || s.usable(wrap(0, wrap(1, f.whole)), false, o) {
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
	return regexp.MustCompile(`(?s), error found in .*| ?"(?:[^"\\]|\\.)*"|(unknown \w+:?|number) .*`)
})

func withoutData(err error) error {
	return errors.New(quotedData().ReplaceAllString(err.Error(), "$1"))
}

// syntaxError says what is wrong with text that is not JSON.
func syntaxError(text []byte) error {
	err := json.Unmarshal(text, new(struct{}))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("malformed JSON at byte %d: %w", syntax.Offset, err)
	}
	return errors.New("malformed JSON: want an object")
}
