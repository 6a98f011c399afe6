package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRun(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "")
	path := filepath.Join(t.TempDir(), "traces.db")
	for range 2 { // the second conversation is a session of its own
		var out strings.Builder
		require.NoError(t, run(t.Context(), path, &out))
		assert.Contains(t, out.String(), `> "How long do I have to return something?"
  "You have 14 days."
  correction by support-team: "You have 30 days."
> "Thanks, that is all."`)
		assert.Contains(t, out.String(), "3 turns, 186 tokens, $0.000207, resolved.", "without the judge's tokens")
	}
}
