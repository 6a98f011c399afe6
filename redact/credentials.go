package redact

import (
	"bytes"
	"encoding/base64"
	"strings"
)

func credentialAnchors() []anchor {
	return []anchor{
		exact("eyJ", (*scanner).jwt),
		exact("BEGIN", (*scanner).pem),
		anyCase("bearer", (*scanner).bearer),
		anyCase("basic", (*scanner).basic),
		exact(":AA", (*scanner).telegram),
		oneOfEach((*scanner).entra, digits, "Q", "~"),
		exact("JQQJ9", (*scanner).azureKey),
		exact(".atlasv1.", (*scanner).terraform),
	}
}

// jwt finds a signed or encrypted token, or one that was cut after its header.
func (sc *scanner) jwt(s string, i int) int {
	if i < sc.done.jwt {
		return 0
	}
	header := span(s, i, base64URL|equals)
	sc.done.jwt = header
	if header-i < 12 || at(s, header) != '.' {
		return 0
	}
	end := header
	for parts := 1; parts < 5 && at(s, end) == '.'; parts++ {
		end = span(s, end+1, base64URL|equals)
	}
	for s[end-1] == '.' {
		end--
	}
	if end-header < 8 {
		return 0
	}
	return sc.mask(s, i, end, "jwt", shaped)
}

// afterScheme returns where the credential after an HTTP authentication scheme
// at s[i] starts, or -1. In a form, + is a space.
func afterScheme(s string, i int, scheme string) int {
	end := i + len(scheme)
	if !hasFoldAt(s, i, scheme) {
		return -1
	}
	if at(s, end) == '+' {
		return end + 1
	}
	if at(s, end) == ':' {
		end++
	}
	if start := skipSpace(s, end, blank); start > end {
		return start
	}
	return -1
}

func (sc *scanner) bearer(s string, i int) int {
	start := afterScheme(s, i, "bearer")
	if start < 0 || start < sc.done.key || sc.done.valueStart <= start && start < sc.done.valueEnd {
		return 0
	}
	v := strings.TrimRight(s[start:spanUpTo(s, start, lookahead, token68)], ".")
	if len(v) < 8 || !isGenerated(v) && !isUnlikeWord(v) && strings.Count(v, ".") != 2 || isPlaceholder(v) {
		return 0
	}
	sc.done.key = start + len(strings.TrimRight(s[start:span(s, start, token68)], "."))
	sc.mask(s, start, sc.done.key, "bearer", credential)
	return 0
}

// basic finds base64 that decodes to user:password.
func (sc *scanner) basic(s string, i int) int {
	start := afterScheme(s, i, "basic")
	if start < 0 {
		return 0
	}
	var in, out [lookahead]byte
	n := copy(in[:], s[start:spanUpTo(s, start, lookahead, alnum|plusSlash)])
	if n < 7 {
		return 0
	}
	n, err := base64.RawStdEncoding.Decode(out[:], in[:n])
	unprintable := func(r rune) bool { return r < ' ' || r > '~' }
	if err != nil || bytes.IndexByte(out[:n], ':') < 0 || bytes.ContainsFunc(out[:n], unprintable) {
		return 0
	}
	return sc.mask(s, start, span(s, start, base64Std), "basic", credential)
}

// telegram finds a bot token: the bot's number, a colon and 35 characters.
func (sc *scanner) telegram(s string, i int) int {
	start, end := spanBack(s, i, 12, digit), spanUpTo(s, i+1, lookahead, base64URL)
	if n := end - i - 1; i-start < 8 || n < 34 || n > 35 {
		return 0
	}
	return sc.mask(s, start, end, "telegram_token", shaped)
}

// entra finds a Microsoft Entra client secret, which has "Q~" as its fifth and sixth bytes.
func (sc *scanner) entra(s string, i int) int {
	start, end := spanBack(s, i, 3, dotted|tilde), spanUpTo(s, i+3, lookahead, dotted|tilde)
	if n := end - i - 3; i-start < 3 || !startsWord(s, start) || n < 31 || n > 35 {
		return 0
	}
	return sc.mask(s, start, end, "azure_secret", shaped)
}

// azureKey finds a key of Azure OpenAI, DevOps and others, which has "JQQJ99" after 52 of its 84 bytes.
func (sc *scanner) azureKey(s string, i int) int {
	start := spanBack(s, i, 52, alnum)
	if i-start < 52 || !hasAt(s, i, "JQQJ99") {
		return 0
	}
	return sc.mask(s, start, span(s, i, alnum|equals), "azure_key", shaped)
}

func (sc *scanner) terraform(s string, i int) int {
	const infix = ".atlasv1."
	body := i + len(infix)
	if !hasAt(s, i, infix) || spanUpTo(s, body, 32, base64URL) < body+32 {
		return 0
	}
	return sc.mask(s, spanBack(s, i, 14, alnum), span(s, body, base64URL|equals), "terraform_token", shaped)
}

const fence = "-----"

// pem finds a private key in PEM or OpenPGP armour, with or without its last line.
func (sc *scanner) pem(s string, i int) int {
	start := i - len(fence)
	body := pemLabelEnd(s, i)
	if !hasAt(s, start, fence) || !hasAt(s, body, fence) {
		return 0
	}
	if label := s[i:body]; !strings.Contains(label, "PRIVATE") && !strings.Contains(label, "SECRET") {
		return 0
	}
	sc.suspect = true
	body += len(fence)

	end := pemBodyEnd(s, body)
	if n := strings.Index(s[body:], fence); n >= 0 && hasAt(s, body+n, fence+"END") {
		// Whatever decorates the lines, such as a log prefix, goes with them.
		if closing := body + n; end > body && skipPEMFiller(s, end) >= closing || hasKeyLine(s[body:closing]) {
			end = pemLabelEnd(s, closing+len(fence))
			end = spanUpTo(s, end, len(fence), dash)
		}
	}
	if end == body {
		return 0 // a mention, as in code that parses keys
	}
	return sc.mask(s, start, end, "private_key", credential)
}

func pemLabelEnd(s string, i int) int {
	for n := 0; n < 64 && (is(s, i, upper|digit|blank) || at(s, i) == '+'); n++ {
		i++
	}
	return i
}

// pemBodyEnd returns the end of the lines of base64 that start at s[i].
func pemBodyEnd(s string, i int) (end int) {
	end = i
	for headers := 0; ; {
		start := skipPEMFiller(s, i)
		name := spanUpTo(s, start, 16, letter|dash)
		if at(s, name) == ':' && headers < 4 && among(s[start:name], "Proc-Type DEK-Info Version Comment") {
			i = lineEnd(clip(s, name+lookahead), name)
			headers++
			continue
		}
		i = start
		for is(s, i, base64Std) || oneOf(s, i, `\%`) && !endsToken(s, i) {
			i++
		}
		switch {
		case i == start:
			return end
		case i-start >= 16 || endsText(s, i) || hasAt(s, span(s, i, blank), fence) || hasAt(s, i, "...") || isMixed(s[start:i]):
			end = i
		case span(s, start, digit) < i: // neither a line of the key nor its number
			return end
		}
	}
}

// skipPEMFiller skips what stands between the lines of a key in source code,
// comments and quotations.
func skipPEMFiller(s string, i int) int {
	for {
		next := skipQuote(s, skipSpace(s, i, space))
		if oneOf(s, next, ">#*|") || hasAt(s, next, "+ ") || at(s, next) == '+' && endsLine(s, next+1) {
			next++
		}
		if next == i {
			return i
		}
		i = next
	}
}

func hasKeyLine(s string) bool {
	for i := 0; i < len(s); i++ {
		end := span(s, i, base64Std)
		if end-i >= 40 {
			return true
		}
		i = end
	}
	return false
}
