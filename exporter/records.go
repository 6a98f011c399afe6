package exporter

import (
	"iter"

	"github.com/mcpd-go/mcpd"
)

// each yields every record of b as a batch of its own.
func each(b mcpd.Batch) iter.Seq[mcpd.Batch] {
	return func(yield func(mcpd.Batch) bool) {
		for b.Len() > 0 {
			var one mcpd.Batch
			if one, b = b.Split(1); !yield(one) {
				return
			}
		}
	}
}

// header returns that of a batch's only record. A span's has no id.
func header(one *mcpd.Batch) mcpd.Header {
	for h := range one.Headers() {
		return *h
	}
	s := &one.Spans[0]
	return mcpd.Header{Target: s.Target(), Time: s.End, Correlation: s.Correlation}
}

// chunks cuts b into batches of about so many bytes, or of one larger record.
func chunks(b mcpd.Batch, maxBytes int) iter.Seq[mcpd.Batch] {
	return func(yield func(mcpd.Batch) bool) {
		rest, n, bytes := b, 0, 0
		for one := range each(b) {
			more := size(&one)
			if n > 0 && bytes+more > maxBytes {
				var chunk mcpd.Batch
				if chunk, rest = rest.Split(n); !yield(chunk) {
					return
				}
				n, bytes = 0, 0
			}
			n, bytes = n+1, bytes+more
		}
		if n > 0 {
			yield(rest)
		}
	}
}

// size estimates the bytes of b, in memory or encoded.
func size(b *mcpd.Batch) int {
	const perSpan, perRecord, perItem = 768, 384, 64
	n := len(b.Spans)*perSpan + (b.Len()-len(b.Spans))*perRecord
	add := func(texts ...string) {
		for n += perItem; len(texts) > 0; texts = texts[1:] {
			n += len(texts[0])
		}
	}
	addAttrs := func(attrs mcpd.Attrs) {
		for _, a := range attrs {
			text, _ := a.Value.(string)
			raw, _ := a.Value.(mcpd.RawJSON)
			add(a.Key, text, string(raw))
		}
	}
	for i := range b.Spans {
		s := &b.Spans[i]
		addAttrs(s.Attributes)
		addAttrs(s.Parameters)
		for _, p := range [...]*mcpd.Payload{&s.Input, &s.Output} {
			add(p.Text, string(p.JSON))
			for _, m := range p.Messages {
				for j := range m.Parts {
					add(m.Parts[j].Content, m.Parts[j].URI, string(m.Parts[j].Arguments), string(m.Parts[j].Response))
				}
			}
		}
		for _, t := range s.Tools {
			add(t.Description, string(t.Parameters))
		}
		for _, l := range s.Links {
			add(l.Relation)
			addAttrs(l.Attributes)
		}
		if s.Error != nil {
			add(s.Error.Message, s.Error.Stack)
		}
	}
	for i := range b.Logs {
		add(b.Logs[i].Message)
		addAttrs(b.Logs[i].Attributes)
	}
	for i := range b.Metrics {
		addAttrs(b.Metrics[i].Attributes)
	}
	for i := range b.Scores {
		add(b.Scores[i].Reason)
	}
	for i := range b.Feedback {
		add(b.Feedback[i].Text)
	}
	for i := range b.Notes {
		add(b.Notes[i].Text)
	}
	return n
}
