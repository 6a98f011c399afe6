package vocab

import (
	"strings"

	"github.com/mcpd-go/mcpd"
)

const (
	keyOperation      = "gen_ai.operation.name"
	keyProvider       = "gen_ai.provider.name"
	keyConversation   = "gen_ai.conversation.id"
	keySession        = "session.id"
	keyToolName       = "gen_ai.tool.name"
	keyAgentName      = "gen_ai.agent.name"
	keyToolArguments  = "gen_ai.tool.call.arguments"
	keyToolResult     = "gen_ai.tool.call.result"
	keyTools          = "gen_ai.tool.definitions"
	keyInputMessages  = "gen_ai.input.messages"
	keyOutputMessages = "gen_ai.output.messages"
	keyFinishReasons  = "gen_ai.response.finish_reasons"
	keyFirstChunk     = "gen_ai.response.time_to_first_chunk"
	keyPrompt         = "gen_ai.prompt"
	keyCompletion     = "gen_ai.completion"
	keyEventName      = "event.name"
	prefixRequest     = "gen_ai.request."
	prefixUsage       = "gen_ai.usage."
)

// genAI is OpenTelemetry's conventions for generative AI: the current names, the
// older ones, and the variants that producers have under the same prefix.
func genAI() vocabulary {
	return vocabulary{
		kinds: []kindTable{{key: keyOperation, keep: true, values: []kindName{
			{"chat", mcpd.KindModelInference}, {"text_completion", mcpd.KindModelInference}, {"generate_content", mcpd.KindModelInference},
			{"*completion", mcpd.KindModelInference}, {"*completions", mcpd.KindModelInference},
			{"responses", mcpd.KindModelInference}, {"aresponses", mcpd.KindModelInference}, {"anthropic_messages", mcpd.KindModelInference},
			{"embeddings", mcpd.KindRAGEmbedding}, {"*embedding", mcpd.KindRAGEmbedding},
			{"invoke_agent", mcpd.KindAgentRun}, {"execute_tool", mcpd.KindToolCall}, {"invoke_workflow", mcpd.KindWorkflowRun},
			{"retrieval", mcpd.KindRetrieval}, {"rerank", mcpd.KindRAGAction},
			{"*_memory", mcpd.KindMemoryOperation}, {"*_memory_store", mcpd.KindMemoryOperation},
			{"plan", mcpd.KindWorkflowStep}, {"chain", mcpd.KindWorkflowStep},
			{"create_agent", mcpd.KindGeneric}, {"fetch_response", mcpd.KindGeneric},
			{"agent_step", mcpd.KindModelStep}, {"execute_event_loop_cycle", mcpd.KindModelStep},
			{"model_generation", mcpd.KindModelGeneration}, {"model_chunk", mcpd.KindModelChunk}, {"processor_run", mcpd.KindProcessorRun},
		}}},
		names: map[fact][]string{
			factRequestModel: {"gen_ai.request.model"},
			factModel:        {"gen_ai.response.model"},
			factProvider:     {keyProvider, "gen_ai.system"},
			factResponseID:   {"gen_ai.response.id"},
			factToolName:     {keyToolName},
			factToolCallID:   {"gen_ai.tool.call.id"},
			factFinishReason: {keyFinishReasons, "gen_ai.response.finish_reason", "gen_ai.response.stop_reason", "anthropic.message.stop_reason"},
			factServiceTier:  {"openai.response.service_tier", "gen_ai.openai.response.service_tier"},
			factTools:        {keyTools, "gen_ai.request.available_tools"},

			factInputTokens:  append(usageKeys("input_tokens", "prompt_tokens"), "gen_ai.response.prompt_tokens"),
			factOutputTokens: append(usageKeys("output_tokens", "completion_tokens"), "gen_ai.response.completion_tokens"),
			factTotalTokens:  usageKeys("total_tokens"),
			factCacheRead: usageKeys("cache_read.input_tokens", "cache_read_input_tokens", "input_tokens.cached", "cached_tokens",
				"cache_read_tokens", "details.cache_read_tokens", "details.cache_read_input_tokens", "details.cached_tokens"),
			factCacheWrite: usageKeys("cache_write.input_tokens", "cache_creation.input_tokens", "cache_creation_input_tokens",
				"cache_write_input_tokens", "input_tokens.cache_write", "cache_write_tokens", "details.cache_write_tokens", "details.cache_creation_input_tokens"),
			factReasoning: usageKeys("reasoning.output_tokens", "reasoning_tokens", "output_tokens.reasoning",
				"details.reasoning_tokens", "details.thoughts_tokens"),
			factInputAudio:  usageKeys("audio.input_tokens"),
			factOutputAudio: usageKeys("audio.output_tokens"),
			factCost:        {"gen_ai.usage.cost", "gen_ai.usage.total_cost", "gen_ai.cost.total_cost", "gen_ai.cost.total_tokens"},

			factSystem:            {"gen_ai.system_instructions"},
			factInputMessages:     {keyInputMessages, "gen_ai.request.messages"},
			factOutputMessages:    {keyOutputMessages},
			factInput:             {keyToolArguments, keyPrompt, "gen_ai.tool.input", "gen_ai.retrieval.query.text"},
			factOutput:            {keyToolResult, keyCompletion, "gen_ai.tool.output", "gen_ai.retrieval.documents"},
			factSession:           {keyConversation, keySession},
			factUser:              {"user.id"},
			factFirstTokenSeconds: {keyFirstChunk, "gen_ai.client.operation.time_to_first_chunk", "gen_ai.server.time_to_first_token"},
		},
		amend: func(r *reading) {
			// Rereading a stored answer repeats its counts, and costs nothing.
			if r.out.Kind == mcpd.KindGeneric && r.text(keyOperation) == "fetch_response" {
				clear(r.best[factInputTokens : factOutputCost+1])
			}
		},
	}
}

func usageKeys(names ...string) []string {
	for i := range names {
		names[i] = prefixUsage + names[i]
	}
	return names
}

// providerName drops the API from names like "openai.chat".
func providerName(name string) string {
	name = strings.ToLower(name)
	switch provider, api, _ := strings.Cut(name, "."); api {
	case "chat", "completion", "responses", "messages", "embedding", "embeddings", "generative-ai":
		return provider
	}
	return name
}

// isFramework reports whether a name that stands for the provider is only that of
// the library which called it. Prices would be looked up under the wrong name.
func isFramework(name string) bool {
	switch strings.ToLower(name) {
	case "langchain", "strands-agents", "gcp.vertex.agent", "spring_ai", "microsoft.agent_framework", "crewai":
		return true
	}
	return false
}

// wellKnownProvider returns the conventions' name for a provider that has one.
func wellKnownProvider(name string) string {
	switch name = providerName(name); name {
	case "bedrock", "aws", "amazon-bedrock":
		return "aws.bedrock"
	case "azure", "azure-openai", "azure_openai":
		return "azure.ai.openai"
	case "gemini", "googleai":
		return "gcp.gemini"
	case "vertex", "vertexai", "vertex_ai":
		return "gcp.vertex_ai"
	case "google":
		return "gcp.gen_ai"
	case "mistral", "mistralai":
		return "mistral_ai"
	case "xai", "x-ai":
		return "x_ai"
	case "watsonx":
		return "ibm.watsonx.ai"
	}
	return name
}

// operationName returns the conventions' name for a kind, if they have one.
func operationName(kind mcpd.Kind) string {
	switch broader(kind) {
	case mcpd.KindModelInference, mcpd.KindRAGEmbedding, mcpd.KindAgentRun, mcpd.KindToolCall, mcpd.KindRetrieval:
	default:
		if kind != mcpd.KindWorkflowRun {
			return ""
		}
	}
	return standard().kinds[0].name(kind)
}

// mcp is the conventions for the Model Context Protocol. Its session id is the
// protocol's, not a conversation's.
func mcp() vocabulary {
	return vocabulary{kinds: []kindTable{{key: "mcp.method.name", keep: true, values: []kindName{{"tools/call", mcpd.KindMCPToolCall}}}}}
}
