package backend

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A needle looks for a folded phrase in text that is not folded. It goes to each place
// where the text has the phrase's rarest character, which [strings.Index] finds far
// faster than the text could be folded, and compares outwards from there. It does not
// read JSON's escapes: where it meets one, the answer is "maybe".
type needle struct {
	before, after []rune   // the phrase on each side of the anchor, going outwards
	anchors       []string // the spellings of the rarest character; none if no character will do
	mayBeEscaped  bool     // JSON may spell the anchor with \u
}

func newNeedle(phrase string) (n needle) {
	runes := []rune(phrase)
	rarest := 0
	for i, r := range runes {
		if rarity(r) > rarity(runes[rarest]) {
			rarest = i
		}
	}
	anchor := runes[rarest]
	if rarity(anchor) == 0 {
		return needle{}
	}
	n.before, n.after = runes[:rarest], runes[rarest+1:]
	slices.Reverse(n.before)

	spellings := []rune{anchor}
	for r := unicode.SimpleFold(anchor); r != anchor; r = unicode.SimpleFold(r) {
		spellings = append(spellings, r)
	}
	if anchor == 'i' {
		spellings = append(spellings, 'İ', 'ı') // SimpleFold keeps them apart
	}
	for _, r := range spellings {
		n.anchors = append(n.anchors, string(r))
		n.mayBeEscaped = n.mayBeEscaped || !isASCIIAlphanumeric(r)
	}
	return n
}

func isASCIIAlphanumeric(r rune) bool {
	return r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r))
}

// rarity ranks a folded character as an anchor. It is zero for those that have too many
// spellings to be one.
func rarity(r rune) int {
	const commonFirst = "etaoinsrlhdcump.f,g:yw0b1v_k2-"
	if r <= ' ' || r == '\'' || r == '"' {
		return 0
	}
	if i := strings.IndexRune(commonFirst, r); i >= 0 {
		return 1 + i
	}
	return 1 + len(commonFirst)
}

func (n *needle) mayOccurIn(text string) bool {
	if n.anchors == nil || n.mayBeEscaped && strings.Contains(text, `\u`) {
		return true
	}
	for _, anchor := range n.anchors {
		for at := 0; ; at += len(anchor) {
			skip := strings.Index(text[at:], anchor)
			if skip < 0 {
				break
			}
			at += skip
			if mayStartWith(text[at+len(anchor):], n.after) && mayEndWith(text[:at], n.before) {
				return true
			}
		}
	}
	return false
}

func mayStartWith(text string, phrase []rune) bool {
	var last rune
	for len(phrase) > 0 && text != "" {
		r, size := utf8.DecodeRuneInString(text)
		text = text[size:]
		r = foldRune(r)
		switch {
		case r == '\\':
			return true
		case r == phrase[0]:
			phrase = phrase[1:]
		case r != ' ' || last != ' ':
			return false
		}
		last = r
	}
	return len(phrase) == 0
}

// mayEndWith takes the phrase backwards.
func mayEndWith(text string, phrase []rune) bool {
	const longestEscape = len(`\u00fc`)
	var last rune
	for len(phrase) > 0 && text != "" {
		tail := text[max(0, len(text)-longestEscape):]
		r, size := utf8.DecodeLastRuneInString(text)
		text = text[:len(text)-size]
		r = foldRune(r)
		switch {
		case r == '\\':
			return true
		case r == phrase[0]:
			phrase = phrase[1:]
		case r != ' ' || last != ' ':
			return strings.IndexByte(tail, '\\') >= 0
		}
		last = r
	}
	return len(phrase) == 0
}
