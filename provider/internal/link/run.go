package link

import (
	"container/list"
	"time"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/inferred"
)

// maxIdle bounds the runs that wait for a call. Past it the oldest end early.
const maxIdle = 10_000

// A run is an inferred tool loop.
type run struct {
	traceID mcpd.TraceID
	// host is the OpenTelemetry span above the run, if any.
	host mcpd.SpanID
	// within is the trace that its calls' contexts carry. It is the host's, except
	// under mcpd.Detach.
	within mcpd.TraceID

	state                   state
	agent, generation, step span
	latest                  answerNumber
	progress                progress

	waiting *list.Element // in Linker.idle
	changed bool          // it is in Linker.changed
}

// A state is where a run stands. Its spans are open until it has ended, so that an
// exporter is sent each of them once.
type state uint8

const (
	// A lone run is only one call, and has no spans of its own yet.
	lone state = iota
	// A busy run has a call in progress.
	busy
	// An idle run's last call failed, paused or asked for tools. Nothing may ever
	// continue it, as with structured output, so stores read it as ended.
	idle
	// An ended run has had its final answer, or was idle for [inferred.QuietTime].
	ended
)

// progress is what a run's spans take from its latest call.
type progress struct {
	*setting
	at  time.Time
	err error
}

// A span is an inferred run, generation or step.
type span struct {
	id, parent mcpd.SpanID
	kind       mcpd.Kind
	start      time.Time
	number     int32 // of a step
	revision   int32
	ended      bool
}

func (l *Linker) newSpanID() mcpd.SpanID { return inferred.Recorder.NewSpanID(l.rec) }

// newRun returns the run that would begin with a call which has just answered.
func (l *Linker) newRun(e *inferred.Ending, s *setting) *run {
	r := &run{traceID: e.TraceID, within: s.above.TraceID, progress: progress{setting: s, at: e.End}}
	if r.within == r.traceID {
		r.host = s.above.SpanID
	}
	r.agent = span{id: l.newSpanID(), kind: mcpd.KindAgentRun, start: e.Start}
	r.generation = span{id: l.newSpanID(), parent: r.agent.id, kind: mcpd.KindModelGeneration, start: e.Start}
	l.nextStep(r, e.Start)
	return r
}

func (l *Linker) nextStep(r *run, start time.Time) {
	r.step = span{id: l.newSpanID(), parent: r.generation.id, kind: mcpd.KindModelStep, number: r.step.number + 1, start: start}
}

// resume makes a run busy with a call. A retry stays in the step of the call that failed.
func (l *Linker) resume(r *run, s *setting, now time.Time, retry bool) {
	r.progress.at = now
	if !retry {
		l.queue(r, &r.step, ended)
		l.nextStep(r, now)
	}
	r.progress = progress{setting: s, at: now}
	l.setState(r, busy)
}

// pause notes that a call of a run has ended.
func (l *Linker) pause(r *run, p progress, mayContinue bool) {
	r.progress = p
	switch {
	case r.state == lone && r.host.IsZero():
		// The call stays the top of its trace until another follows.
	case mayContinue:
		l.setState(r, idle)
	default:
		l.setState(r, ended)
	}
	if l.idle.Len() > maxIdle {
		l.setState(l.longestIdle(), ended)
	}
}

func (l *Linker) longestIdle() *run { return l.idle.Front().Value.(*run) }

// setState has the run's spans recorded: at once if it has ended, and otherwise
// when the recorder next writes open spans.
func (l *Linker) setState(r *run, st state) {
	r.state = st
	if r.waiting != nil {
		l.idle.Remove(r.waiting)
		r.waiting = nil
	}
	if st == idle {
		r.waiting = l.idle.PushBack(r)
	}
	if st == ended {
		l.queueAll(r)
	} else if !r.changed {
		r.changed = true
		l.changed = append(l.changed, r)
	}
}

func (l *Linker) queueAll(r *run) {
	l.queue(r, &r.step, r.state)
	l.queue(r, &r.generation, r.state)
	l.queue(r, &r.agent, r.state)
}

// queue adds the next version of one of a run's spans to those that wait for the recorder.
func (l *Linker) queue(r *run, s *span, st state) {
	// No open version beats an ended one, so a run that goes on late stays ended.
	s.ended = s.ended || st == ended
	l.pending.spans = append(l.pending.spans, version{span: *s, progress: r.progress, traceID: r.traceID, host: r.host, idle: st == idle})
	s.revision++
}
