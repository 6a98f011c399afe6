package receiver

import (
	"bytes"
	"errors"
	"iter"
	"net/http"

	"google.golang.org/protobuf/encoding/protowire"
)

// limits is what is left of a request's allowance. It is checked before decoding,
// since two bytes of a request can ask for hundreds in memory.
type limits struct{ records, elements int }

const (
	// Nesting counts messages in protobuf, and objects and arrays in JSON. Either
	// way it leaves a value some thirty levels.
	maxProtoNesting = 100
	maxJSONNesting  = 140
	// recordNesting is how deep in JSON a span, a log record or a metric lies.
	recordNesting = 7

	byteOrderMark = "\ufeff"
)

func limitsFor(maxSize int) limits {
	maxSize = max(maxSize, defaultBodySize)
	return limits{records: maxSize / 256, elements: maxSize / 16}
}

var errNesting = errors.New("values are nested too deeply")

// spend takes one element from the allowance.
func (l *limits) spend(isRecord bool) error {
	if l.elements--; isRecord {
		l.records--
	}
	switch {
	case l.records < 0:
		return refuse(http.StatusRequestEntityTooLarge, "too many records in one request")
	case l.elements < 0:
		return refuse(http.StatusRequestEntityTooLarge, "too many attributes, events and values in one request")
	}
	return nil
}

// checkJSON also insists on one whole object, which the decoder does not.
func (l *limits) checkJSON(body []byte) error {
	text := bytes.TrimSpace(body)
	depth := 0
	for i := 0; i < len(text) && text[0] == '{'; i++ {
		switch text[i] {
		case '"':
			i = closingQuote(text, i+1)
		case '{', '[':
			if depth++; depth > maxJSONNesting {
				return errNesting
			}
			if text[i] == '[' {
				continue
			}
			if err := l.spend(depth == recordNesting); err != nil {
				return err
			}
		case ',':
			// The decoder makes a whole element of a null.
			if rest := bytes.TrimLeft(text[i+1:min(i+64, len(text))], " \t\r\n"); len(rest) == 0 || rest[0] == 'n' {
				if err := l.spend(depth == recordNesting-1); err != nil {
					return err
				}
			}
		case '}', ']':
			if depth--; depth == 0 && i == len(text)-1 {
				return nil
			} else if depth == 0 {
				return syntaxError(body)
			}
		}
	}
	return syntaxError(body)
}

// closingQuote returns the index of the quote that ends the string in which i
// lies, or len(text).
func closingQuote(text []byte, i int) int {
	for {
		n := bytes.IndexByte(text[i:], '"')
		if n < 0 {
			return len(text)
		}
		before := text[i : i+n]
		if i += n; !endsInEscape(before) {
			return i
		}
		i++
	}
}

func endsInEscape(text []byte) bool { return (len(text)-len(bytes.TrimRight(text, `\`)))%2 == 1 }

// A layout says which fields of a protobuf message hold messages.
type layout struct {
	isRecord bool
	fields   [16]*layout
}

// layouts returns those of the three requests, as opentelemetry-proto defines them.
func layouts() (traces, logs, metrics *layout) {
	type of = [16]*layout
	leaf, value := new(layout), new(layout)
	attr := &layout{fields: of{2: value}}
	value.fields = of{5: {fields: of{1: value}}, 6: {fields: of{1: attr}}}
	request := func(record *layout) *layout {
		scopes := &layout{fields: of{1: {fields: of{3: attr}}, 2: record}}
		return &layout{fields: of{1: {fields: of{1: {fields: of{1: attr, 3: leaf}}, 2: scopes}}}}
	}
	exemplar := &layout{fields: of{7: attr}}
	points := func(point of) *layout { return &layout{fields: of{1: {isRecord: true, fields: point}}} }
	numbers := points(of{5: exemplar, 7: attr})
	return request(&layout{isRecord: true, fields: of{9: attr, 11: {fields: of{3: attr}}, 13: {fields: of{4: attr}}}}),
		request(&layout{isRecord: true, fields: of{5: value, 6: attr}}),
		request(&layout{fields: of{
			5: numbers, 7: numbers, 9: points(of{8: exemplar, 9: attr}), 10: points(of{1: attr, 11: exemplar}),
			11: points(of{6: leaf, 7: attr}), 12: attr,
		}})
}

// checkProto leaves a broken field within a record to the decoder, which stops there too.
func (l *limits) checkProto(message []byte, shape *layout, depth int) error {
	if depth >= maxProtoNesting {
		return errNesting
	}
	for f, err := range fieldsOrError(message) {
		switch {
		case err != nil && depth < len(childFields):
			return errors.New("malformed protobuf: " + err.Error())
		case f.number == deprecatedScopes && depth == 1:
			f.number = childFields[depth]
		}
		if f.typ != protowire.BytesType || int(f.number) >= len(shape.fields) || shape.fields[f.number] == nil {
			continue
		}
		inner := shape.fields[f.number]
		if err := l.spend(inner.isRecord); err != nil {
			return err
		}
		if err := l.checkProto(f.content, inner, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// deprecatedScopes is where old producers put a resource's scopes.
const deprecatedScopes = 1000

// A field is one field of a protobuf message. Only bytes have content.
type field struct {
	number         protowire.Number
	typ            protowire.Type
	whole, content []byte
}

func fieldsOrError(message []byte) iter.Seq2[field, error] {
	return func(yield func(field, error) bool) {
		for len(message) > 0 {
			var f field
			var tag, n int
			if f.number, f.typ, tag = protowire.ConsumeTag(message); tag < 0 {
				n = tag
			} else if f.typ == protowire.BytesType {
				f.content, n = protowire.ConsumeBytes(message[tag:])
			} else {
				n = protowire.ConsumeFieldValue(f.number, f.typ, message[tag:])
			}
			if n < 0 {
				yield(field{}, protowire.ParseError(n))
				return
			}
			if f.whole, message = message[:tag+n], message[tag+n:]; !yield(f, nil) {
				return
			}
		}
	}
}

// fields yields the fields up to the first broken one.
func fields(message []byte) iter.Seq[field] {
	return func(yield func(field) bool) {
		for f, err := range fieldsOrError(message) {
			if err != nil || !yield(f) {
				return
			}
		}
	}
}
