package mcpd

// An agent sends its whole history with every call, so the payloads in a queue
// mostly repeat each other. A backlogged queue therefore holds the large ones
// in chunks (delivery_chunks.go), in a pool that keeps each chunk once, and its writer
// puts them together again. A sink that keeps up never pays for this.

import (
	"slices"

	"github.com/mcpd-go/mcpd/internal/dedup"
)

// A packedBatch is a batch whose large payloads have been cut up.
type packedBatch struct {
	rest   Batch
	spans  []packedSpan
	chunks [][]string // for each of spans
}

// A packedSpan is a span whose payloads are held apart from it.
type packedSpan struct {
	span         SpanRecord
	payloads     dedup.Text // see cutPayloads
	outlineBytes int
	payloadBytes int // when they are whole
}

// pack packs the spans of b that are large for a queue of the given capacity.
func pack(b Batch, capacity int) packedBatch {
	// A queue has room for thousands of smaller ones as they are.
	large := max(4<<10, capacity/4096)
	packed := packedBatch{rest: b}
	packed.rest.removeSpans(func(s *SpanRecord) bool {
		size := s.payloadSize()
		if size < large {
			return false
		}
		chunks, outlineBytes := cutPayloads(s)
		p := packedSpan{span: *s, outlineBytes: outlineBytes, payloadBytes: size}
		p.span.dropPayloads()
		packed.spans = append(packed.spans, p)
		packed.chunks = append(packed.chunks, chunks)
		return true
	})
	return packed
}

// addTo puts the payloads in a queue's pool, and returns the records for that queue.
func (b *packedBatch) addTo(pool *dedup.Pool) (Batch, []packedSpan) {
	spans := slices.Clone(b.spans)
	for i := range spans {
		spans[i].payloads = pool.Add(b.chunks[i])
	}
	return b.rest, spans
}

// unpack returns the span with its payloads.
func (p *packedSpan) unpack() SpanRecord {
	span := p.span
	joinPayloads(&span, p.payloads, p.outlineBytes)
	return span
}

// merge returns the records of several batches as one, unpacked.
func merge(batches []queuedBatch) Batch {
	if len(batches) == 1 && len(batches[0].packed) == 0 {
		return batches[0].batch
	}
	spans := 0
	for i := range batches {
		spans += len(batches[i].batch.Spans) + len(batches[i].packed)
	}
	all := Batch{Spans: make([]SpanRecord, 0, spans)}
	for i := range batches {
		// Packed spans come first, as a call comes before the run that ends after it.
		for j := range batches[i].packed {
			all.Spans = append(all.Spans, batches[i].packed[j].unpack())
		}
		all.Append(batches[i].batch)
	}
	return all
}
