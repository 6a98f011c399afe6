package term_test

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpd-go/mcpd/internal/term"
)

func TestClean(t *testing.T) {
	assert.Equal(t, "naïve 日本 👩‍💻", term.Clean("naïve 日本 👩‍💻"))
	assert.Equal(t, `a\x1b[2J\n\t\r\u009b\u202e\u2028\xff\x7fz`, term.Clean("a\x1b[2J\n\t\r\u009b\u202e\u2028\xff\x7fz"))
	assert.Equal(t, "a\n\tb\nc\\r\\a", term.CleanLines("a\n\tb\r\nc\r\a"))
}

func TestDuration(t *testing.T) {
	for d, want := range map[time.Duration]string{
		0: "0µs", 840 * time.Microsecond: "840µs", 12 * time.Millisecond: "12ms", 999700 * time.Microsecond: "1.00s",
		1240 * time.Millisecond: "1.24s", 185 * time.Second: "3m05s", 130 * time.Minute: "2h10m", -time.Second: "-1.00s",
	} {
		assert.Equal(t, want, term.Duration(d))
	}
}

func TestUSD(t *testing.T) {
	for usd, want := range map[float64]string{
		0: "$0", 1e-12: "<$0.000000001", 2.4e-7: "$0.00000024", 0.036562: "$0.0366", 0.5: "$0.50", 0.9999: "$1.00", 1234.5: "$1234.50",
	} {
		assert.Equal(t, want, term.USD(usd))
	}
}

func FuzzSafeJSON(f *testing.F) {
	f.Add("plain é語😀", uint8(0))
	f.Add("\x7f\u009b\u202e\u2066\x1b\\\x7f", uint8(1))
	f.Fuzz(func(t *testing.T, text string, step uint8) {
		encoded, err := json.Marshal(text)
		require.NoError(t, err)
		var out bytes.Buffer
		w := term.SafeJSON(&out)
		for piece := range slices.Chunk(encoded, int(step)+1) {
			n, err := w.Write(piece)
			require.NoError(t, err)
			require.Len(t, piece, n)
		}
		require.Equal(t, term.Clean(out.String()), out.String())
		require.JSONEq(t, string(encoded), out.String())
	})
}
