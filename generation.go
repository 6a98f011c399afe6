package mcpd

import (
	"context"
	"sync"
)

// A Generation is a model's work from the first request to the final answer.
//
// It finds its own steps. An inference started with its context opens the next
// step, and a tool started with its context lands in the current one. An
// inference that follows a failed one, with no tool between, stays in the same
// step and is linked retry_of.
type Generation struct {
	Span
	own toolLoop
}

// A Step is one turn of the tool loop: a round trip and the tools it asked for.
type Step struct {
	Span
	own toolLoop
}

// A toolLoop follows the inferences and tools beneath a generation or a step.
type toolLoop struct {
	mu       sync.Mutex
	closed   bool
	steps    int
	current  *Step
	implicit bool   // current was opened by an inference, so ending it is our job
	failed   SpanID // the last inference, if it failed and no tool has run since
}

// StartGeneration starts a generation beneath the context's span.
func StartGeneration(ctx context.Context, name string) (context.Context, *Generation) {
	g, parent := new(Generation), SpanFrom(ctx)
	if !parent.Recording() {
		return ctx, g
	}
	g.loop = &g.own
	return g.beginUnder(ctx, parent, KindModelGeneration, name), g
}

// StartStep starts the next step, which the caller must end. Most programs leave
// steps to the generation.
func (g *Generation) StartStep(ctx context.Context) (context.Context, *Step) {
	if !g.Recording() {
		return ctx, new(Step)
	}
	step := g.own.next(ctx, &g.Span, false)
	return (*spanContext)(&step.Span), step
}

// next ends the implicit step of generation g, and opens another.
func (l *toolLoop) next(ctx context.Context, g *Span, implicit bool) *Step {
	l.endImplicit()
	step := new(Step)
	step.loop = &step.own
	step.beginUnder(ctx, g, KindModelStep, "step")

	l.mu.Lock()
	raced, closed := l.takeImplicit(), l.closed
	l.steps++
	n := l.steps
	l.current, l.implicit = step, implicit
	l.mu.Unlock()

	if step.lock() {
		step.attrs = Attrs{{"step", int64(n)}}
		step.mu.Unlock()
	}
	raced.endQuietly()
	if closed {
		l.endImplicit()
	}
	return step
}

func (l *toolLoop) takeImplicit() *Step {
	if !l.implicit {
		return nil
	}
	l.implicit = false
	return l.current
}

func (l *toolLoop) endImplicit() {
	l.mu.Lock()
	step := l.takeImplicit()
	l.mu.Unlock()
	step.endQuietly()
}

func (l *toolLoop) close() {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.endImplicit()
}

// endQuietly ends an implicit step. If its inference failed it is not ok, but
// neither is it a second error.
func (s *Step) endQuietly() {
	if s == nil {
		return
	}
	status := StatusOK
	if !s.own.swapFailed(SpanID{}).IsZero() {
		status = StatusUnset
	}
	s.end(status, nil)
}

func (l *toolLoop) swapFailed(id SpanID) (old SpanID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	old, l.failed = l.failed, id
	return old
}

// openStep returns the current step unless it has ended, and whether it is implicit.
func (l *toolLoop) openStep() (step *Step, implicit bool) {
	l.mu.Lock()
	step, implicit = l.current, l.implicit
	l.mu.Unlock()
	if step == nil {
		return nil, false
	}
	step.own.mu.Lock()
	defer step.own.mu.Unlock()
	if step.own.closed {
		return nil, false
	}
	return step, implicit
}

// toolParent returns the parent for a tool started with the context of owner.
func (l *toolLoop) toolParent(owner *Span) *Span {
	if step, _ := l.openStep(); step != nil {
		owner = &step.Span
	}
	owner.loop.swapFailed(SpanID{})
	return owner
}

// inferenceParent returns the step for an inference started with the context of
// owner, and the inference that it retries, if any.
func (l *toolLoop) inferenceParent(ctx context.Context, owner *Span) (step *Span, retryOf SpanID) {
	if owner.kind == KindModelStep {
		return owner, l.swapFailed(SpanID{})
	}
	if current, implicit := l.openStep(); current != nil {
		if retryOf = current.own.swapFailed(SpanID{}); !implicit || !retryOf.IsZero() {
			return &current.Span, retryOf
		}
	}
	return &l.next(ctx, owner, true).Span, SpanID{}
}
