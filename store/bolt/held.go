package bolt

import (
	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store/internal/codec"
)

// heldRecords is a copy of a trace's records as they are stored. It lets the writer
// know one that is sent again, and project the trace, without reading blocks.
type heldRecords struct {
	data codec.Writer
	n    int
}

func (h *heldRecords) add(record string) error {
	h.data.String(record)
	h.n++
	return nil
}

func (h *heldRecords) each(fn func(record string) error) error {
	for r := (codec.Reader{Data: codec.View(h.data.Buf)}); r.Data != ""; {
		if err := fn(r.String()); err != nil {
			return err
		}
	}
	return nil
}

func (h *heldRecords) has(record string) bool {
	for r := (codec.Reader{Data: codec.View(h.data.Buf)}); r.Data != ""; {
		if r.String() == record {
			return true
		}
	}
	return false
}

// A holding keeps the records of live traces between writes, and those of the traces
// that settled last, since a score or an overtaken request often follows.
type holding struct {
	traces  map[mcpd.TraceID]*heldRecords
	bytes   int
	settled []mcpd.TraceID // oldest first
	spare   []*heldRecords
}

// take returns all of a trace's records, given how many there are, or none.
func (h *holding) take(id mcpd.TraceID, stored int) *heldRecords {
	held := h.traces[id]
	switch last := len(h.spare) - 1; {
	case held != nil:
		delete(h.traces, id)
		if h.bytes -= cap(held.data.Buf); held.n == stored { // else another process has added some
			return held
		}
	case last >= 0:
		held, h.spare = h.spare[last], h.spare[:last]
	default:
		held = new(heldRecords)
	}
	held.data.Buf, held.n = held.data.Buf[:0], 0
	return held
}

// release takes back what take returned. Strings read from it must not be used again.
func (h *holding) release(id mcpd.TraceID, held *heldRecords, live bool) {
	const maxBytes, maxSettled, maxSpareBytes = 16 << 20, 512, 16 << 10
	// Other processes may settle the traces, so they are not all taken again.
	if h.traces == nil || h.bytes > maxBytes || len(h.traces) > 2*maxLive+maxSettled {
		*h = holding{traces: map[mcpd.TraceID]*heldRecords{}}
	}
	h.traces[id] = held
	h.bytes += cap(held.data.Buf)
	if live {
		return
	}
	if h.settled = append(h.settled, id); len(h.settled) <= maxSettled {
		return
	}
	id, h.settled = h.settled[0], h.settled[1:]
	if oldest := h.traces[id]; oldest != nil {
		delete(h.traces, id)
		if h.bytes -= cap(oldest.data.Buf); cap(oldest.data.Buf) <= maxSpareBytes && len(h.spare) < maxSettled {
			h.spare = append(h.spare, oldest)
		}
	}
}
