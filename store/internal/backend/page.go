package backend

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/store"
	"github.com/mcpd-go/mcpd/store/internal/codec"
)

// A Position is a trace's place in a list, which runs from the greatest down.
type Position struct {
	Key     int64
	TraceID mcpd.TraceID
}

// Compare orders positions by key and then by id.
func (p Position) Compare(q Position) int {
	if c := cmp.Compare(p.Key, q.Key); c != 0 {
		return c
	}
	return bytes.Compare(p.TraceID[:], q.TraceID[:])
}

// PositionOf returns the place of s in a list of the given order.
func PositionOf(s *store.Summary, order store.Sort) Position {
	switch order {
	case store.SortDuration:
		return Position{int64(s.Duration), s.TraceID}
	case store.SortCost: // the bits of floats that are not negative sort as they do
		return Position{int64(math.Float64bits(s.CostUSD)), s.TraceID}
	case store.SortTokens:
		return Position{s.Usage.Total(), s.TraceID}
	}
	return Position{codec.Nanos(s.Start), s.TraceID}
}

const defaultLimit, maxLimit = 100, 10_000

// A Pager picks one page from summaries that come in any order. A cursor is a
// position, not an offset, so writes do not shift the pages.
type Pager struct {
	Sort  store.Sort
	Limit int
	// After is the query's cursor: the page holds only lesser positions.
	After *Position

	items []store.Summary
	floor *Position // the least that is still on a full page
	more  bool      // something has not made the page

	// The summaries share these, to save allocations.
	text  codec.Arena
	lists []string
	few   bool // the query has few matches as a rule
}

// NewPager checks the cursor of a valid query.
func NewPager(q *store.Query) (*Pager, error) {
	p := &Pager{Sort: cmp.Or(q.Sort, store.SortTime), Limit: min(cmp.Or(q.Limit, defaultLimit), maxLimit), few: q.SessionID+q.ThreadID+q.RequestID+q.IDPrefix != ""}
	if q.Cursor == "" {
		return p, nil
	}
	raw, err := base64.RawURLEncoding.DecodeString(q.Cursor)
	if err != nil || len(raw) < 24 || string(raw[24:]) != string(p.Sort) {
		return nil, fmt.Errorf("store: %w cursor: it is not from a list sorted by %s", mcpd.ErrInvalid, p.Sort)
	}
	p.After = &Position{int64(binary.BigEndian.Uint64(raw)), mcpd.TraceID(raw[8:24])}
	return p, nil
}

// Wants reports whether a trace at this position could change the page.
func (p *Pager) Wants(at Position) bool {
	return (p.After == nil || at.Compare(*p.After) < 0) && (!p.more || at.Compare(*p.floor) > 0)
}

// Add makes room for a summary that the pager wants. Fill it before the next call.
func (p *Pager) Add() *store.Summary {
	n := len(p.items)
	if n == cap(p.items) {
		room := p.Limit
		if p.few || room > defaultLimit {
			room = min(room, 6)
		}
		p.items = slices.Grow(p.items, max(n, room))
	}
	p.items = p.items[:n+1]
	return &p.items[n]
}

// Take adds a copy of a trace that [Filter.MatchStored] has matched, given the reader
// as that left it.
func (p *Pager) Take(s *store.Summary, r *codec.Reader) error {
	if p.floor != nil && PositionOf(s, p.Sort).Compare(*p.floor) < 0 {
		p.more = true
		return nil
	}
	item := p.Add()
	*item = *s
	item.Tags, item.Models, item.Tools, item.OtherCorrelations, item.Scores, item.Feedback = nil, nil, nil, nil, nil, nil
	const textPerSummary, listsPerSummary = 176, 5
	left := cap(p.items) - len(p.items) + 1
	if len(p.lists) < listsPerSummary {
		p.lists = make([]string, left*listsPerSummary)
	}
	keep := func(s string) string { return p.text.Copy(s, left*textPerSummary) }
	item.Kind, item.Status = mcpd.Kind(keep(string(s.Kind))), mcpd.Status(keep(string(s.Status)))
	names := codec.Reader{Data: keep(r.Data), Room: p.lists}
	ReadNames(&names, item)
	p.lists = names.Room

	// In time order the first trim ends the scan, so it comes as soon as it can.
	if n := len(p.items); n == 2*p.Limit || n == p.Limit && p.floor == nil {
		p.trim()
	}
	return names.Err
}

func (p *Pager) trim() {
	if p.sort(); len(p.items) >= p.Limit {
		p.more, p.items = p.more || len(p.items) > p.Limit, p.items[:p.Limit]
		p.floor = new(PositionOf(&p.items[p.Limit-1], p.Sort))
	}
}

// Passed reports whether a scan from the newest trace back, now at this position
// in time, can find nothing more for the page.
func (p *Pager) Passed(at Position) bool {
	return p.more && p.Sort == store.SortTime && at.Compare(*p.floor) < 0
}

func (p *Pager) sort() {
	// Summaries are large, and mostly come in order.
	for i := 1; i < len(p.items); i++ {
		if PositionOf(&p.items[i-1], p.Sort).Compare(PositionOf(&p.items[i], p.Sort)) < 0 {
			slices.SortFunc(p.items, func(a, b store.Summary) int { return PositionOf(&b, p.Sort).Compare(PositionOf(&a, p.Sort)) })
			return
		}
	}
}

// Page returns the page.
func (p *Pager) Page() store.Page[store.Summary] {
	if p.trim(); len(p.items) == 0 {
		return store.Page[store.Summary]{Items: []store.Summary{}}
	}
	if !p.more {
		return store.Page[store.Summary]{Items: p.items}
	}
	last := p.floor
	raw := append(append(binary.BigEndian.AppendUint64(make([]byte, 0, 32), uint64(last.Key)), last.TraceID[:]...), p.Sort...)
	return store.Page[store.Summary]{Items: p.items[:p.Limit:p.Limit], Next: base64.RawURLEncoding.EncodeToString(raw)}
}

// Newest returns the greatest position in time that f and p, which may be nil, admit.
func Newest(f *Filter, p *Pager) Position {
	top := Position{Key: f.To, TraceID: mcpd.TraceID(bytes.Repeat([]byte{0xff}, 16))}
	if p != nil && p.Sort == store.SortTime && p.After != nil && p.After.Compare(top) < 0 {
		return *p.After
	}
	return top
}
