package exporter

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/mcpd-go/mcpd"
)

// SampleOptions configures [Sample]. Each zero field means its default.
type SampleOptions struct {
	// Slow is the duration from which a trace is kept. The default is one minute,
	// and a negative value keeps none for being slow.
	Slow time.Duration
	// CostUSD is the cost from which a trace is kept. The default is one dollar,
	// and a negative value keeps none for its cost.
	CostUSD float64
	// Hold is how long a trace is held after its last record, in case a rating or
	// a failure follows. The default is ten minutes.
	Hold time.Duration
	// MaxBytes bounds the memory for what is held. The default is 64 MiB.
	MaxBytes int
}

// Sample returns a sink that passes whole traces on to next: every one that has a
// failed span, is slow or costly, or has a score or feedback, and of the others
// the given share, from 0 to 1. The share is chosen by a hash of the session, or
// else of the trace id, so conversations stay whole and processes agree.
//
// It holds a trace until it knows. When its time or the room runs out, a trace
// whose root has ended is dropped and any other is kept. A flush also keeps those
// whose root has not ended. Records without a trace always pass.
func Sample(next mcpd.Sink, share float64, o *SampleOptions) (mcpd.Sink, error) {
	s := &sampler{SampleOptions: *cmp.Or(o, new(SampleOptions)), next: next, share: share, traces: map[mcpd.TraceID]*sampled{}}
	switch {
	case next == nil:
		return nil, fmt.Errorf("exporter: %w sink to sample for: it is nil", mcpd.ErrInvalid)
	case !(share >= 0 && share <= 1):
		return nil, fmt.Errorf("exporter: %w share %v: want 0 to 1", mcpd.ErrInvalid, share)
	case s.Hold < 0 || s.MaxBytes < 0:
		return nil, fmt.Errorf("exporter: %w options: Hold and MaxBytes cannot be negative", mcpd.ErrInvalid)
	}
	s.Slow, s.CostUSD = cmp.Or(s.Slow, time.Minute), cmp.Or(s.CostUSD, 1)
	s.Hold, s.MaxBytes = cmp.Or(s.Hold, 10*time.Minute), cmp.Or(s.MaxBytes, 64<<20)
	return s, nil
}

type sampler struct {
	SampleOptions
	next  mcpd.Sink
	share float64

	mu     sync.Mutex
	traces map[mcpd.TraceID]*sampled
	// Each trace is in the list of its stage, the least recently active first.
	stages [stageCount]list.List
	bytes  int
	// released was held, and is owed to next.
	released mcpd.Batch
	loss     mcpd.LossError
}

type stage int

const (
	running  stage = iota // held; its root has not ended
	finished              // held; nothing so far speaks for it
	decided               // only the verdict is remembered, for late records
	stageCount
)

// traceOverhead is what a trace costs to remember, besides its records.
const traceOverhead = 512

type sampled struct {
	id     mcpd.TraceID
	stage  stage
	place  *list.Element
	keep   bool
	active time.Time

	held       mcpd.Batch
	bytes      int
	costUSD    float64 // of what is held
	hasSession bool
}

// Write holds nothing of b until next has taken its share, so that writing b
// again after an error adds nothing twice.
func (s *sampler) Write(ctx context.Context, b mcpd.Batch) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.judge(&b, time.Now())
	var pass, hold mcpd.Batch
	for one := range each(b) {
		switch t := s.traces[header(&one).TraceID]; {
		case t == nil || t.keep:
			pass.Append(one)
		case t.stage != decided && (len(one.Spans) == 0 || !one.Spans[0].Open()):
			hold.Append(one)
		}
	}
	if err := s.release(ctx); err != nil {
		return err
	}
	if pass.Len() > 0 {
		if err := s.next.Write(ctx, pass); err != nil && !s.noteLoss(err) {
			return err
		}
	}
	for one := range each(hold) {
		t, bytes := s.traces[header(&one).TraceID], one.Size()
		t.held.Append(one)
		t.bytes, s.bytes = t.bytes+bytes, s.bytes+bytes
		if len(one.Spans) > 0 && one.Spans[0].CostUSD != nil {
			t.costUSD += *one.Spans[0].CostUSD
		}
	}
	s.makeRoom(time.Now())
	_ = s.release(ctx) // b is settled, and the next call meets the error again
	return takeLoss(&s.loss)
}

// judge brings the verdicts up to date with b.
func (s *sampler) judge(b *mcpd.Batch, now time.Time) {
	touch := func(id mcpd.TraceID, c *mcpd.Correlation, remarkable bool) *sampled {
		t := s.traces[id]
		if t == nil {
			t = &sampled{id: id}
			s.traces[id], s.bytes = t, s.bytes+traceOverhead
		}
		t.active = now
		s.move(t, t.stage)
		session := c.Session()
		t.hasSession = t.hasSession || session != ""
		if remarkable || s.share == 1 || session != "" && s.inShare(xxh3.HashString(session)) {
			s.decide(t, true)
		}
		return t
	}
	for h := range b.Headers() {
		if !h.TraceID.IsZero() {
			touch(h.TraceID, &h.Correlation, false)
		}
	}
	for h := range (&mcpd.Batch{Scores: b.Scores, Feedback: b.Feedback}).Headers() {
		touch(h.TraceID, &h.Correlation, true)
	}
	// A cost that a parent repeats counts twice here, which errs towards keeping.
	costs := map[mcpd.TraceID]float64{}
	var rooted []*sampled
	for i := range b.Spans {
		span := &b.Spans[i]
		slow := s.Slow > 0 && max(span.Duration(), span.Renewed.Sub(span.Start)) >= s.Slow
		t := touch(span.TraceID, &span.Correlation, slow || span.Status == mcpd.StatusError)
		if span.CostUSD != nil && !span.Open() {
			if costs[t.id] += *span.CostUSD; s.CostUSD > 0 && t.costUSD+costs[t.id] >= s.CostUSD {
				s.decide(t, true)
			}
		}
		if span.ParentSpanID.IsZero() && !span.Open() {
			rooted = append(rooted, t)
		}
	}
	// Only now is it known that a trace has no session.
	for _, t := range rooted {
		if !t.hasSession && s.inShare(xxh3.Hash(t.id[:])) {
			s.decide(t, true)
		} else if t.stage == running {
			s.move(t, finished)
		}
	}
}

func (s *sampler) inShare(hash uint64) bool { return float64(hash) < s.share*math.MaxUint64 }

// move puts t at the end of a stage's list.
func (s *sampler) move(t *sampled, to stage) {
	if t.place != nil && t.stage == to {
		s.stages[to].MoveToBack(t.place)
		return
	} else if t.place != nil {
		s.stages[t.stage].Remove(t.place)
	}
	t.stage, t.place = to, s.stages[to].PushBack(t)
}

func (s *sampler) decide(t *sampled, keep bool) {
	if t.keep = keep; keep {
		s.released.Append(t.held)
	}
	s.bytes -= t.bytes
	t.held, t.bytes = mcpd.Batch{}, 0
	s.move(t, decided)
}

func (s *sampler) oldest(of stage) *sampled {
	if first := s.stages[of].Front(); first != nil {
		return first.Value.(*sampled)
	}
	return nil
}

// makeRoom decides for the traces that can be held no longer. Verdicts get a
// quarter of the room.
func (s *sampler) makeRoom(now time.Time) {
	for _, of := range [...]stage{finished, running} {
		for {
			for s.stages[decided].Len()*traceOverhead > s.MaxBytes/4 {
				delete(s.traces, s.stages[decided].Remove(s.stages[decided].Front()).(*sampled).id)
				s.bytes -= traceOverhead
			}
			t := s.oldest(of)
			if t == nil || s.bytes <= s.MaxBytes && now.Sub(t.active) < s.Hold {
				break
			}
			s.decide(t, of == running)
		}
	}
}

// release writes what is owed. The recorder has let go of those records, so
// finding one that next cannot take falls to us.
func (s *sampler) release(ctx context.Context) error {
	for n := 1024; s.released.Len() > 0; {
		head, tail := s.released.Split(n)
		switch err := s.next.Write(ctx, head); {
		case err == nil || s.noteLoss(err):
			n = min(2*n, 1024)
		case !errors.Is(err, mcpd.ErrInvalid):
			return err
		case head.Len() > 1:
			n = head.Len() / 2
			continue
		default:
			s.noteLoss(&mcpd.LossError{Records: 1, Err: err})
		}
		s.released = tail
	}
	s.released = mcpd.Batch{}
	return nil
}

// noteLoss reports whether err says that next has settled its batch.
func (s *sampler) noteLoss(err error) bool {
	loss, ok := errors.AsType[*mcpd.LossError](err)
	if ok {
		addLoss(&s.loss, *loss)
	}
	return ok
}

// Flush keeps the traces whose root has not ended, since the process may be about to.
func (s *sampler) Flush(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for e := s.stages[running].Front(); e != nil; {
		t := e.Value.(*sampled)
		if e = e.Next(); t.held.Len() > 0 {
			s.decide(t, true)
		}
	}
	s.makeRoom(time.Now())
	err := s.release(ctx)
	if holder, ok := s.next.(interface{ Flush(context.Context) error }); ok && err == nil {
		err = holder.Flush(ctx)
	}
	return errors.Join(err, takeLoss(&s.loss))
}
