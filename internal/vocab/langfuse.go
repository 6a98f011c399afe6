package vocab

import (
	"strings"
	"time"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/lenient"
	"github.com/mcpd-go/mcpd/internal/tape"
)

const (
	langfuseObservation = "langfuse.observation."
	langfuseUsage       = langfuseObservation + "usage_details"
	langfuseCost        = langfuseObservation + "cost_details"
	langfuseLevel       = langfuseObservation + "level"
)

func langfuse() vocabulary {
	const o = langfuseObservation
	return vocabulary{
		preset: "langfuse",
		kinds: []kindTable{{key: o + "type", values: []kindName{
			{"generation", mcpd.KindModelInference}, {"embedding", mcpd.KindRAGEmbedding}, {"agent", mcpd.KindAgentRun},
			{"tool", mcpd.KindToolCall}, {"chain", mcpd.KindWorkflowStep}, {"retriever", mcpd.KindRetrieval},
			{"evaluator", mcpd.KindScorerRun}, {"guardrail", mcpd.KindGuardrail}, {"span", mcpd.KindGeneric}, {"event", mcpd.KindGeneric},
		}}},
		names: map[fact][]string{
			factModel:          {o + "model.name"},
			factRequestModel:   {o + "metadata.ls_model_name"},
			factProvider:       {o + "metadata.ls_provider"},
			factParameters:     {o + "model.parameters"},
			factUsage:          {langfuseUsage},
			factInput:          {o + "input", "langfuse.trace.input"},
			factOutput:         {o + "output", "langfuse.trace.output"},
			factSession:        {"langfuse.session.id"},
			factUser:           {"langfuse.user.id"},
			factEnvironment:    {"langfuse.environment"},
			factServiceVersion: {"langfuse.release"},
			factTags:           {"langfuse.trace.tags", "langfuse.tags"},
			factFirstTokenTime: {o + "completion_start_time"},
			factErrorMessage:   {o + "status_message"},
			factIsRoot:         {"langfuse.internal.is_app_root"},
			factNone:           {langfuseCost, langfuseLevel},
		},
		amend: amendLangfuse,
		write: writeLangfuse,
	}
}

func amendLangfuse(r *reading) {
	if !r.speaks(langfuseObservation) {
		return
	}
	if r.text(langfuseLevel) == "ERROR" {
		r.takeKey(langfuseLevel)
		r.failed = true
	}
	readBuckets(&r.counts, parse(r.text(langfuseUsage)))
	if cost := parse(r.text(langfuseCost)); cost.IsObject() {
		r.takeKey(langfuseCost)
		var sum float64
		for _, part := range cost.Fields() {
			sum += scalar(part).Num
		}
		if total := scalar(cost.Get("total")); total.Exists() {
			sum = total.Num
		}
		r.out.CostUSD = new(sum)
	}
}

// readBuckets reads Langfuse's own form of usage, in which no bucket holds
// another. It also takes the forms of providers, which are read like any other.
func readBuckets(c *counts, usage tape.Value) {
	plainInput, plainOutput := scalar(usage.Get("input")), scalar(usage.Get("output"))
	if !plainInput.Exists() && !plainOutput.Exists() {
		return
	}
	var n [factUsage]int64
	for key, v := range usage.Fields() {
		tokens, _ := count(attrValue(v))
		has := func(word string) bool { return strings.Contains(key, word) }
		whole, part := factInputTokens, factNone
		switch {
		case has("cache") && (has("creation") || has("write")) || has("ephemeral"):
			if part = factCacheWrite; has("1h") {
				n[factCacheWrite1h] += tokens
			}
		case has("cache"):
			part = factCacheRead
		case has("reasoning") || has("thought"):
			whole, part = factOutputTokens, factReasoning
		case has("output"):
			if whole = factOutputTokens; has("audio") {
				part = factOutputAudio
			}
		case !has("input"):
			continue
		case has("audio"):
			part = factInputAudio
		}
		n[whole] += tokens
		n[part] += tokens
	}
	// Older integrations left the parts in, and their total shows it.
	if total := scalar(usage.Get("total")).Int(); total == plainInput.Int()+plainOutput.Int() && n[factCacheRead]+n[factCacheWrite] <= plainInput.Int() &&
		n[factCacheWrite] == 0 && total > 0 {
		n[factInputTokens], n[factOutputTokens] = plainInput.Int(), plainOutput.Int()
	}
	for f := factInputTokens; f < factUsage; f++ {
		c.set(f, n[f])
	}
}

func writeLangfuse(w *writing) {
	s := w.record
	switch {
	case s.IsEvent:
		w.kindAs("event")
	case w.usage != nil && !isCall(s.Kind):
		w.kindAs("generation") // no other type shows usage
	default:
		w.kind("span")
	}
	w.fact(factSession, s.Correlation.Session())
	w.fact(factEnvironment, s.Correlation.Environment)
	w.fact(factTags, array(s.Tags...))
	w.fact(factModel, s.Model)
	w.payloads()
	if s.TimeToFirstToken > 0 {
		w.fact(factFirstTokenTime, string(quote(s.Start.Add(s.TimeToFirstToken).UTC().Format(time.RFC3339Nano))))
	}
	if s.Status == mcpd.StatusCancelled {
		w.set(langfuseLevel, "WARNING")
		w.fact(factErrorMessage, "cancelled")
	}
	if u := w.usage; u != nil {
		buckets := mcpd.Attrs{
			{Key: "input", Value: max(0, u.InputTokens-u.CacheReadTokens-u.CacheWriteTokens)},
			{Key: "output", Value: max(0, u.OutputTokens-u.ReasoningTokens)},
		}
		put(&buckets, "input_cache_read", u.CacheReadTokens)
		put(&buckets, "input_cache_creation", u.CacheWriteTokens)
		put(&buckets, "output_reasoning_tokens", u.ReasoningTokens)
		put(&buckets, "total", u.Total())
		w.fact(factUsage, string(lenient.Marshal(buckets)))
	}
	if w.costUSD != nil {
		w.set(langfuseCost, `{"total":`+text(*w.costUSD)+`}`)
	}
}
