package provider

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/mcpd-go/mcpd"
	"github.com/mcpd-go/mcpd/internal/tape"
)

// Bounds on what an endless stream can make us hold.
const (
	maxParts  = 10_000
	maxOutput = 64 << 20
)

// A reply is what a response has said so far, in no API's terms.
type reply struct {
	ctx       context.Context
	inference *mcpd.Inference // nil for an embedding
	inPieces  bool            // the response is a stream
	streamed  bool            // and is being read as it arrives, so its chunks can be timed

	id, model, finishReason, tier string

	usage       mcpd.Usage
	metered     bool
	cost        *float64
	approximate bool   // something is billed that usage leaves out
	uncounted   string // the provider's account of that, as JSON

	complete bool // the answer is whole, though usage may follow
	final    bool // nothing that matters follows
	err      *callError

	begun, finished uint64 // the choices, a bit each

	pieces []*piece
	size   int
	tools  []*serverTool
	result resultHead
}

// A piece is a part of the answer as it grows.
type piece struct {
	choice, index int64
	part          mcpd.Part
	text          strings.Builder
}

// noIndex is the index of a part that comes whole.
const noIndex = -1

// set overwrites a field, unless an event leaves it empty.
func set(field *string, v tape.Value) { *field = cmp.Or(v.Text(), *field) }

func (r *reply) finish(reason tape.Value) {
	if reason.Text() != "" {
		r.finishReason, r.complete = reason.Text(), true
	}
}

// finishChoice is finish for each event of an API whose answer may have several
// choices. The first gives the reason, and the answer is whole once all are.
func (r *reply) finishChoice(n int64, reason tape.Value) {
	r.begun |= 1 << n
	if reason.Text() != "" {
		r.finished |= 1 << n
		if n == 0 {
			r.finishReason = reason.Text()
		}
	}
	r.complete = r.finished == r.begun
}

func (r *reply) setUsage(u mcpd.Usage) {
	if !r.metered || u != (mcpd.Usage{}) { // some hosts put zeros in every other chunk
		r.usage, r.metered = u, true
	}
}

func (r *reply) find(choice, index int64, t mcpd.PartType) *piece {
	for _, p := range slices.Backward(r.pieces) {
		if p.choice == choice && p.index == index && p.part.Type == t {
			return p
		}
	}
	return nil
}

func (r *reply) newPiece(choice, index int64, part mcpd.Part) *piece {
	p := &piece{choice: choice, index: index, part: part}
	r.pieces = append(r.pieces, p)
	return p
}

func (r *reply) full() bool { return len(r.pieces) >= maxParts || r.size >= maxOutput }

func (r *reply) write(p *piece, s string) {
	r.size += len(s)
	p.text.Grow(len(s)) // doubles
	p.text.WriteString(s)
}

// text adds text or reasoning. Each is one part however it arrives, so that a
// secret which comes in pieces is whole for the redactor.
func (r *reply) text(choice int64, t mcpd.PartType, s string) {
	if s == "" || r.full() {
		return
	}
	p := r.find(choice, noIndex, t)
	if p == nil {
		p = r.newPiece(choice, noIndex, mcpd.Part{Type: t})
	}
	r.write(p, s)
	if r.streamed {
		r.inference.Chunk(t, s)
	}
}

// toolCall adds a fragment of a call that the caller is to run.
func (r *reply) toolCall(choice, index int64, id, name, arguments string) {
	if r.full() {
		return
	}
	p := r.find(choice, index, mcpd.PartToolCall)
	if p == nil || index == noIndex || p.isFollowedBy(id, name, arguments) {
		p = r.newPiece(choice, index, mcpd.Part{Type: mcpd.PartToolCall})
	}
	p.part.ID, p.part.Name = cmp.Or(p.part.ID, id), cmp.Or(p.part.Name, name)
	r.write(p, arguments)
	if r.streamed {
		if index == noIndex {
			index = int64(-len(r.pieces))
		}
		r.inference.ToolCallChunk(int(index), id, name, arguments)
	}
}

// isFollowedBy reports whether a fragment starts another tool call. Some hosts give
// every call the same index or none, and some give no ids either.
func (p *piece) isFollowedBy(id, name, arguments string) bool {
	if id != "" && p.part.ID != "" {
		return id != p.part.ID
	}
	if name == "" || p.part.Name == "" {
		return false
	}
	sofar := p.text.String()
	return name != p.part.Name ||
		strings.HasPrefix(arguments, "{") && strings.HasSuffix(sofar, "}") && new(tape.Doc).Parse(sofar).IsObject()
}

// add adds a part that comes whole.
func (r *reply) add(choice int64, part mcpd.Part) {
	switch part.Type {
	case "":
	case mcpd.PartText, mcpd.PartReasoning:
		r.text(choice, part.Type, part.Content)
	case mcpd.PartToolCall:
		r.toolCall(choice, noIndex, part.ID, part.Name, string(part.Arguments))
	case partServerToolCall:
		r.startTool(noIndex, part.ID, part.Name, string(part.Arguments))
	default:
		if !r.full() {
			r.newPiece(choice, noIndex, part)
		}
	}
}

// response returns the reply with one message for each choice.
func (r *reply) response() mcpd.ModelResponse {
	slices.SortStableFunc(r.pieces, func(a, b *piece) int { return cmp.Compare(a.choice, b.choice) })
	var messages []mcpd.Message
	for i, p := range r.pieces {
		if i == 0 || p.choice != r.pieces[i-1].choice {
			messages = append(messages, mcpd.Message{Role: mcpd.RoleAssistant})
		}
		part := p.part
		detach(&part)
		if part.Type != mcpd.PartToolCall {
			part.Content += p.text.String()
		} else if part.Arguments = mcpd.RawJSON(p.text.String()); part.Arguments == "" && r.finishReason != "" {
			part.Arguments = "{}"
		}
		m := &messages[len(messages)-1]
		m.Parts = append(m.Parts, part)
	}
	if r.full() {
		messages = append(messages, mcpd.TextMessage(mcpd.RoleAssistant, "[the rest was too long to record]"))
	}
	return mcpd.ModelResponse{
		ID: strings.Clone(r.id), Model: strings.Clone(r.model), Messages: messages,
		FinishReason: strings.Clone(r.finishReason), ServiceTier: strings.Clone(r.tier), CostUSD: r.cost,
		CostApproximate: r.metered && r.cost == nil && (r.approximate || !r.complete && !r.final || r.err != nil),
	}
}

// A serverTool is a tool that the provider runs.
type serverTool struct {
	index    int64
	id, name string
	input    []byte
	span     *mcpd.Span
	ended    bool
}

func (r *reply) findTool(match func(*serverTool) bool) *serverTool {
	for _, t := range slices.Backward(r.tools) {
		if match(t) {
			return t
		}
	}
	return nil
}

// startTool opens a span for a tool, unless its id has one. Input replaces any
// that it had.
func (r *reply) startTool(index int64, id, name, input string) {
	t := r.findTool(func(t *serverTool) bool { return id != "" && t.id == id })
	if t == nil {
		if len(r.tools) >= maxParts {
			return
		}
		t = &serverTool{index: index, id: strings.Clone(id), name: strings.Clone(name)}
		_, t.span = mcpd.Start(r.ctx, mcpd.KindProviderToolCall, t.name)
		t.span.SetToolCallID(t.id)
		r.tools = append(r.tools, t)
	}
	t.input = []byte(input)
}

// arguments adds a fragment to the tool call with that index, whoever runs it.
func (r *reply) arguments(index int64, fragment string) {
	if t := r.findTool(func(t *serverTool) bool { return t.index == index }); t != nil && !r.full() {
		r.size += len(fragment)
		t.input = append(t.input, fragment...)
	} else if fragment != "" && r.find(0, index, mcpd.PartToolCall) != nil {
		r.toolCall(0, index, "", "", fragment)
	}
}

// endTool ends the span of the tool with that id. Failure is empty if it worked.
func (r *reply) endTool(id, output, failure string) {
	t := r.findTool(func(t *serverTool) bool { return t.id == id && !t.ended })
	if t == nil {
		return
	}
	if output != "" {
		t.span.SetOutput(mcpd.RawJSON(strings.Clone(output)))
	}
	var err error
	if failure != "" {
		err = &callError{message: strings.Clone(failure)}
	}
	t.end(err)
}

// endTools ends the tools that gave no result. If the call failed, they were cut
// off with it, which is not a second error.
func (r *reply) endTools(err error) {
	if err != nil {
		err = &callError{message: "the response ended first", cancelled: true}
	}
	for _, t := range r.tools {
		t.end(err)
	}
}

func (t *serverTool) end(err error) {
	if len(t.input) > 0 {
		t.span.SetInput(mcpd.RawJSON(t.input))
	}
	t.span.End(&err)
	t.ended, t.input = true, nil
}
