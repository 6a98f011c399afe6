package mcpd

import (
	"slices"
	"time"
	"weak"
)

const (
	// sweepInterval is how often open spans are written, so that a run can be
	// watched and leaves a record if the process dies.
	sweepInterval = time.Second
	// renewInterval is how often an open run is written again to show that it
	// lives. Stores call it interrupted after two minutes.
	renewInterval = 30 * time.Second
	// maxYoung bounds the open spans that are held until the next sweep.
	maxYoung = 1 << 14
)

func (r *Recorder) opened(s *Span) {
	r.mu.Lock()
	if !r.closed {
		r.young = append(r.young, s)
		s.slot = int32(len(r.young))
	}
	overflow := len(r.young) >= maxYoung
	r.mu.Unlock()
	if overflow {
		r.drain(true) // or a program that never ends its spans would outrun the sweeps
	}
}

// forget takes s off the young list. r.mu is held.
func (r *Recorder) forget(s *Span) {
	if s.slot == 0 {
		return
	}
	n := len(r.young) - 1
	last := r.young[n]
	r.young[s.slot-1], last.slot = last, s.slot
	r.young[n], s.slot = nil, 0
	r.young = r.young[:n]
}

// sweep writes the open spans that are new, changed or due for renewal. From
// then on it holds them weakly, so that a span which the program drops without
// ending it is collected, and its run is no longer renewed. r.draining is held.
func (r *Recorder) sweep() (errs []error) {
	r.mu.Lock()
	young := r.young
	r.young = nil
	for _, s := range young {
		s.slot = 0
	}
	r.mu.Unlock()

	var p parcel
	now := time.Now()
	visit := func(s *Span) (open bool) {
		if s == nil {
			return false
		}
		if p.full() {
			errs = append(errs, r.process(&p, 0)...)
			p = parcel{}
		}
		return s.snapshot(&p, now)
	}
	r.aged = slices.DeleteFunc(r.aged, func(w weak.Pointer[Span]) bool { return !visit(w.Value()) })
	for _, s := range young {
		if visit(s) {
			r.aged = append(r.aged, weak.Make(s))
		}
	}
	if p.n > 0 {
		errs = append(errs, r.process(&p, 0)...)
	}
	return errs
}

// snapshot adds a version of s to p if one is due, and reports whether s is open.
func (s *Span) snapshot(p *parcel, now time.Time) (open bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return false
	}
	age := now.Sub(s.start)
	if s.written && (!s.isRoot && !s.isRun || age-s.took < renewInterval) {
		return true
	}
	version := SpanRecord{Renewed: now}
	s.record(&version)
	version.capture()
	s.written, s.took = true, age
	s.revision++
	p.batch.Spans = append(p.batch.Spans, version)
	p.n++
	p.bytes += version.size()
	return true
}
