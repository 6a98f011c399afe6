package redact

import "strings"

// In code, a secret is often a string a little way from its name: the argument
// of a setter or of a copy, or the default for a setting that is missing.

// quotedAt masks the string literal at s[i], if there is one, as a value that is tied to the key of p by l.
func (sc *scanner) quotedAt(s string, i int, p *pair, l link) {
	literal := pair{rule: p.rule, name: p.name, link: l, value: i}
	if p.weakKey {
		literal.link = linkWeak
	}
	i = skipValuePrefix(s, i, &literal)
	if skipQuote(s, i) > i {
		sc.quotedValue(s, i, &literal)
	}
}

// variableDefault masks v in ${NAME:-v}, ${NAME:=v} and ${name:v}, given the
// end of the name. It reports whether s[i] continues such an expansion.
func (sc *scanner) variableDefault(s string, i int, p *pair) bool {
	name := spanBack(s, i, 64, dotted)
	if !hasAt(s, name-len("${"), "${") || at(s, i) != ':' {
		return false
	}
	start := i + 1
	if oneOf(s, start, "?+") {
		return true // a message, or text to use in the variable's place
	}
	if oneOf(s, start, "-=") {
		start++
	}
	v, _, isClosed := strings.Cut(clip(s[start:], maxRecord), "}")
	if !isClosed || isPlaceholder(v) || inList(v, notSecrets) || isHarmless(p.rule, p.name, v, "") || v[0] == '/' && isPath(v) {
		return true
	}
	if !p.weakKey || looksLikeCredential(p.rule, v) {
		sc.mask(s, start, start+len(v), p.rule, byKey)
	}
	return true
}

const (
	// typingMethods put text into a page's field.
	typingMethods = "fill type send_keys sendKeys pressSequentially press_sequentially setValue set_value val input"
	// defaultMethods give the value for a setting that is missing.
	defaultMethods = "unwrap_or unwrap_or_else orElse getOrElse default"
)

// expressionValue masks a string in the expression that goes on after the key
// of p, which ends at s[i]:
//
//	process.env.API_KEY || "v"
//	password = os.getenv("DB", "v")
//	page.getByLabel("Password").fill("v")
func (sc *scanner) expressionValue(s string, i int, p *pair) {
	keyEnd := i
	isAssigned := p.link >= linkSpaced
	if isAssigned {
		name := skipQuote(s, p.value) + len("${")
		sc.variableDefault(s, spanUpTo(s, name, 64, word|dot), p)
	}
	for depth := 0; i < min(len(s), keyEnd+lookahead); i++ {
		if is(s, i, word|dot) {
			continue
		}
		method, argument := chainedCall(s, i)
		if inList(method, typingMethods) || inList(method, defaultMethods) {
			sc.quotedAt(s, argument, p, linkSpaced)
			return
		}
		if hasAt(s, i, ").value = ") { // a page's field
			sc.quotedAt(s, i+len(").value = "), p, linkSpaced)
			return
		}
		if endsLine(s, i) && !oneOf(s, skipSpace(s, i, space), "|?") || s[i] == ';' || s[i] == '{' && isAssigned {
			return
		}
		if hasAt(s, i, "}}") {
			return // the end of a template's expression
		}
		switch s[i] {
		case '(':
			depth++
		case ')':
			depth--
		case ',':
			if isAssigned && depth <= 0 {
				return
			}
			if isAssigned && containsFold(s[keyEnd:i], "env") {
				sc.quotedAt(s, skipSpace(s, i+1, blank), p, linkPhrase)
			}
		}
		operand := fallbackOperand(s, i)
		if operand == i {
			// Any other string of the expression, but for a call's first argument.
			if s[i] == ' ' && (isAssigned || followsLookup(s[keyEnd:i])) {
				sc.quotedAt(s, i+1, p, linkWeak)
			}
			continue
		}
		if isAssigned || strings.Trim(s[keyEnd:i], "\"'`\\)]! \t\r\n") == "" {
			sc.quotedAt(s, operand, p, linkPhrase)
		} else {
			sc.quotedAt(s, operand, p, linkWeak)
		}
	}
}

// followsLookup reports whether text closes a call such as Getenv("KEY") and
// opens its fallback, as in cmp.Or(os.Getenv("KEY"), …) and ENV.fetch("KEY") { … }.
func followsLookup(text string) bool {
	text = strings.TrimLeft(text, `"'\`)
	return text == ")," || text == ") {"
}

// chainedCall returns the method that is called on the result of the call which
// closes at s[i], and the start of its argument. If there is none, method is "".
func chainedCall(s string, i int) (method string, argument int) {
	if s[i] != ')' {
		return "", 0
	}
	point := skipSpace(s, i+1, space)
	open := spanUpTo(s, point+1, 32, word)
	if at(s, point) != '.' || at(s, open) != '(' {
		return "", 0
	}
	argument = skipSpace(s, open+1, space)
	for _, closure := range [...]string{"|_| ", "|| "} { // Rust's, which gives the argument
		if hasAt(s, argument, closure) {
			argument += len(closure)
		}
	}
	return s[point+1 : open], argument
}

// fallbackOperand returns the start of what follows the operator at s[i], if
// that is one which supplies a default, and otherwise i.
func fallbackOperand(s string, i int) int {
	switch {
	case s[i] == '|', s[i] == '?':
		for _, operator := range [...]string{"| default(", "|default(", "||=", "??=", "||", "??", "?:", "?="} {
			if hasAt(s, i, operator) {
				return skipSpace(s, i+len(operator), space)
			}
		}
	case hasAt(s, i, " or "): // Python's is told from prose by the code before it
		if oneOf(s, i-1, ")]") || strings.ContainsAny(s[spanBack(s, i, 32, word|dot):i], "_.") {
			return i + len(" or ")
		}
	}
	return i
}

// readerVerbs start the name of a function whose argument is a name or a prompt.
const readerVerbs = "get read load fetch find lookup delete remove has is expect prompt ask access describe create"

// callArgument masks the last argument of a function whose name is the key of
// p, such as setPassword("v"). The call opens at s[open].
func (sc *scanner) callArgument(s string, open int, p *pair) {
	function := p.key[strings.LastIndexByte(p.key, '.')+1:]
	verb := nextWord(function, 0)
	argument, count := lastArgument(s, open)
	if count == 0 || inList(verb, readerVerbs) {
		return
	}
	isSetter := inList(verb, "set with use")
	isBuilder := len(function) < len(p.key) && inList(function, "password apiKey api_key accessToken clientSecret secretKey")
	if (isSetter || isBuilder) && (count == 1 || p.isUserChosen()) {
		sc.quotedAt(s, argument, p, linkPhrase)
	} else if text := skipQuote(s, argument); p.isUserChosen() || spanUpTo(s, text, 12, digit|dot|dash) < text+12 {
		sc.quotedAt(s, argument, p, linkWeak) // a number is what a lexer's token holds
	}
}

// copiedValue masks the strings that a C function writes to the key of p, which
// is its first argument and ends at s[comma]:
//
//	strncpy(cfg.password, "v", sizeof cfg.password)
//	snprintf(cfg->api_key, size, "%s", "v")
func (sc *scanner) copiedValue(s string, comma int, p *pair) {
	function := calledWithFirst(s, p.keyStart)
	isFormatted := strings.Contains(function, "sprintf") || strings.Contains(function, "snprintf")
	if !isFormatted && !containsFold(function, "cpy") {
		return
	}
	l := linkSpaced
	if p.rule != rulePassword && hasOtherMeanings(p.rule, p.name) {
		l = linkWeak // a lexer copies words to its token
	}
	call := clip(s, comma+maxRecord)
	for at(call, comma) == ',' {
		argument := skipSpace(call, comma+1, space)
		comma = argumentEnd(call, argument)
		isFormat := isFormatted && strings.Contains(call[argument:comma], "%")
		if !isFormat {
			sc.quotedAt(s, argument, p, l)
		}
	}
}

// calledWithFirst returns the name of the function in whose first argument s[i] stands, or "".
func calledWithFirst(s string, i int) string {
	depth := 0 // of casts
	for k := i - 1; k >= max(0, i-64) && !oneOf(s, k, ",;{\n"); k-- {
		switch {
		case s[k] == ')':
			depth++
		case s[k] == '(' && depth > 0:
			depth--
		case s[k] == '(':
			end := spanBack(s, k, 1, blank)
			return s[spanBack(s, end, 32, word):end]
		}
	}
	return ""
}

// argumentEnd returns the offset of the comma or bracket that ends the argument at s[i], or len(s).
func argumentEnd(s string, i int) int {
	for depth := 0; i < len(s); i++ {
		if text := skipQuote(s, i); text > i {
			end, _ := stringEnd(s, text, s[text-1], text-1-i)
			i = max(skipQuote(s, end), end+1) - 1
			continue
		}
		switch {
		case depth == 0 && oneOf(s, i, ",)"):
			return i
		case s[i] == '(':
			depth++
		case s[i] == ')':
			depth--
		}
	}
	return len(s)
}

// lastArgument returns the start of the last argument of the call that opens at
// s[i], and the number of arguments. That is 0 if the call does not end nearby.
func lastArgument(s string, i int) (start, count int) {
	s = clip(s, i+maxRecord)
	for {
		start = skipSpace(s, i+1, space)
		count++
		i = argumentEnd(s, start)
		if i == len(s) {
			return 0, 0
		}
		if s[i] == ')' || at(s, skipSpace(s, i+1, space)) == ')' { // the last argument may have a comma after it
			return start, count
		}
	}
}

// loginAnchors finds the calls whose last argument, after a user's name, is a password.
func loginAnchors() (anchors []anchor) {
	for _, call := range [...]string{"login(", "basicauth(", "auth=(", "authenticate(", "getconnection("} {
		tail := call[max(0, len(call)-window):]
		anchors = append(anchors, anyCase(tail, func(sc *scanner, s string, i int) int {
			end := i + len(tail)
			if !hasFoldAt(s, end-len(call), call) {
				return 0
			}
			sc.needsParse = true
			if argument, count := lastArgument(s, end-1); count >= 2 {
				sc.quotedAt(s, argument, &pair{rule: rulePassword}, linkSpaced)
			}
			return 0
		}))
	}
	return anchors
}
