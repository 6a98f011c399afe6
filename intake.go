package mcpd

import (
	"context"
	"time"
)

const (
	// lingerTime is how long a record waits for company. It spares End the cost
	// of waking a goroutine, and a store a commit for every span.
	lingerTime = 20 * time.Millisecond

	// A parcel this full goes to the pipeline at once.
	parcelRecords = 256
	parcelBytes   = 1 << 20
)

// A parcel is a group of records that have not been through the pipeline.
type parcel struct {
	ended []*Span
	batch Batch
	n     int
	bytes int
}

func (p *parcel) full() bool { return p.n >= parcelRecords || p.bytes >= parcelBytes }

// finished queues a span that has ended.
func (r *Recorder) finished(s *Span, wait bool) {
	size := s.size()
	r.mu.Lock()
	r.forget(s)
	p, queued := r.admit(1, 1, size, wait)
	p.ended = append(p.ended, s)
	r.mu.Unlock()
	if !queued {
		r.report(r.process(p, 0)...)
	}
}

// enqueue queues records that share no memory with the caller.
func (r *Recorder) enqueue(b Batch, wait bool) {
	size, finished := b.Size(), b.finished()
	r.mu.Lock()
	p, queued := r.admit(b.Len(), finished, size, wait)
	p.batch.Append(b)
	r.mu.Unlock()
	if !queued {
		r.report(r.process(p, 0)...)
	}
}

// Submit queues records from outside as End queues a span: it returns before
// they are kept, waits at most [Options.MaxWait] for room, and tells OnError of
// those that are invalid or lost. See also [Recorder.Ingest].
func (r *Recorder) Submit(b Batch) {
	if r != nil && b.Len() > 0 {
		r.enqueue(b.capture(), true)
	}
}

// admit returns the parcel in which to put n records. If it is not queued the
// caller must process it: when the pipeline is behind and nobody may wait, the
// callers do its work, so that only a sink's queue ever sheds. r.mu is held.
func (r *Recorder) admit(n, finished, size int, wait bool) (p *parcel, queued bool) {
	if wait && r.crowded() {
		r.awaitRoom(context.Background())
	}
	r.recorded += int64(finished)
	if r.closed || r.pending >= r.opts.QueueSize {
		return &parcel{}, false
	}
	if len(r.intake) == 0 {
		r.linger.Reset(lingerTime)
		r.intake = append(r.intake, new(parcel))
	}
	if p = r.intake[len(r.intake)-1]; p.full() {
		p = &parcel{ended: make([]*Span, 0, len(p.ended))}
		r.intake = append(r.intake, p)
		signal(r.wake)
	}
	p.n += n
	p.bytes += size
	r.pending += size
	return p, true
}

// crowded reports whether a sink that is worth waiting for lacks room.
func (r *Recorder) crowded() bool {
	for _, o := range r.outlets {
		if !o.stalled && o.crowded() {
			return true
		}
	}
	return false
}

// awaitRoom waits until no sink is crowded, and gives up on those that still are
// after MaxWait. r.mu is held.
func (r *Recorder) awaitRoom(ctx context.Context) {
	if r.opts.MaxWait < 0 {
		return
	}
	timeout := time.NewTimer(r.opts.MaxWait)
	defer timeout.Stop()
	written := make([]int64, len(r.outlets))
	for i, o := range r.outlets {
		written[i] = o.writes
	}
	for !r.closed && r.crowded() && ctx.Err() == nil {
		signal(r.wake)
		if !r.awaitChange(ctx, timeout.C) && ctx.Err() == nil {
			// A sink that wrote meanwhile works; others just took the room first.
			for i, o := range r.outlets {
				o.stalled = o.stalled || o.crowded() && o.writes == written[i] && len(o.jobs) > 0
			}
			r.broadcast()
			return
		}
	}
}

// awaitChange gives up r.mu until the next broadcast, and reports whether one came.
func (r *Recorder) awaitChange(ctx context.Context, timeout <-chan time.Time) bool {
	if r.changed == nil {
		r.changed = make(chan struct{})
	}
	changed := r.changed
	r.mu.Unlock()
	defer r.mu.Lock()
	select {
	case <-changed:
		return true
	case <-timeout:
	case <-ctx.Done():
	}
	return false
}

func (r *Recorder) broadcast() {
	if r.changed != nil {
		close(r.changed)
		r.changed = nil
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (r *Recorder) work(ctx context.Context) {
	sweeps := time.NewTicker(sweepInterval)
	defer sweeps.Stop()
	defer r.linger.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-sweeps.C:
			r.drain(true)
		case <-r.linger.C:
			r.drain(false)
		case <-r.wake:
			r.drain(false)
		}
	}
}

// drain passes the intake, and the open spans if asked, through the pipeline to
// the sinks' queues.
func (r *Recorder) drain(open bool) {
	var errs []error
	r.draining.Lock()
	// Open spans come first: one that ends meanwhile is then in the intake.
	if open {
		errs = r.sweep()
	}
	r.mu.Lock()
	parcels := r.intake
	r.intake = nil
	r.mu.Unlock()
	for i, p := range parcels {
		errs = append(errs, r.process(p, p.bytes)...)
		parcels[i] = nil
	}
	tell := r.owe(errs...)
	r.draining.Unlock()
	tell()
}

// process cleans a parcel, queues it for every sink and releases its bytes in
// the intake.
func (r *Recorder) process(p *parcel, release int) []error {
	b := p.batch
	if len(p.ended) > 0 {
		b.Spans = make([]SpanRecord, len(p.ended), len(p.ended)+len(b.Spans))
		for i, s := range p.ended {
			s.take(&b.Spans[i])
		}
		b.Spans = append(b.Spans, p.batch.Spans...)
	}
	before := b.finished()
	errs, refused := r.pipeline.clean(&b)
	j := newJob(b)

	r.mu.Lock()
	defer r.mu.Unlock()
	if refused != nil {
		errs = append(errs, refused)
		r.refused.Add(int64(len(refused.Refusals)))
		r.recorded -= int64(before - j.finished)
	}
	r.pending -= release
	for _, o := range r.outlets {
		if err := o.push(j); err != nil {
			errs = append(errs, err)
		}
	}
	r.broadcast()
	return errs
}
