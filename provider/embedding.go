package provider

import (
	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/tape"
)

// embeddingAPI is the embeddings of OpenAI and its imitators, Gemini, Vertex,
// Bedrock and Ollama. They differ only in the names of a few keys. The vectors
// are not recorded.
var embeddingAPI = api{name: "embeddings", provider: "openai", embedding: true, request: embeddingRequest, event: embeddingEvent}

func embeddingRequest(p *prompt, body tape.Value) {
	for text := range body.Get("input").Or(body.Get("prompt")).Or(body.Get("inputText")).Or(body.Get("texts")).Items() {
		p.say(mcpd.RoleUser, text, typedPart)
	}
	for item := range body.Get("requests").Or(body.Get("instances")).Or(body).Items() {
		if content := item.Get("content"); content.IsString() {
			p.say(mcpd.RoleUser, content, typedPart)
		} else {
			p.say(mcpd.RoleUser, content.Get("parts"), geminiPart)
		}
	}
	p.settings(body, body.Get("parameters"))
}

func embeddingEvent(r *reply, _ string, v tape.Value) bool {
	set(&r.id, v.Get("id"))
	set(&r.model, v.Get("model"))
	if n := v.Get("usage").Get("total_tokens").Or(v.Get("prompt_eval_count")).Or(v.Get("inputTextTokenCount")); n.Exists() {
		r.setUsage(mcpd.Usage{InputTokens: n.Count()})
	}
	openAIUsage(r, v.Get("usage"))
	geminiUsage(r, v.Get("usageMetadata"))
	for prediction := range v.Get("predictions").Items() {
		if n := prediction.Get("embeddings").Get("statistics").Get("token_count"); n.Exists() {
			r.setUsage(mcpd.Usage{InputTokens: r.usage.InputTokens + n.Count()})
		}
	}
	return v.Get("data").Or(v.Get("embedding")).Or(v.Get("embeddings")).Or(v.Get("predictions")).Exists()
}
