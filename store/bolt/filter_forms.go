package bolt

// A text with a backslash has two folded forms: as it is, and with JSON's escapes read.
// Filters leave out the backslashes of both, and those of a phrase. In most JSON that
// is within JSON only quotes are escaped. Its two forms then come to the same, and it
// takes half the time to index.

import (
	"slices"
	"strings"

	"github.com/mcpd-go/mcpd/store/backend"
	"github.com/mcpd-go/mcpd/store/internal/codec"
)

// formBuffers makes the forms from which grams are taken. Each is good until the next.
type formBuffers struct{ unescaped, stripped, folded []byte }

func (f *formBuffers) reset() {
	*f = formBuffers{reusable(f.unescaped), reusable(f.stripped), reusable(f.folded)}
}

// ofText returns a form that holds the plain form of each phrase that the text matches.
func (f *formBuffers) ofText(text string) []byte {
	if hasLetterEscape(text) {
		f.unescaped = backend.AppendFolded(f.unescaped[:0], text)
		text = codec.View(f.unescaped)
	}
	return f.plain(text)
}

// plain returns a text without its backslashes, and folded.
func (f *formBuffers) plain(text string) []byte {
	if strings.Contains(text, `\`) {
		f.stripped = withoutBackslashes(f.stripped, text)
		text = codec.View(f.stripped)
	}
	f.folded = backend.AppendFolded(f.folded[:0], text)
	return f.folded
}

// hasLetterEscape reports whether a text may have an escape such as \n or \u00fc.
func hasLetterEscape(text string) bool {
	const lowerCaseBits = 0x60
	first := strings.IndexByte(text, '\\')
	for i := first + 1; first >= 0 && i < len(text); i++ {
		// Comparing both bytes at once spares a branch on each backslash.
		if uint16(text[i-1])<<8|uint16(text[i]&lowerCaseBits) == '\\'<<8|lowerCaseBits {
			return true
		}
	}
	return false
}

// withoutBackslashes returns text without them, in the memory of buf.
func withoutBackslashes(buf []byte, text string) []byte {
	buf = slices.Grow(buf[:0], len(text))[:len(text)]
	n := 0
	for i := range len(text) {
		buf[n] = text[i]
		if text[i] != '\\' {
			n++
		}
	}
	return buf[:n]
}
