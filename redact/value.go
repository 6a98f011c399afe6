package redact

import "strings"

// value masks the value of p, and returns how far it has read for good.
func (sc *scanner) value(s string, p *pair) int {
	i := p.value
	if end := sc.markerEnd(s, i); end > i {
		return end
	}
	header := spanUpTo(s, i+1, 1, dash) // the end of YAML's | or |-
	switch {
	case p.link == linkElement:
		return sc.elementValue(s, i, p)
	case p.link == linkSpaced && oneOf(s, i, "|>") && endsLine(s, header):
		return sc.blockValue(s, header, p)
	case p.link == linkWeak && hasAt(s, i, "- "):
		return sc.listValue(s, i, p)
	}

	i = skipValuePrefix(s, i, p)
	if skipQuote(s, i) == i {
		return sc.bareValue(s, i, p)
	}
	isList := strings.Contains(s[p.value:i], "[")
	for done := 0; ; {
		end := sc.quotedValue(s, i, p)
		if end == 0 {
			return done
		}
		done = end
		i = skipSpace(s, skipQuote(s, end)+1, space) // the next item of a list
		if !isList || at(s, skipQuote(s, end)) != ',' || skipQuote(s, i) == i {
			return done
		}
	}
}

// elementValue masks the text of an XML element, which starts at s[i].
func (sc *scanner) elementValue(s string, i int, p *pair) int {
	closer := "<"
	if start := skipSpace(s, i, space); hasAt(s, start, "<![CDATA[") {
		i = start + len("<![CDATA[")
		closer = "]]>"
	}
	end := i + max(0, strings.Index(clip(s[i:], maxUserinfo), closer))
	v := strings.TrimSpace(s[i:end])
	isLabel := p.quotedKey && sc.suffixRule(v, true) != "" // <string name="password">Password</string>
	if closer == "<" && !hasAt(s, end, "</") || isPlaceholder(v) || isLabel {
		return 0
	}
	return sc.mask(s, i, end, p.rule, byKey)
}

// blockValue masks the lines of the YAML block whose header ends at s[i].
func (sc *scanner) blockValue(s string, i int, p *pair) int {
	start := skipSpace(s, i, space)
	indent := start - spanBack(s, start, start, blank)
	end := lineEnd(s, start)
	if indent == 0 || isPlaceholder(s[start:end]) {
		return 0
	}
	for {
		next := skipSpace(s, end, space)
		if next == len(s) || next-spanBack(s, next, indent, blank) < indent {
			return sc.mask(s, start, end, p.rule, byKey)
		}
		end = lineEnd(s, next)
	}
}

// listValue masks the items of the YAML list at s[i], for as long as they look like credentials.
func (sc *scanner) listValue(s string, i int, p *pair) (done int) {
	for ; hasAt(s, i, "- "); i = skipSpace(s, skipQuote(s, done), space) {
		var end int
		i += len("- ")
		if skipQuote(s, i) > i {
			end = sc.quotedValue(s, i, p)
		} else {
			end = sc.bareValue(s, i, p)
		}
		if end == 0 {
			break
		}
		done = end
	}
	return done
}

// skipValuePrefix skips what may stand before a value: a type annotation, a YAML
// anchor or tag, a conversion, or the bracket of a list.
func skipValuePrefix(s string, i int, p *pair) int {
	name := spanUpTo(s, i, 16, letter)
	switch {
	case name > i && p.link == linkSpaced && hasAt(s, name, " = ") && skipQuote(s, name+3) > name+3:
		return name + len(" = ")
	case name == i+1 && oneOf(s, i, "bruL") && skipQuote(s, name) > name && is(s, skipQuote(s, name), alnum):
		return name
	case at(s, name) == '(' && skipQuote(s, name+1) > name+1 && inList(s[i:name], "SecretStr SecretBytes Secret Some"):
		return name + 1
	case hasAt(s, i, `@"`):
		return i + len("@")
	case hasAt(s, i, `[]byte("`):
		return i + len("[]byte(")
	case p.quotedKey && hasAt(s, i, `[]string{"`):
		return i + len("[]string{")
	case at(s, i) == '[':
		if next := skipSpace(s, i+1, space); skipQuote(s, next) > next || p.link == linkTight {
			return next
		}
	case p.link == linkSpaced && !p.assigns && (at(s, i) == '&' || hasAt(s, i, "!!")):
		if end := spanUpTo(s, i+2, 32, base64URL); at(s, end) == ' ' && is(s, end+1, alnum|quote) {
			return end + 1
		}
	}
	return i
}

// quotedValue masks the string that opens at s[i], and returns its end, or 0
// if it stays. A string that is not closed ends with its line.
func (sc *scanner) quotedValue(s string, i int, p *pair) int {
	start := skipQuote(s, i)
	if triple := s[start-1 : min(len(s), start+2)]; triple == `"""` || triple == "'''" {
		start += 2
		if n := strings.Index(clip(s[start:], maxUserinfo), triple); n > 0 && p.link >= linkSpaced && endsLine(s, start) {
			return sc.mask(s, start, start+n, p.rule, byKey)
		}
	}
	mark := s[start-1]
	slashes := slashesEnd(s, i) - i
	end, closed := stringEnd(clip(s, start+lookahead), start, mark, slashes)
	v := s[start:end]
	if isPlaceholder(v) || sc.exempt(v) || closed && isHarmless(p.rule, p.name, v, surroundings(s, start, end)) {
		return 0
	}
	if !p.quotedKey || p.link <= linkPhrase {
		// The quote may as well close a string, as in print("Password: ").
		plain := closed && !is(s, skipQuote(s, end), alnum) && len(v) >= 6 && classesIn(v)&blank == 0
		if oneOf(v, 0, " ,;:.)]}+") && !plain || !p.isQuotedSecret(v) {
			return 0
		}
	}
	if !closed || end == start+lookahead {
		end, _ = stringEnd(s, start, mark, slashes)
	}
	return sc.mask(s, start, end, p.rule, byKey)
}

// stringEnd finds the end of a string that was opened by mark behind so many backslashes.
func stringEnd(s string, i int, mark byte, slashes int) (end int, closed bool) {
	for run := 0; i < len(s) && !is(s, i, newline); i++ {
		switch s[i] {
		case '\\':
			run++
			continue
		case mark:
			// Each layer of escaping doubles the backslashes and adds one.
			if run < slashes {
				return i - run, false
			}
			if hasAt(s, i, "''") && is(s, i-1, alnum) && is(s, i+2, alnum) { // YAML's and SQL's escape
				i++
			} else if run%(2*slashes+2) == slashes {
				return i - slashes, true
			}
		}
		run = 0
	}
	return i, false
}

// bareValue masks the unquoted value at s[i], and returns its end, or 0 if it stays.
func (sc *scanner) bareValue(s string, i int, p *pair) int {
	if p.rule == ruleAuthorization && p.link >= linkSpaced {
		scheme := s[i:spanUpTo(s, i, 16, base64URL)]
		next := skipSpace(s, i+len(scheme), blank)
		switch {
		case next == i+len(scheme):
		case inList(scheme, "Digest OAuth AWS4-HMAC-SHA256 Signature Hawk") && at(s, spanUpTo(s, next, 32, word)) == '=':
			return sc.mask(s, next, lineEnd(s, next), p.rule, byKey)
		case inList(scheme, httpSchemes):
			i = next
			p.link = linkScheme
		case span(scheme, 0, letter|dash) == len(scheme) && looksLikeCredential(p.rule, s[next:spanUpTo(s, next, lookahead, token68)]):
			i = next
			p.link = linkWeak
		}
	}
	if end := sc.markerEnd(s, i); end > i {
		return end
	}
	if p.rule == ruleCookie && p.link >= linkSpaced {
		name := spanUpTo(s, i, 64, dotted)
		if name > i && at(s, name) == '=' && is(s, name+1, graphic|quote) {
			return sc.mask(s, i, cookiesEnd(s, i), p.rule, byKey)
		}
		if end := cookieDictEnd(s, i); end > i {
			return sc.maskBare(s, i, end, p)
		}
	}

	end := p.bareEnd(clip(s, i+lookahead), i)
	if last := p.phraseEnd(s, i, end); last > end {
		return sc.maskBare(s, i, last, p)
	}
	if !sc.isBareSecret(s, i, end, p) {
		return 0
	}
	if p.link != linkScheme && isHarmless(p.rule, p.name, s[i:end], surroundings(s, i, end)) {
		return 0
	}
	return sc.maskBare(s, i, p.bareEnd(s, i), p)
}

func (sc *scanner) maskBare(s string, i, end int, p *pair) int {
	// Quotes keep embedded JSON valid, and keep the next word from taking the
	// place of a dropped value.
	quoted := p.quotedKey && strings.Contains(s[p.keyStart:i], `":`) && !strings.Contains(s[p.keyStart:i], `\`) ||
		sc.mode == Drop && p.link != linkTight
	sc.replace(i, end, finding{rule: p.rule, kind: byKey, secret: s[i:end], quoted: quoted})
	return end
}

// cookieDictEnd returns the end of the {"name": "value"} at s[i], or i. The entry
// of the package "cookie" in a lock file is none.
func cookieDictEnd(s string, i int) int {
	if at(s, i) != '{' || skipQuote(s, i+1) == i+1 || hasAt(s, i+1, `"version"`) {
		return i
	}
	return i + 1 + strings.IndexByte(clip(s[i:], maxUserinfo), '}')
}

// cookiesEnd returns the end of the name=value pairs at s[i].
func cookiesEnd(s string, i int) int {
	for {
		i = tokenEnd(s, i, len(s))
		if open := skipQuote(s, i); s[i-1] == '=' && open > i && is(s, open, token68) {
			i = tokenEnd(s, skipQuote(s, tokenEnd(s, open, len(s))), len(s))
		}
		if s[i-1] != ';' || at(s, i) != ' ' || !is(s, i+1, word) {
			return i
		}
		i++
	}
}

// bareEnd returns the end of the unquoted value at s[i]. Punctuation ends it
// only where something else clearly starts, for passwords are full of it.
func (p *pair) bareEnd(s string, i int) int {
	if p.link == linkTight && at(s, p.keyStart-1) == ';' { // a connection string, whose values may have spaces
		field := s[i:spanUpTo(s, i, 64, graphic|blank)]
		if v, _, ok := strings.Cut(field, ";"); ok && strings.Contains(v, " ") && !strings.ContainsAny(v, `=\`) {
			return i + len(v)
		}
	}
	// A line of an environment file is no query string.
	isVariable := p.link == linkTight && startsLine(s, p.keyStart) && classesIn(p.key)&lower == 0
	start := i
	depth := 0
scan:
	for ; !endsToken(s, i) || i > start && at(s, i) == '\'' && is(s, i+1, alnum); i++ {
		switch s[i] {
		case '(', '[', '{':
			depth++
		case ')', ']', '}':
			depth--
			if depth < 0 && !is(s, i+1, alnum) {
				break scan
			}
		case ',', ';', '&':
			name := spanUpTo(s, i+1, 32, dotted)
			if at(s, name) == ' ' && s[i] == ';' { // "User Id=" in a connection string
				name = spanUpTo(s, name+1, 32, word)
			}
			if name > i+1 && oneOf(s, name, "=:") && (s[i] != '&' || !isVariable) || hasAt(s, i, "&amp;") {
				break scan
			}
		case '<':
			if at(s, i+1) == '/' {
				break scan
			}
		case '>':
			if p.quotedKey && p.assigns && at(s, spanBack(s, p.keyStart, 1, quote)-1) == '=' { // <input name=password value=v>
				break scan
			}
		case "。"[0], "，"[0]:
			if hasAt(s, i, "。") || hasAt(s, i, "，") || hasAt(s, i, "、") {
				break scan
			}
		}
	}
	return start + len(strings.TrimRight(s[start:i], ".,;:&"))
}
