package provider

import (
	"cmp"
	"strings"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/tape"
)

// chatAPI is OpenAI's Chat Completions, as its many hosts speak it, and the older
// Completions.
var chatAPI = api{name: "openai.chat", provider: "openai", usageOptional: true, request: chatRequest, event: chatEvent}

func chatRequest(p *prompt, body tape.Value) {
	p.expect(body.Get("messages"))
	p.say(mcpd.RoleSystem, body.Get("system"), typedPart)
	for m := range body.Get("messages").Items() {
		role := m.Str("role")
		if role == mcpd.RoleTool || role == "function" {
			p.toolResult(m.Str("tool_call_id"), cmp.Or(m.Str("name"), m.Str("tool_name")), m.Get("content"), typedPart)
			p.message(mcpd.RoleTool, "")
			continue
		}
		chatParts(m, p.add)
		for call := range m.Get("tool_calls").Or(m.Get("function_call")).Items() {
			p.add(chatToolCall(call))
		}
		p.message(role, m.Str("name"))
	}
	p.content(body.Get("prompt"), typedPart)
	p.content(body.Get("images"), chatImage)
	p.message(mcpd.RoleUser, "")

	openAITools(p, body.Get("tools").Or(body.Get("functions")))
	p.settings(body, body.Get("options"))
}

// chatParts reads a message or a delta, all but its tool calls.
func chatParts(m tape.Value, add func(mcpd.Part)) {
	if s := cmp.Or(m.Str("reasoning_content"), m.Str("reasoning"), m.Str("thinking")); s != "" {
		add(reasoningPart(s))
	}
	for block := range m.Get("content").Items() {
		add(typedPart(block))
	}
	if s := m.Str("refusal"); s != "" {
		add(textPart(s))
	}
	for image := range m.Get("images").Items() {
		add(chatImage(image))
	}
}

func chatImage(v tape.Value) mcpd.Part {
	if v.IsString() { // Ollama's
		return inlinePart("image/*", v.Text())
	}
	return typedPart(v)
}

func chatToolCall(v tape.Value) mcpd.Part {
	f := v.Get("function").Or(v.Get("custom")).Or(v)
	return callPart(mcpd.PartToolCall, v.Str("id"), f.Str("name"), f.Get("arguments").Or(f.Get("input")))
}

func openAITools(p *prompt, tools tape.Value) {
	for tool := range tools.Items() {
		switch kind := tool.Str("type"); kind {
		case "function", "custom", "":
			f := tool.Get(cmp.Or(kind, "function")).Or(tool)
			p.function(f, f.Get("parameters"))
		default:
			p.builtin(kind, cmp.Or(tool.Str("name"), tool.Str("server_label")))
		}
	}
}

func chatEvent(r *reply, _ string, v tape.Value) bool {
	set(&r.id, v.Get("id"))
	set(&r.model, v.Get("model"))
	set(&r.tier, v.Get("service_tier"))
	choices := v.Get("choices")
	usage := v.Get("usage").Or(v.Get("x_groq").Get("usage"))
	for choice := range choices.Items() {
		n := choice.Get("index").Count()
		var delta tape.Value
		if r.inPieces || !choice.Get("message").Exists() { // Perplexity puts an empty one beside a whole message
			delta = choice.Get("delta")
		}
		m := delta.Or(choice.Get("message"))
		chatParts(m, func(part mcpd.Part) { r.add(n, part) })
		r.text(n, mcpd.PartText, choice.Str("text"))
		for call := range m.Get("tool_calls").Or(m.Get("function_call")).Items() {
			part, index := chatToolCall(call), int64(noIndex)
			if delta.Exists() {
				index = call.Get("index").Count()
			}
			r.toolCall(n, index, part.ID, part.Name, string(part.Arguments))
		}
		if audio := m.Get("audio").Str("data"); audio != "" && !delta.Exists() {
			r.add(n, inlinePart("audio/*", audio))
		}
		if r.finishChoice(n, choice.Get("finish_reason")); r.complete {
			usage = usage.Or(choice.Get("usage")) // Moonshot's
		}
		if isError(choice.Get("error")) {
			r.fail(choice, "")
		}
	}
	if !choices.Exists() && v.Str("object") == "error" { // vLLM's and Mistral's
		r.fail(v, "")
		return true
	}
	if usage.Exists() {
		openAIUsage(r, usage)
		r.approximate = strings.Contains(r.model, "-search-") // the fee for each search
	}
	return choices.IsArray() || usage.IsObject()
}

// openAIUsage reads the usage of Chat Completions, Responses or Embeddings.
func openAIUsage(r *reply, v tape.Value) {
	input := v.Get("prompt_tokens").Or(v.Get("input_tokens"))
	output := v.Get("completion_tokens").Or(v.Get("output_tokens"))
	if !input.Exists() && !output.Exists() {
		return
	}
	in := v.Get("prompt_tokens_details").Or(v.Get("input_tokens_details"))
	out := v.Get("completion_tokens_details").Or(v.Get("output_tokens_details"))
	u := mcpd.Usage{
		InputTokens:  input.Count(),
		OutputTokens: output.Count(),
		CacheReadTokens: cmp.Or(in.Get("cached_tokens").Count(), v.Get("prompt_cache_hit_tokens").Count(),
			v.Get("cached_tokens").Count(), v.Get("cache_read_input_tokens").Count()),
		CacheWriteTokens:  cmp.Or(in.Get("cache_write_tokens").Count(), v.Get("cache_creation_input_tokens").Count()),
		ReasoningTokens:   out.Get("reasoning_tokens").Or(v.Get("reasoning_tokens")).Count(),
		InputAudioTokens:  in.Get("audio_tokens").Count(),
		OutputAudioTokens: out.Get("audio_tokens").Count(),
	}
	// xAI and Gemini leave reasoning out of the output, as their total shows.
	if extra := v.Get("total_tokens").Count() - u.Total(); extra > 0 && (extra == u.ReasoningTokens || strings.Contains(r.model, "gemini")) {
		u.OutputTokens, u.ReasoningTokens = u.OutputTokens+extra, extra
	}
	r.setUsage(u)
	set(&r.tier, v.Get("service_tier"))

	if ticks, ok := v.Get("cost_in_usd_ticks").Float(); ok {
		r.cost = new(ticks / 1e10)
	} else if usd, ok := v.Get("cost").Get("total_cost").Or(v.Get("cost")).Float(); ok {
		// With the user's own key, OpenRouter's cost is only its fee.
		if upstream, _ := v.Get("cost_details").Get("upstream_inference_cost").Float(); v.Get("is_byok").Bool() {
			usd += upstream
		}
		r.cost = &usd
	}
}
