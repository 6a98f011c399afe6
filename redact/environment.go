package redact

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
)

const ruleEnvironment = "env"

// maxFormerSecrets bounds the secrets that are remembered after they have left the
// environment, for a program that keeps putting a fresh token there.
const maxFormerSecrets = 64

// knownSecrets is what a Redactor has read in the environment. It never changes.
type knownSecrets struct {
	environ []string
	secrets []string // those of environ, and then former ones, the latest first
	filter  func() *filter
}

// ReadEnvironment learns the secrets that have come into the program's environment
// since it was last read, as from a .env file, and reports whether the secrets
// have changed. One that has been unset is still masked. A recorder calls it by itself.
func (r *Redactor) ReadEnvironment() (changed bool) {
	if !r.readsEnvironment {
		return false
	}
	r.learning.Lock()
	defer r.learning.Unlock()
	before := r.known.Load()
	if slices.Equal(os.Environ(), before.environ) {
		return false
	}
	after := r.learn(before)
	r.known.Store(after)
	return !slices.Equal(before.secrets, after.secrets)
}

// learn returns what was known before, with the secrets of the present environment.
func (r *Redactor) learn(before *knownSecrets) *knownSecrets {
	k := new(knownSecrets)
	if r.readsEnvironment {
		k.environ = os.Environ()
	}
	for _, variable := range k.environ {
		name, value, _ := strings.Cut(variable, "=")
		secret := r.variableSecret(name, strings.Trim(value, "\"' \t\r\n"))
		if secret != "" && !r.allow[secret] {
			k.secrets = append(k.secrets, secret)
		}
	}
	limit := len(k.secrets) + maxFormerSecrets
	for _, secret := range before.secrets {
		if len(k.secrets) < limit && !slices.Contains(k.secrets, secret) {
			k.secrets = append(k.secrets, secret)
		}
	}
	k.filter = filterFor(r.keys, k.secrets)
	return k
}

// spellingsOf returns a secret in each spelling that the scanner would not see
// through by itself.
func spellingsOf(secret string) []string {
	inGo := strconv.Quote(secret)
	inJSON, _ := json.Marshal(secret) // a string cannot fail
	spellings := append(inBase64Spellings(secret), secret, inGo[1:len(inGo)-1], string(inJSON[1:len(inJSON)-1]), url.QueryEscape(secret))
	slices.Sort(spellings)
	return slices.Compact(spellings)
}

// variableSecret returns the part of an environment variable's value that is a
// secret and can be told from ordinary text, or "".
func (r *Redactor) variableSecret(name, value string) string {
	if r.allow[name] {
		return ""
	}
	// The password in an address is a secret whatever the variable is called.
	address, isAddress := parseAddress(value)
	if isAddress {
		if password, _ := address.User.Password(); isDistinctive(password) {
			return password
		}
	}
	if r.keyRule(name) == "" && (r.weakKeyRule(name) == "" || !hasRandomPart(value)) {
		return ""
	}
	if !isDistinctive(value) || strings.EqualFold(name, "PWD") {
		return ""
	}
	if isAddress && !hasRandomPart(address.User.Username()+address.RequestURI()) {
		return ""
	}
	if !isAddress && (isHost(value) || isFileName(value) || fileExists(value)) {
		return ""
	}
	return value
}

// parseAddress parses a URL that has a host.
func parseAddress(value string) (address *url.URL, ok bool) {
	if !strings.Contains(value, "//") {
		return nil, false
	}
	address, err := url.Parse(value)
	return address, err == nil && address.Host != ""
}

// isDistinctive reports whether v is long and odd enough to be masked wherever
// it appears. "postgres" and "test-key" are not.
func isDistinctive(v string) bool {
	if len(v) < 8 || isPlaceholder(v) || inList(v, notSecrets) {
		return false
	}
	if classesIn(v)&(letter|nonASCII) == 0 {
		return len(v) >= minSecretNumber
	}
	return len(v) >= 16 || hasDigitOrSymbol(v) || caseChanges(v) >= 2
}

// isHost reports whether v is like auth.example.com or localhost:8080.
func isHost(v string) bool {
	host, port, hasPort := strings.Cut(v, ":")
	if span(host, 0, lower|digit|dot|dash) < len(host) || hasRandomPart(host) {
		return false
	}
	if hasPort {
		return isPort(port)
	}
	return inList(host[strings.LastIndexByte(host, '.')+1:], commonDomains) || span(host, 0, digit|dot) == len(host) && strings.Count(host, ".") == 3
}

func fileExists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

// inBase64Spellings returns the three ways in which text reads inside longer
// base64, depending on its offset, less the characters that it shares with its
// neighbours.
func inBase64Spellings(text string) (spellings []string) {
	for offset := range 3 {
		encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, offset), text...))
		first := (8*offset + 5) / 6
		last := 8 * (offset + len(text)) / 6
		spellings = append(spellings, encoded[first:last])
	}
	return spellings
}

// valueAnchor finds every occurrence of value. It is anchored in a stretch of
// the value that reads the same however the text around it is escaped.
func valueAnchor(value string) anchor {
	offset, length := longestRun(value, token68)
	if length < 3 {
		offset, length = 0, len(value)
	}
	return exact(value[offset:offset+length], func(sc *scanner, s string, i int) int {
		sc.needsParse = true
		if start := i - offset; hasAt(s, start, value) {
			sc.mask(s, start, start+len(value), ruleEnvironment, environment)
		}
		return 0
	})
}
