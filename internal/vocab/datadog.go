package vocab

import (
	"cmp"

	"github.com/mcpd-go/mcpd"
)

// datadog takes a span's kind from its operation, and an unknown one is a workflow.
func datadog() vocabulary {
	kinds := []kindName{
		{"llm", mcpd.KindModelInference}, {"agent", mcpd.KindAgentRun}, {"workflow", mcpd.KindWorkflowRun}, {"tool", mcpd.KindToolCall},
		{"embedding", mcpd.KindRAGEmbedding}, {"task", mcpd.KindWorkflowStep}, {"retrieval", mcpd.KindRetrieval},
	}
	return vocabulary{
		preset: "datadog",
		kinds:  []kindTable{{key: "meta.span.kind", values: kinds}, {key: "span.kind", keep: true, values: kinds}},
		names: map[fact][]string{
			factInputTokens:       {"metrics.input_tokens"},
			factOutputTokens:      {"metrics.output_tokens"},
			factTotalTokens:       {"metrics.total_tokens"},
			factFirstTokenSeconds: {"metrics.time_to_first_token"},
			factModel:             {"meta.model_name"},
			factProvider:          {"meta.model_provider"},
			factInput:             {"meta.input"},
			factOutput:            {"meta.output"},
			factServiceName:       {"ml_app"},
		},
		write: func(w *writing) {
			s := w.record
			// A span with no GenAI attribute is left out, and its children are cut off.
			w.set(keyOperation, cmp.Or(operationName(w.drawnKind()), string(s.Kind)))
			// Only a model call, an agent or a workflow may be a root.
			switch broader(s.Kind) {
			case mcpd.KindToolCall, mcpd.KindRAGEmbedding, mcpd.KindRetrieval:
				w.wrap = s.ParentSpanID.IsZero()
			}
		},
	}
}
