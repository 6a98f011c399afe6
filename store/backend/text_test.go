package backend_test

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcpd-go/mcpd/store"
	"github.com/mcpd-go/mcpd/store/backend"
)

func matcher(t testing.TB, phrase string) *backend.TextMatcher {
	filter, err := backend.NewFilter(store.Query{Text: phrase}, time.Time{})
	require.NoError(t, err)
	return filter.Text
}

func TestSearchFolds(t *testing.T) {
	for _, c := range []struct {
		text, phrase string
		want         bool
	}{
		{"my parcel\r\n\tis late", "Parcel is late ", true},
		{"5\u00a0kg", "5 kg", true},
		{"it’s “fine”", `it's "fine"`, true},
		{`it's "fine"`, "it’s “fine”", true},
		{`{"q":"it\u2019s\n\n\"fine\" \ud83d\ude42"}`, `it's "fine" 🙂`, true},
		{`C:\new\table`, `c:\new\table`, true},
		{`C:\new\table`, "table", true},
		{`{"path":"C:\\new"}`, `c:\new`, true},
		{"Mail a***@acme.com now", "mail ann@acme.com now", true},
		{"key [REDACTED:aws_access_key]", "AKIA" + "Q3ZK7X2M9PLW4RTB", false},
		{"parcel is", "parcelis", false},
	} {
		assert.Equal(t, c.want, matcher(t, c.phrase).Match(c.text), "%q in %q", c.phrase, c.text)
	}
	assert.Nil(t, matcher(t, " \n"), "a blank phrase is no filter")
}

// The matcher finds all that a search in lower case finds, also inside a JSON
// string, and its quick test never turns away what the folded text holds.
func FuzzTextMatcher(f *testing.F) {
	for _, seed := range [][2]string{
		{"Where is my Parcel?", "MY par"}, {"aaab", "aab"}, {"abc", "abcd"}, {"İstanbul", "ist"}, {"5 \u212a", "5 k"}, {"ΟΔΟΣ", "οδος"},
		{"STRAẞE", "straße"}, {`say "<hi>"`, `"<HI>`}, {"a\x00b", "\x00"}, {"Ⱥ ⱥ", "ⱥ Ⱥ"}, {"a\u2028b", "a b"}, {`\u0041b`, "ab"},
	} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, text, phrase string) {
		m := matcher(t, phrase)
		if m == nil || !utf8.ValidString(text+" "+phrase) { // a recorder stores only UTF-8
			return
		}
		folded := backend.AppendFolded(nil, text)
		require.Equal(t, slices.ContainsFunc(m.Phrases, func(p string) bool { return bytes.Contains(folded, []byte(p)) }), m.Match(text))
		if strings.Contains(strings.ToLower(text), strings.ToLower(phrase)) {
			quoted, err := json.Marshal(text)
			require.NoError(t, err)
			require.True(t, m.Match(text))
			require.True(t, m.Match(string(quoted)))
		}
	})
}

// foldedByRule is what AppendFolded promises for a text with no backslash.
func foldedByRule(text string) string {
	quotes := strings.NewReplacer("‘", "'", "’", "'", "‚", "'", "‛", "'", "ʼ", "'", "“", `"`, "”", `"`, "„", `"`, "‟", `"`)
	words := strings.Fields("<" + quotes.Replace(text) + ">")
	folded := strings.ToLower(strings.ToUpper(strings.Join(words, " ")))
	return folded[1 : len(folded)-1]
}

func TestFoldingFollowsItsRule(t *testing.T) {
	var all strings.Builder
	for r := range unicode.MaxRune + 1 {
		if r != '\\' {
			all.WriteString(string(r) + ".")
		}
	}
	folded := string(backend.AppendFolded(nil, all.String()))
	require.True(t, foldedByRule(all.String()) == folded, "some character is folded wrongly")
	require.True(t, folded == string(backend.AppendFolded(nil, folded)), "folding again changes some character")

	// Each kind of byte comes at each place of a word of eight.
	pieces := []string{"@AZ[", "`az{", "Q", "q", "!", "\x7f", " ", " ", "\n", "\x1f", "\u00a0", "É", "\xff"}
	rng := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		var text string
		for range 16 {
			text += pieces[rng.IntN(len(pieces))]
		}
		require.Equal(t, foldedByRule(text), string(backend.AppendFolded(nil, text)), "%q", text)
	}
}

// Texts and phrases from few pieces match often, and in every way.
func TestTheQuickTestMissesNothing(t *testing.T) {
	pieces := []string{"a", "B", "n", "u", "s", "ſ", "İ", "i", "ü", "Ü", "語", " ", "\n", "\u00a0", `"`, "”", "/", "<", `\`, `\\`, `\n`, `\"`, `\/`, `\u00fc`, `\u0130`, `\u003c`, `\u00a0`, `\ud83d\ude42`}
	rng := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var text string
		for range 12 {
			text += pieces[rng.IntN(len(pieces))]
		}
		for form := range strings.SplitSeq(string(backend.AppendFolded(nil, text)), "\n") {
			runes := []rune(form)
			from := rng.IntN(len(runes))
			phrase := string(runes[from : from+1+rng.IntN(len(runes)-from)])
			if m := matcher(t, phrase); m != nil {
				require.True(t, m.Match(text), "%q in %q", phrase, text)
			}
		}
	}
}

func BenchmarkAppendFolded(b *testing.B) {
	text := strings.Repeat("The parcel left our warehouse on Monday, and should arrive within two days.\n", 100)
	var folded []byte
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		folded = backend.AppendFolded(folded[:0], text)
	}
}
