package vocab

import (
	"cmp"

	"github.com/mcpd-go/mcpd"
)

// mlflow writes every value as JSON, so its names come in quotes.
func mlflow() vocabulary {
	return vocabulary{
		kinds: []kindTable{{key: "mlflow.spanType", values: []kindName{
			{"LLM", mcpd.KindModelInference}, {"CHAT_MODEL", mcpd.KindModelInference}, {"EMBEDDING", mcpd.KindRAGEmbedding},
			{"AGENT", mcpd.KindAgentRun}, {"TOOL", mcpd.KindToolCall}, {"CHAIN", mcpd.KindWorkflowStep},
			{"RETRIEVER", mcpd.KindRetrieval}, {"RERANKER", mcpd.KindRAGAction}, {"PARSER", mcpd.KindMapping},
		}}},
		names: map[fact][]string{
			factUsage:  {"mlflow.chat.tokenUsage"},
			factInput:  {"mlflow.spanInputs"},
			factOutput: {"mlflow.spanOutputs"},
		},
		amend: func(r *reading) {
			if s := r.out; r.speaks("mlflow.") {
				s.Model = cmp.Or(s.Model, parseOrText(r.takeKey("mlflow.llm.model")).Text())
				s.Provider = cmp.Or(s.Provider, parseOrText(r.takeKey("mlflow.llm.provider")).Text())
			}
		},
	}
}
