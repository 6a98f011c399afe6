package bolt

import (
	"hash/crc32"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcpd-go/mcpd/store"
	"github.com/mcpd-go/mcpd/store/backend"
	"github.com/mcpd-go/mcpd/store/internal/codec"
)

// Which gram ends at a byte depends on the bytes before it, and a phrase may start anywhere.
func TestEverySubstringPassesItsFilter(t *testing.T) {
	t.Parallel()
	plain := []string{"a", "b", "c", "N", "u", "word", " ", " ", "\t", "1", `"`, "\x00", "語", "Ж"}
	quotes := append([]string{`\"`, `\\`, `\/`, ` \ `}, plain...)
	escapes := append([]string{`\`, `\n`, `\b`, `\u00fc`, `\u005c`, `\u0020`}, quotes...)
	rng := rand.New(rand.NewPCG(3, 4))
	for i := range 600 {
		pieces := [][]string{plain, quotes, escapes}[i%3]
		var text string
		for range 16 {
			text += pieces[rng.IntN(len(pieces))]
		}
		var block codec.Writer
		block.String(text)
		var builder filterBuilder
		builder.build(block.Buf, 8000, 2)
		bitmap := readFilter(string(builder.encoded), 2)

		for form := range strings.SplitSeq(string(backend.AppendFolded(nil, text)), "\n") {
			runes := []rune(form)
			for from := range runes {
				for to := from + 1; to <= len(runes); to++ {
					phrase := string(runes[from:to])
					require.True(t, newProbe([]string{phrase}).passes(bitmap), "%q in %q", phrase, text)
				}
			}
		}
		require.False(t, newProbe([]string{"zanzibar", "a b c d e f g"}).passes(bitmap))
	}
}

// Stored filters are trusted as long as the rules' version is the same. If this test
// fails, raise store.RulesVersion, and then put the new checksum here.
func TestFiltersChangeOnlyWithTheRules(t *testing.T) {
	t.Parallel()
	var block codec.Writer
	block.String(`Plain words, 123  and C:\Users\alice`)
	block.String(`{"text":"a \"quoted\"\nline, \u00fcber ЖУК 語"}`)
	var builder filterBuilder
	builder.build(block.Buf, 8000, store.RulesVersion)
	require.Equal(t, uint32(0xe292be1b), crc32.ChecksumIEEE(builder.encoded))
}
