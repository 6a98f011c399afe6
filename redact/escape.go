package redact

import (
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Escapes come in two sorts. Those for white space and quotes (\n, \") are so
// common that the checks read them in place. Those that can hide a character
// of a secret (%2D, \u002d, \/) make the scanner read their line a second
// time, unescaped.

// maxEscapes bounds the layers of hiding escapes, as in %25252D.
const maxEscapes = 4

// maxSlashes is the number of backslashes before a quote in four layers of JSON.
const maxSlashes = 15

const htmlQuote = "&quot;"

func escapeAnchors() []anchor {
	return []anchor{
		wide((*scanner).escapedLine, "%", "0234567", digits+"abcdefABCDEF"),
		oneOfEach((*scanner).escapedLine, `\`, "u", "0", "0", "0234567"),
		exact(htmlQuote, (*scanner).escapedLine),
		exact(`\/`, (*scanner).escapedLine),
		exact(`\\\\\`, (*scanner).deepEscape),
	}
}

// deepEscape tells a probe of more backslashes than the checks read in place.
func (sc *scanner) deepEscape(s string, i int) int {
	sc.needsParse = sc.needsParse || at(s, slashesEnd(s, i)) == '\\'
	return 0
}

func (sc *scanner) escapedLine(s string, i int) int {
	if i < sc.seen.escape || sc.escapes == maxEscapes {
		return 0
	}
	if hidingEscape(s, i) == noSubstitution {
		return 0
	}
	start := lineStart(s, i, sc.seen.escape)
	end := lineEnd(s, i)
	sc.seen.escape = end
	sc.escapes++
	sc.scanView(s, start, end, nextHidingEscape, func(line string) { sc.text(line, 0) })
	sc.escapes--
	return 0
}

// nextHidingEscape is the decoder for the escapes that hidingEscape reads.
func nextHidingEscape(s string, from int) substitution {
	for i := from; i < len(s); i++ {
		if c := s[i]; c != '\\' && c != '%' && c != '&' {
			continue
		}
		if sub := hidingEscape(s, i); sub != noSubstitution {
			return sub
		}
	}
	return noSubstitution
}

// hidingEscape reads the printable ASCII or white space at s[i] that is written
// as %XX or &quot; or, behind any number of backslashes, as \u00XX or \/.
func hidingEscape(s string, i int) substitution {
	var sub substitution
	p := slashesEnd(s, i)
	switch {
	case s[i] == '%':
		sub = substitution{i, i + len("%XX"), parseHex(s, i+1, 2)}
	case hasAt(s, i, htmlQuote):
		sub = substitution{i, i + len(htmlQuote), '"'}
	case p > i && at(s, p) == 'u':
		sub = substitution{i, p + len("uXXXX"), parseHex(s, p+1, 4)}
	case p > i && at(s, p) == '/':
		sub = substitution{i, p + 1, '/'}
	}
	if sub.char <= 0 || sub.char >= utf8.RuneSelf || classes[sub.char] == control {
		return noSubstitution
	}
	return sub
}

// nextJSONEscape is the decoder for the inside of a JSON string.
func nextJSONEscape(s string, from int) substitution {
	const letters, chars = `"\/bfnrt`, "\"\\/\b\f\n\r\t"
	for {
		i := from + strings.IndexByte(s[from:], '\\')
		if i < from {
			return noSubstitution
		}
		if k := strings.IndexByte(letters, at(s, i+1)); k >= 0 {
			return substitution{i, i + 2, rune(chars[k])}
		}
		if at(s, i+1) == 'u' && parseHex(s, i+2, 4) >= 0 {
			return unicodeEscape(s, i)
		}
		from = i + 1
	}
}

// unicodeEscape reads the \uXXXX at s[i], with the second half of a surrogate pair.
func unicodeEscape(s string, i int) substitution {
	const size = len(`\uXXXX`)
	r := parseHex(s, i+2, 4)
	if !utf16.IsSurrogate(r) {
		return substitution{i, i + size, r}
	}
	r = utf16.DecodeRune(r, parseHex(s, i+size+2, 4))
	if r != utf8.RuneError && hasAt(s, i+size, `\u`) {
		return substitution{i, i + 2*size, r}
	}
	return substitution{i, i + size, utf8.RuneError}
}

// parseHex returns the value of the n hex digits at s[i], or -1.
func parseHex(s string, i, n int) (r rune) {
	for k := i; k < i+n; k++ {
		switch {
		case is(s, k, digit):
			r = r<<4 | rune(s[k]-'0')
		case is(s, k, hexLetter):
			r = r<<4 | rune(s[k]|0x20-'a'+10)
		default:
			return -1
		}
	}
	return r
}

func slashesEnd(s string, i int) int {
	for n := 0; n < maxSlashes && at(s, i) == '\\'; n++ {
		i++
	}
	return i
}

// pastEscape returns the end of the escape whose backslash or percent sign is
// at s[i-1], or i if there is none.
func pastEscape(s string, i int) int {
	before := at(s, i-1)
	switch {
	case before == '%' && parseHex(s, i, 2) >= 0:
		return i + 2
	case before != '\\':
	case oneOf(s, i, "nrtbf"):
		return i + 1
	case at(s, i) == 'u' && parseHex(s, i+1, 4) >= 0:
		return i + 5
	case at(s, i) == 'x' && parseHex(s, i+1, 2) >= 0:
		return i + 3
	}
	return i
}

// skipQuote returns the end of the quote at s[i], escaped or not, or i.
func skipQuote(s string, i int) int {
	if p := slashesEnd(s, i); is(s, p, quote) {
		return p + 1
	}
	return i
}

// skipTab returns the end of the tab at s[i], escaped or not, or i.
func skipTab(s string, i int) int {
	if at(s, i) == '\t' {
		return i + 1
	}
	if p := slashesEnd(s, i); p > i && at(s, p) == 't' {
		return p + 1
	}
	return i
}

// skipSpace skips white space of class c, escaped or not.
func skipSpace(s string, i int, c class) int {
	for {
		i = span(s, i, c)
		p := slashesEnd(s, i)
		if p == i || at(s, p) != 't' && (c&newline == 0 || !oneOf(s, p, "nr")) {
			return i
		}
		i = p + 1
	}
}

// endsLine reports whether s ends at i or has a line break there, escaped or not.
func endsLine(s string, i int) bool {
	if i >= len(s) || is(s, i, newline) {
		return true
	}
	return s[i] == '\\' && oneOf(s, slashesEnd(s, i), "nr")
}

func startsLine(s string, i int) bool {
	return i == 0 || s[i-1] == '\n' || s[i-1] == 'n' && at(s, i-2) == '\\'
}

// lineStart returns the start of the line that s[i] is in, but no offset before limit.
func lineStart(s string, i, limit int) int {
	for i > limit && !startsLine(s, i) {
		i--
	}
	return i
}

// lineBreakStart returns the start of the line break that ends at s[i], escaped or not, or i.
func lineBreakStart(s string, i int) int {
	for _, lineBreak := range [...]string{"\r\n", "\n", `\r\n`, `\n`} {
		if strings.HasSuffix(s[:i], lineBreak) {
			return i - len(lineBreak)
		}
	}
	return i
}

// nextLine returns the start of the line after the one that s[i] is in, or len(s).
func nextLine(s string, i int) int {
	for ; i < len(s); i++ {
		if s[i] == '\n' || s[i] == 'n' && at(s, i-1) == '\\' {
			return i + 1
		}
	}
	return len(s)
}

func lineEnd(s string, i int) int {
	for ; i < len(s); i++ {
		if c := s[i]; (c == '\\' || c <= '\r') && endsLine(s, i) {
			break
		}
	}
	return i
}

// endsText reports whether a line or a quoted string ends at s[i].
func endsText(s string, i int) bool { return endsLine(s, i) || skipQuote(s, i) > i }

// endsToken reports whether s[i] is the end, white space or a quote, escaped or not.
func endsToken(s string, i int) bool {
	return !is(s, i, graphic) || s[i] == '\\' && oneOf(s, slashesEnd(s, i), "nrt\"'")
}

// tokenEnd returns the first offset from i at which endsToken holds, at most n bytes on.
func tokenEnd(s string, i, n int) int {
	for ; n > 0 && !endsToken(s, i); n-- {
		i++
	}
	return i
}
