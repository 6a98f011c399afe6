package mcpd

// This file has a sink's queue: what goes in, what comes out and what is lost.
// delivery.go explains the whole. delivery.mu is held in every method here.

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mcpd-go/mcpd/internal/dedup"
)

const (
	// One write takes whatever has queued up, to these bounds.
	maxWriteRecords = 4096
	maxWriteBytes   = 16 << 20

	// A sink keeps up with a backlog if no batch stays in the queue for this long.
	keepUpTime = 50 * time.Millisecond

	// maxLossyTraces bounds the traces that wait for a note of their loss. Losses in
	// further traces are counted and reported all the same.
	maxLossyTraces = 1 << 15
)

// A sinkQueue holds the batches that one sink has yet to keep.
type sinkQueue struct {
	delivery *delivery
	sink     Sink
	name     string
	isStore  bool
	capacity int           // in bytes
	wake     chan struct{} // there are batches to write
	retryNow chan struct{} // somebody is flushing, so cut the backoff short

	batches  []queuedBatch
	writing  int        // how many of the first batches the writer has taken
	bytes    int        // of the batches, apart from their packed payloads
	payloads dedup.Pool // the packed payloads
	lastSeq  uint64
	// overdraft is room beyond the capacity, for what the intake took in while the
	// sink was stalled. It lasts from the end of the stall until there is room again.
	overdraft int

	// keptUpAt is when the sink last kept up with a backlog.
	keptUpAt time.Time

	stalled bool // see delivery.go for both flags
	lagging bool
	writes  int64 // how many have been completed, whether they kept or lost
	failure error // of the last write, if that is to be tried again

	kept         int64
	erased       int64
	turnedAway   int64     // records of an Ingest that found the queue crowded
	lost         LossError // ever
	lostReported LossError // the part of lost that a Flush has returned
	lossyTraces  map[TraceID]*traceLoss
}

// A queuedBatch is a batch in one queue. Other queues share its records, so it
// never changes them in place.
type queuedBatch struct {
	batch    Batch
	packed   []packedSpan // more spans, whose payloads are in the queue's pool
	bytes    int          // without the packed payloads
	finished int          // see Batch.finished

	seq      uint64
	queuedAt time.Time
	result   *ingestResult // set if an Ingest waits for the batch
}

// An ingestResult tells an Ingest what became of its batch in one queue. For as
// long as the Ingest waits, the batch is not shed.
type ingestResult struct {
	err       error
	erased    recordSet
	abandoned bool // the Ingest has returned
}

// A traceLoss is what one trace has lost.
type traceLoss struct {
	records     int
	correlation Correlation
}

func newSinkQueue(d *delivery, sink Sink) *sinkQueue {
	return &sinkQueue{
		delivery: d,
		sink:     sink,
		name:     fmt.Sprintf("%T", sink),
		isStore:  isStore(sink),
		capacity: d.opts.QueueSize,
		wake:     make(chan struct{}, 1),
		retryNow: make(chan struct{}, 1),
	}
}

func (b *queuedBatch) len() int { return b.batch.Len() + len(b.packed) }

// awaited reports whether an Ingest is still waiting to hear what becomes of b.
func (b *queuedBatch) awaited() bool { return b.result != nil && !b.result.abandoned }

// unpackedBytes returns the size that b has when it is written.
func (b *queuedBatch) unpackedBytes() int {
	n := b.bytes
	for i := range b.packed {
		n += b.packed[i].payloadBytes
	}
	return n
}

// recount sets b's counts from its records.
func (b *queuedBatch) recount() {
	b.bytes = b.batch.Size()
	b.finished = b.batch.finished()
	for i := range b.packed {
		span := &b.packed[i].span
		b.bytes += span.size()
		if !span.Open() {
			b.finished++
		}
	}
}

func (q *sinkQueue) size() int { return q.bytes + q.payloads.Size() }

func (q *sinkQueue) backlogged() bool { return q.size() > q.capacity/8 }

// needsPacking spares a sink that is working off a burst, which packing would slow down,
// as long as half the queue is left in case the sink stalls.
func (q *sinkQueue) needsPacking() bool {
	keepsUp := time.Since(q.keptUpAt) <= keepUpTime && q.size() < q.capacity/2
	return q.backlogged() && !keepsUp
}

// crowded counts the intake too, since all of that is on its way here.
func (q *sinkQueue) crowded() bool {
	return q.size()+q.delivery.intakeBytes >= q.capacity-q.capacity/4
}

// passed reports whether every batch up to number seq has been kept or lost.
func (q *sinkQueue) passed(seq uint64) bool {
	return len(q.batches) == 0 || q.batches[0].seq > seq
}

// push adds a batch, and returns an error if anything was lost to make room.
func (q *sinkQueue) push(clean *cleanBatch, result *ingestResult) error {
	if clean.batch.Len() == 0 {
		return nil
	}
	if q.delivery.state == closed {
		return q.lose(lossOf(&clean.batch, errRecorderClosed))
	}
	wasFull := q.full()
	q.lastSeq++
	b := queuedBatch{
		batch:    clean.batch,
		bytes:    clean.bytes,
		finished: clean.finished,
		seq:      q.lastSeq,
		queuedAt: time.Now(),
		result:   result,
	}
	if len(clean.packed.spans) > 0 && q.needsPacking() {
		b.batch, b.packed = clean.packed.addTo(&q.payloads)
		b.recount()
	}
	q.batches = append(q.batches, b)
	q.bytes += b.bytes
	notify(q.wake)

	if q.mustShed(wasFull) {
		return q.shed()
	}
	return nil
}

// take returns a copy of the batches for the next write. They stay in the queue.
func (q *sinkQueue) take() []queuedBatch {
	// What is being written cannot be shed, so it must leave most of the queue free.
	bytesLeft := min(maxWriteBytes, q.capacity/4)
	recordsLeft := maxWriteRecords
	q.writing = 0
	for i := range q.batches {
		recordsLeft -= q.batches[i].len()
		bytesLeft -= q.batches[i].unpackedBytes()
		if i > 0 && (recordsLeft < 0 || bytesLeft < 0) {
			break
		}
		q.writing++
	}
	return slices.Clone(q.batches[:q.writing])
}

// countWrite notes that the sink has completed a write, which ends a stall.
func (q *sinkQueue) countWrite() {
	q.writes++
	q.failure = nil
	if q.stalled {
		q.stalled = false
		q.overdraft = q.delivery.intakeBytes
	}
}

// remove takes off the first n batches, which have been written with the given
// outcome. It returns the errors to report.
func (q *sinkQueue) remove(n int, outcome *writeOutcome) []error {
	if q.backlogged() && time.Since(q.batches[0].queuedAt) < keepUpTime {
		q.keptUpAt = time.Now()
	}
	lossErr := q.lose(outcome.loss)
	q.kept -= int64(outcome.loss.Records)
	erasedToReport := 0 // an Ingest that waits tells its own caller instead
	for i := range q.batches[:n] {
		b := &q.batches[i]
		erased := outcome.erased.countFinished(b)
		q.erased += int64(erased)
		q.kept += int64(b.finished - erased)
		if b.awaited() {
			b.result.err = lossErr
			b.result.erased = outcome.erased
		} else {
			erasedToReport += erased
		}
		q.bytes -= b.bytes
		for j := range b.packed {
			q.payloads.Remove(b.packed[j].payloads)
		}
	}
	if n == len(q.batches) || time.Since(q.batches[0].queuedAt) < failedRunWait {
		q.lagging = false
	}
	clear(q.batches[:n])
	q.batches = q.batches[n:]
	q.writing -= n
	if !q.crowded() {
		q.overdraft = 0
	}

	if erasedToReport > 0 {
		return []error{lossErr, q.wrap(fmt.Errorf("dropped %d records: %w", erasedToReport, ErrErased))}
	}
	return []error{lossErr}
}

// abandon counts all that is still queued as lost, and returns the error to report.
func (q *sinkQueue) abandon() error {
	loss := LossError{Err: errors.Join(errRecorderClosed, q.failure)}
	for i := range q.batches {
		b := &q.batches[i]
		loss.Records += b.finished
		loss.OpenVersions += b.len() - b.finished
		if b.result != nil {
			b.result.err = q.wrap(errRecorderClosed)
		}
	}
	q.batches = nil
	q.writing = 0
	q.bytes = 0
	q.payloads = dedup.Pool{}
	return q.lose(loss)
}

// markLost remembers which traces have lost the records of b, and returns that loss.
func (q *sinkQueue) markLost(b *Batch) LossError {
	for i := range b.Spans {
		if s := &b.Spans[i]; !s.Open() {
			q.markTrace(s.TraceID, &s.Correlation)
		}
	}
	for h := range b.Headers() {
		q.markTrace(h.TraceID, &h.Correlation)
	}
	return lossOf(b, nil)
}

func (q *sinkQueue) markTrace(id TraceID, c *Correlation) {
	if loss := q.lossyTraces[id]; loss != nil {
		loss.records++
		return
	}
	if id.IsZero() || len(q.lossyTraces) >= maxLossyTraces {
		return
	}
	if q.lossyTraces == nil {
		q.lossyTraces = map[TraceID]*traceLoss{}
	}
	q.lossyTraces[id] = &traceLoss{records: 1, correlation: *c}
}

// lose counts a loss, and returns the error to report if there was any.
func (q *sinkQueue) lose(loss LossError) error {
	if !loss.any() {
		return nil
	}
	q.lost.add(loss)
	return q.wrap(&loss)
}

func (q *sinkQueue) busyError() error {
	if q.failure != nil {
		return fmt.Errorf("%w: %w", ErrBusy, q.failure)
	}
	return ErrBusy
}

func (q *sinkQueue) wrap(err error) error { return fmt.Errorf("mcpd: sink %s: %w", q.name, err) }

func (q *sinkQueue) stats() SinkStats {
	d := q.delivery
	s := SinkStats{
		Name:             q.name,
		Kept:             q.kept,
		Lost:             int64(q.lost.Records),
		Erased:           q.erased,
		TurnedAway:       q.turnedAway,
		QueuedBytes:      int64(q.size() + d.intakeBytes),
		LostPayloads:     int64(q.lost.Payloads),
		LostOpenVersions: int64(q.lost.OpenVersions),
		Stalled:          q.stalled,
	}
	s.Queued = d.recorded - s.Kept - s.Lost - s.Erased - s.TurnedAway
	if q.failure != nil {
		s.Failure = d.reporter.redact(q.failure).Error()
	}
	return s
}
