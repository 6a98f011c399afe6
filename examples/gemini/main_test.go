package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRun(t *testing.T) {
	t.Setenv("GEMINI_API_KEY", "")
	var out strings.Builder
	require.NoError(t, run(&out))
	for _, want := range []string{"stand-in", "scatters blue light", "gemini-2.5-flash", "11 in / 8 out", "$0.0000233"} {
		assert.Contains(t, out.String(), want)
	}
}
