// Package exporter has the sinks that send records elsewhere: [OTLP] over HTTP,
// [Spans] through any OpenTelemetry span exporter, [JSONLines] and [OTLPLines] to
// a file, and [Console] to a terminal. [Sample] puts a share of the traces, and
// all the remarkable ones, through any sink.
//
// The OpenTelemetry sinks send ended spans only, in the names of the GenAI
// conventions, with each token on exactly one span. Attributes under "mcpd." let
// package receiver restore every record exactly.
package exporter

import (
	"cmp"
	"fmt"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/vocab"
)

// A Preset adds the attributes that one backend needs to draw a run and its session.
type Preset string

// The presets. The zero Preset adds nothing.
const (
	PresetDatadog   Preset = "datadog"
	PresetLangfuse  Preset = "langfuse"
	PresetLangSmith Preset = "langsmith"
	PresetPhoenix   Preset = "phoenix"
)

// Presets returns every preset.
func Presets() (all []Preset) {
	for _, name := range vocab.Presets() {
		all = append(all, Preset(name))
	}
	return all
}

// Options says how records become OpenTelemetry data.
type Options struct {
	Preset Preset
	// TracesOnly is for a backend that takes no OTLP logs or metrics. Each record
	// that is not a span then travels as a span of no length. [Spans] and every
	// preset imply it.
	TracesOnly bool
	// SpansOnly sends no logs, metrics, scores, feedback or notes at all.
	SpansOnly bool
}

// A translator turns records into spans.
type translator struct {
	spansOnly bool
	// carried marks the routes whose records travel as spans instead.
	carried [routeCount]bool
	writer  vocab.Writer
	ledger  ledger
}

func newTranslator(o *Options) (*translator, error) {
	o = cmp.Or(o, new(Options))
	t := &translator{spansOnly: o.SpansOnly}
	if o.TracesOnly || o.Preset != "" {
		t.carryAll()
	}
	var err error
	if t.writer, err = vocab.NewWriter(string(o.Preset)); err != nil {
		return nil, fmt.Errorf("exporter: %w", err)
	}
	return t, nil
}

func (t *translator) carryAll() { t.carried[routeLogs], t.carried[routeMetrics] = true, true }

// A route is one of OTLP's three signals.
type route int

const (
	routeTraces route = iota
	routeLogs
	routeMetrics
	routeCount
)

// sort notes b's spans in the ledger, and returns what goes by each route.
func (t *translator) sort(b mcpd.Batch) (by [routeCount]mcpd.Batch) {
	t.ledger.enter(b.Spans)
	if by[routeTraces].Spans = ended(b.Spans); t.spansOnly {
		return by
	}
	by[routeMetrics].Metrics = b.Metrics
	b.Spans, b.Metrics = nil, nil
	by[routeLogs] = b
	for r, carried := range t.carried {
		if carried {
			by[routeTraces].Append(by[r])
			by[r] = mcpd.Batch{}
		}
	}
	return by
}

func ended(spans []mcpd.SpanRecord) []mcpd.SpanRecord {
	return filter(spans, func(s *mcpd.SpanRecord) bool { return !s.Open() })
}

// filter returns the records to keep. It copies them only if some are left out.
func filter[T any](records []T, keep func(*T) bool) []T {
	for i := range records {
		if keep(&records[i]) {
			continue
		}
		kept := records[:i:i]
		for i++; i < len(records); i++ {
			if keep(&records[i]) {
				kept = append(kept, records[i])
			}
		}
		return kept
	}
	return records
}

func (t *translator) spans(b *mcpd.Batch) []vocab.Span {
	spans := make([]vocab.Span, 0, b.Len())
	for i := range b.Spans {
		spans = t.writer.Span(spans, &b.Spans[i], t.ledger.counts(&b.Spans[i]))
	}
	return vocab.Carriers(spans, b, t.ledger.root)
}
