package redact

import "strings"

// notSecrets are literals, types and the words that messages and documents
// put after a sensitive key.
const notSecrets = "true false null nil none undefined yes no on off string str int bool boolean number bytes any " +
	"object text varchar uint8 uint16 uint32 uint64 int32 int64 float64 uint8array secretstr required optional " +
	"missing invalid incorrect wrong expired empty unset unknown hidden redacted masked filtered denied failed " +
	"error timeout unauthorized forbidden changed reset enabled disabled include omit same-origin inherit " +
	"bearer basic value await new return sha256 sha512 sha-256 base64 utf-8 oauth2"

// isBareSecret judges the unquoted value s[start:end] of p. In prose and code,
// most such values are words and expressions.
func (sc *scanner) isBareSecret(s string, start, end int, p *pair) bool {
	v := s[start:end]
	weak := p.rule == rulePassword || p.rule == ruleCustomKey // people choose these
	switch {
	case len(v) < 3 && (p.rule != ruleCustomKey || v == ""), isPlaceholder(v), among(v, notSecrets):
		return false
	case p.rule == ruleCardCode || p.rule == ruleSSN:
		return span(v, 0, digit|dash) == len(v)
	case isPath(v) && (!weak || p.link != tight || strings.EqualFold(p.key, "pwd")):
		return false
	case isExpression(v, weak && p.link == tight):
		return false
	case span(v, 0, digit|dot) == len(v):
		return len(v) >= 8 || weak && (len(v) >= 4 || p.link != loose) || len(v) >= 4 && (p.link == tight || p.quotedKey)
	case p.link == loose && at(v, span(v, 0, dotted)) == '=' && !strings.HasSuffix(v, "="), p.link == loose && v[0] == '-':
		return false // the next field or flag
	}

	isName := span(v, 0, letter|underscore) == len(v)
	namesSecret := isName && sc.suffixRule(v, false) == p.rule
	if p.link == tight {
		isArgument := isName && oneOf(s, end, ",)") && (namesSecret || strings.Contains(v, "_"))
		return !isArgument && (weak || len(v) >= 4)
	}
	if isGenerated(v) && len(v) >= 6 || weak && hasDigitOrSymbol(v) && len(v) >= 4 {
		return true
	}

	// What remains is words. They are a value only where nothing follows.
	next := skipSpace(s, end, blank)
	last := endsText(s, next) || next > end && at(s, next) == '#'
	if p.link == loose || namesSecret && !strings.Contains(s[p.keyStart:start], ": ") || span(v, 0, base64URL|nonASCII) < len(v) {
		return false
	}
	if strings.Contains(s[p.keyStart:start], "=") {
		// Settings are written like this, and so are variables.
		return last && weak && classesIn(v)&(upper|underscore) == 0 && len(v) >= 6 && !strings.Contains(s[p.keyStart:start], ":=") &&
			!strings.Contains(p.key, ".")
	}
	if weak {
		return last || hasAt(s, end, ", ") && !namesSecret && len(v) >= 6 && classesIn(v)&(upper|underscore) == 0
	}
	indent := spanBack(s, p.keyStart, 64, blank|dash)
	startsText := startsLine(s, indent) || is(s, indent-1, quote)
	return last && len(v) >= 6 && (startsText || p.rule == ruleAPIKey || p.rule == ruleAuthorization)
}

// isGenerated reports whether v has digits among its letters, or changes case
// more often than any identifier.
func isGenerated(v string) bool {
	c := classesIn(v)
	return c&digit != 0 && (c&letter != 0 || len(v) >= 16) || len(v) >= 16 && countHumps(v)*6 > len(v)
}

func hasDigitOrSymbol(v string) bool {
	return classesIn(v)&digit != 0 || classesIn(v)&letter != 0 && strings.ContainsAny(v, "!@#$%^&*+")
}

// isExpression reports whether v reads as code: a call, an index, a selector
// or a pointer. If strict, a lone name with a digit in it does not.
func isExpression(v string, strict bool) bool {
	i := 0
	for oneOf(v, i, "&*!@(") {
		i++
	}
	if oneOf(v, i, "[{") {
		return !strict || !isGenerated(v)
	}
	if !is(v, i, letter|underscore) {
		return false
	}
	end := span(v, i, word|dot)
	name := v[i:end]
	for part := range strings.SplitSeq(name, ".") {
		if len(part) >= 16 && isMixed(part) && countHumps(part)*6 > len(part) {
			return false
		}
	}
	hasDigit, selects := classesIn(name)&digit != 0, strings.Contains(name, ".")
	if oneOf(v, end, "([{<") || hasAt(v, end, "::") || hasAt(v, end, "->") || hasAt(v, end, "?.") {
		return selects || !hasDigit || !strict && !isMixed(name)
	}
	if end < len(v) && v[end:] != "!" && v[end:] != "?" {
		return false
	}
	if strict {
		// Only the usual homes of a setting: my.dog is a password.
		root, _, _ := strings.Cut(name, ".")
		return selects && (among(root, "self this os process env config cfg settings args opts options var") ||
			hasFoldAt(name, len(name)-len("password"), "password"))
	}
	return (selects || i > 0) && (!hasDigit || selects && !is(name, len(name)-1, digit) && len(name) < 40)
}

// isPath reports whether v is a file name or URL, not base64 that starts with a slash.
func isPath(v string) bool {
	return v[0] == '/' && (!isMixed(v) || countHumps(v) < 2) || hasAt(v, 0, "./") || hasAt(v, 0, "../") || hasAt(v, 0, "~/") ||
		hasAt(v, 0, "http://") || hasAt(v, 0, "https://")
}

// isSentence reports whether v is several words with no digits.
func isSentence(v string) bool {
	c := classesIn(v)
	return c&blank != 0 && c&(digit|equals) == 0
}

// isPlaceholder reports whether v stands for a value that is filled in later
// or has been left out.
func isPlaceholder(v string) bool {
	if scheme := span(v, 0, letter); at(v, scheme) == ' ' && among(v[:scheme], "Bearer Basic Token") {
		v = v[scheme+1:]
	}
	if strings.Trim(v, "*xX.•…_-? ") == "" {
		return true
	}
	last := v[len(v)-1]
	switch v[0] {
	case '$': // ${VAR}, $(cmd), $VAR, $1; but not $2b$10$… or $ecret1
		rest := v[1:]
		return oneOf(v, 1, "{(") || span(rest, 0, upper|digit|underscore) == len(rest) && (len(rest) < 3 || is(rest, 0, upper)) ||
			span(rest, 0, letter|underscore|dot) == len(rest)
	case '{':
		return at(v, 1) == '{' || last == '}' && span(v, 1, word|dot) == len(v)-1
	case '#':
		return at(v, 1) == '{'
	case '<':
		return span(v, 1, letter|separator) >= len(v)-1 || at(v, 1) == '%'
	case '[':
		return last == ']' && span(v, 1, letter|separator) == len(v)-1
	case '%': // %s, %(name)s, %VAR%
		verb := spanUpTo(v, 1, 1, plusSlash)
		return oneOf(v, verb, "svqwxd") && !is(v, verb+1, alnum) || at(v, 1) == '(' || last == '%' && span(v, 1, word) == len(v)-1
	}
	return hasFoldAt(v, 0, "your") && (is(v, 4, separator|upper)) && classesIn(v)&digit == 0 || strings.HasSuffix(v, "...") && len(v) <= 12
}
