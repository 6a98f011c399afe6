package receiver

import (
	"bufio"
	"bytes"
	"errors"
)

// A splitter cuts text into JSON objects by their brackets, however it is laid
// out. After a broken object it takes up again at a line that begins with '{'.
type splitter struct {
	*importer
	line        int
	atLineStart bool
	// skipping ignores the rest of a broken object, and skippingLine that of a line.
	skipping, skippingLine bool

	// The object so far. It has not begun while depth is zero.
	object          []byte
	start           int // line
	depth           int
	quoted, escaped bool
	last            byte // outside strings and space
	// The last '{' that began a line within the object, which may turn out to have
	// begun the next.
	next, nextLine int
}

func (im *importer) readObjects() error {
	s := splitter{importer: im, line: 1, atLineStart: true}
	for im.err == nil {
		chunk, err := im.in.ReadSlice('\n')
		s.scan(chunk)
		if s.atLineStart = err == nil; s.atLineStart {
			s.line++
			s.skippingLine = false
		} else if !errors.Is(err, bufio.ErrBufferFull) {
			s.abandon(errCutShort)
			return err
		}
	}
	return nil
}

// maxObjectNesting is encoding/json's. The faster decoders recurse without a bound.
const maxObjectNesting = 10_000

var errCutShort = errors.New("malformed JSON: the object is cut short")

// scan takes a line, or a part of a long one.
func (s *splitter) scan(chunk []byte) {
	if s.atLineStart {
		chunk = bytes.TrimPrefix(chunk, []byte(byteOrderMark)) // of files that were joined
	}
	if s.atLineStart && bytes.HasPrefix(chunk, []byte("{")) {
		if s.last != '[' && s.last != ',' && s.last != ':' {
			s.abandon(errCutShort)
		}
		s.next, s.nextLine, s.skipping = len(s.object), s.line, false
	}
	for len(chunk) > 0 && !s.skipping && !s.skippingLine && s.err == nil {
		if s.depth == 0 {
			// The objects may also be the items of an array.
			if chunk = bytes.TrimLeft(chunk, " \t\r\n[],"); len(chunk) == 0 {
				return
			} else if chunk[0] != '{' {
				s.bad(place{line: s.line}, 1, errors.New("not a JSON object"))
				s.skippingLine = true
				return
			}
			s.start, s.next = s.line, 0
		}
		n := s.advance(chunk)
		s.object, chunk = append(s.object, chunk[:n]...), chunk[n:]
		switch {
		case len(s.object) > s.MaxRecordSize:
			s.abandon(s.errTooLarge())
			s.skipping = true
		case s.depth > maxObjectNesting:
			s.next = 0
			s.abandon(errNesting)
			s.skipping = true
		case s.depth == 0:
			s.addObject(place{line: s.start}, s.object)
			s.object = s.object[:0]
		case s.quoted && s.object[len(s.object)-1] == '\n':
			s.abandon(errCutShort)
			s.skipping = true
		}
	}
}

// advance returns how much of chunk belongs to the object.
func (s *splitter) advance(chunk []byte) int {
	for i := 0; i < len(chunk); i++ {
		switch c := chunk[i]; {
		case s.escaped:
			s.escaped = false
		case s.quoted:
			rest := chunk[i:]
			i = closingQuote(chunk, i)
			s.quoted = i == len(chunk)
			s.escaped = s.quoted && endsInEscape(rest)
		case c > ' ':
			switch s.last = c; c {
			case '"':
				s.quoted = true
			case '{', '[':
				if s.depth++; s.depth > maxObjectNesting {
					return i + 1
				}
			case '}', ']':
				if s.depth--; s.depth == 0 {
					return i + 1
				}
			}
		}
	}
	return len(chunk)
}

// abandon gives up the object so far, but not one that it has swallowed.
func (s *splitter) abandon(cause error) {
	if len(s.object) > 0 {
		s.bad(place{line: s.start}, 1, cause)
		if s.next > 0 && len(s.object)-s.next <= s.MaxRecordSize && s.err == nil {
			s.addObject(place{line: s.nextLine}, s.object[s.next:])
		}
	}
	s.object, s.depth, s.next, s.quoted, s.escaped = s.object[:0], 0, 0, false, false
}
