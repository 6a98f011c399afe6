package redact

import "strings"

// A link is how a key is tied to its value in text. The looser it is, the more
// a bare value must look like a credential.
type link uint8

const (
	unlinked  link = iota
	hinted         // "password v", or any link to a key such as "pass"
	loose          // "password is v", "--password v"
	spaced         // "password: v", "password = v"
	tight          // "password=v", "Password:v"
	announced      // "Authorization: Bearer v"
	element        // "<password>v</password>"
)

// A pair is a sensitive key in text and the start of its value.
type pair struct {
	rule      string
	key       string // the identifier that ends in the sensitive suffix
	keyStart  int
	quotedKey bool
	link      link
	assigns   bool // the operator has an "=", as in code
	value     int
}

// assignment masks the value after the key that ends at s[end], if that key is sensitive.
func (sc *scanner) assignment(s string, end int) int {
	if end <= sc.done.key {
		return 0
	}
	sc.done.key = end
	if oneOf(s, end, "(,.)") {
		return 0
	}
	p := pair{rule: sc.suffixRule(s[:end], true)}
	isHint := p.rule == ""
	if isHint {
		if p.rule = hintRule(s[:end]); p.rule == "" {
			return 0
		}
	}
	p.keyStart = min(end, pastEscape(s, spanBack(s, end, 64, dotted|nonASCII)))
	if p.key = s[p.keyStart:end]; sc.allow[p.key] {
		return 0
	}
	p.readLink(s, p.closeKey(s, end))
	// A bare word after the key in a sentence reads the same in and out of JSON.
	sc.suspect = sc.suspect || p.quotedKey || p.link > hinted ||
		p.link == hinted && (skipQuote(s, p.value) > p.value || strings.Contains(s[end:p.value], `\`))
	if isHint {
		if p.link < spaced {
			return 0
		}
		p.link = hinted
	}
	if p.link != unlinked {
		sc.done.key = max(end, sc.value(s, &p))
	}
	return 0
}

// closeKey skips the quotes and brackets that close the key which ends at s[i].
func (p *pair) closeKey(s string, i int) int {
	if q := skipQuote(s, i); q > i {
		i, p.quotedKey = q, true
	} else if q := skipQuote(s, i+1); oneOf(s, i, " :") && q > i+1 && at(s, q) == ':' {
		i, p.quotedKey = q, true // a form's label, as in "Password:": …
	}
	if at(s, i) == ']' {
		i++
		if q := skipQuote(s, i); q > i {
			i, p.quotedKey = q, true
		}
	}
	i = skipEmphasis(s, i)
	if v := valueField(s, i); v > i {
		i, p.quotedKey = skipQuote(s, v), true
	}
	return i
}

// readLink reads what stands between the key, closed at s[i], and its value.
func (p *pair) readLink(s string, i int) {
	gap := blank
	if p.quotedKey {
		gap = space
	}
	op, n := skipSpace(s, i, gap), 1
	switch {
	case hasAt(s, op, "=="), hasAt(s, op, "::"), hasAt(s, op, "://"), hasAt(s, op, "=~"):
		return
	case hasAt(s, op, ":="), hasAt(s, op, "=>"):
		n = 2
	case hasAt(s, op, "："):
		n = len("：")
	case !oneOf(s, op, ":="):
		p.readPhrase(s, i, op)
		return
	}
	p.link, p.value = spaced, skipSpace(s, skipEmphasis(s, op+n), gap)
	p.assigns = strings.Contains(s[op:op+n], "=")
	switch {
	case endsLine(s, p.value):
		p.link, p.value = hinted, skipSpace(s, p.value, space)
	case n > 1 || op > i || p.quotedKey:
	case p.value > op+1:
		if p.assigns && !is(s, p.value, quote) {
			p.link = loose // perhaps an empty value, as in "password= user=bob"
		}
	case p.assigns && !strings.HasPrefix(p.key, "this."), p.rule == rulePassword, is(p.key, 0, upper):
		p.link = tight
	}
}

// readPhrase reads a link that has no operator. The key is closed at s[i], and
// s[next] is what follows it.
func (p *pair) readPhrase(s string, i, next int) {
	typeEnd := spanUpTo(s, next, 16, letter)
	switch {
	case next == i && at(s, i) == '>' && oneOf(s, p.keyStart-1, "<:"):
		p.link, p.value = element, i+1
	case p.quotedKey && at(s, i) == ',' && at(s, p.keyStart-2) == '(': // Setenv("API_KEY", "v")
		if v := skipSpace(s, i+1, blank); skipQuote(s, v) > v {
			p.link, p.value = hinted, v
		}
	case next == i:
	case hasAt(s, next, "is "), hasAt(s, next, "is:"):
		p.link, p.value = loose, skipSpace(s, next+len("is "), blank)
	case p.quotedKey:
	case strings.HasPrefix(p.key, "--"), p.key == "PASSWORD" && at(s, next) == '\'':
		p.link, p.value = loose, next
	case among(s[next:typeEnd], "string") && hasAt(s, typeEnd, " = "):
		p.link, p.value, p.assigns = spaced, typeEnd+len(" = "), true
	case hasAt(s, next, "| "), hasAt(s, next, "-> "), hasAt(s, next, "- "):
		p.link, p.value = hinted, skipSpace(s, next+2, blank)
	default:
		p.link, p.value = hinted, next
	}
}

// skipEmphasis skips the end of Markdown's **bold**.
func skipEmphasis(s string, i int) int {
	if hasAt(s, i, "**") && oneOf(s, i+2, " :") {
		return i + 2
	}
	return i
}

// valueField returns the end of the word "value" if it follows s[i], as in
// {"name": "password", "value": …} and its YAML and XML forms, or i.
func valueField(s string, i int) int {
	p := skipSpace(s, i, space)
	if at(s, p) == ',' {
		p = skipSpace(s, p+1, space)
	}
	if p = skipQuote(s, p); p > i && hasFoldAt(s, p, "value") && !is(s, p+len("value"), word) {
		return p + len("value")
	}
	return i
}
