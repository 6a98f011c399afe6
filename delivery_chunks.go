package mcpd

// This file turns a span's payloads into chunks and back, for delivery_pack.go.
//
// First comes an outline: the payloads' numbers, the lengths of their lists and texts,
// and the short texts. Each long text follows in chunks of its own. Most need only one,
// and so are given back without a copy.

import (
	"encoding/binary"

	"github.com/mcpd-go/mcpd/internal/dedup"
)

// minOwnChunk is the length from which a text is not part of the outline.
const minOwnChunk = 128

// cutPayloads returns the chunks of a span's payloads, and the length of their outline.
func cutPayloads(s *SpanRecord) (chunks []string, outlineBytes int) {
	var c cutter
	visitPayloads(&c, s)
	chunks = dedup.AppendChunks(nil, string(c.outline))
	return append(chunks, c.chunks...), len(c.outline)
}

// joinPayloads gives a span that has no payloads those that cutPayloads has cut up.
func joinPayloads(s *SpanRecord, chunks dedup.Text, outlineBytes int) {
	var j joiner
	j.outline, j.chunks = chunks.Cut(outlineBytes)
	visitPayloads(&j, s)
}

// A visitor is shown every field of some payloads in turn, to read it or to set it.
type visitor interface {
	// length is given the length of a list, and returns the one that it should have.
	length(int) int
	number(*int64)
	flag(*bool)
	text(*string)
}

func visitPayloads(v visitor, s *SpanRecord) {
	for _, p := range [...]*Payload{&s.Input, &s.Output} {
		visitTexts(v, &p.Text, (*string)(&p.JSON))
		visitList(v, &p.Messages, visitMessage)
	}
	visitList(v, &s.Tools, visitTool)
}

func visitMessage(v visitor, m *Message) {
	visitTexts(v, &m.Role, &m.Name)
	visitList(v, &m.Parts, visitPart)
}

func visitPart(v visitor, p *Part) {
	visitTexts(v, (*string)(&p.Type), &p.Content, &p.ID, &p.Name, (*string)(&p.Arguments), (*string)(&p.Response), &p.MIMEType, &p.URI, &p.Digest)
	v.number(&p.Size)
	v.flag(&p.IsError)
}

func visitTool(v visitor, t *Tool) {
	visitTexts(v, &t.Type, &t.Name, &t.Description, (*string)(&t.Parameters))
}

func visitTexts(v visitor, texts ...*string) {
	for _, text := range texts {
		v.text(text)
	}
}

func visitList[T any](v visitor, list *[]T, visit func(visitor, *T)) {
	if n := v.length(len(*list)); n != len(*list) {
		*list = make([]T, n)
	}
	for i := range *list {
		visit(v, &(*list)[i])
	}
}

// A cutter reads fields. It writes to none, since other queues share them.
type cutter struct {
	outline []byte
	chunks  []string // of the long texts
}

func (c *cutter) length(n int) int {
	c.outline = binary.AppendUvarint(c.outline, uint64(n))
	return n
}

func (c *cutter) text(s *string) {
	if c.length(len(*s)) < minOwnChunk {
		c.outline = append(c.outline, *s...)
	} else {
		c.chunks = dedup.AppendChunks(c.chunks, *s)
	}
}

func (c *cutter) number(n *int64) { c.outline = binary.AppendVarint(c.outline, *n) }

func (c *cutter) flag(set *bool) {
	if *set {
		c.length(1)
	} else {
		c.length(0)
	}
}

// A joiner sets fields from what a cutter made of them.
type joiner struct {
	outline string
	chunks  dedup.Text
}

func (j *joiner) ReadByte() (byte, error) {
	c := j.outline[0]
	j.outline = j.outline[1:]
	return c, nil
}

func (j *joiner) length(int) int {
	n, _ := binary.ReadUvarint(j) // ReadByte cannot fail
	return int(n)
}

func (j *joiner) text(s *string) {
	if n := j.length(0); n < minOwnChunk {
		*s, j.outline = j.outline[:n], j.outline[n:]
	} else {
		*s, j.chunks = j.chunks.Cut(n)
	}
}

func (j *joiner) number(n *int64) { *n, _ = binary.ReadVarint(j) }

func (j *joiner) flag(set *bool) { *set = j.length(0) == 1 }
