package wire

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/mcpd-go/mcpd/internal/lenient"
)

// A Value is a value in a JSON document.
type Value struct {
	// Channel is its path. Places in arrays are left out, and fields such as "index"
	// put in, so that the pieces of one streamed text have the same.
	Channel string
	Key     string
	gjson.Result
}

// Edit calls fn for each value of a valid document, outer ones first. What fn
// returns takes the value's place, unless it is empty.
func Edit(doc string, fn func(Value) (raw string)) string {
	var b strings.Builder
	copied := 0
	var walk func(v Value, at, depth int)
	walk = func(v Value, at, depth int) {
		if raw := fn(v); raw != "" {
			b.WriteString(doc[copied:at] + raw)
			copied = at + len(v.Raw)
			return
		}
		const maxDepth = 100 // each level reads its value again
		if v.Type != gjson.JSON || depth == maxDepth {
			return
		}
		container := gjson.Parse(v.Raw) // its members' offsets are from its start
		for key, member := range container.ForEach {
			if member.Type == gjson.Number && strings.HasSuffix(strings.ToLower(key.Str), "index") && member.Raw != "0" {
				v.Channel += "#" + key.Str + member.Raw
			}
		}
		for key, member := range container.ForEach {
			walk(Value{v.Channel + "." + key.Str, key.Str, member}, at+member.Index, depth+1)
		}
	}
	root := gjson.Parse(strings.TrimSpace(doc))
	walk(Value{Result: root}, strings.Index(doc, root.Raw), 0)
	return b.String() + doc[copied:]
}

// Quote returns text as a JSON string.
func Quote(text string) string { return string(lenient.Marshal(text)) }

// editStrings calls fn for the strings of documents, and for tokens, in order.
func editStrings(segments []segment, fn func(channel, text string) string) {
	for i := range segments {
		switch s := &segments[i]; s.kind {
		case token:
			s.text = fn("", s.text)
		case document:
			s.text = Edit(s.text, func(v Value) string {
				if v.Type != gjson.String {
					return ""
				}
				if text := fn(cmp.Or(v.Channel, "."), v.Str); text != v.Str {
					return Quote(text)
				}
				return ""
			})
		}
	}
}

// rewritePieces rewrites the text of each channel as a whole.
func rewritePieces(segments []segment, rewrite func(string) string) {
	channels := map[string][]string{}
	editStrings(segments, func(channel, text string) string {
		channels[channel] = append(channels[channel], text)
		return text
	})
	for _, pieces := range channels {
		// An id or a model's name is repeated in every event, and is no text in pieces.
		if slices.ContainsFunc(pieces, func(p string) bool { return p != pieces[0] }) || len(pieces[0]) <= 4 {
			spread(pieces, rewrite(strings.Join(pieces, "")))
		}
	}
	editStrings(segments, func(channel, _ string) (text string) {
		text, channels[channel] = channels[channel][0], channels[channel][1:]
		return text
	})
}

// spread makes pieces add up to text. Those at either end that still fit stay as
// they are, and the first of the others takes all that lies between.
func spread(pieces []string, text string) {
	for len(pieces) > 1 && strings.HasPrefix(text, pieces[0]) {
		text, pieces = text[len(pieces[0]):], pieces[1:]
	}
	for n := len(pieces) - 1; n > 0 && strings.HasSuffix(text, pieces[n]); n-- {
		text, pieces = text[:len(text)-len(pieces[n])], pieces[:n]
	}
	clear(pieces)
	pieces[0] = text
}
