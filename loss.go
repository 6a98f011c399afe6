package mcpd

import (
	"context"
	"fmt"
	"slices"
)

// maxMarks bounds the traces that wait to be told of a loss. Losses in further
// traces are counted and reported all the same.
const maxMarks = 1 << 15

// A mark is what one trace has lost.
type mark struct {
	records     int
	correlation Correlation
}

func lossOf(b *Batch, cause error) LossError {
	finished := b.finished()
	return LossError{Records: finished, OpenVersions: b.Len() - finished, Err: cause}
}

// lose counts a loss and returns the error to report, if there was any.
func (o *outlet) lose(loss LossError) error {
	if !loss.any() {
		return nil
	}
	o.lost.add(loss)
	return o.wrap(&loss)
}

// A shedder removes one class of records from b, whose slices it must not change.
type shedder func(o *outlet, b *Batch, loss *LossError)

// shedders is in the order in which things are given up.
var shedders = [...]shedder{
	func(_ *outlet, b *Batch, loss *LossError) {
		loss.OpenVersions += len(removeSpans(b, (*SpanRecord).Open))
	},
	func(_ *outlet, b *Batch, loss *LossError) {
		for _, s := range removeSpans(b, (*SpanRecord).HasPayload) {
			s.Input, s.Output, s.Tools, s.PayloadLost = Payload{}, Payload{}, nil, true
			b.Spans = append(b.Spans, s)
			loss.Payloads++
		}
	},
	func(o *outlet, b *Batch, loss *LossError) {
		loss.Records += o.markAll(&Batch{Logs: b.Logs, Metrics: b.Metrics})
		b.Logs, b.Metrics = nil, nil
	},
	func(o *outlet, b *Batch, loss *LossError) {
		children := removeSpans(b, func(s *SpanRecord) bool { return !s.ParentSpanID.IsZero() })
		loss.Records += o.markAll(&Batch{Spans: children})
	},
	func(o *outlet, b *Batch, loss *LossError) {
		loss.Records += o.markAll(b)
		*b = Batch{}
	},
}

// removeSpans returns the spans that match. If there are any, b gets a new slice
// with the rest.
func removeSpans(b *Batch, match func(*SpanRecord) bool) (removed []SpanRecord) {
	var rest []SpanRecord
	for i := range b.Spans {
		switch s := &b.Spans[i]; {
		case match(s):
			if removed == nil {
				rest = slices.Clone(b.Spans[:i])
			}
			removed = append(removed, *s)
		case removed != nil:
			rest = append(rest, *s)
		}
	}
	if removed != nil {
		b.Spans = rest
	}
	return removed
}

// shed frees an eighth of the queue, so that the walk is paid for only now and then.
func (o *outlet) shed() error {
	size := o.rec.opts.QueueSize
	loss, first := LossError{Err: o.busyError()}, max(1, o.busy)
	for _, shedder := range shedders {
		for i := first; i < len(o.jobs) && o.load() > size-size/8; i++ {
			j := &o.jobs[i]
			if j.receipt != nil && !j.receipt.abandoned {
				continue
			}
			before := loss.Records + loss.Payloads + loss.OpenVersions
			if shedder(o, &j.batch, &loss); loss.Records+loss.Payloads+loss.OpenVersions > before {
				o.bytes -= j.bytes
				j.bytes, j.finished = j.batch.Size(), j.batch.finished()
				o.bytes += j.bytes
			}
		}
	}
	waiting := slices.DeleteFunc(o.jobs[first:], func(j job) bool { return j.batch.Len() == 0 })
	o.jobs = o.jobs[:first+len(waiting)]
	if len(waiting) == 0 {
		o.jobs = append(o.jobs, job{seq: o.seq}) // the marks go out after a job
	}
	return o.lose(loss)
}

func (o *outlet) busyError() error {
	if o.failure != nil {
		return fmt.Errorf("%w: %w", ErrBusy, o.failure)
	}
	return ErrBusy
}

// markAll notes the loss of b's records on their traces, and returns how many
// there are.
func (o *outlet) markAll(b *Batch) int {
	for i := range b.Spans {
		if s := &b.Spans[i]; !s.Open() {
			o.mark(s.TraceID, &s.Correlation)
		}
	}
	for h := range b.Headers() {
		o.mark(h.TraceID, &h.Correlation)
	}
	return b.Len()
}

func (o *outlet) mark(id TraceID, c *Correlation) {
	if m := o.marks[id]; m != nil {
		m.records++
	} else if !id.IsZero() && len(o.marks) < maxMarks {
		if o.marks == nil {
			o.marks = map[TraceID]*mark{}
		}
		o.marks[id] = &mark{1, *c}
	}
}

// writeMarks leaves a note on each trace that has lost records.
func (o *outlet) writeMarks(ctx context.Context) {
	o.rec.mu.Lock()
	marks := o.marks
	o.marks = nil
	o.rec.mu.Unlock()

	var notes []Note
	for id, m := range marks {
		note := NewNote(AspectLoss, fmt.Sprintf("%d of this trace's records were lost on the way here.", m.records))
		note.aim(Target{TraceID: id})
		note.Time, note.Correlation = note.Time.UTC(), m.correlation
		notes = append(notes, note)
	}
	for some := range slices.Chunk(notes, writeRecords) {
		b := Batch{Notes: some}
		_ = o.isolate(ctx, b, o.write(ctx, b), false) // the loss itself is counted and reported
	}
}
