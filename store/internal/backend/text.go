package backend

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// A TextMatcher finds a phrase in stored text, ignoring case.
type TextMatcher struct {
	// Forms is the phrase in lower case, and as JSON encoders may have escaped it.
	Forms   []string
	needles []needle
}

// A needle is searched for by its rarest letter, which strings.IndexByte finds
// far faster than the text could be put in lower case.
type needle struct {
	runes  []rune
	anchor int      // index in runes
	cases  []string // the spellings of runes[anchor]
}

func newTextMatcher(phrase string) *TextMatcher {
	if phrase == "" {
		return nil
	}
	m := &TextMatcher{}
	for _, spelling := range []string{phrase, strings.ToLower(phrase)} {
		for _, form := range []string{spelling, escapeJSON(spelling, false), escapeJSON(spelling, true), escapeNonASCII(escapeJSON(spelling, false))} {
			if form = strings.ToLower(form); !slices.Contains(m.Forms, form) {
				m.Forms, m.needles = append(m.Forms, form), append(m.needles, newNeedle(form))
			}
		}
	}
	return m
}

func escapeJSON(s string, html bool) string {
	var b strings.Builder
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(html)
	_ = enc.Encode(s) // a string always encodes
	return b.String()[1 : b.Len()-len("\"\n")]
}

func escapeNonASCII(s string) string {
	var b strings.Builder
	for _, unit := range utf16.Encode([]rune(s)) {
		if unit < utf8.RuneSelf {
			b.WriteByte(byte(unit))
		} else {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}

func newNeedle(lower string) needle {
	const commonFirst = ` etaoinsrlhdc"ump.f,g:yw0b1v_k2-`
	rarity := func(r rune) int { return int(uint8(strings.IndexRune(commonFirst, r))) }
	n := needle{runes: []rune(lower)}
	for i, r := range n.runes {
		if rarity(r) > rarity(n.runes[n.anchor]) {
			n.anchor = i
		}
	}
	anchor := n.runes[n.anchor]
	n.cases = []string{string(anchor)}
	for r := unicode.SimpleFold(anchor); r != anchor; r = unicode.SimpleFold(r) {
		n.cases = append(n.cases, string(r))
	}
	if anchor == 'i' {
		n.cases = append(n.cases, "İ") // its lower case is i, but it does not fold
	}
	return n
}

// Match reports whether text holds the phrase.
func (m *TextMatcher) Match(text string) bool {
	for i := range m.needles {
		n := &m.needles[i]
		for _, anchor := range n.cases {
			for at := 0; ; at += len(anchor) {
				skip := strings.Index(text[at:], anchor)
				if skip < 0 {
					break
				}
				if at += skip; n.around(text[:at], text[at+len(anchor):]) {
					return true
				}
			}
		}
	}
	return false
}

// around reports whether the needle's other letters end before and start after.
func (n *needle) around(before, after string) bool {
	for _, want := range n.runes[n.anchor+1:] {
		r, size := utf8.DecodeRuneInString(after)
		if size == 0 || !sameLetter(r, want) {
			return false
		}
		after = after[size:]
	}
	for _, want := range slices.Backward(n.runes[:n.anchor]) {
		r, size := utf8.DecodeLastRuneInString(before)
		if size == 0 || !sameLetter(r, want) {
			return false
		}
		before = before[:len(before)-size]
	}
	return true
}

func sameLetter(r, lower rune) bool {
	if r < utf8.RuneSelf {
		return r == lower || 'A' <= r && r <= 'Z' && r+'a'-'A' == lower
	}
	return r == lower || unicode.ToLower(r) == lower || unicode.ToUpper(r) == unicode.ToUpper(lower)
}
