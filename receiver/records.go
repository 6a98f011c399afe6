package receiver

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	fastjson "github.com/segmentio/encoding/json"
	"github.com/tidwall/gjson"

	"github.com/mcpd-go/mcpd"
)

// decodeRecords reads a batch or a trace in mcpd's own JSON, of at most so many
// records. A malformed record is rejected alone.
func decodeRecords(text []byte, most int) (o outcome, err error) {
	if !fastjson.Valid(text) {
		return o, syntaxError(text)
	}
	b := &o.batch
	known, other := false, false
	for key, list := range gjson.ParseBytes(text).ForEach {
		switch key.Str {
		case "spans":
			err = decodeEach(&b.Spans, mcpd.SignalSpan, list, &o, most)
		case "logs":
			err = decodeEach(&b.Logs, mcpd.SignalLog, list, &o, most)
		case "metrics":
			err = decodeEach(&b.Metrics, mcpd.SignalMetric, list, &o, most)
		case "scores":
			err = decodeEach(&b.Scores, mcpd.SignalScore, list, &o, most)
		case "feedback":
			err = decodeEach(&b.Feedback, mcpd.SignalFeedback, list, &o, most)
		case "notes":
			err = decodeEach(&b.Notes, mcpd.SignalNote, list, &o, most)
		default:
			other = true
			continue
		}
		if known = true; err != nil {
			return o, err
		}
	}
	if other && !known {
		return o, errors.New(`neither an OTLP request nor mcpd's records: want a key such as "resourceSpans" or "spans"`)
	}
	// A store derives a trace's outcome, and gives that note the trace's id.
	b.Notes = slices.DeleteFunc(b.Notes, func(n mcpd.Note) bool { return !n.TraceID.IsZero() && n.ID == [16]byte(n.TraceID) })
	return o, nil
}

func decodeEach[T any](dst *[]T, signal mcpd.Signal, list gjson.Result, o *outcome, most int) error {
	switch room := most - o.batch.Len() - o.rejected; {
	case list.Type == gjson.Null:
		return nil
	case !list.IsArray():
		o.reject(1, fmt.Errorf("the list of each %s is not an array", signal))
		return nil
	case len(list.Raw)/len("0,") > room && list.Get("#").Int() > int64(room):
		return errors.New("too many records in one object")
	}
	for _, item := range list.ForEach {
		var record T
		// The fast decoder's errors quote the input, so the standard one says what is wrong.
		if decodeFast([]byte(item.Raw), &record) == nil ||
			o.accept(item, string(signal), func(text string) error { return json.Unmarshal([]byte(text), &record) }) {
			*dst = append(*dst, record)
		}
	}
	return nil
}

func decodeFast(data []byte, record any) error {
	s, isSpan := record.(*mcpd.SpanRecord)
	if !isSpan {
		return fastjson.Unmarshal(data, record)
	}
	var span struct {
		mcpd.SpanRecord
		Input  fastPayload `json:"input"`
		Output fastPayload `json:"output"`
	}
	err := fastjson.Unmarshal(data, &span)
	*s = span.SpanRecord
	s.Input, s.Output = mcpd.Payload(span.Input), mcpd.Payload(span.Output)
	return err
}

// A fastPayload decodes plain conversations, which are most of the bytes, by itself.
type fastPayload mcpd.Payload

func (p *fastPayload) UnmarshalJSON(data []byte) error {
	*p = fastPayload{}
	if data[0] == '[' {
		_, err := fastjson.Parse(data, &p.Messages, fastjson.DisallowUnknownFields)
		if err == nil && len(p.Messages) > 0 && !slices.ContainsFunc(p.Messages, func(m mcpd.Message) bool { return len(m.Parts) == 0 }) {
			return nil
		}
	}
	return (*mcpd.Payload)(p).UnmarshalJSON(data)
}
