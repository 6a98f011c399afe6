package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store"
	"github.com/mcpd-go/mcpd/store/bolt"
)

func TestRun(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "")
	path := filepath.Join(t.TempDir(), "traces.db")
	var out strings.Builder
	require.NoError(t, run(t.Context(), path, &out))
	for _, want := range []string{"stand-in", "arrives on Friday", "support_agent", "lookup_order", "search_docs", "429"} {
		assert.Contains(t, out.String(), want)
	}

	st, err := bolt.Open(path, nil)
	require.NoError(t, err)
	defer st.Close()
	page, err := st.Traces(t.Context(), store.Query{})
	require.NoError(t, err)
	require.Len(t, page.Items, 1)
	trace, err := st.Trace(t.Context(), page.Items[0].TraceID)
	require.NoError(t, err)

	s := trace.Summary
	assert.Equal(t, mcpd.StatusOK, s.Status)
	assert.Equal(t, []int{4, 2, 1}, []int{s.ModelCalls, s.ToolCalls, s.ErrorCount})
	assert.Equal(t, mcpd.Usage{InputTokens: 464, OutputTokens: 56}, s.Usage)
	assert.InDelta(t, (464*0.75+56*4.5)/1e6, s.CostUSD, 1e-12)
	require.Len(t, trace.Scores, 1)
	assert.InDelta(t, 2, trace.Scores[0].Value, 0)
	assert.Len(t, trace.Feedback, 1)
	assert.NotContains(t, trace.Spans[0].Input.String(), "jo.marsh")
}
