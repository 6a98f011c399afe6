package backend

import (
	"encoding/binary"
	"encoding/hex"
	"slices"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store"
	"github.com/mcpd-go/mcpd/store/internal/codec"
)

// A Group is the part of a batch that belongs to one trace or bundle.
type Group struct {
	ID mcpd.TraceID
	mcpd.Batch
}

// Groups splits b by trace, in the order in which the traces first appear.
func Groups(b *mcpd.Batch) []Group { return new(Grouper).Groups(b) }

// A Grouper splits one batch after another in the same memory.
type Grouper struct {
	groups []Group
	places map[mcpd.TraceID]int
	room   []mcpd.SpanRecord
}

// Reset lets go of the last batch, and of the memory if that was unusually large.
func (gr *Grouper) Reset() {
	if cap(gr.room)+cap(gr.groups) > 8192 {
		*gr = Grouper{}
	}
	clear(gr.groups)
	clear(gr.places)
	clear(gr.room)
	gr.groups, gr.room = gr.groups[:0], gr.room[:0]
}

// Groups is like the function, but its result is valid only until Reset, which must
// come before the next call.
func (gr *Grouper) Groups(b *mcpd.Batch) []Group {
	if gr.places == nil {
		gr.places = map[mcpd.TraceID]int{}
	}
	groups, places := gr.groups, gr.places
	place := func(id mcpd.TraceID) int {
		i, ok := places[id]
		if !ok {
			i, groups = len(groups), append(groups, Group{ID: id})
			places[id] = i
		}
		return i
	}
	// Spans are large, so they are counted first and then copied once.
	var counts []int
	for i := range b.Spans {
		at := place(b.Spans[i].TraceID)
		if at == len(counts) {
			counts = append(counts, 0)
		}
		counts[at]++
	}
	if len(counts) == 1 {
		groups[0].Spans = slices.Clip(b.Spans)
	} else {
		gr.room = codec.Resize(gr.room, len(b.Spans))
		room := gr.room
		for i, n := range counts {
			groups[i].Spans, room = room[:0:n], room[n:]
		}
		for i := range b.Spans {
			g := &groups[places[b.Spans[i].TraceID]]
			g.Spans = append(g.Spans, b.Spans[i])
		}
	}
	of := func(h *mcpd.Header) *Group {
		at := place(codec.Bundle(h))
		return &groups[at]
	}
	for _, r := range b.Logs {
		g := of(&r.Header)
		g.Logs = append(g.Logs, r)
	}
	for _, r := range b.Metrics {
		g := of(&r.Header)
		g.Metrics = append(g.Metrics, r)
	}
	for _, r := range b.Scores {
		g := of(&r.Header)
		g.Scores = append(g.Scores, r)
	}
	for _, r := range b.Feedback {
		g := of(&r.Header)
		g.Feedback = append(g.Feedback, r)
	}
	for _, r := range b.Notes {
		g := of(&r.Header)
		g.Notes = append(g.Notes, r)
	}
	gr.groups = groups
	return groups
}

// IndexKey returns the number under which stores index a correlation id. It is
// the same for an id and its digest, and it is stored, so it must never change.
func IndexKey(id string) uint64 {
	digest := mcpd.DigestID(id)
	var key [8]byte
	_, _ = hex.Decode(key[:], []byte(digest[len(digest)-16:])) // a digest ends in hex
	return binary.BigEndian.Uint64(key[:])
}

// IndexKeys returns the keys of a trace's sessions, threads, users and requests,
// sorted and distinct.
func IndexKeys(s *store.Summary) []uint64 {
	var keys []uint64
	for i := range 1 + len(s.OtherCorrelations) {
		c := s.CorrelationAt(i)
		for _, id := range [...]string{c.SessionID, c.ThreadID, c.UserID, c.RequestID} {
			if id != "" {
				keys = append(keys, IndexKey(id))
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}
