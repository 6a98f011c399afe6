package mcpd

// Delivery takes records from the program to the sinks. All of it is in the files
// named delivery*.go, and a record passes through them in this order:
//
//	End, Submit ─→ intake ─→ pipeline ─┬→ queue ─→ writer ─→ sink
//	Ingest ──────────────────↗         └→ queue ─→ writer ─→ sink
//
// The intake (this file) gathers records, so that End only has to append one. The
// intake's goroutine drains it: it has the pipeline clean each pending batch, and
// pushes the result on every sink's queue (delivery_queue.go). Each queue has a
// writer goroutine (delivery_write.go), which takes the first batches, writes them
// as one, and removes them once they are kept or lost. The batches of a queue are
// numbered, so to wait for the sink (delivery_wait.go) is to wait until the front
// of the queue has passed a number.
//
// A drain also fetches two kinds of record that nobody hands in: versions of the
// spans that are still open (open.go), and what provider has inferred (inferred.go).
//
// Stats counts finished records: all but the versions of spans that are still open.
//
// # States
//
// Delivery as a whole goes one way, through Close:
//
//	running   Records enter the intake.
//	closing   The queues are being emptied. Records bypass the intake, and nobody
//	          waits for room.
//	closed    What was still queued is counted as lost, as is all that comes later.
//
// A queue does more to hold its records as it fills:
//
//	over 1/8  Backlogged: unless the sink keeps up, large payloads are packed, so
//	          that text which is sent again is held once (delivery_pack.go).
//	over 1/2  They are packed even if the sink has kept up so far.
//	over 3/4  Crowded: End and Ingest wait for room. The last quarter is left to
//	          chunks, log lines and open spans, which cannot wait.
//	full      Records are shed, the least valuable first (delivery_shed.go).
//
// The program waits unasked in two cases: for room in a crowded queue, and at the end
// of a failed run until the stores have kept it. So that a sink that does not answer
// cannot hold it up again and again, each wait sets a flag of the queue if it runs out:
//
//	stalled   Nobody waits for room, until the sink next completes a write.
//	lagging   No failed run waits for the store, until it has caught up.
//
// # Locks
//
// delivery.mu guards the state, the intake and all the queues. It is never held
// while the pipeline, a sink or OnError runs. Whoever waits does so in awaitChange,
// and whoever makes progress calls broadcast. delivery.draining lets one goroutine
// drain at a time, which keeps the batches in order. It is taken before mu.

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpd-go/mcpd/internal/inferred"
)

const (
	// lingerTime is how long a record waits in the intake for others. It spares End
	// the cost of waking a goroutine, and a store a commit for every span.
	lingerTime = 20 * time.Millisecond

	// A pending batch of this many records or bytes is drained at once.
	maxPendingRecords = 256
	maxPendingBytes   = 1 << 20
)

type deliveryState int

const (
	running deliveryState = iota
	closing
	closed
)

type delivery struct {
	opts     *Options
	pipeline *pipeline
	reporter *reporter
	open     *openSpans
	inferred func(inferred.Drain) Batch // see inferred.go
	queues   []*sinkQueue
	refused  atomic.Int64 // invalid records

	cancel     context.CancelFunc // ends the goroutines and their writes
	goroutines sync.WaitGroup
	wake       chan struct{} // the intake should be drained now
	linger     *time.Timer   // the intake should be drained when this fires

	draining sync.Mutex

	mu          sync.Mutex
	state       deliveryState
	intake      []*pendingBatch
	intakeBytes int           // includes the batches that are being drained
	failedRuns  *failedRuns   // those that wait for the next drain, if any
	recorded    int64         // finished records, ever
	changed     chan struct{} // closed by the next broadcast; nil if nobody waits
}

// A pendingBatch holds records that have not been through the pipeline.
type pendingBatch struct {
	ended   []*Span // they become records in dispatch, off the caller's goroutine
	batch   Batch
	records int
	bytes   int
}

func (p *pendingBatch) full() bool {
	return p.records >= maxPendingRecords || p.bytes >= maxPendingBytes
}

// A waitMode says whether the caller may be held up while a queue is crowded.
type waitMode bool

const (
	mayWait waitMode = true
	noWait  waitMode = false
)

// startDelivery starts the intake's goroutine and a writer for each sink.
func startDelivery(r *Recorder, sinks []Sink) *delivery {
	d := &delivery{
		opts:     &r.opts,
		pipeline: r.pipeline,
		reporter: r.reporter,
		open:     &r.open,
		inferred: r.inferredRecords,
		wake:     make(chan struct{}, 1),
		linger:   time.NewTimer(lingerTime),
	}
	for _, sink := range sinks {
		d.queues = append(d.queues, newSinkQueue(d, sink))
	}
	ctx, cancel := context.WithCancel(context.Background())
	d.cancel = cancel
	d.goroutines.Go(func() { d.drainLoop(ctx) })
	for _, q := range d.queues {
		d.goroutines.Go(func() { q.writeLoop(ctx) })
	}
	return d
}

// addSpan takes a span that has ended.
func (d *delivery) addSpan(s *Span, mode waitMode) {
	size := s.size()
	d.mu.Lock()
	p, inIntake := d.admit(1, 1, size, mode)
	p.ended = append(p.ended, s)
	d.mu.Unlock()
	if !inIntake {
		d.reporter.report(d.dispatch(p, 0)...)
	}
}

// addBatch takes records that share no memory with the caller.
func (d *delivery) addBatch(b Batch, mode waitMode) {
	size := b.Size()
	finished := b.finished()
	d.mu.Lock()
	p, inIntake := d.admit(b.Len(), finished, size, mode)
	p.batch.Append(b)
	d.mu.Unlock()
	if !inIntake {
		d.reporter.report(d.dispatch(p, 0)...)
	}
}

// admit counts new records and returns the pending batch to put them in. d.mu is held.
//
// If that batch is not in the intake, the caller must dispatch it. So when the
// pipeline is far behind, the callers share its work, and the intake never sheds.
func (d *delivery) admit(records, finished, size int, mode waitMode) (p *pendingBatch, inIntake bool) {
	if mode == mayWait && d.mustWaitForRoom() {
		d.awaitRoom(context.Background())
	}
	d.recorded += int64(finished)
	if d.state != running || d.intakeBytes >= d.opts.QueueSize {
		return new(pendingBatch), false
	}
	if len(d.intake) == 0 {
		d.linger.Reset(lingerTime)
		d.intake = append(d.intake, new(pendingBatch))
	}
	p = d.intake[len(d.intake)-1]
	if p.full() {
		p = &pendingBatch{ended: make([]*Span, 0, len(p.ended))}
		d.intake = append(d.intake, p)
		notify(d.wake)
	}
	p.records += records
	p.bytes += size
	d.intakeBytes += size
	return p, true
}

func (d *delivery) drainLoop(ctx context.Context) {
	sweeps := time.NewTicker(sweepInterval)
	defer sweeps.Stop()
	defer d.linger.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-sweeps.C:
			d.drain(withOpenSpans)
		case <-d.linger.C:
			d.drain(intakeOnly)
		case <-d.wake:
			d.drain(intakeOnly)
		}
	}
}

// A drainMode says whether a drain also writes the spans that are still open.
type drainMode bool

const (
	withOpenSpans drainMode = true
	intakeOnly    drainMode = false
)

// drain moves all that is in the intake to the queues, and tells OnError of any faults.
func (d *delivery) drain(mode drainMode) {
	report := d.drainUnreported(mode)
	report()
}

// drainUnreported is drain, but leaves it to the caller to report.
func (d *delivery) drainUnreported(mode drainMode) (report func()) {
	d.draining.Lock()
	defer d.draining.Unlock()
	d.mu.Lock()
	failed := d.failedRuns
	d.failedRuns = nil
	d.mu.Unlock()

	// Open spans come first, so that one which ends meanwhile is in the intake.
	errs := d.dispatchOpen(mode, failed)

	d.mu.Lock()
	intake := d.intake
	d.intake = nil
	d.mu.Unlock()
	for i, p := range intake {
		errs = append(errs, d.dispatch(p, p.bytes)...)
		intake[i] = nil // its memory can go while the rest is drained
	}
	errs = append(errs, d.dispatchInferred(mode)...)

	if failed != nil {
		d.mu.Lock()
		failed.lastSeqs = d.lastSeqs()
		d.broadcast()
		d.mu.Unlock()
	}
	return d.reporter.prepare(errs...)
}

// dispatchInferred dispatches what package provider has inferred from model calls.
func (d *delivery) dispatchInferred(mode drainMode) []error {
	what := inferred.DrainEnded
	d.mu.Lock()
	if d.state != running {
		what = inferred.DrainAll
	} else if mode == withOpenSpans {
		what = inferred.DrainOpen
	}
	d.mu.Unlock()

	var errs []error
	for rest := d.inferred(what); rest.Len() > 0; {
		p := new(pendingBatch)
		p.batch, rest = rest.Split(maxPendingRecords)
		d.mu.Lock()
		d.recorded += int64(p.batch.finished())
		d.mu.Unlock()
		errs = append(errs, d.dispatch(p, 0)...)
	}
	return errs
}

// dispatchOpen dispatches the open spans that a drain should write: all that are
// due, or those of the runs that have failed, or none.
func (d *delivery) dispatchOpen(mode drainMode, failed *failedRuns) (errs []error) {
	p := new(pendingBatch)
	now := time.Now()
	add := func(s *Span) {
		version, due := s.openVersion(now)
		if !due {
			return
		}
		p.batch.Spans = append(p.batch.Spans, version)
		p.records++
		p.bytes += version.size()
		if p.full() {
			errs = append(errs, d.dispatch(p, 0)...)
			p = new(pendingBatch)
		}
	}
	switch {
	case mode == withOpenSpans:
		d.open.sweep(add)
	case failed != nil:
		for _, s := range d.open.unsweptIn(failed.traces) {
			add(s)
		}
	}
	if p.records > 0 {
		errs = append(errs, d.dispatch(p, 0)...)
	}
	return errs
}

// dispatch cleans a pending batch, pushes it on every queue, and takes so many
// bytes off the intake's count. It returns the errors to report.
func (d *delivery) dispatch(p *pendingBatch, intakeBytes int) []error {
	b := p.batch
	if len(p.ended) > 0 {
		b.Spans = make([]SpanRecord, len(p.ended), len(p.ended)+len(b.Spans))
		for i, s := range p.ended {
			s.moveTo(&b.Spans[i])
		}
		b.Spans = append(b.Spans, p.batch.Spans...)
	}
	admitted := b.finished()
	errs, refusals := d.pipeline.clean(&b)
	chargeCleaned(p.ended, b.Spans)
	clean := d.prepare(b)

	d.mu.Lock()
	defer d.mu.Unlock()
	if len(refusals) > 0 {
		errs = append(errs, &RefusedError{refusals})
		d.refused.Add(int64(len(refusals)))
		d.recorded -= int64(admitted - clean.finished)
	}
	d.intakeBytes -= intakeBytes
	for _, q := range d.queues {
		if err := q.push(&clean, nil); err != nil {
			errs = append(errs, err)
		}
	}
	d.broadcast()
	return errs
}

// A cleanBatch has been through the pipeline, and is ready for the queues.
type cleanBatch struct {
	batch    Batch
	bytes    int
	finished int
	packed   packedBatch // the same records for a backlogged queue, if that helps
}

// prepare does the work for a push that needs no lock.
func (d *delivery) prepare(b Batch) cleanBatch {
	clean := cleanBatch{batch: b, bytes: b.Size(), finished: b.finished()}
	if d.anyNeedsPacking() {
		clean.packed = pack(b, d.opts.QueueSize)
	}
	return clean
}

func (d *delivery) anyNeedsPacking() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, q := range d.queues {
		if q.needsPacking() {
			return true
		}
	}
	return false
}

// lastSeqs returns the number of the last batch pushed on each queue. d.mu is held.
func (d *delivery) lastSeqs() []uint64 {
	seqs := make([]uint64, len(d.queues))
	for i, q := range d.queues {
		seqs[i] = q.lastSeq
	}
	return seqs
}

func (d *delivery) stats() Stats {
	d.mu.Lock()
	defer d.mu.Unlock()
	stats := Stats{Recorded: d.recorded, Refused: d.refused.Load(), Sinks: make([]SinkStats, len(d.queues))}
	for i, q := range d.queues {
		stats.Sinks[i] = q.stats()
	}
	return stats
}

// awaitChange gives up d.mu until the next broadcast, the timeout or the end of
// ctx. It reports whether the broadcast came.
func (d *delivery) awaitChange(ctx context.Context, timeout <-chan time.Time) bool {
	if d.changed == nil {
		d.changed = make(chan struct{})
	}
	changed := d.changed
	d.mu.Unlock()
	defer d.mu.Lock()
	select {
	case <-changed:
		return true
	case <-timeout:
	case <-ctx.Done():
	}
	return false
}

// broadcast wakes everyone in awaitChange. d.mu is held.
func (d *delivery) broadcast() {
	if d.changed != nil {
		close(d.changed)
		d.changed = nil
	}
}

// notify wakes the goroutine that listens on c, which has a buffer of one.
func notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
