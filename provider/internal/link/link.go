// Package link rebuilds an agent's work from its model calls alone.
//
// A model's answer comes back as history in a later request. So the [Linker]
// remembers a digest of each answer, and looks in each request for the answer
// that it follows (see find.go). What it finds gives three things:
//
//   - Tools. If the answer asked for a tool and the request carries its result,
//     a tool ran between the two calls (tools.go).
//   - Runs. Outside any run of the program's, such calls share one trace, with an
//     inferred run, generation and steps. So does a call that repeats a failed one
//     or resumes a paused answer (run.go).
//   - Sessions. Any other call that follows an answer begins a new run in the same
//     conversation (conversation.go).
//
// An answer is remembered when its call ends, or earlier if its stream is left open
// (answer.go). The oldest are forgotten (memory.go).
//
// The first call of a run is recorded before anything shows that there is a run.
// If it could be continued, it names the run's first step as its external parent.
// It stays a lone call until the second call has that step recorded.
//
// One mutex guards all that a Linker remembers. Digests are made before it is
// taken. What is inferred waits until the recorder asks for it (records.go).
package link

import (
	"cmp"
	"container/list"
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/inferred"
)

// A Linker follows the model calls of one recorder.
type Linker struct {
	rec       *mcpd.Recorder
	loneTools inferred.ToolLog

	mu      sync.Mutex
	memory  memory
	idle    list.List // of the *run that wait for a call, longest first
	changed []*run    // those that are due for an open version
	pending pending
	closed  bool // the recorder asks no more
}

// For returns the linker of the recorder that records a call made with ctx.
func For(ctx context.Context, rec *mcpd.Recorder) *Linker {
	return inferred.Recorder.Linker(ctx, rec, newLinker).(*Linker)
}

func newLinker(rec any) inferred.Linker {
	return &Linker{rec: rec.(*mcpd.Recorder), memory: memory{newest: map[digest]answerNumber{}}}
}

// LoneTools implements [inferred.Linker].
func (l *Linker) LoneTools() *inferred.ToolLog { return &l.loneTools }

// A Request is what a model call shows before it is sent.
type Request struct {
	Messages []mcpd.Message
	// User is the end user whom the body names.
	User string
	// Host is where the call goes. APIKey is empty unless the call has a lasting one.
	Host, APIKey string
	// ServerState says that the API can keep the history itself. A request then
	// names it by PreviousResponse or Conversation.
	ServerState                    bool
	PreviousResponse, Conversation string
	// RetryOf is the failed call that this one repeats.
	RetryOf mcpd.Target
}

// An Answer is how a model call ended.
type Answer struct {
	Messages []mcpd.Message
	ID       string
	// Paused says that the provider expects to be sent the answer again, to go on.
	Paused bool
	Err    error
}

// A Call is a model call in progress.
type Call struct {
	linker    *Linker
	placement inferred.Placement
	request   Request
	history   history
	setting   *setting
	caller    caller

	conversation *conversation
	run          *run        // the inferred run that it is part of, if any
	step         mcpd.SpanID // of that run
	beganRun     bool
	unanswered   []toolCall // what earlier answers still wait for

	answer  Answer
	offered answerNumber // see Offer
}

// A setting is what a call's context and its traffic say about it.
type setting struct {
	correlation mcpd.Correlation
	// user and session are inferred. They serve unless the correlation has its own.
	user, session string
	labels        map[string]string
	// above is the span in the context: mcpd's, OpenTelemetry's or none.
	above mcpd.Target
	// tools is nil outside a run of the program's.
	tools *inferred.ToolLog
	// traced says that the program or its framework gives this recorder the work
	// around the call, so that no run is to be inferred.
	traced bool
}

func (l *Linker) settingOf(ctx context.Context) *setting {
	s := &setting{
		correlation: mcpd.CorrelationFrom(ctx),
		labels:      mcpd.LabelsFrom(ctx),
		above:       mcpd.SpanFrom(ctx).Target(),
		tools:       inferred.Recorder.Tools(ctx),
	}
	if s.inRun() {
		s.traced = true
		return s
	}
	host := trace.SpanFromContext(ctx)
	ids := host.SpanContext()
	s.above = mcpd.Target{TraceID: mcpd.TraceID(ids.TraceID()), SpanID: mcpd.SpanID(ids.SpanID())}
	// A server's or a consumer's span only says that a request came in.
	sampled, ok := host.(interface{ SpanKind() trace.SpanKind })
	if ok && inferred.Recorder.HasSpanProcessor(l.rec) {
		kind := sampled.SpanKind()
		s.traced = kind != trace.SpanKindServer && kind != trace.SpanKindConsumer
	}
	return s
}

func (s *setting) inRun() bool { return s.tools != nil }

// Begin links a call to the one that it follows, and records what that shows.
// Start the call's span directly with [Call.Context].
func (l *Linker) Begin(ctx context.Context, r Request) *Call {
	c := &Call{linker: l, request: r, setting: l.settingOf(ctx)}
	var lastTurns [maxTurns]turn
	turns := c.history.read(r.Messages, &lastTurns)
	c.setting.user = r.User
	c.caller = callerOf(c.setting.correlation, &r)
	c.placement = inferred.Placement{Context: ctx, UserID: r.User, Ended: c.ended}

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		c.placement.Ended = nil
		return c
	}
	c.follow(turns, time.Now())
	return c
}

// Unlinked returns the context for the span of a call that is no part of a
// conversation, such as an embedding, and whose body names a user.
func Unlinked(ctx context.Context, user string) context.Context {
	return &inferred.Placement{Context: ctx, UserID: user}
}

// Context returns the context that gives the call's span its place.
func (c *Call) Context() context.Context { return &c.placement }

// follow places the call after the answer that it follows, if there is one.
func (c *Call) follow(turns []turn, now time.Time) {
	previous, turn := c.find(turns)
	if !previous.exists() {
		c.joinConversation(previous)
		return
	}
	results := previous.takeResults(c.request.Messages, turn)
	retry := previous.failed
	resumes := previous.paused && c.history.endsInAnswer()
	goesOn := retry || len(results.tools) > 0 || previous.isLatest() && (results.present || resumes)
	previous.followed = true

	if goesOn {
		c.unanswered = previous.unanswered()
	}
	// A loop that spans two incoming requests stays in the trace of each.
	if goesOn && previous.run != nil && !c.setting.traced && c.setting.above.TraceID == previous.run.within {
		c.run = previous.run
	}
	c.joinConversation(previous)
	if c.run != nil {
		c.linker.resume(c.run, c.setting, now, retry)
		c.step = c.run.step.id
		c.placement.TraceID = c.run.traceID
		c.placement.Step = c.step
	}
	c.recordTools(results.tools, now)
	previous.release()
}

// traceID returns the call's trace, or zero if it is about to start one.
func (c *Call) traceID() mcpd.TraceID {
	return cmp.Or(mcpd.TraceID(c.placement.TraceID), c.setting.above.TraceID)
}
