package redact

import "strings"

// A link is how a key is tied to its value in text. The looser it is, the more
// a bare value must look like a credential.
type link uint8

const (
	linkNone    link = iota
	linkWeak         // "password v", or any link to a weak key such as "pass"
	linkPhrase       // "password is v", "--password v"
	linkSpaced       // "password: v", "password = v"
	linkTight        // "password=v", "Password:v"
	linkScheme       // "Authorization: Bearer v"
	linkElement      // "<password>v</password>"
)

// A pair is a sensitive key in text and the start of its value.
type pair struct {
	rule    string
	name    string // the identifier that ends in the sensitive suffix
	weakKey bool   // the name is like "pass" or TOKEN_CI, so the value must look like a credential

	key       string // the word before the value: name, or a field such as "default"
	keyStart  int
	quotedKey bool

	link          link
	assigns       bool // the operator has an "=", as in code
	viaValueField bool // the link goes through a field "value" just after the key
	valueBelow    bool // the operator ends its line
	value         int
}

// assignment masks what the key that ends at s[end] names, if that key is sensitive.
func (sc *scanner) assignment(s string, end int) int {
	// A key may stand between another and its value, but none counts within a value.
	if end <= sc.seen.key || sc.seen.valueStart < end && end <= sc.seen.valueEnd {
		return 0
	}
	sc.seen.key = end
	p, ok := sc.keyEndingAt(s, end)
	if !ok || p.weakKey && isPassingMention(s, end) {
		return 0
	}
	sc.needsParse = true
	if sc.probing {
		return 0
	}
	s = sc.readable(s, end-1)
	if sc.variableDefault(s, end, &p) {
		return 0
	}
	if at(s, end) == '(' {
		sc.callArgument(s, end, &p)
		return 0
	}
	sc.valueBeforeKey(s, end, &p)
	sc.textTable(s, end)
	if at(s, end) == ',' {
		sc.copiedValue(s, end, &p)
	}
	if oneOf(s, end, ",.") {
		return 0
	}

	p.readLink(s, p.closeKey(s, end))
	read := sc.linkedValue(s, p)
	if read > 0 {
		sc.seen.valueStart = max(sc.seen.valueStart, p.value)
		sc.seen.valueEnd = max(sc.seen.valueEnd, read)
	}
	isVariable := p.weakKey && !p.quotedKey && p.link >= linkSpaced && classesIn(p.name)&lower != 0 // as tokenList is
	if read == 0 && !isVariable || p.viaValueField {
		sc.recordValues(s, end, &p)
		sc.snapshotValue(s, end, &p)
		sc.expressionValue(s, end, &p)
	}
	return 0
}

// keyEndingAt returns the key that ends at s[end], and reports whether it is sensitive.
func (sc *scanner) keyEndingAt(s string, end int) (p pair, ok bool) {
	p.rule = sc.suffixRule(s[:end], true)
	if p.rule == "" {
		p.rule = sc.weakKeyRule(s[:end])
		p.weakKey = true
	}
	if p.rule == "" && skipQuote(s, end) > end {
		// The id of a page's field, as in #password-input.
		widget := lastWord(s[:end])
		if !inList(s[widget:end], widgets) || !is(s, widget-1, dotted) {
			return p, false
		}
		p.rule = sc.suffixRule(s[:widget], true)
		p.weakKey = p.rule != rulePassword || oneOf(s, skipQuote(s, end), ":")
	}
	if p.rule == "" {
		return p, false
	}
	p.keyStart = min(end, pastEscape(s, spanBack(s, end, 64, dotted|nonASCII)))
	p.name = s[p.keyStart:end]
	p.key = p.name
	return p, !sc.allow[p.name]
}

// linkedValue masks the value that follows the key of p, and returns how far it has read.
func (sc *scanner) linkedValue(s string, p pair) int {
	if p.link == linkNone || p.weakKey && p.link < linkPhrase {
		return 0
	}
	isStagePassword := p.link == linkTight && p.rule == rulePassword && inList(p.key[lastWord(p.key):], stages)
	if p.weakKey && !p.followsUser(s) && !isStagePassword {
		p.link = linkWeak
	}
	return sc.value(s, &p)
}

// followsUser reports whether the key is the "pass" of {user: "ann", pass: "v"}.
func (p *pair) followsUser(s string) bool {
	return p.key == "pass" && skipQuote(s, p.value) > p.value && strings.Contains(s[max(0, p.keyStart-64):p.keyStart], "user")
}

// closeKey skips the quotes and brackets that close the key which ends at s[i].
func (p *pair) closeKey(s string, i int) int {
	if hasAt(s, i, "'s ") {
		return i
	}
	// A form's label keeps its colon inside the quotes, as in "Password:": "v".
	if q := skipQuote(s, i+1); oneOf(s, i, " :") && q > i+1 && at(s, q) == ':' {
		i++
	}
	i = p.closeQuote(s, i)
	if at(s, i) == ']' {
		i = p.closeQuote(s, i+1)
	}
	i = skipEmphasis(s, i)
	if v := valueField(s, i); v > i {
		p.quotedKey = true
		p.viaValueField = true
		i = skipQuote(s, v)
	}
	return i
}

// closeQuote skips the quote at s[i], if there is one, and notes that the key is quoted.
func (p *pair) closeQuote(s string, i int) int {
	end := skipQuote(s, i)
	if end > i {
		p.quotedKey = true
	}
	return end
}

// setLink notes how the key is tied to the value that starts at the given offset.
func (p *pair) setLink(l link, value int) {
	p.link = l
	p.value = value
}

// readLink reads what stands between the key, closed at s[i], and its value.
func (p *pair) readLink(s string, i int) {
	gap := blank
	if p.quotedKey {
		gap = space
	}
	op := skipSpace(s, i, gap)
	size := 1
	switch {
	case hasAt(s, op, "=="), hasAt(s, op, "::"), hasAt(s, op, "://"), hasAt(s, op, "=~"):
		return
	case hasAt(s, op, ":="), hasAt(s, op, "=>"), hasAt(s, op, "?="), hasAt(s, op, "<- "):
		size = 2
	case hasAt(s, op, "："):
		size = len("：")
	case !oneOf(s, op, ":="):
		p.readPhrase(s, i, op)
		return
	}
	p.setLink(linkSpaced, skipSpace(s, skipEmphasis(s, op+size), gap))
	p.assigns = strings.Contains(s[op:op+size], "=")
	switch {
	case endsLine(s, p.value):
		p.setLink(linkWeak, skipSpace(s, p.value, space))
		p.valueBelow = true
	case size > 1 || op > i || p.quotedKey:
	case p.value > op+1:
		if p.assigns && !is(s, p.value, quote) {
			p.link = linkPhrase // perhaps an empty value, as in "password= user=bob"
		}
	case p.assigns && !strings.HasPrefix(p.key, "this."), p.rule == rulePassword, is(p.key, 0, upper):
		p.link = linkTight
	}
}

// readPhrase reads a link that has no operator. The key is closed at s[i], and
// s[next] is what follows it.
func (p *pair) readPhrase(s string, i, next int) {
	typeEnd := spanUpTo(s, next, 16, letter)
	if v := p.elementText(s, i); v > i {
		p.setLink(linkElement, v)
		return
	}
	switch {
	case p.quotedKey && at(s, i) == ',' && strings.HasPrefix(p.key, "--"):
		p.readFlagValue(s, skipSpace(s, i+1, space))
	case p.quotedKey && at(s, i) == ',':
		p.readArgument(s, skipSpace(s, i+1, blank))
	case hasAt(s, i, "'s "), hasAt(s, i, "’s "):
		p.setLink(linkWeak, skipVerbs(s, i+strings.IndexByte(s[i:], ' ')+1))
	case hasAt(s, next, "是"), hasAt(s, next, "は"): // "is" in Chinese and Japanese
		p.setLink(linkWeak, skipSpace(s, next+len("是"), blank))
	case next == i:
	case p.readSentence(s, next):
	case p.quotedKey:
	case p.key == "password" && isNetrc(s[max(0, p.keyStart-lookahead):p.keyStart]):
		p.setLink(linkTight, next)
	case strings.HasPrefix(p.key, "--"), strings.EqualFold(p.key, "password") && at(s, next) == '\'':
		p.setLink(linkPhrase, next)
	case inList(s[next:typeEnd], "string") && hasAt(s, typeEnd, " = "):
		p.setLink(linkSpaced, typeEnd+len(" = "))
		p.assigns = true
	case at(s, next) == '(' && at(s, spanUpTo(s, next+1, 64, token68)) == ')':
		p.setLink(linkWeak, next+1)
	case hasAt(s, next, "| "), hasAt(s, next, "-> "), hasAt(s, next, "- "):
		p.setLink(linkWeak, skipSpace(s, next+2, blank))
	default:
		p.setLink(linkWeak, p.skipAside(s, next))
	}
}

// isNetrc reports whether s ends like "machine host login user ".
func isNetrc(s string) bool {
	var words [4]string
	end := len(s)
	for k := range words {
		end = spanBack(s, end, end, space)
		start := spanBack(s, end, end, graphic)
		words[k] = s[start:end]
		end = start
	}
	return words[1] == "login" && strings.HasSuffix(words[3], "machine")
}

// readFlagValue reads a command's arguments in a list, ['--key', 'v'], whose next is at s[v].
func (p *pair) readFlagValue(s string, v int) {
	if text := skipQuote(s, v); text > v && at(s, text) != '-' {
		p.setLink(linkPhrase, v)
	}
}

// readArgument reads f("key", "v"), whose second argument is at s[v]. Unless f
// is known to take a value or a default, that may as well be another key.
func (p *pair) readArgument(s string, v int) {
	if hasAt(s, v, "b'") {
		v++ // Python's bytes
	}
	from := max(0, p.keyStart-64)
	open := from + strings.LastIndexAny(s[from:p.keyStart], "(),")
	if open < from || s[open] != '(' || skipQuote(s, v) == v {
		return
	}
	p.setLink(linkWeak, v)
	function := s[spanBack(s, open, 32, word|dot):open]
	method := function[strings.LastIndexByte(function, '.')+1:]
	if containsFold(function, "env") || inList(method, typingMethods) ||
		inList(method, "define set put setProperty getProperty setHeader setdefault getOrDefault") {
		p.link = linkPhrase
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
	p = skipQuote(s, p)
	if p > i && hasFoldAt(s, p, "value") && !is(s, p+len("value"), word) {
		return p + len("value")
	}
	return i
}
