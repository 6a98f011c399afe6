package link

import (
	"context"
	"errors"
	"slices"

	"github.com/mcpd-go/mcpd/internal/inferred"
)

// The bytes that a run takes with its conversation, and those of a tool call.
const runSize, toolCallSize = 512, 192

// SetAnswer says how the call went. It must come before the span's End.
func (c *Call) SetAnswer(a Answer) { c.answer = a }

// MayOffer reports whether the call is followed and has offered no answer yet.
func (c *Call) MayOffer() bool { return c.placement.Ended != nil && c.offered == 0 }

// Offer lets later calls follow an answer that is whole while its stream is still
// open. Programs act on the finish reason, and may send the next request long before
// they close that stream. The context is the one that carries the call's span.
//
// It needs [Call.MayOffer], and must not run at once with the span's End.
func (c *Call) Offer(ctx context.Context, whole Answer) {
	c.answer = whole
	end := inferred.Recorder.EndingNow(ctx)
	e, asked := c.digestAnswer(&end)

	c.linker.mu.Lock()
	defer c.linker.mu.Unlock()
	c.offered = c.remember(&end, &e, asked)
}

// ended remembers the call's answer, and returns the step that adopts the call.
func (c *Call) ended(end inferred.Ending) (adopter [8]byte) {
	e, asked := c.digestAnswer(&end)

	l := c.linker
	l.mu.Lock()
	defer l.mu.Unlock()
	offered := l.memory.at(c.offered)
	followed := offered.exists() && offered.followed
	if !followed {
		c.remember(&end, &e, asked)
	}
	if c.run != nil {
		// A later call speaks for the run if it follows this one or is still in progress.
		overtaken := c.run.step.id != c.step && (followed || c.run.state == busy)
		if !overtaken {
			l.pause(c.run, progress{c.setting, end.End, c.answer.Err}, mayContinue(&e, asked))
		}
	}

	// The caller may keep the call's context for long.
	c.request = Request{}
	c.answer = Answer{}
	if c.beganRun {
		return c.step
	}
	return adopter
}

// digestAnswer returns what to remember of the call's answer, and the tools that it
// asks for.
func (c *Call) digestAnswer(end *inferred.Ending) (e entry, asked []toolCall) {
	r := &c.request
	place := &c.history.end
	e = entry{
		system: c.history.system, questions: place.questions, traceID: end.TraceID,
		paused: c.answer.Paused,
		failed: c.answer.Err != nil && !errors.Is(c.answer.Err, context.Canceled),
	}
	if e.failed {
		e.addKey(spanKey(end.Span))
		return e, nil
	}
	asked = c.askedTools(end)
	switch {
	case c.history.endsInAnswer():
		e.gist = gistOf(slices.Concat(r.Messages[place.from:place.to], c.answer.Messages))
	case len(asked) > 0:
		e.gist = callGist(asked[0].name, asked[0].id, asked[0].digest)
	default:
		e.gist = gistOf(c.answer.Messages)
	}

	e.addKey(historyKey(place, &e.gist))
	if e.gist.isCall && e.gist.distinctive {
		e.addKey(byCallID.then(e.gist.id))
	} else {
		e.addKey(gistKey(&e.gist))
	}
	if r.ServerState && c.answer.ID != "" {
		e.addKey(byResponseID.then(digestOf(c.answer.ID)))
	}
	if r.Conversation != "" {
		e.addKey(byConversationID.then(digestOf(r.Conversation)))
	}
	return e, asked
}

// remember keeps an answer of the call, in place of any that it has offered, and begins
// a run if one could follow from it.
func (c *Call) remember(end *inferred.Ending, e *entry, asked []toolCall) answerNumber {
	// Under an OpenTelemetry span a call needs a parent that does arrive. So there
	// the run is recorded at once, and a failure, which is seldom repeated, gets none.
	hostedFailure := e.failed && c.setting.above.TraceID == end.TraceID
	if c.run == nil && mayContinue(e, asked) && !c.setting.traced && !hostedFailure {
		c.run = c.linker.newRun(end, c.setting)
		c.step = c.run.step.id
		c.beganRun = true
	}
	if c.beganRun && len(asked) > 0 {
		asked[0].asker.parent = c.step // they share their asker
	}
	c.conversation.begunBy(end.TraceID)

	t := ties{conversation: c.conversation, run: c.run, calls: append(asked, c.unanswered...)}
	e.bytes = runSize + len(c.setting.user) + len(c.setting.session)
	for _, call := range t.calls {
		e.bytes += toolCallSize + len(call.name) + len(call.id) + len(call.arguments)
	}
	a := c.linker.memory.replace(c.offered, e, t)

	// After a failure the run still stands at its last answer, and a program may send
	// that one's results again: to another model, or with a shorter history.
	if c.run != nil && c.answer.Err == nil {
		overtaken := c.linker.memory.at(c.run.latest)
		c.run.latest = a.number
		overtaken.release()
	}
	a.release()
	return a.number
}

// release lets go of a's run and tool calls, unless a call could still go on from a.
// A new turn of the conversation needs neither.
func (a answer) release() {
	if !a.exists() || a.failed {
		return
	}
	if a.isLatest() && (a.paused || len(a.calls) > 0) {
		return
	}
	if slices.ContainsFunc(a.calls, func(call toolCall) bool { return !call.answered }) {
		return
	}
	a.run = nil
	a.calls = nil
}

// mayContinue reports whether an answer leaves its run unfinished.
func mayContinue(e *entry, asked []toolCall) bool { return e.failed || e.paused || len(asked) > 0 }

// isLatest reports whether a is the last answer of an inferred run.
func (a answer) isLatest() bool { return a.run != nil && a.run.latest == a.number }
