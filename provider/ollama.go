package provider

import (
	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/tape"
)

// ollamaAPI is Ollama's /api/chat and /api/generate. Its messages are close
// enough to those of Chat Completions to be read as such.
var ollamaAPI = api{name: "ollama", provider: "ollama", lines: true, request: chatRequest, event: ollamaEvent}

func ollamaEvent(r *reply, _ string, v tape.Value) bool {
	set(&r.model, v.Get("model"))
	m := v.Get("message").Or(v)
	chatParts(m, func(part mcpd.Part) { r.add(0, part) })
	r.text(0, mcpd.PartText, v.Str("response"))
	for call := range m.Get("tool_calls").Items() {
		r.add(0, chatToolCall(call))
	}
	done := v.Get("done")
	if done.Bool() {
		r.finish(v.Get("done_reason"))
		r.final = true
		if input, output := v.Get("prompt_eval_count"), v.Get("eval_count"); input.Or(output).Exists() {
			r.setUsage(mcpd.Usage{InputTokens: input.Count(), OutputTokens: output.Count()})
		}
	}
	return done.Exists()
}
