package main

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpd-go/mcpd/store/bolt"
)

const want = `USER    RUNS  CALLS  TOKENS  COST     UNPRICED  UNMETERED
u-1     2     2      53800   $0.0446  0         0
u-2     2     2      7800    $0.0080  1         0
(none)  1     1      8500    $0.0015  0         0
total   5     5      70100   $0.0541  1         0
`

func TestRun(t *testing.T) {
	path := filepath.Join(t.TempDir(), "traces.db")
	yesterday := time.Now().AddDate(0, 0, -1)
	var out strings.Builder
	require.Error(t, run(t.Context(), path, yesterday, &out), "a mistyped path is not an empty report")

	st, err := bolt.Open(path, nil)
	require.NoError(t, err)
	defer st.Close()
	require.NoError(t, makeUp(t.Context(), st))
	for _, path := range []string{"", path} {
		out.Reset()
		require.NoError(t, run(t.Context(), path, yesterday, &out))
		assert.Contains(t, out.String(), want)
	}

	out.Reset()
	require.NoError(t, run(t.Context(), path, time.Now().Add(time.Hour), &out))
	assert.NotContains(t, out.String(), "u-1")
}
