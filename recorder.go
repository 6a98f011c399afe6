package mcpd

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpd-go/mcpd/internal/ctxkey"
	"github.com/mcpd-go/mcpd/internal/inferred"
)

// A Recorder takes records from the program and delivers them to its sinks. It
// is safe for concurrent use.
type Recorder struct {
	opts     Options
	pipeline *pipeline
	reporter *reporter
	delivery *delivery
	open     openSpans

	linker           atomic.Pointer[inferred.Linker] // nil until package provider needs one
	hasSpanProcessor atomic.Bool

	lastSpanID atomic.Uint64
	closeOnce  sync.Once
}

// New returns a recorder that writes to the given sinks. Close it before them.
func New(o Options, sinks ...Sink) (*Recorder, error) {
	if err := o.complete(); err != nil {
		return nil, err
	}
	for i, sink := range sinks {
		if sink == nil {
			return nil, fmt.Errorf("mcpd: %w sink %d: it is nil", ErrInvalid, i)
		}
	}
	offerInferenceHooks()
	r := &Recorder{opts: o}
	pipeline, err := newPipeline(&r.opts)
	if err != nil {
		return nil, fmt.Errorf("mcpd: %w", err)
	}
	r.pipeline = pipeline
	r.reporter = &reporter{onError: o.OnError, redactor: pipeline.redactor}
	r.lastSpanID.Store(rand.Uint64() >> 1)
	r.delivery = startDelivery(r, sinks)
	return r, nil
}

// Submit queues records from outside as End queues a span: it returns before
// they are kept, waits at most [Options.MaxWait] for room, and tells OnError of
// those that are invalid or lost. See also [Recorder.Ingest].
func (r *Recorder) Submit(b Batch) {
	if r != nil && b.Len() > 0 {
		r.delivery.addBatch(b.capture(), mayWait)
	}
}

// Ingest passes finished records from outside through the pipeline, and returns
// once every sink has kept them. It fails rather than sheds. Sending a batch
// again adds nothing, provided that each record has its id or its time.
//
// If some records are invalid, or belong to what a store has erased, it keeps the
// others and returns a [*RefusedError]. Any other error means that some sink may
// not have the batch.
func (r *Recorder) Ingest(ctx context.Context, b Batch) error {
	if r == nil {
		return fmt.Errorf("mcpd: %w recorder: it is nil", ErrInvalid)
	}
	if r.isCallingSink(ctx) {
		return fmt.Errorf("mcpd: %w context: a sink cannot write to its own recorder", ErrInvalid)
	}
	if ctx.Value(ctxkey.GivenAway{}) != nil {
		b.captureFields()
	} else {
		b = b.capture()
	}
	warnings, refusals := r.pipeline.clean(&b)
	r.reporter.report(warnings...)
	r.delivery.refused.Add(int64(len(refusals)))

	erased, err := r.delivery.ingest(ctx, b)
	if err != nil {
		return r.reporter.redact(err)
	}
	if len(erased) > 0 {
		refusals = append(refusals, erasedRefusals(&b, erased, refusals)...)
	}
	if len(refusals) > 0 {
		return r.reporter.redact(&RefusedError{refusals})
	}
	return nil
}

// erasedRefusals returns a refusal for each record of b that is in erased. The
// invalid records have been taken out of b, but the indexes count them.
func erasedRefusals(b *Batch, erased recordSet, invalid []Refusal) (refusals []Refusal) {
	gaps := map[Signal][]int{} // the indexes of invalid records, in order
	for _, refusal := range invalid {
		gaps[refusal.Signal] = append(gaps[refusal.Signal], refusal.Index)
	}
	passed := map[Signal]int{} // how many of them lie before the current record
	for i, key := range b.keys {
		signal := key.signal
		for passed[signal] < len(gaps[signal]) && gaps[signal][passed[signal]] <= i+passed[signal] {
			passed[signal]++
		}
		if erased[key] {
			refusals = append(refusals, Refusal{signal, i + passed[signal], ErrErased})
		}
	}
	return refusals
}

// isCallingSink reports whether ctx comes from r's call to one of its sinks.
func (r *Recorder) isCallingSink(ctx context.Context) bool {
	call := sinkCallFrom(ctx)
	return call != nil && call.delivery == r.delivery
}

// KeepsPayloads reports whether [Options.NoPayloads] is off. Ingest and Submit
// drop payloads, but only their caller knows which attributes hold the same.
func (r *Recorder) KeepsPayloads() bool { return r != nil && !r.opts.NoPayloads }

// HashUserID is [HashUserID] with the recorder's [Options.UserIDKey]. It returns
// the id by which to find or erase a user in this recorder's stores.
func (r *Recorder) HashUserID(id string) string {
	if r == nil {
		return id
	}
	return HashUserID(r.opts.UserIDKey, id)
}

// Flush writes all that has been recorded, open spans included. It returns nil
// once every sink has kept it, and nothing was lost since the last Flush. It
// gives up when ctx ends, or on a sink that keeps nothing for
// [Options.WriteTimeout]. Losses are reported as [*LossError].
func (r *Recorder) Flush(ctx context.Context) error {
	if r == nil {
		return nil
	}
	if r.isCallingSink(ctx) {
		return fmt.Errorf("mcpd: %w context: a sink cannot flush its own recorder", ErrInvalid)
	}
	reported := r.delivery.reportedLosses()
	err := r.delivery.flush(ctx, flushMode{patience: r.opts.WriteTimeout})
	return r.reporter.redact(errors.Join(err, r.delivery.lossesSince(reported)))
}

// flushAfterRun serves [Options.FlushOnRunEnd].
func (r *Recorder) flushAfterRun() {
	timeout, patience := r.opts.closeTimeouts()
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	r.reporter.report(r.delivery.flush(ctx, flushMode{patience: patience, skipStalled: true}))
}

// closeTimeouts returns how long Close waits in all, and how long for one write.
func (o *Options) closeTimeouts() (timeout, patience time.Duration) {
	if o.CloseTimeout > 0 {
		return o.CloseTimeout, o.WriteTimeout
	}
	return 30 * time.Second, min(5*time.Second, o.WriteTimeout)
}

// Close flushes, for as long as [Options.CloseTimeout] allows, and stops the
// recorder. What is still unsent then is lost, and counted in the error. Close
// does not close the sinks. Later calls do nothing.
func (r *Recorder) Close() (err error) {
	if r == nil {
		return nil
	}
	var lost []error
	r.closeOnce.Do(func() { lost, err = r.delivery.close(r.opts.closeTimeouts()) })
	r.reporter.report(lost...)
	return r.reporter.redact(err)
}

// Stats returns the recorder's counters.
func (r *Recorder) Stats() Stats {
	if r == nil {
		return Stats{}
	}
	return r.delivery.stats()
}

// Stats counts a recorder's finished records. For each sink, Recorded is the sum
// of Kept, Lost, Erased, TurnedAway and Queued.
type Stats struct {
	Recorded int64 `json:"recorded"`
	// Refused counts invalid records, which are not part of Recorded.
	Refused int64 `json:"refused"`
	// Sinks is in the order in which they were given to New.
	Sinks []SinkStats `json:"sinks"`
}

// SinkStats counts what became of the records meant for one sink.
type SinkStats struct {
	// Name is the sink's Go type.
	Name string `json:"name"`
	Kept int64  `json:"kept"`
	Lost int64  `json:"lost"`
	// Erased counts records that a store dropped, since what they belong to had
	// been erased.
	Erased int64 `json:"erased"`
	// TurnedAway counts records for which Ingest returned [ErrBusy] at once.
	TurnedAway  int64 `json:"turned_away"`
	Queued      int64 `json:"queued"`
	QueuedBytes int64 `json:"queued_bytes"`
	// LostPayloads counts spans that went on without their input and output.
	LostPayloads int64 `json:"lost_payloads"`
	// LostOpenVersions counts versions of spans that had not ended.
	LostOpenVersions int64 `json:"lost_open_versions"`
	// Stalled says that nobody waits for the sink until it completes a write.
	Stalled bool `json:"stalled"`
	// Failure is the error of the write that is being retried, if any.
	Failure string `json:"failure,omitempty"`
}
