package main

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpd-go/mcpd/store"
)

func TestOneTraceAcrossServices(t *testing.T) {
	trace, err := run(t.Context())
	require.NoError(t, err)
	var tree []string
	for _, n := range trace.Tree() {
		depth := 0
		for p := n.Parent; p != nil; p = p.Parent {
			depth++
		}
		tree = append(tree, fmt.Sprint(depth, " ", n.Span.Kind, " ", n.Span.Correlation.ServiceName))
	}
	assert.Equal(t, []string{
		"0 http_request front", "1 agent_run front", "2 tool_call front", "3 http_request front", "4 http_request inventory", "2 model_inference front",
	}, tree)
	assert.Equal(t, []any{store.StateComplete, "conv-1", int64(420)}, []any{trace.Summary.State, trace.Summary.Correlation.SessionID, trace.Summary.Usage.InputTokens})
}
