package vocab

// adk is Google's Agent Development Kit.
func adk() vocabulary {
	const a = "gcp.vertex.agent."
	return vocabulary{
		names: map[fact][]string{
			factInput:   {a + "tool_call_args", a + "llm_request"},
			factOutput:  {a + "tool_response", a + "llm_response"},
			factSession: {a + "session_id"},
			factRun:     {a + "invocation_id"},
		},
	}
}
