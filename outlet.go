package mcpd

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

const (
	// One write takes whatever has queued up, to these bounds.
	writeRecords = 4096
	writeBytes   = 16 << 20

	firstBackoff = 25 * time.Millisecond
	maxBackoff   = 5 * time.Second
)

// A job is a clean batch in a sink's queue. Sinks share the batch.
type job struct {
	batch    Batch
	bytes    int
	finished int
	seq      uint64
	receipt  *receipt // set if Ingest waits for the job, which is then never shed
}

// A receipt tells Ingest how its job ended. Recorder.mu guards it.
type receipt struct {
	err       error
	abandoned bool
}

func newJob(b Batch) job { return job{batch: b, bytes: b.Size(), finished: b.finished()} }

// An outlet is one sink with its queue and its goroutine.
type outlet struct {
	rec   *Recorder
	sink  Sink
	name  string
	wake  chan struct{} // there are jobs
	hurry chan struct{} // somebody is flushing: cut the backoff short

	// Recorder.mu guards the rest.
	jobs       []job
	busy       int // how many of the first jobs are being written
	bytes      int
	seq        uint64 // of the last job pushed
	writes     int64  // how many writes have been answered for good
	stalled    bool   // a wait ran out, and the sink has not caught up since
	failure    error  // of the last write, if that is to be tried again
	kept       int64
	turnedAway int64
	lost       LossError // ever
	told       LossError // the part of lost that a Flush has returned
	marks      map[TraceID]*mark
}

func newOutlet(r *Recorder, sink Sink) *outlet {
	return &outlet{rec: r, sink: sink, name: fmt.Sprintf("%T", sink), wake: make(chan struct{}, 1), hurry: make(chan struct{}, 1)}
}

// crowded reports whether those who can wait should. The last quarter of the
// queue is left to chunks, log lines and open spans, which cannot.
func (o *outlet) crowded() bool {
	size := o.rec.opts.QueueSize
	return o.bytes+o.rec.pending >= size-size/4
}

// load is what counts against the size of the queue. The first job is as good as
// written and may be of any size, so it must not take the room of all the others.
func (o *outlet) load() int {
	if len(o.jobs) == 0 {
		return 0
	}
	return o.bytes - max(0, o.jobs[0].bytes-o.rec.opts.QueueSize/4)
}

func (o *outlet) wrap(err error) error { return fmt.Errorf("mcpd: sink %s: %w", o.name, err) }

// push queues a job, and returns an error if anything was lost to make room.
func (o *outlet) push(j job) error {
	if j.batch.Len() == 0 {
		return nil
	}
	if o.rec.stopped {
		return o.lose(lossOf(&j.batch, ErrClosed))
	}
	// A sink that keeps up may go one job past its size: the job may be larger.
	full := o.load() >= o.rec.opts.QueueSize
	o.seq++
	j.seq = o.seq
	o.jobs = append(o.jobs, j)
	o.bytes += j.bytes
	signal(o.wake)
	if full || o.stalled && o.load() > o.rec.opts.QueueSize {
		return o.shed()
	}
	return nil
}

// reached reports whether every job up to seq has been written or lost.
func (o *outlet) reached(seq uint64) bool { return len(o.jobs) == 0 || o.jobs[0].seq > seq }

func (o *outlet) work(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-o.wake:
		}
		for jobs := o.take(); len(jobs) > 0 && ctx.Err() == nil; jobs = o.take() {
			o.deliver(ctx, jobs)
		}
	}
}

// take marks the first jobs busy and returns a copy of them.
func (o *outlet) take() (jobs []job) {
	o.rec.mu.Lock()
	defer o.rec.mu.Unlock()
	// Busy jobs cannot be shed, so they must leave room for what matters more.
	records, bytes := writeRecords, min(writeBytes, o.rec.opts.QueueSize/4)
	for _, j := range o.jobs {
		records, bytes = records-j.batch.Len(), bytes-j.bytes
		if len(jobs) > 0 && (records < 0 || bytes < 0) {
			break
		}
		jobs = append(jobs, j)
	}
	o.busy = len(jobs)
	return jobs
}

// deliver writes jobs as one batch. If the sink blames a record, it halves them
// until the job that holds it stands alone, so that only that job's Ingest fails.
func (o *outlet) deliver(ctx context.Context, jobs []job) {
	b := jobs[0].batch
	if len(jobs) > 1 {
		spans := 0
		for i := range jobs {
			spans += len(jobs[i].batch.Spans)
		}
		b = Batch{Spans: make([]SpanRecord, 0, spans)}
		for i := range jobs {
			b.Append(jobs[i].batch)
		}
	}
	err := o.write(ctx, b)
	if len(jobs) > 1 && halvable(err) {
		o.deliver(ctx, jobs[:len(jobs)/2])
		o.deliver(ctx, jobs[len(jobs)/2:])
		return
	}
	loss := o.isolate(ctx, b, err, true)
	if err != nil && ctx.Err() != nil {
		return // Close counts them
	}
	o.writeMarks(ctx)
	tell := o.done(len(jobs), loss)
	tell()
}

// isolate settles b, whose write ended in err, and returns what was lost. It
// marks that on its traces if asked.
func (o *outlet) isolate(ctx context.Context, b Batch, err error, mark bool) (loss LossError) {
	switch partial, isPartial := errors.AsType[*LossError](err); {
	case err == nil || ctx.Err() != nil:
	case halvable(err) && b.Len() > 1:
		head, tail := b.Split(b.Len() / 2)
		for _, half := range []Batch{head, tail} {
			loss.add(o.isolate(ctx, half, o.write(ctx, half), mark))
		}
	case isPartial && partial.Records < max(1, b.finished()):
		loss = LossError{max(0, partial.Records), max(0, partial.Payloads), max(0, partial.OpenVersions), partial.Err}
	default:
		if isPartial {
			err = partial.Err
		}
		if loss = lossOf(&b, err); mark {
			o.rec.mu.Lock()
			o.markAll(&b)
			o.rec.mu.Unlock()
		}
	}
	return loss
}

// halvable reports whether a write that ended in err may succeed in halves.
func halvable(err error) bool {
	_, settled := errors.AsType[*LossError](err)
	return !settled && (errors.Is(err, ErrInvalid) || errors.Is(err, context.DeadlineExceeded))
}

// write tries b until it is kept, or there is no point in trying it as it is.
func (o *outlet) write(ctx context.Context, b Batch) error {
	if b.Len() == 0 {
		return ctx.Err()
	}
	backoff := firstBackoff
	for attempt := 1; ctx.Err() == nil; attempt++ {
		limited, cancel := context.WithTimeout(ctx, o.rec.opts.WriteTimeout)
		err := callSink(func() error { return o.sink.Write(limited, b) })
		timedOut := limited.Err() != nil
		cancel()

		_, settled := errors.AsType[*LossError](err)
		final := err == nil || settled || errors.Is(err, ErrInvalid)
		o.rec.mu.Lock()
		if o.failure = err; final {
			o.failure = nil
			o.writes++
		}
		o.rec.mu.Unlock()
		if final || ctx.Err() != nil {
			return err
		}
		// A hiccup is not news, but an outage is, and again every minute or so.
		if timedOut || attempt%16 == 4 {
			o.rec.report(o.wrap(fmt.Errorf("write failed and will be tried again: %w", err)))
		}
		if timedOut && b.Len() > 1 {
			return context.DeadlineExceeded
		}
		select {
		case <-ctx.Done():
		case <-o.hurry:
		case <-time.After(backoff/2 + rand.N(backoff/2)):
		}
		backoff = min(2*backoff, maxBackoff)
	}
	return ctx.Err()
}

// done takes the first n jobs off the queue, and returns a function that reports their loss.
func (o *outlet) done(n int, loss LossError) (tell func()) {
	o.rec.mu.Lock()
	defer o.rec.mu.Unlock()
	if o.rec.stopped {
		return func() {} // Close has counted them
	}
	err := o.lose(loss)
	o.kept -= int64(loss.Records)
	for _, j := range o.jobs[:n] {
		o.bytes -= j.bytes
		o.kept += int64(j.finished)
		if j.receipt != nil {
			j.receipt.err = err
		}
	}
	clear(o.jobs[:n])
	o.jobs, o.busy = o.jobs[n:], o.busy-n
	if o.bytes <= o.rec.opts.QueueSize/4 {
		o.stalled = false
	}
	o.rec.broadcast()
	return o.rec.owe(err)
}
