package metrics

import (
	"cmp"
	"context"
	"errors"

	"go.opentelemetry.io/otel/metric"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/vocab"
	"github.com/mcpd-go/mcpd/store"
)

// The names under gen_ai, and their buckets, are those of OpenTelemetry's semantic
// conventions 1.41.
var (
	tokenBuckets   = []float64{1, 4, 16, 64, 256, 1024, 4096, 16384, 65536, 262144, 1048576, 4194304, 16777216, 67108864}
	secondsBuckets = []float64{0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92}
	scoreBuckets   = []float64{0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1}
)

type instruments struct {
	tokens                         metric.Int64Histogram
	duration, firstChunk, score    metric.Float64Histogram
	cost                           metric.Float64Counter
	unknownCost, runs, runFailures metric.Int64Counter

	callSets, runSets, scoreSets attributeSets
	errorTypes                   map[string]bool
}

func newInstruments(meter metric.Meter) (*instruments, error) {
	unit, describe, buckets := metric.WithUnit, metric.WithDescription, metric.WithExplicitBucketBoundaries
	in := &instruments{callSets: attributeSets{}, runSets: attributeSets{}, scoreSets: attributeSets{}, errorTypes: map[string]bool{}}
	var errs [8]error
	in.tokens, errs[0] = meter.Int64Histogram("gen_ai.client.token.usage",
		unit("{token}"), buckets(tokenBuckets...), describe("The tokens of a model call, cached and reasoning ones included."))
	in.duration, errs[1] = meter.Float64Histogram("gen_ai.client.operation.duration",
		unit("s"), buckets(secondsBuckets...), describe("How long a model call took."))
	in.firstChunk, errs[2] = meter.Float64Histogram("gen_ai.client.operation.time_to_first_chunk",
		unit("s"), buckets(secondsBuckets...), describe("How long a streamed call took to its first token."))
	in.cost, errs[3] = meter.Float64Counter("mcpd.cost.usd",
		unit("{USD}"), describe("What model calls cost, in US dollars."))
	in.unknownCost, errs[4] = meter.Int64Counter("mcpd.cost.unknown_calls",
		unit("{call}"), describe("Model calls that the cost leaves out, for want of usage or a price."))
	in.runs, errs[5] = meter.Int64Counter("mcpd.runs",
		unit("{run}"), describe("Runs that have ended."))
	in.runFailures, errs[6] = meter.Int64Counter("mcpd.run.failures",
		unit("{run}"), describe("Runs that have failed."))
	in.score, errs[7] = meter.Float64Histogram("mcpd.score",
		unit("{score}"), buckets(scoreBuckets...), describe("Scores, from 0 for the worst of their scale to 1 for the best."))
	return in, errors.Join(errs[:]...)
}

// recordCall records what a span has gained.
func (in *instruments) recordCall(n *store.Node, gained figures) {
	ctx := context.Background()
	span := n.Span
	operation := "chat"
	if span.Kind == mcpd.KindRAGEmbedding {
		operation = "embeddings"
	}
	call := in.callSets.get(attributes{
		{keyProject, n.Correlation().Project},
		{"gen_ai.operation.name", operation},
		{"gen_ai.provider.name", cmp.Or(vocab.WellKnownProvider(span.Provider), "unknown")},
		{"gen_ai.request.model", cmp.Or(span.RequestModel, n.Model)},
		{"gen_ai.response.model", n.Model},
	})

	if gained[modelCalls] > 0 && span.Status == mcpd.StatusError {
		in.duration.Record(ctx, span.Duration().Seconds(), call.with("error.type", in.errorType(span)))
	} else if gained[modelCalls] > 0 {
		in.duration.Record(ctx, span.Duration().Seconds(), call.plain)
	}
	if gained[modelCalls] > 0 && span.TimeToFirstToken > 0 {
		in.firstChunk.Record(ctx, span.TimeToFirstToken.Seconds(), call.plain)
	}
	if gained[inputTokens] > 0 {
		in.tokens.Record(ctx, int64(gained[inputTokens]), call.with("gen_ai.token.type", "input"))
	}
	if gained[outputTokens] > 0 {
		in.tokens.Record(ctx, int64(gained[outputTokens]), call.with("gen_ai.token.type", "output"))
	}
	if gained[costUSD] > 0 || !call.started {
		in.cost.Add(ctx, gained[costUSD], call.plain)
	}
	if gained[unknownCostCalls] > 0 || !call.started {
		in.unknownCost.Add(ctx, int64(gained[unknownCostCalls]), call.plain)
	}
	call.started = true
}

func (in *instruments) recordRun(s *store.Summary, isNew, hasFailed bool) {
	name := ""
	if s.Kind == mcpd.KindAgentRun || s.Kind == mcpd.KindWorkflowRun {
		name = s.Name // that of any other span may well have an id in it
	}
	run := in.runSets.get(attributes{{keyProject, s.Correlation.Project}, {"mcpd.run.name", name}})
	in.runs.Add(context.Background(), oneIf(isNew), run.plain)
	if hasFailed || !run.started {
		in.runFailures.Add(context.Background(), oneIf(hasFailed), run.plain)
	}
	run.started = true
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

func (in *instruments) recordScore(s *mcpd.Score) {
	scorer := in.scoreSets.get(attributes{{keyProject, s.Correlation.Project}, {"gen_ai.evaluation.name", s.Scorer}})
	in.score.Record(context.Background(), s.Normalize(s.Value), scorer.plain)
}
