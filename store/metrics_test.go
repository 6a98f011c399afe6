package store_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store"
)

// aggregated gives the points ids, a kind and times a minute apart.
func aggregated(t *testing.T, kind mcpd.MetricKind, o *store.MetricOptions, points ...mcpd.Metric) []store.MetricStats {
	for i := range points {
		m := &points[i]
		m.ID[0], m.Time, m.Name, m.Kind = byte(i+1), epoch.Add(time.Duration(i)*time.Minute), "m", kind
	}
	rows, err := store.MetricStatistics(t.Context(), holding(t, mcpd.Batch{Metrics: points}), store.Query{Spanless: true}, o)
	require.NoError(t, err)
	return rows
}

func TestRunningTotalsCountOnce(t *testing.T) {
	a, b, zone := mcpd.Attr{Key: "host", Value: "a"}, mcpd.Attr{Key: "host", Value: "b"}, mcpd.Attr{Key: "zone", Value: int64(1)}
	restart := epoch.Add(time.Second)
	points := []mcpd.Metric{
		{Value: 10, CumulativeSince: epoch, Attributes: mcpd.Attrs{a, zone}},
		{Value: 15, CumulativeSince: epoch, Attributes: mcpd.Attrs{zone, a}},
		{Value: 2, CumulativeSince: restart, Attributes: mcpd.Attrs{a, zone}},
		{Value: 100, CumulativeSince: epoch, Attributes: mcpd.Attrs{b, zone}},
		{Value: 1000, CumulativeSince: epoch, Attributes: mcpd.Attrs{b, zone}, Header: mcpd.Header{Correlation: mcpd.Correlation{ServiceName: "other"}}},
	}
	assert.Equal(t, 1117.0, aggregated(t, mcpd.MetricCounter, nil, points...)[0].Value)

	rows := aggregated(t, mcpd.MetricCounter, &store.MetricOptions{By: []string{"host"}}, points...)
	require.Len(t, rows, 2)
	assert.Equal(t, []any{mcpd.Attrs{a}, 17.0, mcpd.Attrs{b}, 1100.0}, []any{rows[0].Attributes, rows[0].Value, rows[1].Attributes, rows[1].Value})
}

func TestAWindowHoldsOnlyWhatWasAddedInIt(t *testing.T) {
	from := func(minutes int) *store.MetricOptions {
		return &store.MetricOptions{RecordFilter: store.RecordFilter{Since: epoch.Add(time.Duration(minutes) * time.Minute)}}
	}
	total := func(value float64, counts ...uint64) mcpd.Metric {
		d := &mcpd.Distribution{Count: counts[0] + counts[1], Bounds: []float64{10, 100}, Counts: append(counts, 0), Min: new(1.0)}
		return mcpd.Metric{Value: value, CumulativeSince: epoch, Distribution: d}
	}
	points := []mcpd.Metric{{Value: 5000}, total(10, 5, 0), total(30, 9, 0), total(90, 9, 1), total(130, 9, 2)}
	assert.Equal(t, 100.0, aggregated(t, mcpd.MetricCounter, from(3), points...)[0].Value)
	assert.Equal(t, &store.Spread{Min: 50, Mean: 50, P50: 100, P90: 100, P95: 100, P99: 100, Max: 100, Approximate: true},
		aggregated(t, mcpd.MetricHistogram, from(3), points...)[0].Spread)
	assert.Empty(t, aggregated(t, mcpd.MetricCounter, from(5), points...))
}

func TestUnitsAreNotMixed(t *testing.T) {
	assert.Len(t, aggregated(t, mcpd.MetricHistogram, nil, mcpd.Metric{Value: 1, Unit: "s"}, mcpd.Metric{Value: 900, Unit: "ms"}), 2)
}

func TestSumsStayFinite(t *testing.T) {
	huge := mcpd.Metric{Value: math.MaxFloat64}
	assert.Equal(t, math.MaxFloat64, aggregated(t, mcpd.MetricCounter, nil, huge, huge)[0].Value)
}

func TestHistograms(t *testing.T) {
	bucketed := func(sum float64, counts ...uint64) mcpd.Metric {
		d := &mcpd.Distribution{Count: counts[0] + counts[1] + counts[2], Min: new(2.0), Max: new(700.0), Bounds: []float64{10, 100}, Counts: counts}
		return mcpd.Metric{Value: sum, CumulativeSince: epoch, Distribution: d}
	}
	for name, c := range map[string]struct {
		points []mcpd.Metric
		count  uint64
		want   *store.Spread
	}{
		"single observations": {[]mcpd.Metric{{Value: 4}, {Value: -1}, {Value: 9}, {Value: 8}}, 4, &store.Spread{Min: -1, Mean: 5, P50: 4, P90: 9, P95: 9, P99: 9, Max: 9}},
		"running buckets": {[]mcpd.Metric{bucketed(900, 5, 3, 1), bucketed(4000, 60, 36, 4)}, 100,
			&store.Spread{Min: 2, Mean: 40, P50: 10, P90: 100, P95: 100, P99: 700, Max: 700, Approximate: true}},
		"no buckets": {[]mcpd.Metric{{Value: 30, Distribution: &mcpd.Distribution{Count: 3}}, {Value: 50}}, 4,
			&store.Spread{Min: 10, Mean: 20, P50: 10, P90: 50, P95: 50, P99: 50, Max: 50, Approximate: true}},
		"no observations": {[]mcpd.Metric{{Distribution: &mcpd.Distribution{}}}, 0, nil},
	} {
		row := aggregated(t, mcpd.MetricHistogram, nil, c.points...)[0]
		assert.Equal(t, c.count, row.Count, name)
		assert.Equal(t, c.want, row.Spread, name)
		roundTrip(t, row, "name", "value")
	}
}
