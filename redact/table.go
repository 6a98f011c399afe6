package redact

import (
	"strings"
	"unicode/utf8"
)

// In a table, the header names the secrets of all rows. Each format of table
// has a function that splits a row into cells; the rest is shared.

// A cell is the bounds of one value in a row.
type cell struct{ start, end int }

// A column is one that has a sensitive name.
type column struct {
	index      int
	name, rule string
	doubtful   bool // only values that look like credentials are masked
	from, to   int  // in a table aligned by spaces, where its name stands, in characters
}

// A table is the one that is being read. Its slices are reused for the next.
type table struct {
	width   int // the number of cells in the header
	columns []column
	cells   []cell // of the current row
}

// maxColumns bounds the sensitive columns of one table.
const maxColumns = 32

// readHeader takes the current row for the header, and reports whether it is
// one with a sensitive column. If doubtful, the text may be no table at all.
func (sc *scanner) readHeader(s string, doubtful bool) bool {
	t := &sc.table
	t.width = len(t.cells)
	t.columns = t.columns[:0]
	for index, c := range t.cells {
		name := c.trim(s).in(s)
		if !isColumnName(name) {
			if index > 0 {
				return false
			}
			doubtful = true // the table may start in the middle of a line
		}
		name, _, _ = strings.Cut(name, " (") // a remark, as in "password (plain)"
		col := column{index: index, name: name, rule: sc.keyRule(name)}
		if col.rule == "" && !sc.off && !sc.allow[name] {
			col.rule = sc.weakKeyRule(name)
			col.doubtful = true
		}
		isWord := len(name) <= 40 && !isMixed(name) && caseChanges(name) <= 3 && !strings.ContainsAny(name, "/+{")
		if col.rule != "" && isWord && len(t.columns) < maxColumns {
			t.columns = append(t.columns, col)
		}
	}
	// "password,hunter2" is rather the first in a list of keys and values.
	if t.width == 2 && len(t.columns) == 1 && t.columns[0].index == 0 {
		other := t.cells[1].trim(s).in(s)
		doubtful = doubtful || !inList(other[lastWord(other):], "user username name email login id host account service owner")
	}
	for k := range t.columns {
		t.columns[k].doubtful = t.columns[k].doubtful || doubtful
	}
	return len(t.columns) > 0
}

func isColumnName(name string) bool {
	return len(name) <= 64 && strings.Count(name, " ") <= 4 && !strings.ContainsAny(name, "=:;{}<>\"!&\\")
}

func (c cell) in(s string) string { return s[c.start:c.end] }

// trim returns c without the white space, quotes and Markdown emphasis around it.
func (c cell) trim(s string) cell {
	c.start = span(s[:c.end], c.start, space)
	c.end = spanBack(s, c.end, c.end-c.start, space)
	for _, mark := range [...]string{"**", `\"`, `"`, "'", "`"} {
		text := c.in(s)
		if len(text) >= 2*len(mark) && strings.HasPrefix(text, mark) && strings.HasSuffix(text, mark) {
			return cell{c.start + len(mark), c.end - len(mark)}
		}
	}
	return c
}

// holdsSecret judges a value in the column.
func (col *column) holdsSecret(v string) bool {
	switch {
	case classesIn(v)&(alnum|nonASCII) == 0, len(v) < 3, isPlaceholder(v), inList(v, notSecrets), inList(v, `n/a nan ✓ ✔ ✗ —`):
		return false
	case isHarmless(col.rule, col.name, v, ""):
		return false
	case col.doubtful:
		return looksLikeCredential(col.rule, v) && !isExpression(v, true)
	case col.rule == rulePassword, col.rule == ruleCustomKey, col.rule == ruleCardCode, col.rule == ruleSSN:
		return true
	case hasOtherMeanings(col.rule, col.name), inList(col.name, "secret secrets"):
		return hasRandomPart(v) || len(v) >= 6 && isGenerated(v) && span(v, 0, alnum) == len(v)
	}
	return !isSentence(v)
}

// maskRow masks the sensitive cells of the current row, and reports whether the table may go on.
func (sc *scanner) maskRow(s string) bool {
	t := &sc.table
	extra := len(t.cells) - t.width
	for _, col := range t.columns {
		if col.index >= len(t.cells) {
			break
		}
		// A row of another width may be prose, or have a delimiter within a secret.
		col.doubtful = col.doubtful || extra != 0
		c := cell{t.cells[col.index].start, t.cells[col.index+max(0, extra)].end}
		whole := c.trim(s)
		if extra > 0 && !col.holdsSecret(whole.in(s)) {
			whole = t.cells[col.index].trim(s)
		}
		if col.holdsSecret(whole.in(s)) {
			sc.mask(s, whole.start, whole.end, col.rule, byKey)
		}
	}
	return len(t.cells) >= min(2, t.width)
}

// textTable reads the table, if any, in whose header the key that ends at s[i] stands:
// CSV and its kin, Markdown, or what a database's shell prints.
func (sc *scanner) textTable(s string, i int) {
	after := span(s, skipEmphasis(s, skipQuote(s, i)), blank)
	endsName := endsLine(s, after) || oneOf(s, after, "|,;*(") || after > i && is(s, after, letter|quote)
	if i <= sc.seen.table || !endsName {
		return
	}
	start, end := sc.seen.line.start, min(len(s), sc.seen.line.end)
	sc.seen.table = end
	body := nextLine(s, end)
	if body == len(s) {
		return
	}
	header := strings.TrimLeft(s[start:end], " \t")
	if s[start] == '\t' && !strings.Contains(header, "\t") {
		return // code
	}
	isRuled := isRuleLine(s[body:lineEnd(s, body)])
	for _, delimiter := range []byte("|\t,;") {
		if strings.IndexByte(header, delimiter) >= 0 {
			sc.delimitedTable(s, start, delimiter, isRuled)
			return
		}
	}
	sc.alignedTable(s, start, end, isRuled)
}

// isRuleLine reports whether line is like "---+---", "|:--|" or "├───┤".
func isRuleLine(line string) bool {
	for _, r := range line {
		isBoxDrawing := '─' <= r && r <= '╿'
		if !isBoxDrawing && !strings.ContainsRune("-=+|: \t", r) {
			return false
		}
	}
	return strings.ContainsAny(line, "-=─━═")
}

func (sc *scanner) delimitedTable(s string, start int, delimiter byte, isRuled bool) {
	end := sc.splitLine(s, start, delimiter)
	header := s[start:end]
	// Code and prose have lists too, with a space after each comma or a comma at the end.
	isList := delimiter == ',' && (strings.Contains(header, ", ") || strings.HasSuffix(header, ",")) ||
		delimiter == ';' && strings.HasSuffix(header, ";") || hasAt(header, 0, "\t") || strings.Contains(header, "||")

	// Under a line with as many cells, this is rather a row that mentions a key.
	above := rowAbove(s, start)
	sameWidth := !isRuled && countByte(above, delimiter) == countByte(header, delimiter)
	if sameWidth && shareNumberColumn(above, header, delimiter) {
		return
	}
	doubtful := !isRuled && isList || sameWidth && !strings.Contains(above, ", ")
	if !sc.readHeader(s, doubtful) {
		return
	}
	interrupted := false // by a line that is no row
	for i := nextLine(s, end); i < len(s); i = nextLine(s, end) {
		end = sc.splitLine(s, i, delimiter)
		if interrupted && !sc.resumesTable(s) {
			return
		}
		interrupted = !isRuleLine(s[i:end]) && !sc.maskRow(s)
		sc.seen.table = end
	}
}

// resumesTable reports whether the current row, after a blank or short one, is
// plainly the table's own rather than prose or another table's header.
func (sc *scanner) resumesTable(s string) bool {
	t := &sc.table
	col := t.columns[0]
	col.doubtful = true
	return len(t.cells) == t.width && col.holdsSecret(t.cells[col.index].trim(s).in(s))
}

// rowAbove returns the last line before the one at s[start] that is not a rule, if any.
func rowAbove(s string, start int) string {
	limit := max(0, start-maxRecord)
	for start > limit {
		end := lineBreakStart(s, start)
		if end == start {
			break
		}
		start = lineStart(s, end, limit)
		if line := s[start:end]; !isRuleLine(line) {
			return line
		}
	}
	return ""
}

// shareNumberColumn reports whether two rows have numbers, dates or versions in the
// same column.
func shareNumberColumn(a, b string, delimiter byte) bool {
	isNumber := func(cell string) bool {
		cell = strings.Trim(cell, ` "`)
		return is(cell, 0, digit) && strings.Trim(cell, "0123456789.-:/") == ""
	}
	for a != "" && b != "" {
		var cellA, cellB string
		cellA, a, _ = strings.Cut(a, string(delimiter))
		cellB, b, _ = strings.Cut(b, string(delimiter))
		if isNumber(cellA) && isNumber(cellB) {
			return true
		}
	}
	return false
}

func countByte(s string, c byte) (n int) {
	for i := range len(s) {
		if s[i] == c {
			n++
		}
	}
	return n
}

// splitLine reads the row that starts at s[i], and returns its end. A cell in
// double quotes may hold delimiters and line breaks.
func (sc *scanner) splitLine(s string, i int, delimiter byte) int {
	t := &sc.table
	t.cells = t.cells[:0]
	start := i
	for ; !endsLine(s, i); i++ {
		if s[i] == '"' && i == start && delimiter != '|' {
			i = quotedCellEnd(s, i) - 1
		} else if s[i] == delimiter {
			t.cells = append(t.cells, cell{start, i})
			start = i + 1
		}
	}
	t.cells = append(t.cells, cell{start, i})
	return i
}

// quotedCellEnd returns the end of the CSV or SQL string that opens at s[i], in
// which a quote is written twice. If it is not closed nearby, it returns i+1.
func quotedCellEnd(s string, i int) int {
	for p := i + 1; p < min(len(s), i+maxUserinfo); p++ {
		if s[p] != s[i] {
			continue
		}
		if at(s, p+1) != s[i] {
			return p + 1
		}
		p++
	}
	return i + 1
}

// alignedTable reads a table whose columns are lined up or separated with spaces,
// or that has only one.
func (sc *scanner) alignedTable(s string, start, end int, isRuled bool) {
	t := &sc.table
	header := s[start:end]
	if len(header) > maxRecord || span(header, 0, dotted|blank|nonASCII|quote) < len(header) {
		return
	}
	sc.splitWords(s[:end], start)
	isCapitals := classesIn(header)&lower == 0 && strings.Contains(strings.TrimSpace(header), "  ")
	isSure := isRuled || isCapitals
	if !sc.readHeader(s, !isSure) {
		return
	}
	first := t.columns[0]
	isDeclaration := t.width > 1 && first.index == 0 // as in "Password  string"
	if !isSure && (isDeclaration || sc.keyRule(first.name) == "") {
		return
	}
	for k := range t.columns {
		c := t.cells[t.columns[k].index]
		t.columns[k].from = utf8.RuneCountInString(s[start:c.start])
		t.columns[k].to = utf8.RuneCountInString(s[start:c.end])
	}
	for i := nextLine(s, end); i < len(s); i = nextLine(s, end) {
		end = lineEnd(s, i)
		row := strings.TrimSpace(s[i:end])
		if isRuleLine(row) {
			continue
		}
		isAligned := t.width > 1 && strings.Contains(row, "  ")
		sc.splitWords(s[:end], i)
		if !isAligned && len(t.cells) != t.width {
			return
		}
		for _, col := range t.columns {
			var c cell
			if isAligned {
				c = wordUnder(s[:end], i, col)
			} else {
				c = t.cells[col.index].trim(s)
				col.doubtful = col.doubtful || t.width > 1 // it may be a sentence
			}
			if col.holdsSecret(c.in(s)) {
				sc.mask(s, c.start, c.end, col.rule, byKey)
			} else if col.doubtful && t.width == 1 {
				return
			}
		}
		sc.seen.table = end
	}
}

// splitWords reads the row from s[i] to the end of s, whose cells are its words.
func (sc *scanner) splitWords(s string, i int) {
	t := &sc.table
	t.cells = t.cells[:0]
	for i = span(s, i, blank); i < len(s); {
		end := span(s, i, ^blank)
		if hasFoldAt(s, end, " key") && !is(s, end+len(" key"), ^blank) { // "API KEY" is one name
			end += len(" key")
		}
		t.cells = append(t.cells, cell{i, end})
		i = span(s, end, blank)
	}
}

// wordUnder returns the word that stands under the name of col, in the line from s[line] to the end of s.
func wordUnder(s string, line int, col column) cell {
	position := 0
	for offset := range s[line:] {
		i := line + offset
		if position >= col.to {
			break
		}
		if position >= col.from && !is(s, i, blank) {
			return cell{spanBack(s, i, offset, graphic|quote), span(s, i, graphic|quote)}
		}
		position++
	}
	return cell{}
}
