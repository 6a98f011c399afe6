package redact

import "strings"

// Some files of credentials name nothing: a secret is known only by its place
// among the fields of its line.

func credentialFileAnchors() []anchor {
	anchors := []anchor{
		wide((*scanner).pgpassLine, ":", digits, digits, digits, digits, digits+":"),
		exact(":*:", (*scanner).pgpassLine),
	}
	for _, tab := range [...]string{"\t", `\t`, `\\t`, `\\\\t`} {
		anchors = append(anchors, exact("TRUE"+tab+"/", (*scanner).cookieJarLine))
		anchors = append(anchors, exact("FALSE"+tab+"/", (*scanner).cookieJarLine))
	}
	return anchors
}

// cookieJarLine masks the value in a line of a Netscape cookie jar, given the start
// of its first flag. Tabs separate the fields, and the expiry and the name may be empty:
//
//	domain  TRUE  /path  FALSE  expiry  name  value
func (sc *scanner) cookieJarLine(s string, i int) int {
	var fields [5]string // from the first flag to the name
	start := i
	for k := range fields {
		end := tokenEnd(s, start, maxRecord)
		fields[k] = s[start:end]
		start = skipTab(s, end)
		if start == end {
			return 0
		}
	}
	subdomains, secure, expiry := fields[0], fields[2], fields[3]
	if !inList(subdomains, "TRUE FALSE") || !inList(secure, "TRUE FALSE") || span(expiry, 0, digit|dot|dash) < len(expiry) {
		return 0
	}
	sc.needsParse = true

	// An escaped tab shows that the jar is within a string, which may end before the line does.
	end := tokenEnd(s, skipQuote(s, start), len(s))
	if s[start-1] == '\t' {
		end = fieldEnd(s, start)
	}
	next := skipTab(s, end)
	hasMoreFields := next > end && !endsToken(s, next)
	if !hasMoreFields && !isPlaceholder(s[start:end]) {
		sc.mask(s, start, end, ruleCookie, byKey)
	}
	return 0
}

// fieldEnd returns the offset of the first tab or line break from s[i] on, or len(s).
func fieldEnd(s string, i int) int {
	for !endsLine(s, i) && s[i] != '\t' {
		i++
	}
	return i
}

// A pgpassEntry is a line of PostgreSQL's password file. Colons separate its
// fields, a backslash escapes a colon, and any field but the password may be "*".
type pgpassEntry struct {
	host, port, database, user string
	password                   string // up to its first space or quote
}

// maxPgpassField bounds a field, with room for the longest host name.
const maxPgpassField = 256

// pgpassLine masks the password in host:port:database:user:password, given the colon before the port.
func (sc *scanner) pgpassLine(s string, colon int) int {
	var entry pgpassEntry
	start := colon + 1
	for _, field := range [...]*string{&entry.port, &entry.database, &entry.user} {
		end := pgpassFieldEnd(s, start)
		if at(s, end) != ':' {
			return 0
		}
		*field = s[start:end]
		start = end + 1
	}
	if !isPgpassName(entry.database) || !isPgpassName(entry.user) {
		return 0
	}
	sc.needsParse = true
	if sc.probing {
		return 0
	}
	sc.noteLine(s, colon) // a gutter may be joined to the host

	line := lineStart(s, colon, max(0, colon-maxPgpassField))
	host := spanBack(s, colon, colon-line, graphic)
	end := pgpassFieldEnd(s, start)
	entry.host = s[host:colon]
	entry.password = s[start:end]
	if at(s, end) == ':' || isPlaceholder(entry.password) || !entry.isPlausible() {
		return 0
	}

	// On a line of its own the password may hold spaces and quotes. In a command or a string it ends at one.
	indent := spanBack(s, host, host-line, blank)
	if indent == 0 || s[indent-1] == '\n' {
		end = fieldEnd(s, end)
	} else {
		end = tokenEnd(s, end, len(s))
	}
	sc.mask(s, start, end, rulePassword, byKey)
	return 0
}

// pgpassFieldEnd returns the offset of the first unescaped colon, space or quote from s[i] on.
func pgpassFieldEnd(s string, i int) int {
	limit := i + maxPgpassField
	for i < limit && !endsToken(s, i) && (s[i] != ':' || s[i-1] == '\\') {
		i++
	}
	return i
}

// isPgpassName reports whether field may name a database or a user. A number, as in /etc/shadow, does not.
func isPgpassName(field string) bool {
	isName := classesIn(field)&(letter|nonASCII) != 0 && !strings.ContainsAny(field, "/=,;()[]<>")
	return isName || field == "*"
}

// isPlausible tells an entry from other fields between colons, such as grep's
// "file:line:text", an IPv6 address or a pattern of Redis keys.
func (e *pgpassEntry) isPlausible() bool {
	isWildcard := e.port == "*"
	if !isWildcard && span(e.port, 0, digit) < len(e.port) || e.isHexadecimal() {
		return false
	}
	isPlainHost := isPlainlyHost(e.host)
	if !isPlainHost && !mayBeHost(e.host) {
		return false
	}
	// PostgreSQL listens on 5432, and its poolers and further clusters on the likes of 6432, 6543 and 5433.
	isUsualPort := strings.HasSuffix(e.port, "432") || strings.Contains(e.port, "543")
	if isUsualPort || isPlainHost && isWildcard {
		return true
	}
	return (isPlainHost || isWildcard) && len(e.password) >= 6 && isGenerated(e.password)
}

// isHexadecimal reports whether the fields may be the last groups of an IPv6 address.
func (e *pgpassEntry) isHexadecimal() bool {
	lastGroup := e.password[:span(e.password, 0, alnum)] // without a prefix length or a zone
	for _, group := range [...]string{e.host, e.database, e.user, lastGroup} {
		if len(group) > 4 || span(group, 0, hexDigit) < len(group) {
			return false
		}
	}
	return true
}

// isPlainlyHost reports whether host is a wildcard, an IP address or a name that a file is unlikely to have.
func isPlainlyHost(host string) bool {
	if host == "*" || host == "localhost" || strings.Contains(host, `\:`) {
		return true
	}
	if span(host, 0, dotted) < len(host) {
		return false
	}
	isIPv4 := span(host, 0, digit|dot) == len(host) && strings.Count(host, ".") == 3
	lastDot := strings.LastIndexByte(host, '.')
	return isIPv4 || lastDot > 0 && inList(host[lastDot+1:], commonDomains)
}

// mayBeHost reports whether host may be the name of a machine or the folder of a Unix socket.
func mayBeHost(host string) bool {
	lastDot := strings.LastIndexByte(host, '.')
	extension := host[lastDot+1:]
	if lastDot >= 0 && (inList(extension, fileExtensions) || inList(extension, notDomains)) {
		return false
	}
	if at(host, 0) == '/' {
		return lastDot < 0
	}
	return span(host, 0, dotted) == len(host) && classesIn(host)&letter != 0
}
