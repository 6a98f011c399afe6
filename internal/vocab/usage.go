package vocab

import (
	"github.com/tidwall/gjson"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/tape"
)

// counts gathers token counts as a producer states them. The first to state a
// count settles it.
type counts struct {
	n     [factUsage - factInputTokens]int64
	known [factUsage - factInputTokens]bool
	// cacheApart says that the input count leaves out cache reads and writes.
	cacheApart bool
	// reasoningApart says the like of the output count, unless a total says otherwise.
	reasoningApart bool
}

func (c *counts) set(f fact, value any) bool {
	n, ok := count(value)
	if i := f - factInputTokens; ok && !c.known[i] {
		c.n[i], c.known[i] = n, true
	}
	return ok
}

func (c *counts) get(f fact) int64 { return c.n[f-factInputTokens] }
func (c *counts) has(f fact) bool  { return c.known[f-factInputTokens] }

// usageFact names the members of the usage objects of OpenAI, Anthropic, Gemini,
// Bedrock, LangChain, Vercel and Genkit, and of the details within them.
func usageFact(key string, output bool) fact {
	switch key {
	case "input_tokens", "prompt_tokens", "inputTokens", "promptTokens", "promptTokenCount", "prompt_token_count":
		return factInputTokens
	case "output_tokens", "completion_tokens", "outputTokens", "completionTokens", "candidatesTokenCount", "candidates_token_count":
		return factOutputTokens
	case "total_tokens", "totalTokens", "totalTokenCount", "total_token_count":
		return factTotalTokens
	case "cache_read", "cached_tokens", "cache_read_input_tokens", "cacheReadInputTokens", "cachedInputTokens",
		"cachedContentTokens", "cachedContentTokenCount", "cached_content_token_count":
		return factCacheRead
	case "cache_creation", "cache_write", "cache_write_tokens", "cache_creation_input_tokens", "cacheWriteInputTokens":
		return factCacheWrite
	case "ephemeral_1h_input_tokens":
		return factCacheWrite1h
	case "reasoning", "reasoning_tokens", "reasoningTokens", "thoughtsTokens", "thoughtsTokenCount", "thoughts_token_count":
		return factReasoning
	case "audio", "audio_tokens":
		if output {
			return factOutputAudio
		}
		return factInputAudio
	}
	return factNone
}

// readObject takes the counts that are still unknown from a usage object.
func (c *counts) readObject(usage tape.Value) {
	if !usage.IsObject() {
		return
	}
	// These two APIs count the cache apart from the input.
	if first(usage, "cache_read_input_tokens", "cache_creation_input_tokens", "cacheReadInputTokens", "cacheWriteInputTokens").Exists() {
		input := first(usage, "input_tokens", "inputTokens")
		c.cacheApart = c.cacheApart || input.Exists() && (!c.has(factInputTokens) || c.get(factInputTokens) == scalar(input).Int())
	}
	c.readMembers(usage, false)
	for key, details := range usage.Fields() {
		if details.IsObject() {
			c.readMembers(details, key == "completion_tokens_details" || key == "output_token_details" || key == "output_tokens_details")
		}
	}
}

func (c *counts) readMembers(object tape.Value, output bool) {
	for key, v := range object.Fields() {
		if f := usageFact(key, output); f != factNone {
			c.set(f, attrValue(v))
		}
	}
	if short := object.Get("ephemeral_5m_input_tokens"); present(short) {
		c.set(factCacheWrite, scalar(short).Int()+scalar(object.Get("ephemeral_1h_input_tokens")).Int())
	}
}

// readCounts takes the counts that attributes state one by one.
func (r *reading) readCounts() {
	for f := factInputTokens; f < factUsage; f++ {
		if r.best[f] > 0 && r.counts.set(f, r.peek(f)) {
			r.takeAll(f)
		}
	}
}

func (r *reading) usage() {
	c := &r.counts
	r.readCounts()
	if r.best[factUsage] > 0 {
		if usage := r.value(text(r.peek(factUsage))); usage.IsObject() {
			c.readObject(usage)
			r.takeAll(factUsage)
			if cost := scalar(usage.Get("total_cost")); cost.Type == gjson.Number {
				r.out.CostUSD = new(cost.Num)
			}
		}
	}
	r.out.Usage = c.usage(r.out.Kind)
	r.cost()
}

// usage returns the counts with their parts included, or nil if there are none.
func (c *counts) usage(kind mcpd.Kind) *mcpd.Usage {
	total := c.get(factTotalTokens)
	if !c.has(factInputTokens) && c.has(factTotalTokens) && (c.has(factOutputTokens) || kind == mcpd.KindRAGEmbedding) {
		c.set(factInputTokens, total-c.get(factOutputTokens))
	}
	if !c.has(factInputTokens) && !c.has(factOutputTokens) {
		return nil
	}
	u := &mcpd.Usage{
		InputTokens: c.get(factInputTokens), OutputTokens: c.get(factOutputTokens),
		CacheReadTokens: c.get(factCacheRead), CacheWriteTokens: max(c.get(factCacheWrite), c.get(factCacheWrite1h)),
		CacheWrite1hTokens: c.get(factCacheWrite1h), ReasoningTokens: c.get(factReasoning),
		InputAudioTokens: c.get(factInputAudio), OutputAudioTokens: c.get(factOutputAudio),
	}
	// A part is left out if it is larger than its whole, or if the total says so.
	cache, gap := u.CacheReadTokens+u.CacheWriteTokens, total-u.Total()
	if c.cacheApart || cache > u.InputTokens || gap == cache || gap == cache+u.ReasoningTokens {
		u.InputTokens += cache
	}
	if u.ReasoningTokens > u.OutputTokens || total-u.Total() == u.ReasoningTokens || c.reasoningApart && total == 0 {
		u.OutputTokens += u.ReasoningTokens
	}
	return u
}

// cost takes a producer's own figure. A zero is what producers write when they
// have no price, so it is left to ours.
func (r *reading) cost() {
	total, ok := r.takeNumber(factCost)
	if !ok {
		input, _ := r.takeNumber(factInputCost)
		output, _ := r.takeNumber(factOutputCost)
		total = input + output
	}
	if total > 0 {
		r.out.CostUSD = new(total)
	} else if cost := r.out.CostUSD; cost != nil && *cost <= 0 {
		r.out.CostUSD = nil
	}
}
