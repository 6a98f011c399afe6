package redact

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// Agents read files through tools, which dress the text up: with terminal
// colours, unusual spaces, and a gutter before each line. A text that shows
// signs of this is scanned twice, as it stands and with one layer taken off,
// since a gutter may hold a secret too. The second scan takes off the next layer.

// maxDressings bounds the layers, as in a coloured, numbered diff of a comment.
const maxDressings = 4

// scanUndressed scans s again without its outermost layer of dressing, if any.
func (sc *scanner) scanUndressed(s string, seen progress) {
	var decode decoder
	switch {
	case sc.dressings == maxDressings:
		return
	case seen.styling && nextStyling(s, 0) != noSubstitution:
		decode = nextStyling
	case seen.shownEnds:
		decode = nextShownSpace
	case seen.dressedKey:
		decode = nextGutter // only a key's value is sought on other lines
	default:
		return
	}
	sc.dressings++
	sc.scanView(s, 0, len(s), decode, func(view string) { sc.document(view, 0, false) })
	sc.dressings--
}

// escapeSpellings are the ways in which logs and source code write a terminal's escape character.
var escapeSpellings = [...]string{"\x1b", `\u001b`, `\u001B`, `\x1b`, `\x1B`, `\033`, `\e`, "^["}

const htmlSpace = "&nbsp;"

// lookalikes are the characters that stand for ASCII, or for nothing.
var lookalikes = [...]struct{ first, last, char rune }{
	{0x00a0, 0x00a0, ' '},     // no-break space
	{0x00ad, 0x00ad, removed}, // soft hyphen
	{0x2000, 0x200a, ' '},     // spaces of fixed widths
	{0x200b, 0x200f, removed}, // zero-width space, joiners and direction marks
	{0x2010, 0x2013, '-'},
	{0x202a, 0x202e, removed}, // direction overrides
	{0x202f, 0x202f, ' '},     // narrow no-break space
	{0x2060, 0x2060, removed}, // word joiner
	{0x2502, 0x2503, '|'},     // the upright lines of a table
	{0x2551, 0x2551, '|'},
	{0x3000, 0x3000, ' '}, // ideographic space
	{0xfeff, 0xfeff, removed},
}

func stylingAnchors() []anchor {
	note := func(sc *scanner, _ string, _ int) int {
		sc.seen.styling = true
		sc.needsParse = true
		return 0
	}
	anchors := []anchor{exact(htmlSpace, note), oneOfEach(note, "\x1b", "[](")}
	for _, escape := range escapeSpellings[1:] {
		anchors = append(anchors, exact(escape+"[", note))
	}
	for _, set := range lookalikes {
		var plain, small, capital []string
		for r := set.first; r <= set.last; r++ {
			plain = append(plain, string(r))
			small = append(small, fmt.Sprintf(`\u%04x`, r))
			capital = append(capital, fmt.Sprintf(`\u%04X`, r))
		}
		anchors = append(anchors, anyOf(note, plain), anyOf(note, append(small, capital...)))
	}
	return anchors
}

// nextStyling is the decoder for terminal codes and lookalike characters.
func nextStyling(s string, from int) substitution {
	for i := from; i < len(s); i++ {
		switch c := s[i]; {
		case c == '&' && hasAt(s, i, htmlSpace):
			return substitution{i, i + len(htmlSpace), ' '}
		case c == '\x1b', c == '\\', c == '^':
			if end := terminalCodeEnd(s, i); end > i {
				return substitution{i, end, removed}
			}
		case c == 0xc2, c == 0xe2, c == 0xe3, c == 0xef: // the first bytes of the lookalikes
			r, size := utf8.DecodeRuneInString(s[i:])
			for _, set := range lookalikes {
				if set.first <= r && r <= set.last {
					return substitution{i, i + size, set.char}
				}
			}
		}
	}
	return noSubstitution
}

// terminalCodeEnd returns the end of the ECMA-48 control sequence at s[i], or i.
func terminalCodeEnd(s string, i int) int {
	introducer := max(i, slashesEnd(s, i)-1) // the escape may itself be escaped
	for _, escape := range escapeSpellings {
		if !hasAt(s, introducer, escape) {
			continue
		}
		p := introducer + len(escape)
		switch at(s, p) {
		case '[': // a colour or a move of the cursor: parameters, then a letter
			p++
			for oneOf(s, p, digits+";:?") {
				p++
			}
			if is(s, p, letter) {
				return p + 1
			}
		case '(': // a character set, which tput selects after each colour
			if is(s, p+1, alnum) {
				return p + 2
			}
		case ']': // a hyperlink or a title, up to a bell or to ESC \
			end := span(s, p, graphic|blank|quote)
			if escape == "\x1b" && at(s, end) == '\a' {
				return end + 1
			}
			if escape == "\x1b" && hasAt(s, end, "\x1b\\") {
				return end + 2
			}
		}
	}
	return i
}

// nextShownSpace is the decoder for the tabs and line ends that cat -A shows as "^I", "^M" and "$".
func nextShownSpace(s string, from int) substitution {
	for i := from; i < len(s); i++ {
		switch {
		case hasAt(s, i, "^I"):
			return substitution{i, i + len("^I"), '\t'}
		case hasAt(s, i, "^M$") && endsLine(s, i+len("^M$")):
			return substitution{i, i + len("^M$"), removed}
		case s[i] == '$' && endsLine(s, i+1):
			return substitution{i, i + 1, removed}
		}
	}
	return noSubstitution
}

// showsEnds reports whether the line that ends at s[end] and the next both end in "$", as in the output of cat -A.
func showsEnds(s string, end int) bool {
	if at(s, end-1) != '$' {
		return false
	}
	next := nextLine(s, end)
	return next < len(s) && at(s, lineEnd(s, next)-1) == '$'
}

// nextGutter is the decoder for what tools put before each line.
func nextGutter(s string, from int) substitution {
	if from > 0 {
		from = nextLine(s, from)
	}
	for i := from; i < len(s); i = nextLine(s, i) {
		if end := blameHeadersEnd(s, i); end > i {
			return substitution{i, end, removed}
		}
		if isDiffMark(s, i) {
			return substitution{i, i + 1, ' '} // as the diff's unchanged lines have
		}
		if n := gutterLength(clip(s[i:], 2*lookahead)); n > 0 {
			return substitution{i, i + n, removed}
		}
	}
	return noSubstitution
}

// readable returns as much of s as may be read for the key at s[i]. If the key's
// line is dressed, what follows the next terminal code or gutter would be
// misread, and is left to the scan that takes the dressing off.
func (sc *scanner) readable(s string, i int) string {
	sc.noteLine(s, i)
	line := &sc.seen.line
	if !line.dressed {
		return s
	}
	if n := strings.IndexByte(clip(s[i:line.end], maxUserinfo), '\x1b'); n >= 0 {
		return s[:i+n]
	}
	return s[:line.end]
}

// noteLine records the bounds of the line that s[i] is in, and how it is dressed.
func (sc *scanner) noteLine(s string, i int) {
	line := &sc.seen.line
	if i < line.end {
		return
	}
	line.start = lineStart(s, i, line.end)
	line.end = lineEnd(s, i)
	text := s[line.start:line.end]
	line.dressed = isDiffMark(text, 0) || gutterLength(clip(text, 2*lookahead)) > 0 || strings.Contains(text, "\x1b[")
	line.dressed = line.dressed || isBlamedLine(s, line.start, line.end)
	line.dressed = line.dressed && sc.dressings < maxDressings
	sc.seen.dressedKey = sc.seen.dressedKey || line.dressed || isDiffContext(s, line.start, line.end)
	sc.seen.shownEnds = sc.seen.shownEnds || showsEnds(s, line.end)
}

// isDiffContext reports whether s[start:end] may be an unchanged line of a diff, which shows no gutter.
func isDiffContext(s string, start, end int) bool {
	if !oneOf(s, start, " -") {
		return false
	}
	below := clip(s[end:], maxRecord)
	return strings.Contains(below, "\n+") || strings.Contains(below, `\n+`) || strings.Contains(below, "\n-  ")
}

// isDiffMark reports whether the line at s[i] is added or removed in a diff,
// rather than an item of a list or a ruled line.
func isDiffMark(s string, i int) bool {
	if hasAt(s, i, "- ") && is(s, i+2, graphic|quote) {
		return false
	}
	return oneOf(s, i, "+-") && !hasAt(s, i+1, "--")
}

// gutterLength returns the length of the gutter that line starts with, or 0.
func gutterLength(line string) int {
	start := span(line, 0, blank)
	if oneOf(line, start, "#>") || hasAt(line, start, "< ") {
		return start + 1 // a comment, a quotation or a plain diff
	}
	end := tokenEnd(line, start, len(line))
	word := line[start:end]
	if word == "" {
		return 0
	}
	if isTimestamp(word) || word[0] == '[' && strings.HasSuffix(word, "]") && at(line, end) == ' ' {
		return end // a log's time, or a tag such as [pod/web]
	}
	if n := blameEnd(line, word); n > 0 {
		return n
	}
	if n := lineNumberEnd(line, start); n > 0 {
		return n
	}
	if start > 0 {
		return 0
	}
	if bar := span(line, end, blank); hasAt(line, bar, "| ") && is(word, len(word)-1, digit) {
		return bar + 1 // a container's name, as in "web-1  | "
	}
	return grepPrefixLength(word)
}

// blameEnd returns the end of git blame's "commit (author date 12)", given the
// line's first word, or 0. All between the commit and the number is optional.
func blameEnd(line, word string) int {
	commit := strings.TrimPrefix(word, "^")
	if len(commit) < 7 || span(commit, 0, hexDigit) < len(commit) {
		return 0
	}
	for i := range lineEnd(line, 0) {
		if line[i] == ')' && is(line, i-1, digit) {
			return i + 1
		}
	}
	return 0
}

// With --porcelain, git blame's gutter is whole lines of headers and then a tab:
//
//	<commit> 12 12 1
//	author Ann
//	…
//	filename app.yaml
//	<tab>the file's line
//
// Only the first header is repeated for a commit that has been described before.

// maxBlameHeaders bounds the headers before one line of a file.
const maxBlameHeaders = 16

// blameAnchors notes a porcelain blame even if no line shows a key, as in a private key's file.
func blameAnchors() []anchor {
	note := func(sc *scanner, _ string, _ int) int {
		sc.seen.dressedKey = true
		sc.needsParse = true
		return 0
	}
	return []anchor{exact("ter-tz ", note)} // the end of "committer-tz"
}

// isBlameCommit reports whether the line at s[i] starts with a full commit id and a line number.
func isBlameCommit(s string, i int) bool {
	const sha1Length, sha256Length = 40, 64
	end := spanUpTo(s, i, sha256Length, hexDigit)
	isCommit := end-i == sha1Length || end-i == sha256Length
	return isCommit && at(s, end) == ' ' && is(s, end+1, digit)
}

// blameHeadersEnd returns the start of the file's line that follows the porcelain headers at s[i], or i.
func blameHeadersEnd(s string, i int) int {
	if !isBlameCommit(s, i) {
		return i
	}
	line := i
	for range maxBlameHeaders {
		line = nextLine(s, line)
		if text := skipTab(s, line); text > line {
			return text
		}
	}
	return i
}

// isBlamedLine reports whether s[start:end] is a file's line in a porcelain blame, with more headers below it.
func isBlamedLine(s string, start, end int) bool {
	return skipTab(s, start) > start && isBlameCommit(s, nextLine(s, end))
}

// lineNumberEnd returns the end of the line number at line[i] with the mark
// after it, as in "12\t", "L12:", "12-" and "12 |", or 0.
func lineNumberEnd(line string, i int) int {
	if at(line, i) == 'L' {
		i++
	}
	end := spanUpTo(line, i, 7, digit)
	if end == i {
		return 0
	}
	if bar := span(line, end, blank); at(line, bar) == '|' && at(line, bar+1) != '|' && line[end] != '\t' {
		return bar + 1
	}
	for _, mark := range [...]string{"\t", `\t`, "→", ":", "-", ")", " "} {
		if hasAt(line, end, mark) {
			return end + len(mark)
		}
	}
	return 0
}

// grepPrefixLength returns the length of the "path:12:", "path-12-" or "path:"
// that word starts with, or 0.
func grepPrefixLength(word string) int {
	numbered := 0 // the first such prefix, in case no file name has an extension
	for i := 1; i < len(word); i++ {
		if !oneOf(word, i, ":-") {
			continue
		}
		end := span(word, i+1, digit)
		hasNumber := end > i+1 && at(word, end) == word[i]
		extension := spanBack(word, i, 10, lower)
		hasExtension := extension < i && at(word, extension-1) == '.'
		switch {
		case hasExtension && hasNumber:
			return end + 1
		case hasExtension && (strings.Contains(word[:i], "/") || inList(word[extension:i], fileExtensions)):
			return i + 1
		case hasNumber && numbered == 0:
			numbered = end + 1
		}
	}
	return numbered
}

// isTimestamp reports whether word is like 2025-03-14, 2025-03-14T09:26:53.1Z or 09:26:53.
func isTimestamp(word string) bool {
	isClock := span(word, 0, digit) == 2 && at(word, 2) == ':' && at(word, 5) == ':' && span(word, 6, digit|dot) == len(word)
	whole, _, _ := strings.Cut(word, ".")
	return isClock || isDate(whole)
}
