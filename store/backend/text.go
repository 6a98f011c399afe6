package backend

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/redact"
	"github.com/mcpd-go/mcpd/store/internal/codec"
)

// A TextMatcher finds the phrase of a query in stored text. It is safe for
// concurrent use.
type TextMatcher struct {
	// Phrases has the phrase, folded, and also as the default redaction would have
	// stored it, if that differs. A text matches if its [AppendFolded] form contains
	// one of them.
	Phrases []string

	needles []needle // for each phrase
}

var (
	defaultRedactor = sync.OnceValue(func() *redact.Redactor {
		r, _ := redact.New(nil) // the defaults are valid
		return r
	})
	loneMarker = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\[[^\]]*\]$`) })
)

// newTextMatcher returns nil for a phrase that is blank.
func newTextMatcher(phrase string) *TextMatcher {
	phrase = strings.TrimSpace(phrase)
	if phrase == "" {
		return nil
	}
	m := new(TextMatcher)
	m.add(phrase)
	// A marker alone would find every secret of its kind, rather than this one.
	if masked := defaultRedactor().Text(phrase); masked != phrase && !loneMarker().MatchString(masked) {
		m.add(masked)
	}
	return m
}

func (m *TextMatcher) add(phrase string) {
	folded := string(appendFolded(nil, phrase, false))
	m.Phrases = append(m.Phrases, folded)
	m.needles = append(m.needles, newNeedle(folded))
}

var foldBuffers = sync.Pool{New: func() any { return new([]byte) }}

// Match reports whether text holds the phrase.
func (m *TextMatcher) Match(text string) bool {
	if !m.MayMatch(text) {
		return false
	}
	folded := foldBuffers.Get().(*[]byte)
	defer foldBuffers.Put(folded)
	*folded = AppendFolded((*folded)[:0], text)
	return slices.ContainsFunc(m.Phrases, func(phrase string) bool { return bytes.Contains(*folded, []byte(phrase)) })
}

// MayMatch is a quick test that every matching text passes, and so do any bytes
// that contain one.
func (m *TextMatcher) MayMatch(data string) bool {
	return slices.ContainsFunc(m.needles, func(n needle) bool { return n.mayOccurIn(data) })
}

// MatchRecords reports whether the phrase is in any text of b that a query searches:
// the inputs and outputs of spans, and the messages that came as logs.
func (m *TextMatcher) MatchRecords(b *mcpd.Batch) (found bool) {
	encoder := codec.Encoder{Share: func(text string, searchable bool) uint64 {
		found = found || searchable && m.Match(text)
		return 0
	}}
	encoder.Each(b, func([]byte) {})
	return found
}
