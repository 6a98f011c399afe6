package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRun(t *testing.T) {
	t.Setenv("ANTHROPIC_API_KEY", "")
	var out strings.Builder
	require.NoError(t, run(&out))
	for _, want := range []string{"stand-in", "claude-haiku-4-5", "today", "1142 in / 49 out", "$0.00139"} {
		assert.Contains(t, out.String(), want)
	}
}
