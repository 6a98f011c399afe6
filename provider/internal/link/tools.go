package link

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/inferred"
)

// A toolCall is a tool that an answer asked for.
type toolCall struct {
	name, id string
	digest   digest // of the arguments
	// arguments are kept only where the next request need not repeat them.
	arguments mcpd.RawJSON
	answered  bool
	// late says that a later answer has come without this call's result.
	late bool

	asker *asker
}

// An asker is the model call that asked for some tools.
type asker struct {
	mcpd.Target
	parent       mcpd.SpanID
	parentIsStep bool
	start, end   time.Time
	recorded     *inferred.ToolLog // of its run
}

// The bounds of what one answer leaves in memory.
const (
	maxToolCalls = 1024
	maxLateCalls = 64
	maxArguments = 1 << 20
)

// askedTools returns the tool calls in the call's answer.
func (c *Call) askedTools(e *inferred.Ending) []toolCall {
	parts := partsOf(c.answer.Messages, mcpd.PartToolCall)
	if len(parts) == 0 {
		return nil
	}
	by := &asker{
		Target: mcpd.Target{TraceID: e.TraceID, SpanID: e.Span}, parent: cmp.Or(e.Parent, c.setting.above.SpanID), parentIsStep: e.ParentIsStep,
		start: e.Start, end: e.End, recorded: c.setting.tools,
	}
	room := maxArguments
	calls := make([]toolCall, 0, len(parts))
	for _, p := range parts {
		call := toolCall{
			name: strings.Clone(p.Name), id: strings.Clone(p.ID), digest: argumentsDigest(p.Arguments),
			asker: by,
		}
		if c.request.ServerState && len(p.Arguments) <= room {
			call.arguments = mcpd.RawJSON(strings.Clone(string(p.Arguments)))
			room -= len(p.Arguments)
		}
		calls = append(calls, call)
	}
	return calls
}

func partsOf(messages []mcpd.Message, kind mcpd.PartType) (parts []*mcpd.Part) {
	for i := range messages {
		for j := range messages[i].Parts {
			if p := &messages[i].Parts[j]; p.Type == kind && len(parts) < maxToolCalls {
				parts = append(parts, p)
			}
		}
	}
	return parts
}

// unanswered returns the tool calls whose results may still come after another answer.
func (a answer) unanswered() (calls []toolCall) {
	for _, call := range a.calls {
		if !call.answered && call.id != "" && len(calls) < maxLateCalls {
			call.late = true
			calls = append(calls, call)
		}
	}
	return calls
}

// A toolResult is a tool call with the result that a request carries for it.
type toolResult struct {
	*toolCall
	arguments mcpd.RawJSON
	result    *mcpd.Part
	// media are the images and files that came with the result.
	media []mcpd.Part
	// unrecorded says that the program has recorded another call of this name.
	unrecorded bool
}

// results is what a request says about the tools that an answer asked for.
type results struct {
	// tools has those whose result comes for the first time.
	tools []toolResult
	// present says that the request has a result for any of them.
	present bool
}

// takeResults finds the results for a's tool calls in a request, which repeats a
// in turn t unless that is nil, and marks those calls as answered.
//
// The client may have given the calls new ids. So each call is first paired with
// its copy in the request, and then with the result that has either's id. Where
// there are no ids, only the names and the order are left.
func (a answer) takeResults(messages []mcpd.Message, t *turn) (found results) {
	if len(a.calls) == 0 {
		return found
	}
	if t != nil {
		messages = messages[t.from:]
	}
	calls := a.calls
	copies := partsOf(messages, mcpd.PartToolCall)
	parts := partsOf(messages, mcpd.PartToolResult)

	sameName := func(i, j int) bool { return !calls[i].late && calls[i].name == copies[j].Name }
	copyOf := inferred.Pair(len(calls), len(copies),
		func(i, j int) bool { return sameName(i, j) && calls[i].id != "" && calls[i].id == copies[j].ID },
		func(i, j int) bool { return sameName(i, j) && calls[i].digest == argumentsDigest(copies[j].Arguments) },
		sameName,
	)
	resentID := func(i int) string {
		if copyOf[i] < 0 {
			return calls[i].id
		}
		return copies[copyOf[i]].ID
	}
	resultOf := inferred.Pair(len(calls), len(parts),
		func(i, j int) bool { return parts[j].ID != "" && parts[j].ID == resentID(i) },
		func(i, j int) bool {
			return !calls[i].late && parts[j].Name == calls[i].name && (parts[j].ID == "" || resentID(i) == "")
		},
		func(i, j int) bool {
			return !calls[i].late && parts[j].Name == "" && (parts[j].ID == "" || resentID(i) == "")
		},
	)

	for i := range calls {
		call := &calls[i]
		if resultOf[i] < 0 {
			continue
		}
		found.present = true
		if call.answered {
			continue
		}
		tool := toolResult{toolCall: call, arguments: call.arguments, result: parts[resultOf[i]]}
		tool.media = mediaAfter(messages, tool.result)
		if copyOf[i] >= 0 {
			tool.arguments = copies[copyOf[i]].Arguments
		}
		call.answered = true
		call.arguments = ""
		found.tools = append(found.tools, tool)
	}
	return found
}

// mediaAfter returns the media that follow a result in a tool's message.
func mediaAfter(messages []mcpd.Message, result *mcpd.Part) []mcpd.Part {
	isText := func(p mcpd.Part) bool { return p.Type != mcpd.PartBlob && p.Type != mcpd.PartURI }
	for _, m := range messages {
		for i := range m.Parts {
			if &m.Parts[i] != result || m.Role != mcpd.RoleTool {
				continue
			}
			rest := m.Parts[i+1:]
			if end := slices.IndexFunc(rest, isText); end >= 0 {
				return rest[:end]
			}
			return rest
		}
	}
	return nil
}

// recordTools adds a span for each tool that the program has not recorded itself,
// either in the run that was asked for it or in the one that sends its result.
func (c *Call) recordTools(tools []toolResult, now time.Time) {
	if len(tools) == 0 {
		return
	}
	by := tools[0].asker
	tools = unrecorded(tools, cmp.Or(by.recorded, &c.linker.loneTools))
	if c.setting.tools != by.recorded {
		tools = unrecorded(tools, c.setting.tools)
	}
	for _, t := range tools {
		c.linker.pending.tools = append(c.linker.pending.tools, c.toolSpan(t, now))
	}
}

func unrecorded(tools []toolResult, log *inferred.ToolLog) []toolResult {
	if log == nil || len(tools) == 0 || log.Empty() {
		return tools
	}
	asked := make([]inferred.Tool, len(tools))
	for i, t := range tools {
		asked[i] = inferred.Tool{Name: t.name, CallID: t.callID(), Start: t.asker.start}
	}
	var rest []toolResult
	var recordedNames []string
	for i, recorded := range log.Claim(asked) {
		if recorded {
			recordedNames = append(recordedNames, tools[i].name)
		} else {
			rest = append(rest, tools[i])
		}
	}
	for i := range rest {
		rest[i].unrecorded = rest[i].unrecorded || slices.Contains(recordedNames, rest[i].name)
	}
	return rest
}

// callID is the id by which the program knows the call.
func (t *toolResult) callID() string { return cmp.Or(t.result.ID, t.id) }

// A toolSpan is an inferred tool, in the trace of the call that asked for it.
type toolSpan struct {
	toolResult
	id, parent mcpd.SpanID
	// sender is the call that sent the result, at the time sent.
	sender *setting
	sent   time.Time
	// elsewhere says that the sender is in another trace.
	elsewhere bool
}

func (c *Call) toolSpan(t toolResult, now time.Time) toolSpan {
	s := toolSpan{
		toolResult: t, id: c.linker.newSpanID(), parent: t.asker.SpanID,
		sender: c.setting, sent: now, elsewhere: t.asker.TraceID != c.traceID(),
	}
	// The tool becomes a sibling of the call that asked for it if that call's parent
	// also covers the time after the call. Otherwise it becomes the call's child.
	inRecordedStep := t.asker.parentIsStep && t.asker.recorded != nil
	sameParent := c.setting.traced && t.asker.parent == c.setting.above.SpanID
	if inRecordedStep || sameParent || c.run != nil {
		s.parent = t.asker.parent
	}
	return s
}
