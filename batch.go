package mcpd

import (
	"iter"
	"maps"
	"slices"
)

// A Batch is a set of records of the six signals, in no particular order.
type Batch struct {
	Spans    []SpanRecord `json:"spans,omitempty"`
	Logs     []Log        `json:"logs,omitempty"`
	Metrics  []Metric     `json:"metrics,omitempty"`
	Scores   []Score      `json:"scores,omitempty"`
	Feedback []Feedback   `json:"feedback,omitempty"`
	Notes    []Note       `json:"notes,omitempty"`
}

// A Signal is one of the six types of record.
type Signal string

// The signals.
const (
	SignalSpan     Signal = "span"
	SignalLog      Signal = "log"
	SignalMetric   Signal = "metric"
	SignalScore    Signal = "score"
	SignalFeedback Signal = "feedback"
	SignalNote     Signal = "note"
)

// Len returns the number of records.
func (b *Batch) Len() int {
	return len(b.Spans) + len(b.Logs) + len(b.Metrics) + len(b.Scores) + len(b.Feedback) + len(b.Notes)
}

// Append adds the records of c to b.
func (b *Batch) Append(c Batch) {
	b.Spans = append(b.Spans, c.Spans...)
	b.Logs = append(b.Logs, c.Logs...)
	b.Metrics = append(b.Metrics, c.Metrics...)
	b.Scores = append(b.Scores, c.Scores...)
	b.Feedback = append(b.Feedback, c.Feedback...)
	b.Notes = append(b.Notes, c.Notes...)
}

// Split returns the first n records and the rest. Both share b's memory.
func (b *Batch) Split(n int) (head, tail Batch) {
	head.Spans, tail.Spans = cut(b.Spans, &n)
	head.Logs, tail.Logs = cut(b.Logs, &n)
	head.Metrics, tail.Metrics = cut(b.Metrics, &n)
	head.Scores, tail.Scores = cut(b.Scores, &n)
	head.Feedback, tail.Feedback = cut(b.Feedback, &n)
	head.Notes, tail.Notes = cut(b.Notes, &n)
	return head, tail
}

// cut splits s after *n items, or at its end, and takes the first part off *n.
func cut[T any](s []T, n *int) (head, tail []T) {
	k := max(0, min(*n, len(s)))
	*n -= k
	return s[:k:k], slices.Clip(s[k:])
}

// Headers yields the header of every record that is not a span.
func (b *Batch) Headers() iter.Seq[*Header] {
	return func(yield func(*Header) bool) {
		_ = yieldHeaders(b.Logs, yield) && yieldHeaders(b.Metrics, yield) && yieldHeaders(b.Scores, yield) &&
			yieldHeaders(b.Feedback, yield) && yieldHeaders(b.Notes, yield)
	}
}

func (h *Header) header() *Header { return h }

func yieldHeaders[T any, P interface {
	*T
	header() *Header
}](records []T, yield func(*Header) bool) bool {
	for i := range records {
		if !yield(P(&records[i]).header()) {
			return false
		}
	}
	return true
}

// finished counts the records that are final: all but the versions of open spans.
func (b *Batch) finished() int {
	n := b.Len()
	for i := range b.Spans {
		if b.Spans[i].Open() {
			n--
		}
	}
	return n
}

// removeSpans takes out the spans that match, and returns them. It leaves b's old
// slice as it is, since others may share it.
func (b *Batch) removeSpans(match func(*SpanRecord) bool) (removed []SpanRecord) {
	var rest []SpanRecord
	for i := range b.Spans {
		s := &b.Spans[i]
		switch {
		case match(s):
			if removed == nil {
				rest = slices.Clone(b.Spans[:i])
			}
			removed = append(removed, *s)
		case removed != nil:
			rest = append(rest, *s)
		}
	}
	if removed != nil {
		b.Spans = rest
	}
	return removed
}

// capture returns a copy of b that shares nothing mutable with it.
func (b *Batch) capture() (c Batch) {
	c.Append(*b)
	for i := range c.Spans {
		c.Spans[i].captureMessages()
	}
	c.captureFields()
	return c
}

// captureFields is capture in place, for a batch that owns its lists of records and
// of messages.
func (b *Batch) captureFields() {
	for i := range b.Spans {
		b.Spans[i].captureFields()
	}
	for i := range b.Logs {
		b.Logs[i].Attributes = b.Logs[i].Attributes.capture()
	}
	for i := range b.Metrics {
		m := &b.Metrics[i]
		m.Attributes = m.Attributes.capture()
		m.Distribution = clonePointer(m.Distribution)
		if d := m.Distribution; d != nil {
			d.Min = clonePointer(d.Min)
			d.Max = clonePointer(d.Max)
			d.Bounds = slices.Clone(d.Bounds)
			d.Counts = slices.Clone(d.Counts)
		}
	}
}

// capture replaces what s shares with its maker by copies.
func (s *SpanRecord) capture() {
	s.captureMessages()
	s.captureFields()
}

func (s *SpanRecord) captureMessages() {
	s.Input.Messages = cloneMessages(s.Input.Messages)
	s.Output.Messages = cloneMessages(s.Output.Messages)
}

// captureFields captures all but the messages.
func (s *SpanRecord) captureFields() {
	s.Tags = slices.Clone(s.Tags)
	s.Tools = slices.Clone(s.Tools)
	s.Links = slices.Clone(s.Links)
	s.Labels = maps.Clone(s.Labels)
	s.Attributes = s.Attributes.capture()
	s.Parameters = s.Parameters.capture()
	s.Error = clonePointer(s.Error)
	s.Usage = clonePointer(s.Usage)
	s.CostUSD = clonePointer(s.CostUSD)
	s.CostCaveats = slices.Clone(s.CostCaveats)
	s.CostBasis = s.CostBasis.clone()
	for i := range s.Links {
		s.Links[i].Attributes = s.Links[i].Attributes.capture()
	}
}

func clonePointer[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}
