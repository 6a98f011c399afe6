package receiver

import (
	"context"
	"encoding/binary"
	"fmt"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/ctxkey"
	"github.com/mcpd-go/mcpd/internal/vocab"
)

// A decoder gathers the records of one request, or of one object in a file. Each
// encoding parses its input into package vocab's spans and logs and adds them here.
// A record that is malformed is rejected alone.
type decoder struct {
	labelKeys []string
	limits    limits

	batch    mcpd.Batch
	rejected int
	cause    error // of the first rejection
	// fromConsole says that the object is one of Python's console exporters.
	fromConsole bool
}

func newDecoder(labelKeys []string, maxSize int) *decoder {
	return &decoder{labelKeys: labelKeys, limits: limitsFor(maxSize)}
}

func (d *decoder) reject(n int, cause error) {
	d.rejected += n
	if d.cause == nil {
		d.cause = cause
	}
}

// seen counts the records so far, good and bad.
func (d *decoder) seen() int { return d.batch.Len() + d.rejected }

// readers keeps the room that reading takes, which a small request would mostly spend on growing.
var readers = sync.Pool{New: func() any { return new(vocab.Reader) }}

func (d *decoder) addSpan(in *vocab.Span) {
	if !d.acceptTime(in.Start) {
		return
	}
	reader := readers.Get().(*vocab.Reader)
	defer readers.Put(reader)
	reader.LabelKeys = d.labelKeys
	if err := reader.Span(in, &d.batch); err != nil {
		d.reject(1, err)
	}
}

// addLogs takes log records in the order in which they were emitted.
func (d *decoder) addLogs(all []vocab.Log) {
	reader := readers.Get().(*vocab.Reader)
	defer readers.Put(reader)
	reader.LabelKeys = d.labelKeys
	var ids idSource
	for i := range all {
		l := &all[i]
		if !d.acceptTime(l.Time) {
			continue
		}
		// The position orders one span's messages of the same instant. Those of the
		// last span may go on at the start of the next request, so they count from
		// below zero.
		position := i
		last := all[len(all)-1].Target
		if l.Target == last && last != all[0].Target {
			position -= len(all)
		}
		if err := reader.Log(l, ids.forLog(l), position, &d.batch); err != nil {
			d.reject(1, err)
		}
	}
}

// acceptTime rejects a record whose time is a recent date in another unit than
// nanoseconds. It would land in 1970, where retention deletes it unseen.
func (d *decoder) acceptTime(t time.Time) bool {
	const from, to = 1_500_000_000, 4_000_000_000 // the years 2017 and 2096, in seconds
	if t.IsZero() || t.Year() != 1970 {
		return true
	}
	n := t.UnixNano()
	for _, unit := range [...]string{"seconds", "milliseconds", "microseconds"} {
		if from <= n && n < to {
			d.reject(1, fmt.Errorf("the time %d looks like %s since 1970; want nanoseconds", t.UnixNano(), unit))
			return false
		}
		n /= 1000
	}
	return true
}

// An idSource gives the logs and metrics of one request ids that are the same when
// it is sent again, and that differ for two equal records within it.
type idSource struct {
	seen map[uuid.UUID]uint64
	// originID is the digest of origin, which most records share with the one before.
	origin   vocab.Origin
	originID uuid.UUID
}

func (s *idSource) forLog(l *vocab.Log) uuid.UUID {
	content := s.contentOf(l.Origin)
	return s.next(fmt.Appendf(content, "%v %d %d %q %q %#v %#v", l.Target, l.Time.UnixNano(), l.Severity, l.SeverityText, l.EventName, l.Body, l.Attrs))
}

// contentOf returns the start of the content of a record with this origin.
func (s *idSource) contentOf(o vocab.Origin) []byte {
	if o != s.origin {
		s.origin = o
		s.originID = vocab.ContentID(fmt.Appendf(nil, "%q", o))
	}
	return append(make([]byte, 0, 256), s.originID[:]...)
}

func (s *idSource) next(content []byte) uuid.UUID {
	if s.seen == nil {
		s.seen = map[uuid.UUID]uint64{}
	}
	id := vocab.ContentID(content)
	s.seen[id]++
	return vocab.ContentID(binary.AppendUvarint(id[:], s.seen[id]))
}

// permitted returns b, changed in place to hold no more than rec is meant to keep.
func permitted(rec *mcpd.Recorder, b mcpd.Batch) mcpd.Batch {
	if !rec.KeepsPayloads() {
		vocab.DropContent(&b)
	}
	return b
}

// ingest gives what is permitted of b to rec, which may change its records.
func ingest(ctx context.Context, rec *mcpd.Recorder, b mcpd.Batch) error {
	return rec.Ingest(context.WithValue(ctx, ctxkey.GivenAway{}, true), permitted(rec, b))
}
