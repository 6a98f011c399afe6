package mcpd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// graceTime is how long a sink may take to return once its context has ended, and
// how long a flush waits for OnError.
const graceTime = 100 * time.Millisecond

// Ingest passes finished records from outside through the pipeline, and returns
// once every sink has kept them. It fails rather than sheds. Sending a batch
// again adds nothing, provided that each record has its id or its time.
//
// If some records are invalid it keeps the others and returns a
// [*RefusedError]. Any other error means that some sink may not have the batch.
func (r *Recorder) Ingest(ctx context.Context, b Batch) error {
	if r == nil {
		return fmt.Errorf("mcpd: %w recorder: it is nil", ErrInvalid)
	}
	if ctx.Value(writingKey{}) == r {
		return fmt.Errorf("mcpd: %w context: a sink cannot write to its own recorder", ErrInvalid)
	}
	b = b.capture()
	mended, refused := r.pipeline.clean(&b)
	r.report(mended...)
	if refused != nil {
		r.refused.Add(int64(len(refused.Refusals)))
	}
	if err := r.keep(ctx, newJob(b)); err != nil {
		return r.redactError(err)
	}
	if refused != nil {
		return r.redactError(refused)
	}
	return nil
}

// KeepsPayloads reports whether [Options.NoPayloads] is off. Ingest and Submit
// drop payloads, but only their caller knows which attributes hold the same.
func (r *Recorder) KeepsPayloads() bool { return r != nil && !r.opts.NoPayloads }

// keep queues j for each sink that has room, so that a dead sink does not cost
// the others anything, and waits for them.
func (r *Recorder) keep(ctx context.Context, j job) error {
	var shed []error
	defer func() { r.report(shed...) }()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.crowded() {
		r.awaitRoom(ctx)
	}
	switch {
	case r.closed:
		return fmt.Errorf("mcpd: %w", ErrClosed)
	case ctx.Err() != nil:
		return fmt.Errorf("mcpd: %w", ctx.Err())
	case j.batch.Len() == 0:
		return nil
	}
	r.recorded += int64(j.finished)
	errs := make([]error, len(r.outlets))
	receipts, seqs := make([]receipt, len(r.outlets)), make([]uint64, len(r.outlets))
	for i, o := range r.outlets {
		if o.crowded() && len(o.jobs) > 0 {
			o.turnedAway += int64(j.finished)
			errs[i] = o.wrap(o.busyError())
			continue
		}
		j.receipt = &receipts[i]
		shed = append(shed, o.push(j))
		seqs[i] = o.seq
	}
	for i, o := range r.outlets {
		if errs[i] == nil {
			errs[i] = errors.Join(o.await(ctx, seqs[i]), receipts[i].err)
			receipts[i].abandoned = true
		}
	}
	return errors.Join(errs...)
}

// await waits until the sink has dealt with every job up to seq, for as long as
// it makes progress. r.mu is held.
func (o *outlet) await(ctx context.Context, seq uint64) error {
	r := o.rec
	patience := time.NewTimer(r.opts.WriteTimeout)
	defer patience.Stop()
	for writes := o.writes; !o.reached(seq); {
		switch {
		case r.awaitChange(ctx, patience.C) || o.reached(seq):
		case ctx.Err() != nil:
			return o.wrap(fmt.Errorf("%d records are not kept yet: %w", o.queued(), errors.Join(ctx.Err(), o.failure)))
		case o.writes == writes:
			return o.wrap(fmt.Errorf("%d records are not kept yet: %w", o.queued(), o.busyError()))
		default:
			writes = o.writes
			patience.Reset(r.opts.WriteTimeout)
		}
	}
	return nil
}

func (o *outlet) queued() (n int) {
	for i := range o.jobs {
		n += o.jobs[i].finished
	}
	return n
}

// Flush writes all that has been recorded, open spans included. It returns nil
// once every sink has kept it, and nothing was lost since the last Flush. It
// gives up when ctx ends, or on a sink that keeps nothing for
// [Options.WriteTimeout]. Losses are reported as [*LossError].
func (r *Recorder) Flush(ctx context.Context) error {
	if r == nil {
		return nil
	}
	if ctx.Value(writingKey{}) == r {
		return fmt.Errorf("mcpd: %w context: a sink cannot flush its own recorder", ErrInvalid)
	}
	told := r.told()
	return r.redactError(errors.Join(r.flush(ctx, true), r.takeLosses(told)))
}

// A holder is a sink that holds records back.
type holder interface{ Flush(context.Context) error }

func (r *Recorder) flush(ctx context.Context, evenStalled bool) error {
	r.drain(true)
	r.mu.Lock()
	errs, seqs := make([]error, len(r.outlets)), make([]uint64, len(r.outlets))
	for i, o := range r.outlets {
		seqs[i] = o.seq
		if o.failure != nil && (evenStalled || !o.stalled) {
			signal(o.hurry)
		}
	}
	r.mu.Unlock()

	// Side by side, so that a dead sink does not use up the time of the others.
	var others sync.WaitGroup
	for i, o := range slices.Backward(r.outlets) {
		if i == 0 {
			errs[i] = o.flush(ctx, seqs[i], evenStalled)
		} else {
			others.Go(func() { errs[i] = o.flush(ctx, seqs[i], evenStalled) })
		}
	}
	others.Wait()
	r.awaitReports(ctx)
	return errors.Join(errs...)
}

func (o *outlet) flush(ctx context.Context, seq uint64, evenStalled bool) (err error) {
	r := o.rec
	r.mu.Lock()
	skip := o.stalled && !evenStalled
	if !skip {
		err = o.await(ctx, seq)
		o.stalled = o.stalled || err != nil && !evenStalled
	}
	r.mu.Unlock()
	sink, holds := o.sink.(holder)
	if skip || err != nil || !holds {
		return err
	}

	ctx, cancel := context.WithTimeout(r.suppress(ctx), r.opts.WriteTimeout)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- callSink(func() error { return sink.Flush(ctx) }) }()
	select {
	case err = <-done:
	case <-ctx.Done():
		select {
		case err = <-done:
		case <-time.After(graceTime):
			err = ctx.Err()
		}
	}
	if err != nil {
		return o.wrap(err)
	}
	return nil
}

// told returns the losses that are no longer news. Each of two flushes that
// overlap must return what is lost meanwhile.
func (r *Recorder) told() []LossError {
	r.mu.Lock()
	defer r.mu.Unlock()
	told := make([]LossError, len(r.outlets))
	for i, o := range r.outlets {
		told[i] = o.told
	}
	return told
}

func (r *Recorder) takeLosses(told []LossError) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	var errs []error
	for i, o := range r.outlets {
		if news := o.lost.since(&told[i]); news.any() {
			errs = append(errs, o.wrap(news))
		}
		o.told = o.lost
	}
	return errors.Join(errs...)
}

// flushRun serves Options.FlushOnRunEnd.
func (r *Recorder) flushRun() {
	ctx, cancel := context.WithTimeout(context.Background(), r.opts.CloseTimeout)
	defer cancel()
	r.report(r.flush(ctx, false))
}

// Close flushes for at most [Options.CloseTimeout] and stops the recorder. What
// is still unsent then is lost, and counted in the error. Close does not close
// the sinks. Later calls do nothing.
func (r *Recorder) Close() (err error) {
	if r == nil {
		return nil
	}
	var lost []error
	r.closing.Do(func() {
		told := r.told()
		r.mu.Lock()
		r.closed = true
		r.broadcast()
		r.mu.Unlock()

		ctx, cancel := context.WithTimeout(context.Background(), r.opts.CloseTimeout)
		defer cancel()
		err = r.flush(ctx, true)
		r.stop()
		r.awaitGoroutines() // a write that succeeds at the last moment is not a loss
		lost = r.abandon()
		err = r.redactError(errors.Join(r.takeLosses(told), err))
	})
	r.report(lost...)
	return err
}

// abandon counts all that is still queued as lost.
func (r *Recorder) abandon() (errs []error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopped = true
	for _, o := range r.outlets {
		var loss LossError
		for _, j := range o.jobs {
			loss.add(lossOf(&j.batch, errors.Join(ErrClosed, o.failure)))
			if j.receipt != nil {
				j.receipt.err = o.wrap(ErrClosed)
			}
		}
		errs = append(errs, o.lose(loss))
		o.jobs, o.bytes, o.busy = nil, 0, 0
	}
	r.broadcast()
	return errs
}

// awaitGoroutines does not wait long for a sink that ignores its context.
func (r *Recorder) awaitGoroutines() {
	done := make(chan struct{})
	go func() {
		r.running.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(graceTime):
	}
}
