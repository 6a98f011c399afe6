package tape

import (
	"math"
	"math/bits"
	"slices"
	"strings"
)

// maxExactNodes bounds a Doc at 48 MiB, since two bytes of text can ask for a node.
const maxExactNodes = 1 << 22

// ParseExact is like [Doc.Parse], for text that may only look like JSON. It takes
// what encoding/json takes and no more, decodes keys, and keeps numbers in arrays.
// An array or object that takes the Doc past some four million values is folded.
func (d *Doc) ParseExact(text string) Value {
	if len(text) > math.MaxInt32 {
		return Value{}
	}
	const bytesPerNode = 16 // a guess that saves growing
	d.nodes = slices.Grow(d.nodes[:0], 8+min(len(text)/bytesPerNode, 1024))
	return d.parse(text, true, maxExactDepth)
}

// IsFolded reports whether v, of an exact text, has members that only its Raw shows.
func (v Value) IsFolded() bool {
	return (v.IsArray() || v.IsObject()) && v.d.nodes[v.i].next == v.i+1 && len(strings.TrimSpace(v.Raw()[1:])) > 1
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\t' || c == '\r' }

// checkString is [Doc.stringEnd] for an exact text.
func checkString(s string, i int) (end int, escaped bool) {
	for ; i < len(s); i++ {
		// Skip to a quote, a backslash or a control character. A borrow can mark a
		// byte falsely, but only one after the first of those.
		for ; i+8 < len(s); i += 8 {
			x := word(s[i:])
			quotes, backslashes, controls := (x^ones*'"')-ones, (x^ones*'\\')-ones, x-ones*' '
			found := (quotes | backslashes | controls) &^ x & high
			if found != 0 {
				i += bits.TrailingZeros64(found) / 8
				break
			}
		}
		switch c := s[i]; {
		case c == '"':
			return i + 1, escaped
		case c < ' ':
			return -1, false
		case c == '\\':
			i++
			escaped = true
			if !isEscape(s[i:]) {
				return -1, false
			}
			if s[i] == '"' {
				i = skipEscapedQuotes(s, i+1) - 1
			}
		}
	}
	return -1, false
}

// skipEscapedQuotes skips words from i on in which every backslash escapes a quote, and
// there is no other quote and no control character. JSON inside a string has such an
// escape every few bytes, too many to stop at each.
func skipEscapedQuotes(s string, i int) int {
	var lastIsBackslash uint64 // in the place of a word's first byte
	for ; i+8 < len(s); i += 8 {
		x := word(s[i:])
		backslashes := matches(s[i:], '\\')
		hasControl := (x-ones*' ')&^x&high != 0
		if hasControl || matches(s[i:], '"') != backslashes<<8|lastIsBackslash {
			break
		}
		lastIsBackslash = backslashes >> 56
	}
	if lastIsBackslash != 0 {
		i-- // its escape has yet to be checked
	}
	return i
}

// isEscape reports whether a backslash may stand before s.
func isEscape(s string) bool {
	if s == "" {
		return false
	}
	switch s[0] {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return true
	}
	_, rest := hexRune(s[1:])
	return s[0] == 'u' && len(rest) < len(s[1:])
}

func isNumber(s string) bool {
	s = strings.TrimPrefix(s, "-")
	s, ok := strings.CutPrefix(s, "0")
	if !ok {
		s, ok = cutDigits(s)
	}
	if ok && s != "" && s[0] == '.' {
		s, ok = cutDigits(s[1:])
	}
	if ok && len(s) > 1 && (s[0] == 'e' || s[0] == 'E') {
		s = s[1:]
		if s[0] == '+' || s[0] == '-' {
			s = s[1:]
		}
		s, ok = cutDigits(s)
	}
	return ok && s == ""
}

func cutDigits(s string) (rest string, found bool) {
	i := 0
	for i < len(s) && s[i]-'0' <= 9 {
		i++
	}
	return s[i:], i > 0
}
