package backend

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// AppendFolded appends the form of a text in which phrases are looked for. It is in
// lower case, each run of white space is one space, and curly quotes are straight.
//
// A text with a backslash may be JSON. It is appended twice: as it is, and then,
// after a line feed, with JSON's escapes read. No phrase holds a line feed.
//
// An index for search must be made from this form. It changes only with
// [store.RulesVersion].
func AppendFolded(dst []byte, text string) []byte {
	dst = appendFolded(dst, text, false)
	if strings.IndexByte(text, '\\') >= 0 {
		dst = appendFolded(append(dst, '\n'), text, true)
	}
	return dst
}

// appendFolded is most of the cost of indexing a text, so it takes what is plain in it
// eight bytes at a time.
func appendFolded(dst []byte, text string, readEscapes bool) []byte {
	dst = slices.Grow(dst, len(text))
	afterSpace := false
	for text != "" {
		for len(text) >= 8 && text[0] < utf8.RuneSelf {
			folded, special := foldWord(binary.LittleEndian.Uint64([]byte(text[:8])), afterSpace, readEscapes)
			dst = binary.LittleEndian.AppendUint64(dst, folded)
			if special != 0 {
				plain := bits.TrailingZeros64(special) / 8
				dst = dst[:len(dst)-8+plain]
				if plain > 0 {
					afterSpace = text[plain-1] == ' '
				}
				text = text[plain:]
				break
			}
			afterSpace = text[7] == ' '
			text = text[8:]
		}
		if text == "" {
			break
		}
		r, size := utf8.DecodeRuneInString(text)
		if r == '\\' && readEscapes {
			r, size = readEscape(text)
		}
		text = text[size:]
		r = foldRune(r)
		if r != ' ' || !afterSpace {
			dst = utf8.AppendRune(dst, r)
		}
		afterSpace = r == ' '
	}
	return dst
}

// foldWord puts the eight bytes of a word in lower case. It sets the top bit of special
// for each byte that needs more: one that is not printable ASCII, repeats a space or
// begins an escape.
func foldWord(word uint64, afterSpace, readEscapes bool) (folded, special uint64) {
	// Each of these sets answers a question for every byte, in its top bit.
	const ones, top = 0x0101010101010101, 0x8080808080808080
	ascii := word &^ top
	atLeast := func(c uint64) uint64 { return (ascii + ones*(0x80-c)) & top }
	spaces := atLeast(' ') &^ atLeast(' '+1)
	capitals := atLeast('A') &^ atLeast('Z'+1)
	special = word&top | top&^atLeast(' ') | spaces&(spaces<<8)
	if afterSpace {
		special |= spaces & 0x80
	}
	if readEscapes {
		special |= atLeast('\\') &^ atLeast('\\'+1)
	}
	return word | capitals>>2, special
}

// foldRune returns the folded form of a character, from a table if it can.
func foldRune(r rune) rune {
	switch {
	case r < utf8.RuneSelf:
		return rune(foldedASCII[r])
	case r <= lastInTable:
		return rune(foldedAlphabets()[r])
	case r < 0xa640 || 0xac00 <= r && r < 0xff21:
		return r // Chinese, Japanese and Korean have no case
	}
	return foldByRule(r)
}

// lastInTable is the last character that is a space. Nearly all alphabets come before.
const lastInTable = 0x3000

var (
	foldedASCII     = [utf8.RuneSelf]uint16(foldTable(utf8.RuneSelf))
	foldedAlphabets = sync.OnceValue(func() []uint16 { return foldTable(lastInTable + 1) })
)

func foldTable(size int) []uint16 {
	table := make([]uint16, size)
	for r := range table {
		table[r] = uint16(foldByRule(rune(r)))
	}
	return table
}

func foldByRule(r rune) rune {
	switch r {
	case '‘', '’', '‚', '‛', 'ʼ':
		return '\''
	case '“', '”', '„', '‟':
		return '"'
	}
	if unicode.IsSpace(r) {
		return ' '
	}
	// Going through upper case unites the letters that have two lower forms: σ and ς.
	return unicode.ToLower(unicode.ToUpper(r))
}

// shortEscapes has what each character stands for after a backslash.
var shortEscapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// readEscape returns the character that a JSON escape at the start of s stands for,
// or else the backslash itself.
func readEscape(s string) (r rune, size int) {
	if len(s) > 1 && shortEscapes[s[1]] != 0 {
		return rune(shortEscapes[s[1]]), 2
	}
	first, ok := readCodeUnit(s)
	// No encoder escapes an ASCII letter or digit, and MayMatch relies on that.
	if !ok || isASCIIAlphanumeric(first) {
		return '\\', 1
	}
	if second, ok := readCodeUnit(s[6:]); ok && utf16.IsSurrogate(first) {
		return utf16.DecodeRune(first, second), 12
	}
	return first, 6
}

// readCodeUnit reads an escape such as \u00fc.
func readCodeUnit(s string) (unit rune, ok bool) {
	if len(s) < 6 || s[:2] != `\u` {
		return 0, false
	}
	n, err := strconv.ParseUint(s[2:6], 16, 16)
	return rune(n), err == nil
}
