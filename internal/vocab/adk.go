package vocab

import "github.com/mcpd-go/mcpd"

// adk is Google's Agent Development Kit.
func adk() vocabulary {
	const a, thoughts = "gcp.vertex.agent.", prefixUsage + "experimental.reasoning_tokens"
	return vocabulary{
		names: map[fact][]string{
			factReasoning: {thoughts},
			factInput:     {a + "tool_call_args", a + "llm_request"},
			factOutput:    {a + "tool_response", a + "llm_response"},
			factSession:   {a + "session_id"},
			factRun:       {a + "invocation_id"},
		},
		amend: func(r *reading) {
			if !r.speaks(a) {
				return
			}
			// Under this name Gemini's counts are passed on as they are.
			r.counts.reasoningApart = r.best[factReasoning] > 0 && r.in.Attrs[r.best[factReasoning]-1].Key == thoughts
			// After parallel calls, one more span repeats their results.
			if r.text(keyToolName) == "(merged tools)" {
				r.out.Kind = mcpd.KindGeneric
			}
			// An empty object stands for content that was not captured.
			for f := factInput; f <= factOutput && r.out.Kind.Billing(); f++ {
				if r.peek(f) == "{}" {
					r.take(f)
					r.best[f] = 0
				}
			}
		},
	}
}
