package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRun(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(&out))
	for _, want := range []string{"mirror-1", "5 in / 5 out", "$0.0006", "first token"} {
		assert.Contains(t, out.String(), want)
	}
}
