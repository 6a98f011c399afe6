package mcpd_test

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/price"
)

func recorderWith(t *testing.T, models ...price.Model) *mcpd.Recorder {
	prices, err := price.New(models...)
	require.NoError(t, err)
	rec, err := mcpd.New(mcpd.Options{Prices: prices})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, rec.Close()) })
	return rec
}

func endedCall(model string) mcpd.SpanRecord {
	return mcpd.SpanRecord{Start: time.Now(), End: time.Now(), Model: model, Usage: &mcpd.Usage{InputTokens: 1e6}}
}

func TestRepriceKeepsCustomPrices(t *testing.T) {
	s := endedCall("gpt-4o")
	require.True(t, reprice(t, recorderWith(t, price.Model{Name: "gpt-4o", Rates: price.Rates{Input: 1}}), &s))
	assert.False(t, reprice(t, recorderWith(t), &s))
	assert.InDelta(t, 1, *s.CostUSD, 1e-9)
	assert.True(t, reprice(t, recorderWith(t, price.Model{Name: "gpt-4o", Rates: price.Rates{Input: 2}}), &s))
}

func TestRepriceRanksALoadedListBetweenTheOthers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "data.json")
	require.NoError(t, os.WriteFile(path, []byte(`[{"id":"openai","models":[{"id":"gpt-4o","prices":{"input_mtok":2}}]}]`), 0o600))
	prices, err := price.Load(path)
	require.NoError(t, err)
	loaded, err := mcpd.New(mcpd.Options{Prices: prices})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, loaded.Close()) })

	s := endedCall("gpt-4o")
	require.True(t, reprice(t, recorderWith(t), &s))
	require.True(t, reprice(t, loaded, &s))
	assert.Equal(t, mcpd.CostLoaded, s.CostSource)
	assert.False(t, reprice(t, recorderWith(t), &s))
	require.True(t, reprice(t, recorderWith(t, price.Model{Name: "gpt-4o", Rates: price.Rates{Input: 1}}), &s))
	assert.False(t, reprice(t, loaded, &s))
}

func TestRepriceLiftsOnlyTheCaveatsOfPricing(t *testing.T) {
	other := recorderWith(t, price.Model{Name: "helper", Rates: price.Rates{Input: 1}})
	for name, tc := range map[string]struct {
		approximate bool
		caveats     []string
		want        []string
	}{
		"none":          {},
		"of the answer": {true, []string{"a fee"}, []string{"a fee"}},
		"with no cause": {true, nil, []string{"recorded as approximate, with no cause given"}},
	} {
		s := endedCall("gpt-4o")
		s.CostApproximate = tc.approximate
		s.CostCaveats = tc.caveats
		s.CostBasis = &mcpd.CostBasis{OtherModels: []mcpd.ModelUsage{{Model: "helper", Usage: *s.Usage}}}
		require.True(t, reprice(t, recorderWith(t), &s), name)
		assert.Contains(t, s.CostCaveats, "pricing: no rates for the model helper", name)
		assert.InDelta(t, 2.5, *s.CostUSD, 1e-9, name)

		require.True(t, reprice(t, other, &s), name)
		assert.Equal(t, tc.want, s.CostCaveats, name)
		assert.Equal(t, tc.approximate, s.CostApproximate, name)
		assert.InDelta(t, 3.5, *s.CostUSD, 1e-9, name)
	}
}

func TestAModelWhoseNameIsMaskedKeepsItsPrice(t *testing.T) {
	for model, secret := range map[string]string{
		"jane@example.com/llama-3-8b":                   "jane",
		"ft:gpt-4o-mini-2024-07-18:acme:token:9AbCdEf1": "9AbCdEf1",
	} {
		prices, err := price.New(price.Model{Name: model, Rates: price.Rates{Input: 3}})
		require.NoError(t, err)
		for _, ctx := range []context.Context{t.Context(), mcpd.WithBudget(t.Context(), mcpd.Budget{USD: 100})} {
			r := newRig(t, mcpd.Options{Prices: prices})
			ctx, run := r.StartAgent(ctx, "agent", mcpd.Correlation{})
			_, call := mcpd.StartInference(ctx, mcpd.ModelRequest{Model: model})
			call.SetUsage(mcpd.Usage{InputTokens: 1e6})
			call.End(nil)

			ingested := mcpd.SpanRecord{
				TraceID: run.TraceID(), SpanID: mcpd.SpanID{1}, Kind: mcpd.KindModelInference, Start: time.Now(), End: time.Now(),
				RequestModel: model, Usage: &mcpd.Usage{InputTokens: 2e6},
				CostBasis: &mcpd.CostBasis{OtherModels: []mcpd.ModelUsage{{Model: "other-" + model}}},
			}
			require.NoError(t, r.Ingest(ctx, mcpd.Batch{Spans: []mcpd.SpanRecord{ingested}}))
			require.NoError(t, r.Flush(ctx))

			assert.InDelta(t, 3, run.Spent().USD, 1e-9, model)
			trace, err := r.store.Trace(ctx, run.TraceID())
			require.NoError(t, err)
			assert.InDelta(t, 9, trace.Summary.CostUSD, 1e-9, model)
			stored, err := json.Marshal(trace)
			require.NoError(t, err)
			assert.Contains(t, string(stored), "no rates for the model")
			assert.NotContains(t, string(stored), secret)
		}
	}
}
