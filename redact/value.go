package redact

import "strings"

// value masks the value of p, and returns how far it has read for good.
func (sc *scanner) value(s string, p *pair) int {
	i := p.value
	if end := sc.markerEnd(s, i); end > i {
		return end
	}
	if p.link == element {
		end := i + max(0, strings.IndexByte(clip(s[i:], maxUserinfo), '<'))
		if !hasAt(s, end, "</") || isPlaceholder(s[i:end]) || strings.TrimSpace(s[i:end]) == "" {
			return 0
		}
		return sc.mask(s, i, end, p.rule, named)
	}

	i = skipValuePrefix(s, i, p)
	if skipQuote(s, i) == i {
		return sc.bareValue(s, i, p)
	}
	inList := strings.Contains(s[p.value:i], "[")
	for done := 0; ; {
		end := sc.quotedValue(s, i, p)
		if end == 0 {
			return done
		}
		done, i = end, skipSpace(s, skipQuote(s, end)+1, space)
		if !inList || at(s, skipQuote(s, end)) != ',' || skipQuote(s, i) == i {
			return done
		}
	}
}

// skipValuePrefix skips what may stand before a value: a type annotation, the
// header of a YAML block, a conversion, or the bracket of a list.
func skipValuePrefix(s string, i int, p *pair) int {
	name := spanUpTo(s, i, 16, letter)
	switch {
	case name > i && p.link == spaced && hasAt(s, name, " = ") && skipQuote(s, name+3) > name+3:
		return name + len(" = ")
	case name == i+1 && oneOf(s, i, "br") && skipQuote(s, name) > name && is(s, skipQuote(s, name), alnum):
		return name
	case hasAt(s, i, `[]byte("`):
		return i + len("[]byte(")
	case p.quotedKey && hasAt(s, i, `[]string{"`):
		return i + len("[]string{")
	case at(s, i) == '[':
		if next := skipSpace(s, i+1, space); skipQuote(s, next) > next || p.link == tight {
			return next
		}
	case oneOf(s, i, "|>") && endsLine(s, spanUpTo(s, i+1, 1, dash)):
		return skipSpace(s, spanUpTo(s, i+1, 1, dash), space)
	}
	return i
}

// quotedValue masks the string that opens at s[i], and returns its end, or 0
// if it stays. A string that is not closed ends with its line.
func (sc *scanner) quotedValue(s string, i int, p *pair) int {
	start := skipQuote(s, i)
	if triple := s[start-1 : min(len(s), start+2)]; triple == `"""` || triple == "'''" {
		start += 2
	}
	mark, slashes := s[start-1], slashesEnd(s, i)-i
	end, closed := stringEnd(clip(s, start+lookahead), start, mark, slashes)
	v := s[start:end]
	if isPlaceholder(v) || sc.exempt(v) {
		return 0
	}
	if !p.quotedKey || p.link <= loose {
		// The quote may as well close a string, as in print("Password: ").
		plain := closed && !is(s, skipQuote(s, end), alnum) && len(v) >= 6 && classesIn(v)&blank == 0
		if oneOf(v, 0, " ,;:.)]}+") && !plain || !p.isQuotedSecret(v) {
			return 0
		}
	}
	if !closed || end == start+lookahead {
		end, _ = stringEnd(s, start, mark, slashes)
	}
	return sc.mask(s, start, end, p.rule, named)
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
			if run%(2*slashes+2) == slashes {
				return i - slashes, true
			}
		}
		run = 0
	}
	return i, false
}

func (sc *scanner) bareValue(s string, i int, p *pair) int {
	if p.rule == ruleAuthorization && p.link >= spaced {
		scheme := spanUpTo(s, i, 16, base64URL)
		if next := skipSpace(s, scheme, blank); next > scheme {
			switch name := s[i:scheme]; {
			case among(name, "Digest OAuth AWS4-HMAC-SHA256 Signature Hawk") && at(s, spanUpTo(s, next, 32, word)) == '=':
				return sc.mask(s, next, lineEnd(s, next), p.rule, named)
			case among(name, "Bearer Basic Token ApiKey Api-Key Key Bot OAuth Negotiate NTLM DPoP SSWS Splunk"):
				i, p.link = next, announced
			case span(name, 0, letter|dash) == len(name) && isEvident(p.rule, s[next:spanUpTo(s, next, lookahead, token68)]):
				i, p.link = next, hinted
			}
		}
	}
	if end := sc.markerEnd(s, i); end > i {
		return end
	}
	if name := spanUpTo(s, i, 64, dotted); p.rule == ruleCookie && p.link >= spaced && name > i && at(s, name) == '=' && is(s, name+1, graphic|quote) {
		return sc.mask(s, i, cookiesEnd(s, i), p.rule, named)
	}

	end := bareEnd(clip(s, i+lookahead), i)
	if !sc.isBareSecret(s, i, end, p) {
		return 0
	}
	end = bareEnd(s, i)
	// Quotes keep embedded JSON valid, and keep the next word from taking the
	// place of a dropped value.
	quoted := p.quotedKey && strings.Contains(s[p.keyStart:i], `":`) && !strings.Contains(s[p.keyStart:i], `\`) ||
		sc.mode == Drop && p.link != tight
	sc.replace(i, end, finding{rule: p.rule, kind: named, secret: s[i:end], quoted: quoted})
	return end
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
func bareEnd(s string, i int) int {
	start, depth := i, 0
scan:
	for ; !endsToken(s, i) || i > start && at(s, i) == '\'' && is(s, i+1, alnum); i++ {
		switch s[i] {
		case '(', '[', '{':
			depth++
		case ')', ']', '}':
			if depth--; depth < 0 && !is(s, i+1, alnum) {
				break scan
			}
		case ',', ';', '&':
			name := spanUpTo(s, i+1, 32, dotted)
			if at(s, name) == ' ' && s[i] == ';' { // "User Id=" in a connection string
				name = spanUpTo(s, name+1, 32, word)
			}
			if name > i+1 && oneOf(s, name, "=:") || hasAt(s, i, "&amp;") {
				break scan
			}
		case '<':
			if at(s, i+1) == '/' {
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
