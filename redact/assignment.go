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
	// A key may stand between another and its value, but none counts within a value.
	if end <= sc.done.key || sc.done.valueStart < end && end <= sc.done.valueEnd {
		return 0
	}
	sc.done.key = end
	if hasFoldAt(s, end-len("auth"), "auth") {
		sc.authPair(s, end)
	}
	if hasFoldAt(s, end-len(" password"), " password") {
		sc.namedAfter(s, end)
	}
	if end == len(s) || oneOf(s, end, "(,.)") {
		return 0
	}
	p := pair{rule: sc.suffixRule(s[:end], true)}
	isHint := p.rule == ""
	if isHint {
		if p.rule = sc.hintRule(s[:end]); p.rule == "" {
			return 0
		}
	}
	p.keyStart = min(end, pastEscape(s, spanBack(s, end, 64, dotted|nonASCII)))
	if p.key = s[p.keyStart:end]; sc.allow[p.key] {
		return 0
	}
	p.readLink(s, p.closeKey(s, end))
	// A bare word after the key in a sentence reads the same in and out of JSON.
	sc.suspect = sc.suspect || p.quotedKey || oneOf(s, end, "<>") ||
		p.key == "password" && sc.probing && strings.Contains(s[max(0, p.keyStart-2*lookahead):p.keyStart], "machine") ||
		p.link > hinted ||
		p.link == hinted && (skipQuote(s, p.value) > p.value || strings.Contains(s[end:p.value], `\`))
	if isHint {
		if p.link < loose {
			return 0
		}
		if !p.followsUser(s) && (p.link != tight || p.rule != rulePassword || !among(p.key[lastWord(p.key):], stages)) {
			p.link = hinted
		}
	}
	if p.link == unlinked {
		return 0
	}
	if read := sc.value(s, &p); read > 0 {
		sc.done.valueStart, sc.done.valueEnd = max(sc.done.valueStart, p.value), max(sc.done.valueEnd, read)
	}
	return 0
}

// followsUser reports whether the key is the "pass" of {user: "ann", pass: "v"}.
func (p *pair) followsUser(s string) bool {
	return p.key == "pass" && skipQuote(s, p.value) > p.value && strings.Contains(s[max(0, p.keyStart-64):p.keyStart], "user")
}

// authPair masks the password in auth=("user", "v") and BasicAuth("user", "v"),
// given the end of "auth".
func (sc *scanner) authPair(s string, i int) {
	if i = spanUpTo(s, i, 1, equals); at(s, i) != '(' || at(s, i-1) != '=' && !hasFoldAt(s, i-len("basicauth"), "basicauth") {
		return
	}
	if n := strings.IndexAny(clip(s[i:], lookahead), ",)"); n > 0 && s[i+n] == ',' {
		if v := skipSpace(s, i+n+1, blank); skipQuote(s, v) > v {
			sc.quotedValue(s, v, &pair{rule: rulePassword, link: spaced})
		}
	}
}

// closeKey skips the quotes and brackets that close the key which ends at s[i].
func (p *pair) closeKey(s string, i int) int {
	if hasAt(s, i, "'s ") {
		return i
	}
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
	if v := p.elementText(s, i); v > i {
		p.link, p.value = element, v
		return
	}
	switch {
	case p.quotedKey && at(s, i) == ',':
		p.readArgument(s, skipSpace(s, i+1, blank))
	case hasAt(s, i, "'s "), hasAt(s, i, "’s "):
		p.link, p.value = hinted, skipVerbs(s, i+strings.IndexByte(s[i:], ' ')+1)
	case next == i:
	case p.readSentence(s, next):
	case p.quotedKey:
	case p.key == "password" && isNetrc(s[max(0, p.keyStart-lookahead):p.keyStart]):
		p.link, p.value = tight, next
	case strings.HasPrefix(p.key, "--"), strings.EqualFold(p.key, "password") && at(s, next) == '\'':
		p.link, p.value = loose, next
	case among(s[next:typeEnd], "string") && hasAt(s, typeEnd, " = "):
		p.link, p.value, p.assigns = spaced, typeEnd+len(" = "), true
	case hasAt(s, next, "| "), hasAt(s, next, "-> "), hasAt(s, next, "- "):
		p.link, p.value = hinted, skipSpace(s, next+2, blank)
	default:
		p.link, p.value = hinted, p.skipAside(s, next)
	}
}

// isNetrc reports whether s ends like "machine host login user ".
func isNetrc(s string) bool {
	var words [4]string
	end := len(s)
	for k := range words {
		end = spanBack(s, end, end, space)
		start := spanBack(s, end, end, graphic)
		words[k], end = s[start:end], start
	}
	return words[1] == "login" && strings.HasSuffix(words[3], "machine")
}

// readArgument reads f("key", "v"), whose second argument is at s[v]. Unless f
// is known to set something, that may as well be another key.
func (p *pair) readArgument(s string, v int) {
	open := spanBack(s, p.keyStart-1, 1, blank) - 1
	if at(s, open) != '(' || skipQuote(s, v) == v {
		return
	}
	p.link, p.value = hinted, v
	if among(s[spanBack(s, open, 16, letter):open], "define set setenv putenv setProperty setHeader") {
		p.link = loose
	}
}

// elementText returns where the value starts if the key, closed at s[i], names an
// XML element, or else i. The forms are <key a="b">v, <e name="key">v,
// <name>key</name><value>v and a property list's <key>key</key><string>v.
func (p *pair) elementText(s string, i int) int {
	isTag := oneOf(s, p.keyStart-1, "<:") && !p.quotedKey
	switch {
	case at(s, i) == '>' && (isTag || p.quotedKey && (hasAt(s, p.keyStart-len(`name="`), "name=") || hasAt(s, p.keyStart-len(`key="`), "key="))):
		return i + 1
	case isTag && at(s, i) == ' ' && at(s, spanUpTo(s, i+1, 32, dotted)) == '=':
		if n := strings.IndexAny(clip(s[i:], 2*lookahead), "<>"); n > 0 && s[i+n] == '>' && s[i+n-1] != '/' {
			return i + n + 1
		}
	case hasFoldAt(s, i, "</key>"), hasFoldAt(s, i, "</name>"):
		next := skipSpace(s, span(s, i+len("</"), letter)+1, space)
		if hasFoldAt(s, next, "<value>") || hasAt(s, next, "<string>") {
			return span(s, next+1, letter) + 1
		}
	}
	return i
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
