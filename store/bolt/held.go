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
	for r := (codec.Reader{Data: view(h.data.Buf)}); r.Data != ""; {
		if err := fn(r.String()); err != nil {
			return err
		}
	}
	return nil
}

func (h *heldRecords) has(record string) bool {
	for r := (codec.Reader{Data: view(h.data.Buf)}); r.Data != ""; {
		if r.String() == record {
			return true
		}
	}
	return false
}

// A holding keeps the records of live traces between writes.
type holding struct {
	traces map[mcpd.TraceID]*heldRecords
	bytes  int
	spare  []*heldRecords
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
func (h *holding) release(id mcpd.TraceID, held *heldRecords, keep bool) {
	const maxBytes, maxSpare, maxSpareBytes = 16 << 20, 256, 16 << 10
	if !keep {
		if len(h.spare) < maxSpare && cap(held.data.Buf) <= maxSpareBytes {
			h.spare = append(h.spare, held)
		}
		return
	}
	// Other processes may settle the traces, so they are not all taken again.
	if h.traces == nil || h.bytes > maxBytes || len(h.traces) > 2*maxLive {
		h.traces, h.bytes = map[mcpd.TraceID]*heldRecords{}, 0
	}
	h.traces[id] = held
	h.bytes += cap(held.data.Buf)
}
