package metrics

import (
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/wording"
)

// Names come from outside, so the number of series is bounded here. The SDK's own bound
// would lose the difference between input and output, and between success and failure.
const (
	maxAttributeSets = 200
	maxErrorTypes    = 20
	maxValueLength   = 128

	keyProject  = "mcpd.project"
	keyOverflow = "otel.metric.overflow"
)

func (in *instruments) errorType(s *mcpd.SpanRecord) string {
	const other = "_OTHER" // the conventions' word
	if s.Error == nil || s.Error.Type == "" || len(s.Error.Type) > maxValueLength {
		return other
	}
	if len(in.errorTypes) < maxErrorTypes {
		in.errorTypes[strings.Clone(s.Error.Type)] = true
	}
	if !in.errorTypes[s.Error.Type] {
		return other
	}
	return s.Error.Type
}

// attributes is a list that can be a map's key. An empty value is left out of the series.
type attributes [5]attributePair

type attributePair struct{ key, value string }

// attributeSets keeps the first sets that it is asked for. All later ones share an overflow set.
type attributeSets map[attributes]*attributeSet

// An attributeSet keeps the options for a set, since they are costly to make.
type attributeSet struct {
	list     []attribute.KeyValue
	plain    metric.MeasurementOption
	extended map[attributePair]metric.MeasurementOption
	// started says that its counters exist. They start together, with zero if need be,
	// since Prometheus sees no increase in a series' first value.
	started bool
}

func (sets attributeSets) get(key attributes) *attributeSet {
	if set := sets[key]; set != nil {
		return set
	}
	for i := range key {
		key[i].value = wording.Clip(key[i].value, maxValueLength)
	}
	if sets[key] == nil && len(sets) >= maxAttributeSets {
		key = attributes{{key: keyOverflow}}
	}
	if sets[key] != nil {
		return sets[key]
	}

	set := &attributeSet{extended: map[attributePair]metric.MeasurementOption{}}
	for _, pair := range key {
		if pair.key == keyOverflow {
			set.list = append(set.list, attribute.Bool(keyOverflow, true))
		} else if pair.value != "" {
			set.list = append(set.list, attribute.String(pair.key, pair.value))
		}
	}
	set.plain = metric.WithAttributes(set.list...)
	sets[key] = set
	return set
}

// with returns the option for the set and one more attribute, which must have few values.
func (s *attributeSet) with(key, value string) metric.MeasurementOption {
	pair := attributePair{key, value}
	if s.extended[pair] == nil {
		s.extended[pair] = metric.WithAttributes(append([]attribute.KeyValue{attribute.String(key, value)}, s.list...)...)
	}
	return s.extended[pair]
}
