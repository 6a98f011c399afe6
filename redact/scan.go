package redact

import (
	"cmp"
	"math/bits"
	"slices"
	"strings"
	"sync"
)

// How a text is scanned
//
// Every rule has an anchor: a few bytes that each of its matches contains, such
// as "ghp_" or "token". The prefilter (filter.go) finds all anchors in one pass,
// and at each the rule's check reads the text around it and records edits. At
// the end the edits are merged and applied.
//
// The checks read plain text. Escapes, colours and gutters are taken off in
// front of them, by scanning a decoded view of the text (view.go, dressing.go).
//
// JSON is first probed: scanned as flat text, only to learn whether any anchor
// calls for a closer look. Most documents have none. The others are parsed
// (json.go, object.go), and each string in them is scanned as a text of its own.

// kind orders the rules: of two that find the same bytes, the lesser names the marker.
type kind uint8

const (
	media       kind = iota
	knownShape       // a long generated key of a known shape
	credential       // any other secret known by its form
	byKey            // known only by its key
	environment      // the value of an environment variable
	account          // a card number or IBAN
	personal
	email
)

// A finding is something to be replaced.
type finding struct {
	rule   string // for media, the type
	kind   kind
	secret string // unescaped
	quoted bool   // the replacement needs quotes around it
}

// An edit replaces [start, end) with text.
type edit struct {
	start, end int
	text       string
	kind       kind
}

// A scanner collects the edits for one input. Its methods append edits whose
// offsets are relative to the string they were given.
type scanner struct {
	*Redactor
	edits       []edit
	scratch     []byte // a stack of unescaped texts
	table       table  // see table.go
	secretsOnly bool   // media and personal data are passed over

	// A probe scans JSON as flat text and stops at the first sign that it is
	// worth parsing. A check whose verdict depends on quoting sets needsParse
	// before it judges, so that a probe errs only towards parsing.
	probing, needsParse bool

	seen      progress
	escapes   int // layers of percent and \u escapes being looked through
	dressings int // layers of colours and gutters being looked through
	documents int // layers of JSON inside strings
}

// progress is what has been learnt of the current text.
type progress struct {
	// These say how far some checks have read, so that none covers the same ground twice.
	key, valueStart, valueEnd                         int
	jwt, url, parameter, escape, command, tag, base64 int
	table, sql, html, list                            int

	// line is that of the latest sensitive key.
	line struct {
		start, end int
		dressed    bool
	}
	dressedKey bool // some such line was dressed, or is part of a diff
	shownEnds  bool // some such line ends in the "$" of cat -A
	styling    bool // it may have terminal codes or lookalike characters
}

var scanners = sync.Pool{New: func() any { return new(scanner) }}

func newScanner(r *Redactor) *scanner {
	sc := scanners.Get().(*scanner)
	sc.Redactor = r
	return sc
}

func (sc *scanner) release() {
	if cap(sc.scratch) > 1<<20 || cap(sc.edits) > 1<<12 || cap(sc.table.cells) > 1<<12 {
		return
	}
	columns := sc.table.columns[:cap(sc.table.columns)]
	clear(columns) // their names are parts of the input
	*sc = scanner{edits: sc.edits[:0], scratch: sc.scratch[:0], table: table{columns: columns, cells: sc.table.cells}}
	scanners.Put(sc)
}

// maxDocuments bounds the layers of JSON inside JSON strings that are parsed.
// A deeper one that needs parsing is masked whole.
const maxDocuments = 16

// document scans s, which has no anchor before from, as JSON if it is JSON and
// as text otherwise. A bare number counts as JSON only if isJSON is set.
func (sc *scanner) document(s string, from int, isJSON bool) {
	if isJSON || startsJSON(s) {
		if !sc.noSkipping && !sc.probe(s, from) {
			return
		}
		if sc.documents == maxDocuments {
			sc.mask(s, 0, len(s), ruleTooDeep, byKey)
			return
		}
		mark := len(sc.edits)
		sc.documents++
		ok := sc.json(s)
		sc.documents--
		if ok {
			return
		}
		sc.edits = sc.edits[:mark]
	}
	sc.text(s, from)
}

// probe reports whether the JSON document s needs parsing.
func (sc *scanner) probe(s string, from int) bool {
	sc.probing = true
	sc.needsParse = false
	sc.text(s, from)
	sc.probing = false
	return sc.needsParse
}

// text runs the checks at every anchor in s[from:], and then the user's patterns.
func (sc *scanner) text(s string, from int) {
	outer := sc.seen
	sc.seen = progress{}
	f := sc.known.Load().filter()
	for !sc.probing || !sc.needsParse {
		i, candidates := f.next(s, from)
		if i >= len(s) {
			break
		}
		from = i + 1
		for ; candidates != 0; candidates &= candidates - 1 { // each bucket in the set
			for _, a := range f.buckets[bits.TrailingZeros32(candidates)] {
				if a.matches(s, i) {
					from = max(from, a.check(sc, s, i))
				}
			}
		}
	}
	seen := sc.seen
	sc.seen = outer
	if !sc.probing {
		sc.scanUndressed(s, seen)
	}
	if len(sc.patterns) > 0 {
		sc.matchPatterns(s)
	}
}

// matchPatterns applies the user's patterns to the text between markers.
func (sc *scanner) matchPatterns(s string) {
	for from := 0; from < len(s); {
		to, next := sc.nextMarker(s, from)
		for _, p := range sc.patterns {
			group := max(0, p.Regexp.SubexpIndex("secret"))
			for _, m := range p.Regexp.FindAllStringSubmatchIndex(s[from:to], -1) {
				sc.mask(s, from+m[2*group], from+m[2*group+1], p.Name, credential)
			}
		}
		from = next
	}
}

// mask records that s[start:end] is a secret, and returns end.
func (sc *scanner) mask(s string, start, end int, rule string, k kind) int {
	if start < end {
		sc.replace(start, end, finding{rule: rule, kind: k, secret: s[start:end]})
	}
	return end
}

// maskWord is mask for a value that may be unquoted. In the Drop mode it leaves
// quotes, so that the next word does not take the value's place.
func (sc *scanner) maskWord(s string, start, end int, rule string) {
	needsQuotes := sc.mode == Drop && !is(s, start-1, quote) && end-start < len(s)
	sc.replace(start, end, finding{rule: rule, kind: byKey, secret: s[start:end], quoted: needsQuotes})
}

// replace records that the marker for f takes the place of [start, end).
func (sc *scanner) replace(start, end int, f finding) {
	isSecret := f.kind != media && f.kind < account
	if sc.secretsOnly && !isSecret {
		return
	}
	if f.kind != media && sc.exempt(f.secret) {
		return
	}
	if sc.probing {
		sc.needsParse = true
		return
	}
	text := sc.marker(f)
	if f.quoted {
		text = `"` + text + `"`
	}
	sc.edits = append(sc.edits, edit{start, end, text, f.kind})
}

// merge sorts the edits from mark on, joins those that overlap, and returns them.
func (sc *scanner) merge(mark int) []edit {
	edits := sc.edits[mark:]
	if len(edits) < 2 {
		return edits
	}
	slices.SortFunc(edits, func(a, b edit) int {
		return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(b.end, a.end), cmp.Compare(a.kind, b.kind))
	})
	merged := edits[:1]
	for _, e := range edits[1:] {
		last := &merged[len(merged)-1]
		if e.start < last.end {
			last.end = max(last.end, e.end)
		} else {
			merged = append(merged, e)
		}
	}
	sc.edits = sc.edits[:mark+len(merged)]
	return merged
}

func apply(s string, edits []edit) string {
	if len(edits) == 0 {
		return s
	}
	size := len(s)
	for _, e := range edits {
		size += len(e.text) - (e.end - e.start)
	}
	var b strings.Builder
	b.Grow(size)
	from := 0
	for _, e := range edits {
		b.WriteString(s[from:e.start])
		b.WriteString(e.text)
		from = e.end
	}
	b.WriteString(s[from:])
	return b.String()
}
