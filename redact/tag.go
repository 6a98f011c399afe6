package redact

import (
	"cmp"
	"strings"
)

// tagAnchors finds the HTML and XML tags that hold a name and its value as attributes.
func tagAnchors() (anchors []anchor) {
	for name := range strings.SplitSeq("input meta add property param entry", " ") {
		anchors = append(anchors, anyCase("<"+name, (*scanner).tag))
	}
	return anchors
}

// tag masks the value of the tag at s[i] if its type or name is sensitive. Attributes come in any order.
func (sc *scanner) tag(s string, i int) int {
	if i < sc.done.tag {
		return 0
	}
	sc.suspect = true
	var typ, name, id string
	var from, to int
	for i++; i < len(s) && s[i] != '<' && (s[i] != '>' || s[i-1] == '='); { // JSX has arrows
		end := span(s, i, dotted)
		op := skipSpace(s, end, space)
		if end == i || at(s, op) != '=' {
			i = max(end, skipSpace(s, i, space), i+1)
			continue
		}
		attribute, bound := s[i:end], oneOf(s, i-1, ":[") // as :value="model" is
		start, end := attributeValue(s, skipSpace(s, op+1, space))
		switch i = skipQuote(s, end); {
		case bound:
		case among(attribute, "value defaultValue content"):
			from, to = start, end
		case among(attribute, "type"):
			typ = s[start:end]
		case among(attribute, "name key"):
			name = s[start:end]
		case among(attribute, "id"):
			id = s[start:end]
		}
	}
	sc.done.tag = i
	v := s[from:to]
	rule := cmp.Or(sc.pairRule(name, v), sc.pairRule(id, v))
	if among(typ, "password") {
		rule = rulePassword
	}
	isCode := at(v, 0) == '{' && !is(s, from-1, quote)
	if rule != "" && !isCode && !isPlaceholder(v) && !among(v, notSecrets) && !among(typ, "submit button reset checkbox radio") {
		sc.replace(from, to, finding{rule: rule, kind: named, secret: v, quoted: sc.mode == Drop && !is(s, from-1, quote)})
	}
	return 0
}

// attributeValue returns the bounds of the value at s[i], without its quotes.
func attributeValue(s string, i int) (start, end int) {
	if start = skipQuote(s, i); start > i {
		end, _ = stringEnd(s, start, s[start-1], start-1-i)
		return start, end
	}
	for end = i; !endsToken(s, end) && s[end] != '>'; {
		end++
	}
	return i, end
}
