package vocab

import (
	"strings"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/tape"
)

// vercel is the AI SDK's own names. From version 7 it also speaks GenAI.
func vercel() vocabulary {
	metadata := func(names ...string) (keys []string) {
		for _, name := range names {
			keys = append(keys, "ai.telemetry.metadata."+name, "ai.settings.context."+name)
		}
		return keys
	}
	return vocabulary{
		kinds: []kindTable{{key: "ai.operationId", values: []kindName{
			{"*.doGenerate", mcpd.KindModelInference}, {"*.doStream", mcpd.KindModelInference}, {"*.doEmbed", mcpd.KindRAGEmbedding},
			{"ai.generateText", mcpd.KindModelGeneration}, {"ai.streamText", mcpd.KindModelGeneration},
			{"ai.generateObject", mcpd.KindModelGeneration}, {"ai.streamObject", mcpd.KindModelGeneration},
			{"ai.embed", mcpd.KindRAGEmbedding}, {"ai.embedMany", mcpd.KindRAGEmbedding}, {"ai.toolCall", mcpd.KindToolCall},
			{"ai.rerank", mcpd.KindRAGAction}, {"*.doRerank", mcpd.KindRAGAction},
		}}},
		names: map[fact][]string{
			factModel:            {"ai.response.model"},
			factRequestModel:     {"ai.model.id"},
			factProvider:         {"ai.model.provider"},
			factResponseID:       {"ai.response.id"},
			factToolName:         {"ai.toolCall.name"},
			factToolCallID:       {"ai.toolCall.id"},
			factFinishReason:     {"ai.response.finishReason"},
			factTools:            {"ai.prompt.tools"},
			factInputTokens:      {"ai.usage.inputTokens", "ai.usage.promptTokens", "ai.usage.tokens"},
			factOutputTokens:     {"ai.usage.outputTokens", "ai.usage.completionTokens"},
			factTotalTokens:      {"ai.usage.totalTokens"},
			factCacheRead:        {"ai.usage.inputTokenDetails.cacheReadTokens", "ai.usage.cachedInputTokens"},
			factCacheWrite:       {"ai.usage.inputTokenDetails.cacheWriteTokens"},
			factReasoning:        {"ai.usage.outputTokenDetails.reasoningTokens", "ai.usage.reasoningTokens"},
			factInputMessages:    {"ai.prompt.messages"},
			factInput:            {"ai.prompt", "ai.toolCall.args", "ai.toolCall.input", "ai.value"},
			factOutput:           {"ai.toolCall.result", "ai.toolCall.output"},
			factSession:          metadata("sessionId", "session_id", "conversationId"),
			factThread:           metadata("threadId", "thread_id"),
			factUser:             metadata("userId", "user_id"),
			factTags:             metadata("tags"),
			factFirstTokenMillis: {"ai.response.msToFirstChunk", "ai.stream.msToFirstChunk"},
		},
		amend: amendVercel,
	}
}

func amendVercel(r *reading) {
	if !r.out.Kind.Billing() || !r.speaks("ai.") {
		return
	}
	answer := mcpd.Message{Role: mcpd.RoleAssistant}
	for _, field := range [...]struct {
		key string
		typ mcpd.PartType
	}{{"ai.response.reasoning", mcpd.PartReasoning}, {"ai.response.text", mcpd.PartText}, {"ai.response.object", mcpd.PartText}} {
		if content := r.takeKey(field.key); content != "" {
			answer.Parts = append(answer.Parts, mcpd.Part{Type: field.typ, Content: content})
		}
	}
	if calls := parse(r.text("ai.response.toolCalls")); calls.IsArray() {
		r.takeKey("ai.response.toolCalls")
		answer.Parts = appendCalls(answer.Parts, calls)
	}
	if len(answer.Parts) > 0 {
		r.answer = []mcpd.Message{answer}
	}
	if values := parseOrText(r.takeKey("ai.values")); values.Exists() {
		for value := range items(values) {
			r.prompt = append(r.prompt, mcpd.TextMessage(mcpd.RoleUser, asText(parseOrText(asText(value)))))
		}
	}
	if r.out.Kind == mcpd.KindModelInference {
		vercelCounts(r, parse(r.text("ai.response.providerMetadata")))
	}
}

// vercelCounts completes the counts from the provider's metadata. Up to version 5
// the SDK passes Anthropic's and Bedrock's on as they are, without the cache.
func vercelCounts(r *reading, metadata tape.Value) {
	c := &r.counts
	r.readCounts()
	usage := at(metadata, "anthropic.usage")
	c.readObject(usage)
	c.set(factCacheRead, attrValue(first(metadata, "openai.cachedPromptTokens", "anthropic.cacheReadInputTokens", "bedrock.usage.cacheReadInputTokens")))
	c.set(factCacheWrite, attrValue(first(metadata, "anthropic.cacheCreationInputTokens", "bedrock.usage.cacheWriteInputTokens")))
	c.set(factReasoning, attrValue(at(metadata, "openai.reasoningTokens")))
	c.readMembers(at(metadata, "google.usageMetadata"), false)

	provider, agent := text(r.peek(factProvider)), r.text("ai.request.headers.user-agent")
	old := agent == "" && !r.speaks("ai.usage.inputTokenDetails.") && r.text("ai.operationId") != "" || strings.HasPrefix(agent, "ai/5.")
	if old && !present(usage) && (strings.Contains(provider, "anthropic") || strings.Contains(provider, "bedrock")) {
		c.cacheApart = true
	}
}
