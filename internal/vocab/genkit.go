package vocab

import (
	"strings"

	"github.com/mcpd-go/mcpd"
)

// genkit states usage only within the body of the response.
func genkit() vocabulary {
	const subtype = "genkit:metadata:subtype"
	return vocabulary{
		kinds: []kindTable{{key: subtype, values: []kindName{
			{"model", mcpd.KindModelInference}, {"embedder", mcpd.KindRAGEmbedding}, {"flow", mcpd.KindWorkflowRun},
			{"flowStep", mcpd.KindWorkflowStep}, {"tool", mcpd.KindToolCall}, {"tool.v2", mcpd.KindToolCall},
			{"retriever", mcpd.KindRetrieval}, {"indexer", mcpd.KindRAGIngestion}, {"reranker", mcpd.KindRAGAction},
			{"evaluator", mcpd.KindScorerRun}, {"util", mcpd.KindGeneric},
		}}},
		names: map[fact][]string{
			factInput:   {"genkit:input"},
			factOutput:  {"genkit:output"},
			factSession: {"genkit:sessionId"},
			factIsRoot:  {"genkit:isRoot"},
		},
		amend: func(r *reading) {
			if !r.speaks("genkit:") {
				return
			}
			s, name := r.out, r.text("genkit:name")
			r.failed = r.failed || r.text("genkit:state") == "error"
			if s.Kind == mcpd.KindGeneric && name == "generate" {
				s.Kind = mcpd.KindModelGeneration
			} else if provider, model, ok := strings.Cut(name, "/"); ok && isCall(s.Kind) {
				s.Provider, s.RequestModel = provider, model
			} else if isCall(s.Kind) {
				s.RequestModel = name
			}
		},
	}
}
