package provider

import (
	"cmp"
	"strings"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/tape"
)

// anthropicAPI is Anthropic's Messages, also on Bedrock and Vertex.
var anthropicAPI = api{name: "anthropic.messages", provider: "anthropic", request: anthropicRequest, event: anthropicEvent}

func anthropicRequest(p *prompt, body tape.Value) {
	p.expect(body.Get("messages"))
	p.say(mcpd.RoleSystem, body.Get("system"), typedPart)
	for m := range body.Get("messages").Items() {
		for block := range m.Get("content").Items() {
			if block.Str("type") == "tool_result" {
				p.toolResult(block.Str("tool_use_id"), "", block.Get("content"), typedPart)
			} else {
				p.add(typedPart(block))
			}
		}
		p.message(m.Str("role"), "")
	}
	for tool := range body.Get("tools").Items() {
		if schema := tool.Get("input_schema"); schema.Exists() {
			p.function(tool, schema)
		} else {
			p.builtin(tool.Str("type"), tool.Str("name"))
		}
	}
	p.settings(body, body.Get("output_config"))
}

func anthropicEvent(r *reply, _ string, v tape.Value) bool {
	switch v.Str("type") {
	case "content_block_delta":
		switch delta := v.Get("delta"); delta.Str("type") {
		case "text_delta":
			r.text(0, mcpd.PartText, delta.Str("text"))
		case "thinking_delta":
			r.text(0, mcpd.PartReasoning, delta.Str("thinking"))
		case "input_json_delta":
			r.arguments(v.Get("index").Count(), delta.Str("partial_json"))
		}
	case "content_block_start":
		anthropicBlock(r, v.Get("index").Count(), v.Get("content_block"))
	case "message_start":
		anthropicMessage(r, v.Get("message"))
	case "message_delta":
		r.finish(v.Get("delta").Get("stop_reason"))
		anthropicUsage(r, v.Get("usage"))
	case "message_stop":
		r.final = true
	case "content_block_stop", "ping":
	default:
		if !v.Get("content").IsArray() {
			return false
		}
		anthropicMessage(r, v)
	}
	return true
}

func anthropicMessage(r *reply, v tape.Value) {
	set(&r.id, v.Get("id"))
	set(&r.model, v.Get("model"))
	r.finish(v.Get("stop_reason"))
	for block := range v.Get("content").Items() {
		anthropicBlock(r, noIndex, block)
	}
	anthropicUsage(r, v.Get("usage"))
}

func anthropicBlock(r *reply, index int64, block tape.Value) {
	part := typedPart(block)
	if index != noIndex && !strings.Contains(string(part.Arguments), ":") {
		part.Arguments = "" // an empty object stands in until the fragments come
	}
	switch {
	case part.Type == mcpd.PartToolCall:
		r.toolCall(0, index, part.ID, part.Name, string(part.Arguments))
	case part.Type == partServerToolCall:
		r.startTool(index, part.ID, part.Name, string(part.Arguments))
	case strings.HasSuffix(string(part.Type), "_tool_result"):
		content := block.Get("content")
		failure := content.Str("error_code")
		if block.Get("is_error").Bool() {
			failure = cmp.Or(failure, "failed")
		}
		r.endTool(part.ID, content.Raw(), failure)
	case block.Str("type") != "compaction": // a summary for the next prompt, not an answer
		r.add(0, part)
	}
}

// anthropicUsage reads running totals: each count replaces the last one given.
func anthropicUsage(r *reply, v tape.Value) {
	if !v.Get("input_tokens").Exists() && !v.Get("output_tokens").Exists() {
		return
	}
	u := anthropicCounts(v, r.usage)
	for step := range v.Get("iterations").Items() {
		switch step.Str("type") {
		case "message", "fallback_message": // in the totals
		case "compaction": // the same model, billed on top
			if r.complete {
				u.Add(anthropicCounts(step, mcpd.Usage{}))
			}
		default: // another model, at another price
			r.approximate, r.uncounted = true, v.Get("iterations").Raw()
		}
	}
	r.setUsage(u)

	set(&r.tier, v.Get("service_tier"))
	if v.Str("speed") == "fast" {
		r.tier = "fast"
	}
	r.approximate = r.approximate || v.Str("inference_geo") == "us" // costs more than the list price
}

func anthropicCounts(v tape.Value, last mcpd.Usage) mcpd.Usage {
	u := mcpd.Usage{
		OutputTokens:       cmp.Or(v.Get("output_tokens").Count(), last.OutputTokens),
		CacheReadTokens:    cmp.Or(v.Get("cache_read_input_tokens").Count(), last.CacheReadTokens),
		CacheWriteTokens:   cmp.Or(v.Get("cache_creation_input_tokens").Count(), last.CacheWriteTokens),
		CacheWrite1hTokens: cmp.Or(v.Get("cache_creation").Get("ephemeral_1h_input_tokens").Count(), last.CacheWrite1hTokens),
		ReasoningTokens:    cmp.Or(v.Get("output_tokens_details").Get("thinking_tokens").Count(), last.ReasoningTokens),
		WebSearches:        cmp.Or(v.Get("server_tool_use").Get("web_search_requests").Count(), last.WebSearches),
	}
	// Anthropic's input leaves out the cache, and ours does not.
	fresh := cmp.Or(v.Get("input_tokens").Count(), last.InputTokens-last.CacheReadTokens-last.CacheWriteTokens)
	u.InputTokens = fresh + u.CacheReadTokens + u.CacheWriteTokens
	return u
}
