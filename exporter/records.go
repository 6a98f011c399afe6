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
			more := one.Size()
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
