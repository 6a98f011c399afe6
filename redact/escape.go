package redact

import (
	"strings"
	"unicode/utf16"
	"unicode/utf8"
	"unsafe"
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
	sc.suspect = sc.suspect || at(s, slashesEnd(s, i)) == '\\'
	return 0
}

func (sc *scanner) escapedLine(s string, i int) int {
	if i < sc.done.escape || sc.escapes == maxEscapes {
		return 0
	}
	if _, n := hidingEscape(s, i); n == 0 {
		return 0
	}
	start, end := i, lineEnd(s, i)
	for start > sc.done.escape && !startsLine(s, start) {
		start--
	}
	sc.done.escape = end
	sc.escapes++
	sc.unescaped(s, start, end, hidingEscape, func(line string) { sc.text(line, 0) })
	sc.escapes--
	return 0
}

// An unescaper returns the character that the escape at s[i] stands for, and
// the escape's length, which is 0 if there is none.
type unescaper func(s string, i int) (r rune, n int)

// unescaped calls scan with s[start:end] unescaped, moves the edits that it
// makes to their places in s, and returns them.
func (sc *scanner) unescaped(s string, start, end int, unescape unescaper, scan func(string)) []edit {
	s = s[:end]
	mark, base := len(sc.edits), len(sc.scratch)
	buf, from := sc.scratch, start
	for i := start; i < end; i++ {
		if c := s[i]; c != '\\' && c != '%' && c != '&' {
			continue
		}
		if r, n := unescape(s, i); n > 0 {
			buf = utf8.AppendRune(append(buf, s[from:i]...), r)
			from = i + n
			i = from - 1
		}
	}
	if from == start {
		scan(s[start:])
	} else {
		sc.scratch = append(buf, s[from:]...)
		// Not copied, to keep clean input free of allocations. Inner calls
		// only append, and edits hold no part of the text.
		scan(unsafe.String(&sc.scratch[base], len(sc.scratch)-base))
		sc.scratch = sc.scratch[:base]
	}

	raw, plain := start, 0
	locate := func(offset int) int {
		for plain < offset {
			if r, n := unescape(s, raw); n > 0 {
				raw, plain = raw+n, plain+utf8.RuneLen(r)
			} else {
				raw, plain = raw+1, plain+1
			}
		}
		return raw
	}
	edits := sc.merge(mark)
	for k := range edits {
		edits[k].start = locate(edits[k].start)
		edits[k].end = locate(edits[k].end)
	}
	return edits
}

// hidingEscape unescapes printable ASCII and white space written as %XX, &quot; or,
// behind any number of backslashes, as \u00XX or \/.
func hidingEscape(s string, i int) (rune, int) {
	var r rune
	var end int
	switch p := slashesEnd(s, i); {
	case s[i] == '%':
		r, end = parseHex(s, i+1, 2), i+3
	case hasAt(s, i, htmlQuote):
		r, end = '"', i+len(htmlQuote)
	case p > i && at(s, p) == 'u':
		r, end = parseHex(s, p+1, 4), p+5
	case p > i && at(s, p) == '/':
		r, end = '/', p+1
	}
	if r <= 0 || r >= utf8.RuneSelf || classes[r] == control {
		return 0, 0
	}
	return r, end - i
}

func jsonEscape(s string, i int) (rune, int) {
	if s[i] != '\\' {
		return 0, 0
	}
	if k := strings.IndexByte(`"\/bfnrt`, at(s, i+1)); k >= 0 {
		return rune("\"\\/\b\f\n\r\t"[k]), 2
	}
	r := parseHex(s, i+2, 4)
	switch {
	case at(s, i+1) != 'u' || r < 0:
		return 0, 0
	case !utf16.IsSurrogate(r):
		return r, 6
	case hasAt(s, i+6, `\u`):
		if r = utf16.DecodeRune(r, parseHex(s, i+8, 4)); r != utf8.RuneError {
			return r, 12
		}
	}
	return utf8.RuneError, 6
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
	switch before := at(s, i-1); {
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
